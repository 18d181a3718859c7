"""Runs the reproductions in known-failures files, and says which faults this PyTorch has.

    python reproduce.py torch-cpu.toml

Exits with 1 if an entry has no reproduction, or one that is no working code.
"""

import doctest
import math
import sys
from pathlib import Path

import tomllib
import torch

BROKEN = ("AttributeError", "NameError", "SyntaxError", "TypeError")


def state_of(reason: str) -> str:
    names = {"torch": torch, "inf": math.inf, "nan": math.nan}
    test = doctest.DocTestParser().get_doctest(reason, names, "reason", None, 0)
    if not test.examples or not test.examples[-1].want:
        return "missing"
    said: list[str] = []
    runner = doctest.DocTestRunner(verbose=False, optionflags=doctest.ELLIPSIS)
    if not runner.run(test, out=said.append).failed:
        return "reproduced"
    return "broken" if any(name in text for name in BROKEN for text in said) else "not here"


def main(paths: list[str]) -> int:
    states = []
    for path in paths:
        for entry in tomllib.loads(Path(path).read_text(encoding="utf-8"))["known"]:
            states.append(state_of(entry["reason"]))
            print(f"{states[-1]:11} {entry['op']:12} {entry['reason'][:70].splitlines()[0]}")
    print(f"PyTorch {torch.__version__}: {states.count('reproduced')} of {len(states)} reproduced")
    return int(not states or "missing" in states or "broken" in states)


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
