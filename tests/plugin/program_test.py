"""The opcert program on plug-ins that are unfit or narrow, and the guides against the examples."""

import json
import os
import re
import shlex
import subprocess
import tempfile
import unittest
from pathlib import Path
from typing import Any

OPCERT = os.environ["OPCERT"]
PLUGIN = os.environ["ODD_PLUGIN"]
ROOT = Path(__file__).resolve().parents[2]


class PluginTest(unittest.TestCase):
    def setUp(self) -> None:
        folder = tempfile.TemporaryDirectory()
        self.addCleanup(folder.cleanup)
        self.folder = Path(folder.name)

    def expect(self, status: int, oddity: str, command: list[str]) -> str:
        env = {**os.environ, "ODDITY": oddity}
        result = subprocess.run(command, cwd=self.folder, env=env, capture_output=True, text=True)
        self.assertEqual(result.returncode, status, result.stdout + result.stderr)
        return result.stdout + result.stderr

    def run_quick(self, status: int, oddity: str, *more: str) -> str:
        command = [OPCERT, "run", "--profile", "quick", "--jobs", "1", "--backend", PLUGIN, *more]
        return self.expect(status, oddity, command)

    def report(self) -> Any:
        return json.loads((self.folder / "out/report.json").read_text())


class BadPlugins(PluginTest):
    def test_one_that_cannot_be_used_ends_the_run_with_the_cause(self) -> None:
        for oddity, cause in [
            ("dies loading", "SIGABRT"),
            ("newer", "interface version 2, and this opcert has version 1"),
            ("no device", "the card is unplugged"),
            ("no ops", "supports no op"),
            ("bad domain", "layouts is no opcert_layouts"),
            ("old custom ops", "compiled against opcert 0.0.1, and this is opcert"),
        ]:
            with self.subTest(oddity):
                self.assertIn(cause, self.run_quick(2, oddity))

    def test_so_does_a_file_that_is_none(self) -> None:
        (self.folder / "text.so").write_text("no library")
        maps = Path("/proc/self/maps").read_text().split()
        library = next(word for word in maps if "/libc.so" in word)
        for path, cause in [
            ("missing.so", "missing.so: No such file"),
            ("text.so", "text.so does not load"),
            (library, "does not export opcert_backend_v1"),
        ]:
            with self.subTest(path):
                self.assertIn(cause, self.run_quick(2, "", "--backend", path))

    def test_a_nonsensical_result_is_a_finding(self) -> None:
        for oddity in ("returns rank", "returns strides", "returns pointer"):
            with self.subTest(oddity):
                self.run_quick(1, oddity)
                self.assertEqual({f["kind"] for f in self.report()["findings"]}, {"wrong_shape"})


class ProbeOutside(PluginTest):
    def test_refusing_or_dying_there_is_no_finding(self) -> None:
        self.run_quick(0, "")
        inside = self.report()["counts"]
        for oddity in ("", "asserts"):
            with self.subTest(oddity):
                self.run_quick(0, oddity, "--probe-outside")
                counts = self.report()["counts"]
                self.assertGreaterEqual(counts["passed"], inside["passed"])
                self.assertGreater(counts["unsupported"], inside["unsupported"])

    def test_a_silently_wrong_answer_is_found_and_replays(self) -> None:
        self.run_quick(0, "trusts")
        text = self.run_quick(1, "trusts", "--probe-outside")
        self.assertIn("outside the domain: ", text)
        self.assertIn("wrong_value", {f["kind"] for f in self.report()["findings"]})
        replay = next(line for line in text.splitlines() if " replay " in line)
        self.expect(1, "trusts", shlex.split(replay))

    def test_fuzzing_probes_too(self) -> None:
        fuzz = [OPCERT, "fuzz", "--backend", PLUGIN, "--cases", "4000", "--seed", "1", "--small"]
        self.expect(0, "trusts", fuzz)
        self.expect(1, "trusts", [*fuzz, "--probe-outside"])


class Guides(unittest.TestCase):
    def test_their_code_is_the_examples(self) -> None:
        for guide in ("cpp.md", "custom-ops.md", "vendors.md"):
            text = (ROOT / "docs/guide" / guide).read_text()
            blocks = re.findall(r"^([^\n]*)\n\n```(?:c|cpp|cmake)\n(.*?)^```", text, re.M | re.S)
            self.assertGreater(len(blocks), 1)
            for lead, code in blocks:
                with self.subTest(guide=guide, lead=lead):
                    source = re.search(r"\]\((\.\./[^)]+)\):$", lead)
                    assert source, "the line before a block must end with a link to its file"
                    self.assertIn(code, (ROOT / "docs/guide" / source[1]).read_text())
