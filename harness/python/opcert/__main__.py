"""The `opcert` command of the wheel: hands over to the program that lies in the package."""

import importlib.util
import os
import signal
import sys
from pathlib import Path


def main() -> None:
    program = Path(__file__).parent / "bin" / "opcert"
    if not program.exists():
        sys.exit("this copy of the package holds no program; run bin/opcert of its installation")
    # The environment that opcert is installed in need not be the active one.
    if not os.environ.get("OPCERT_PYTHON") and importlib.util.find_spec("torch") is not None:
        os.environ["OPCERT_PYTHON"] = sys.executable
    # Python ignores these, and the program would inherit that.
    for number in (signal.SIGPIPE, signal.SIGXFSZ):
        signal.signal(number, signal.SIG_DFL)
    os.execv(program, ["opcert", *sys.argv[1:]])


if __name__ == "__main__":
    main()
