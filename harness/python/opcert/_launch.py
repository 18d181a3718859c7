"""Run as a script, with the arguments of _worker.main: starts a worker.

The interpreter need not have opcert installed. The folder around this package stays off its path,
since that may be another environment's site-packages, with another PyTorch.
"""

import sys

if __name__ == "__main__":
    # This script's folder, whose modules would hide others.
    if not getattr(sys.flags, "safe_path", False):
        del sys.path[0]
    if sys.version_info < (3, 10):  # noqa: UP036
        sys.exit("opcert needs Python 3.10 or later, and " + sys.executable + " is older")

    import importlib.util
    import os

    spec = importlib.util.spec_from_file_location(
        "opcert", os.path.join(os.path.dirname(__file__), "__init__.py")
    )
    assert spec is not None and spec.loader is not None
    sys.modules["opcert"] = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(sys.modules["opcert"])

    from opcert._worker import main

    main(sys.argv[1], sys.argv[2], int(sys.argv[3]), sys.argv[4] == "gradients", sys.argv[5:])
