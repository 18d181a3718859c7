"""Nothing in the folder of --out is lost: findings, certificates and journals."""

import contextlib
import re
import shutil
import subprocess
import time
import xml.etree.ElementTree as ElementTree

from program import CASES, OPCERT, PLUGIN, RUN_PLUGIN, ProgramTest

CERTIFY = ("run", "--backend", PLUGIN)


class Keeping(ProgramTest):
    @contextlib.contextmanager
    def running(self, *arguments):
        """A run that has results, and waits. It is killed on leaving."""
        env = self.env | {"FAULTS": self.env["FAULTS"] + " slow"}
        journal = self.folder / "out/.opcert-journal"
        command = [OPCERT, *arguments, "--jobs", "1", "--timeout", "100"]
        with subprocess.Popen(command, cwd=self.folder, env=env, stdout=subprocess.DEVNULL) as run:
            while run.poll() is None and not (journal.exists() and journal.stat().st_size > 4000):
                time.sleep(0.02)
            self.write("hold", "")
            try:
                yield
            finally:
                run.kill()
        (self.folder / "hold").unlink()


class Findings(Keeping):
    def test_a_finding_is_kept_and_tried_until_it_passes(self):
        self.env["FAULTS"] = "long"
        self.opcert(1, "fuzz", "--backend", PLUGIN, "--cases", "500", "--seed", "1")
        found = self.snapshot("out/findings")
        self.assertTrue(found)
        for other in (
            ("run", "--backend", "host", "--ops", "round", "--profile", "quick"),
            ("replay", CASES / "copy.json", "--backend", "host"),
            ("sweep", "--backend", "host", "--ops", "round", "--dtypes", "f16"),
        ):
            self.opcert(0, *other)
            self.assertEqual(self.snapshot("out/findings"), found)

        # This one case is too short to show the fault.
        self.opcert(1, *RUN_PLUGIN, "--out", "whole")
        letters = re.sub(
            r"(\d+)(\D)",
            lambda run: run[2] * int(run[1]),
            self.report("whole")["plans"]["round"]["results"],
        )
        small = (*RUN_PLUGIN, "--shard", f"{letters.index('p')}/100000")
        self.opcert(0, *small, "--out", "fresh")
        self.assertIn("(an earlier run's findings/round-1.json)", self.opcert(1, *small))
        self.assertEqual(self.report()["counts"]["failed"], 0)
        self.assertLessEqual(found.items(), self.snapshot("out/findings").items())

        self.env["FAULTS"] = ""
        self.opcert(0, *small)
        self.assertEqual(self.snapshot("out/findings"), {})

    def test_the_same_finding_keeps_its_one_file(self):
        self.env["FAULTS"] = "long"
        self.opcert(1, *RUN_PLUGIN)
        first = self.report()["findings"], self.snapshot("out/findings")
        self.opcert(1, *RUN_PLUGIN)
        self.assertEqual((self.report()["findings"], self.snapshot("out/findings")), first)


class Certificates(Keeping):
    def kept(self):
        return [path.read_bytes() for path in self.folder.glob("out/earlier/*/report.json")]

    def test_a_certificate_outlives_other_runs(self):
        self.opcert(0, *CERTIFY)
        self.opcert(0, *CERTIFY)
        self.assertEqual(self.kept(), [])
        certificate = (self.folder / "out/report.json").read_bytes()
        output = self.opcert(0, "replay", CASES / "copy.json", "--backend", "host")
        self.assertIn("the earlier report is kept in out/earlier/faulty-", output)
        self.opcert(0, *RUN_PLUGIN)
        self.assertEqual(self.kept(), [certificate])

    def test_a_signature_goes_with_its_report(self):
        self.opcert(0, *CERTIFY)
        self.write("out/report.json.sig", "signed")
        self.opcert(0, *CERTIFY)
        signatures = [path.parent.parent.name for path in self.folder.rglob("*.sig")]
        self.assertEqual((signatures, len(self.kept())), (["earlier"], 1))

    def test_a_run_that_cannot_start_leaves_no_pass_behind(self):
        self.write("bad.toml", "[[known]]")
        for command, cause in (
            (("run", "--backend", "./missing.so"), "missing.so"),
            (("bench", "--backend", "./missing.so"), "missing.so"),
            ((*CERTIFY, "--known", "bad.toml"), "bad.toml"),
        ):
            self.opcert(0, *CERTIFY)
            certificate = (self.folder / "out/report.json").read_bytes()
            self.opcert(2, *command)
            self.assertEqual(self.kept(), [certificate])
            self.assertEqual(self.report()["exit_status"], 2)
            self.assertRegex((self.folder / "out/summary.md").read_text(), f"NOT DONE: .*{cause}")
            junit = ElementTree.parse(self.folder / "out/junit.xml").getroot()
            self.assertEqual(junit.get("errors"), "1")
            # All that junit-10.xsd allows here.
            self.assertLessEqual(set(junit.attrib), {"name", "time", "tests", "failures", "errors"})

    def test_a_folder_in_use_is_refused(self):
        with self.running(*RUN_PLUGIN):
            for command in (RUN_PLUGIN, ("sweep", "--backend", "host", "--ops", "round")):
                self.assertIn("another run is using out", self.opcert(2, *command))
        self.opcert(0, *RUN_PLUGIN)


class Journals(Keeping):
    def test_another_run_leaves_a_journal_to_be_resumed(self):
        with self.running(*CERTIFY):
            pass
        self.opcert(0, *RUN_PLUGIN)
        self.assertIn("resuming after", self.opcert(0, *CERTIFY, "--resume"))
        self.assertEqual(list(self.folder.glob("out/.opcert-journal*")), [])

    def test_a_library_that_has_changed_is_not_resumed_over(self):
        self.env["FAULTS"] = "loads"
        part = self.folder / "part.so"
        shutil.copy(PLUGIN, part)
        with self.running(*CERTIFY):
            pass
        whole = part.read_bytes()
        part.write_bytes(whole + b"\0")
        self.assertIn("part.so has changed", self.opcert(2, *CERTIFY, "--resume"))
        part.write_bytes(whole)
        self.assertIn("resuming after", self.opcert(0, *CERTIFY, "--resume"))
