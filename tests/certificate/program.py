"""Runs the real opcert program on the quirky plug-in, in a folder of its own."""

import json
import os
import re
import subprocess
import tempfile
import unittest
from pathlib import Path
from typing import Any

OPCERT = os.environ["OPCERT"]
QUIRKY = os.environ["QUIRKY"]
FIXTURES = Path(__file__).resolve().parent / "format1"
QUICK = ("--profile", "quick")


def results(report: Any, op: str) -> str:
    """One letter per case."""
    return re.sub(r"(\d+)(\D)", lambda run: run[2] * int(run[1]), report["plans"][op]["results"])


def essence(report: Any) -> dict[str, Any]:
    """All that does not depend on how, where and when the cases were run."""
    keys = ("counts", "ops", "op_details", "verdicts", "suite", "plans", "result", "known_failures")
    findings = [
        {
            key: one[key]
            for key in ("op", "kind", "count", "diagnosis", "first_case", "file", "case")
        }
        for one in report["findings"]
    ]
    return {key: report[key] for key in keys} | {"findings": findings}


class ProgramTest(unittest.TestCase):
    maxDiff = None

    def setUp(self) -> None:
        folder = tempfile.TemporaryDirectory()
        self.addCleanup(folder.cleanup)
        self.folder = Path(folder.name)
        self.env = {**os.environ, "QUIRKS": ""}

    def expect(self, status: int, *command: str | Path, **options: Any) -> str:
        result = subprocess.run(
            command, cwd=self.folder, env=self.env, capture_output=True, timeout=300, **options
        )
        output = result.stdout.decode() + result.stderr.decode()
        self.assertEqual(result.returncode, status, f"{command}\n{output}")
        return output

    def opcert(self, status: int, *arguments: str | Path) -> str:
        return self.expect(status, OPCERT, *arguments)

    def run_quirky(self, status: int, quirks: str, *options: str, out: str = "out") -> Any:
        """Returns the report. The quirks stay for later commands."""
        self.env["QUIRKS"] = quirks
        self.output = self.opcert(status, "run", "--backend", QUIRKY, "--out", out, *options)
        return self.report(out)

    def report(self, out: str = "out") -> Any:
        return json.loads((self.folder / out / "report.json").read_bytes())

    def store(self, report: Any, name: str = "edited.json") -> str:
        (self.folder / name).write_text(json.dumps(report))
        return name
