"""Runs the real opcert program on backends that a test writes."""

import json
import os
import subprocess
import sys
import tempfile
import textwrap
import unittest
from pathlib import Path
from typing import Any

BACKENDS = Path(__file__).resolve().parent / "backends"


def case(op: str, *shapes: list[int], **fields: Any) -> dict[str, Any]:
    """With an f32 input of each shape."""
    return {"op": op, "inputs": [{"dtype": "f32", "shape": shape} for shape in shapes], **fields}


class ProgramTest(unittest.TestCase):
    def setUp(self) -> None:
        folder = tempfile.TemporaryDirectory()
        self.addCleanup(folder.cleanup)
        self.folder = Path(folder.name)
        path = os.pathsep.join([str(BACKENDS), *filter(None, [os.environ.get("PYTHONPATH")])])
        self.env = {**os.environ, "OPCERT_PYTHON": sys.executable, "PYTHONPATH": path}

    def write(self, source: str, name: str = "mine.py") -> str:
        """Returns the backend's name."""
        (self.folder / name).write_text("import torch\nDEVICE = 'cpu'\n" + textwrap.dedent(source))
        return f"python:{name}"

    def expect(self, status: int, *command: str) -> str:
        result = subprocess.run(
            command, cwd=self.folder, env=self.env, capture_output=True, text=True, timeout=600
        )
        self.assertEqual(result.returncode, status, result.stdout + result.stderr)
        return result.stdout + result.stderr

    def opcert(self, status: int, *arguments: str) -> str:
        return self.expect(status, os.environ["OPCERT"], *arguments)

    def run_quick(self, status: int, backend: str, *options: str) -> str:
        quick = ("--profile", "quick", "--jobs", "1")
        return self.opcert(status, "run", "--backend", backend, *quick, *options)

    def replay(self, status: int, backend: str, cases: list[Any], *options: str) -> str:
        (self.folder / "cases.json").write_text(json.dumps({"format": 1, "cases": cases}))
        return self.opcert(
            status, "replay", "cases.json", "--backend", backend, "--jobs", "1", *options
        )

    def report(self) -> Any:
        return json.loads((self.folder / "out/report.json").read_bytes())

    def kinds(self) -> set[tuple[str, str]]:
        return {(finding["op"], finding["kind"]) for finding in self.report()["findings"]}

    def origins(self) -> dict[str, str]:
        return {op: details["ran"] for op, details in self.report()["op_details"].items()}

    def script_results(self) -> list[str]:
        """For each finding, the type of what its script raises, or ""."""
        scripts = [str(self.folder / "out" / one["script"]) for one in self.report()["findings"]]
        runner = textwrap.dedent("""
            import runpy, sys
            for script in sys.argv[1:]:
                try:
                    runpy.run_path(script)
                    print("raised:")
                except Exception as error:
                    print("raised:" + type(error).__name__)
            """)
        lines = self.expect(0, sys.executable, "-c", runner, *scripts).splitlines()
        return [line.removeprefix("raised:") for line in lines if line.startswith("raised:")]
