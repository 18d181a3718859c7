"""A pytest plug-in: options for every opcert.check of a session, and a file for each finding."""

import re
import sys
from pathlib import Path
from typing import Any

overrides: dict[str, Any] = {}  # of opcert.check's arguments


def pytest_addoption(parser: Any) -> None:
    add = parser.getgroup("opcert").addoption
    add("--opcert-profile", choices=("quick", "standard", "full"), help="of each opcert.check")
    add("--opcert-seconds", type=float, metavar="N", help="the time limit of each check")
    add("--opcert-seed", type=int, metavar="N", help="the seed of each check")
    add("--opcert-out", default="out", metavar="DIR", help="keep findings in DIR/checks (out)")


def pytest_configure(config: Any) -> None:
    for name in ("profile", "seconds", "seed"):
        if (value := config.getoption(f"--opcert-{name}")) is not None:
            overrides[name] = value


def pytest_unconfigure() -> None:
    overrides.clear()


def pytest_exception_interact(node: Any, call: Any, report: Any) -> None:
    checking = sys.modules.get("opcert._check")
    finding = call.excinfo.value
    if checking is None or not isinstance(finding, checking.Finding):
        return
    config = node.config
    folder = Path(config.invocation_params.dir, config.getoption("--opcert-out"), "checks")
    folder.mkdir(parents=True, exist_ok=True)
    stem, count = re.sub(r"[^\w.-]+", "-", node.nodeid, flags=re.ASCII)[-150:], 1
    # A finding of another seed stays.
    while (file := folder / f"{stem}-{count}.json").exists():
        if file.read_text("utf-8") == finding.case:
            break
        count += 1
    file.write_text(finding.case, "utf-8")
    file.with_suffix(".txt").write_text(f"{finding}\n", "utf-8")
    report.sections.append(("opcert", f"kept in {file}"))
