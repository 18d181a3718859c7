"""Runs the real opcert program in a folder of its own."""

import json
import os
import subprocess
import tempfile
import unittest
from pathlib import Path
from typing import Any

OPCERT = os.environ["OPCERT"]
PLUGIN = os.environ["FAULTY_ROUND"]
CASES = Path(__file__).resolve().parents[1] / "cases"
CLUSTER_PREFIXES = ("SLURM_", "OMPI_", "PMI_", "MPI_")
RUN_PLUGIN = ("run", "--backend", PLUGIN, "--profile", "quick")


class ProgramTest(unittest.TestCase):
    def setUp(self) -> None:
        folder = tempfile.TemporaryDirectory()
        self.addCleanup(folder.cleanup)
        self.folder = Path(folder.name)
        # The tests may themselves run as a task of a cluster.
        own = {k: v for k, v in os.environ.items() if not k.startswith(CLUSTER_PREFIXES)}
        self.env = {**own, "FAULTS": "", "NO_COLOR": "", "TERM": "xterm"}

    def expect(self, status: int, command: list[str], **options: Any) -> tuple[str, str]:
        """Standard output and standard error, which have to be UTF-8."""
        result = subprocess.run(
            command, cwd=self.folder, env=self.env, capture_output=True, timeout=300, **options
        )
        out, err = result.stdout.decode(), result.stderr.decode()
        self.assertEqual(result.returncode, status, f"{command}\n{out}\n{err}")
        return out, err

    def opcert(self, status: int, *arguments: str | Path) -> str:
        return "".join(self.expect(status, [OPCERT, *map(str, arguments)]))

    def write(self, name: str, text: str) -> Path:
        path = self.folder / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text)
        return path

    def report(self, out: str = "out") -> Any:
        return json.loads((self.folder / out / "report.json").read_bytes())

    def snapshot(self, folder: str) -> dict[Path, bytes]:
        return {p: p.read_bytes() for p in (self.folder / folder).rglob("*") if p.is_file()}
