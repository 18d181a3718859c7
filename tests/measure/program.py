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

    def known(self, *lines: str) -> tuple[str, str]:
        """The arguments for one known failure of exp."""
        head = ["format = 1", "[[known]]", 'op = "exp"', 'reason = "a test"']
        return "--known", str(self.write("known.toml", "\n".join([*head, *lines])))

    def assert_kept(self, name: str, *arguments: str) -> None:
        """A file of the user's stops the command before its work."""
        file = self.write(name, "mine")
        text = self.opcert(2, *arguments)
        self.assertIn(f"{name} would be overwritten", text)
        self.assertNotIn("passed", text)
        self.assertEqual(file.read_text(), "mine")
        file.unlink()

    def load(self, name: str) -> Any:
        return json.loads((self.folder / name).read_bytes())

    def report(self, out: str = "out") -> Any:
        return self.load(f"{out}/report.json")
