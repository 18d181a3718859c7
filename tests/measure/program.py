"""Runs the real opcert program in a folder of its own."""

import json
import os
import subprocess
import tempfile
import unittest
from pathlib import Path
from typing import Any

OPCERT = os.environ["OPCERT"]
FLAWED = os.environ["FLAWED"]
OWN_OPS = os.environ["OWN_OPS"]


class ProgramTest(unittest.TestCase):
    def setUp(self) -> None:
        folder = tempfile.TemporaryDirectory()
        self.addCleanup(folder.cleanup)
        self.folder = Path(folder.name)
        self.env = dict(os.environ)

    def opcert(self, status: int, *arguments: str | Path, program: str | Path = OPCERT) -> str:
        """All that it printed."""
        command = [program, *arguments]
        result = subprocess.run(
            command, cwd=self.folder, env=self.env, capture_output=True, text=True, timeout=300
        )
        text = result.stdout + result.stderr
        self.assertEqual(result.returncode, status, f"{command}\n{text}")
        return text

    def write(self, name: str, text: str) -> Path:
        (self.folder / name).write_text(text)
        return self.folder / name

    def load(self, name: str) -> Any:
        return json.loads((self.folder / name).read_bytes())

    def report(self, out: str = "out") -> Any:
        return self.load(f"{out}/report.json")
