"""Runs the reproductions in known-failures files, and says which faults this PyTorch has.

    python reproduce.py torch-cpu.toml

Exits with 1 if an entry has no reproduction, or one that is no working code.
"""

import doctest
import math
import multiprocessing
import sys
import textwrap
from concurrent.futures import ProcessPoolExecutor
from concurrent.futures.process import BrokenProcessPool
from pathlib import Path
from typing import Any

import tomllib
import torch

BROKEN = ("AttributeError", "NameError", "SyntaxError", "TypeError")


def state_of(reason: str) -> tuple[str, str]:
    """With what doctest says of a result that differs."""
    names = {"torch": torch, "F": torch.nn.functional, "inf": math.inf, "nan": math.nan}
    test = doctest.DocTestParser().get_doctest(reason, names, "reason", None, 0)
    if not test.examples or not test.examples[-1].want:
        return "missing", ""
    said: list[str] = []
    runner = doctest.DocTestRunner(verbose=False, optionflags=doctest.ELLIPSIS)
    if not runner.run(test, out=said.append).failed:
        return "reproduced", ""
    return "broken" if any(name in text for name in BROKEN for text in said) else "not here", said[
        0
    ]


def new_process() -> ProcessPoolExecutor:
    # This process never opens a device, so a fork is safe, and need not import PyTorch again.
    return ProcessPoolExecutor(1, multiprocessing.get_context("fork"))


def run(entry: dict[str, Any], shared: ProcessPoolExecutor) -> tuple[str, str]:
    """A fault that may damage its process or its CUDA context gets a process of its own."""
    if not entry.get("skip") and "crash" not in entry.get("kinds", ()):
        return shared.submit(state_of, entry["reason"]).result()
    with new_process() as own:
        try:
            return own.submit(state_of, entry["reason"]).result()
        except BrokenProcessPool:
            return "reproduced", "The process died.\n"


def main(paths: list[str]) -> int:
    states = []
    with new_process() as shared:
        for path in paths:
            for entry in tomllib.loads(Path(path).read_text(encoding="utf-8"))["known"]:
                state, said = run(entry, shared)
                states.append(state)
                print(f"{state:11} {entry['op']:12} {entry['reason'][:70].splitlines()[0]}")
                print(textwrap.indent(said, "    "), end="", flush=True)
    print(f"PyTorch {torch.__version__}: {states.count('reproduced')} of {len(states)} reproduced")
    return int(not states or "missing" in states or "broken" in states)


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
