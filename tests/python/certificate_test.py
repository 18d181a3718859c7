"""What certificates say of Python backends."""

import hashlib
import json
import shutil

from program import ProgramTest

FALLS_BACK = """
    def neg(x):
        return x * -1 if x.is_contiguous() or x.stride(-1) == 1 else torch.neg(x)
    def neg_out(x, *, out):
        return out.copy_(neg(x))
    def neg_(x):
        return x.copy_(neg(x))
    """


class Certificates(ProgramTest):
    def test_a_fallback_earns_nothing(self) -> None:
        backend = self.write(FALLS_BACK)
        options = ("--dtypes", "f32", "--fail-on", "value", "--jobs", "1")
        self.opcert(0, "run", "--backend", backend, *options)
        report = self.report()
        verdict = report["verdicts"]["neg"]["f32"]
        self.assertEqual(verdict["level"], "rows")
        self.assertRegex(verdict["why_not_higher"], r"^strided: \d+ by a fallback$")
        # Every call was watched.
        notes = report["op_details"]["neg"]["notes"]
        self.assertGreater(
            notes["ran:fallback"] + notes["ran:unknown"], report["counts"]["passed"] * 0.9
        )
        self.assertIn("fallback", report["checks_not_made"])
        source = (self.folder / "mine.py").read_bytes()
        self.assertEqual(report["backend"]["sha256"], hashlib.sha256(source).hexdigest())
        self.opcert(0, "report", "verify", "out")

    def test_merged_findings_have_their_scripts(self) -> None:
        backend = self.write("def neg(x): return -x.abs()")
        for shard in "01":
            self.run_quick(1, backend, "--dtypes", "f32", "--shard", f"{shard}/2", "--out", shard)
        for shard in "01":
            shutil.move(self.folder / shard / "report.json", self.folder / f"{shard}.json")
            shutil.rmtree(self.folder / shard)
        self.opcert(1, "report", "merge", "0.json", "1.json")
        self.assertEqual(set(self.script_results()), {"AssertionError"})
        case = json.loads((self.folder / "out" / self.report()["findings"][0]["file"]).read_text())
        self.assertEqual(case["cases"][0]["op"], "neg")
