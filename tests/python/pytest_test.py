"""The plug-in for pytest."""

import importlib.util
import sys
import unittest

from program import ProgramTest

TESTS = """
import numpy as np, opcert, pytest
FRAMEWORK = "numpy"

def neg(x):
    return np.abs(x)

@pytest.mark.parametrize("name", ["../a b"])
def test_wrong(name):
    opcert.check(neg, "neg", dtypes=["f32"])

def test_expected():
    with pytest.raises(opcert.Finding):
        opcert.check(neg, "neg", dtypes=["f32"])
"""


@unittest.skipUnless(importlib.util.find_spec("pytest"), "needs pytest")
class Pytest(ProgramTest):
    def pytest(self, *options):
        (self.folder / "test_mine.py").write_text(TESTS)
        self.env["PYTEST_DISABLE_PLUGIN_AUTOLOAD"] = "1"
        return self.expect(1, sys.executable, "-m", "pytest", "-p", "opcert._pytest", *options)

    def test_keeps_a_finding_once_as_a_case_that_replays(self):
        for _ in range(2):
            self.assertIn("1 failed, 1 passed", self.pytest("--opcert-seed", "5"))
        (kept,) = (self.folder / "out/checks").glob("*.json")
        self.assertIn("FAIL neg", kept.with_suffix(".txt").read_text())
        self.opcert(1, "replay", str(kept), "--backend", "python:test_mine.py", "--out", "again")
        self.opcert(0, "replay", str(kept), "--backend", "host", "--out", "right")

    def test_options_reach_each_check(self):
        self.assertIn("seconds must be a number above 0", self.pytest("--opcert-seconds", "-1"))
