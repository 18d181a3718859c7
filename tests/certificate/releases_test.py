"""What other releases stored: it opens whole, and is never rejected for its suite alone."""

import json
import shutil
from pathlib import Path

from program import QUIRKY, ProgramTest, essence

RELEASE = Path(__file__).resolve().parent / "release-0.1.0"
QUIRKS = (
    "floor:domain:f16+f32 floor:skips:inner-stride neg:domain:f32 neg:refuses:rank5 "
    "ceil:domain:f32 ceil:lacks:negative"
)


def stored(folder):
    return json.loads((RELEASE / folder / "report.json").read_text())


class Releases(ProgramTest):
    def test_reports_are_written_back_as_they_were(self):
        for folder in ("run", "shard-0", "sweep", "bench"):
            with self.subTest(folder):
                self.opcert(0, "report", "show", RELEASE / folder, "--out", folder)
                old, new = stored(folder), self.report(folder)
                for finding in (
                    x for r in (old, new) for k in ("findings", "triages") for x in r.get(k, [])
                ):
                    del finding["replay"]
                self.assertEqual(new, old)
                self.opcert(0, "report", "diff", RELEASE / folder, folder)

    def test_verify_checks_what_it_can_and_names_the_release(self):
        output = self.opcert(2, "report", "verify", RELEASE / "run")
        self.assertIn("its counts and findings fit its results", output)
        self.assertIn("its plans need opcert 0.1.0", output)
        self.assertNotIn("REJECTED", output)
        forged = stored("run") | {"findings": []}
        self.assertIn("REJECTED", self.opcert(1, "report", "verify", self.store(forged)))
        shards = [RELEASE / "shard-0", RELEASE / "shard-1"]
        self.assertIn("opcert 0.1.0", self.opcert(2, "report", "merge", *shards))

    def test_a_certificate_of_an_earlier_numbered_suite_is_verified_but_for_its_plans(self):
        folder = RELEASE.with_name("release-0.2.0")
        output = self.opcert(0, "report", "verify", folder)
        self.assertIn("its plans need opcert 0.2.0", output)
        self.assertIn("VERIFIED", output)
        old = json.loads((folder / "report.json").read_text())
        self.opcert(0, "report", "show", folder, "--out", "again")
        self.assertEqual(self.report("again"), old)
        old["verdicts"]["isnan"]["f32"]["level"] = "dense"
        self.assertIn("REJECTED", self.opcert(1, "report", "verify", self.store(old)))

    def test_a_certificate_of_suite_3_is_verified(self):
        output = self.opcert(0, "report", "verify", RELEASE.with_name("release-0.3.0"))
        self.assertIn("its plans need opcert 0.3.0", output)
        self.assertIn("VERIFIED", output)

    def test_a_project_goes_on_with_its_files(self):
        for name in ("opcert.toml", "known.toml"):
            shutil.copy(RELEASE / name, self.folder)
        shutil.copy(QUIRKY, self.folder / "libquirky_backend.so")
        self.env["QUIRKS"] = QUIRKS
        self.opcert(1, "run")
        old, new = essence(stored("run")), essence(self.report("run"))
        self.assertEqual(new["known_failures"][0]["scope"], old["known_failures"][0]["scope"])
        self.assertGreater(new["ops"]["neg"]["known"], 0)
        self.assertEqual({finding["op"] for finding in new["findings"]}, {"floor"})
        self.assertNotIn("! verdict", self.opcert(0, "report", "diff", RELEASE / "run", "run"))

        # The folder has the files of sweep and bench too, which are no case files.
        self.opcert(1, "replay", RELEASE, "--out", "replayed")
        self.assertEqual(self.report("replayed")["counts"]["failed"], len(old["findings"]))

    def test_verdicts_are_checked_without_the_plans(self):
        report = self.run_quirky(1, "neg:domain:f16+f32 neg:skips:inner-stride")
        report["suite"]["version"] = "9999"
        output = self.opcert(2, "report", "verify", self.store(report))
        self.assertIn("its verdicts follow from its results", output)
        report["verdicts"]["neg"]["f16"]["level"] = "strided"
        output = self.opcert(1, "report", "verify", self.store(report))
        self.assertIn('neg f16: the verdict is "strided', output)
