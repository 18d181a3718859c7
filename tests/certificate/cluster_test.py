"""Shards, resuming and single cases: a run in parts has to equal a whole one."""

import shutil
import subprocess
import time
from signal import SIGKILL, SIGTERM
from typing import Any

from program import OPCERT, QUICK, QUIRKY, ProgramTest, essence, results

FAULTY = "neg:skips:inner-stride neg:refuses:empty neg:lacks:rank5"
FLOATS = ("--dtypes", "f16,f32")


class Merge(ProgramTest):
    def shards(self, status: int, quirks: str, *options: str) -> list[str]:
        for i in range(3):
            self.run_quirky(status, quirks, "--shard", f"{i}/3", *options, out=f"shard{i}")
        return [f"shard{i}/report.json" for i in range(3)]

    def posing(self) -> Any:
        """A neighbour of shard 1 that has as many cases, with its number."""
        first, second, third = (self.report(f"shard{i}") for i in range(3))
        as_long = sum(first["counts"].values()) == sum(second["counts"].values())
        report = first if as_long else third
        report["options"]["shard"] = 1
        return report

    def test_three_shards_equal_one_run(self) -> None:
        (self.folder / "known.toml").write_text(
            'format = 1\n[[known]]\nop = "sign"\nreason = "r"\n'
        )
        quirks, options = FAULTY + " sign:refuses:negative", (*FLOATS, "--known", "known.toml")
        whole = self.run_quirky(1, quirks, *options)
        self.assertGreaterEqual(len(whole["findings"]), 2)
        self.assertEqual(whole["verdicts"]["sign"]["f32"]["level"], "strided")
        shards = self.shards(1, quirks, *options)
        self.opcert(1, "report", "merge", *reversed(shards), "--out", "merged")
        merged = self.report("merged")
        self.assertEqual(essence(merged), essence(whole))
        self.opcert(0, "report", "verify", "merged")

        for i in range(3):
            shutil.rmtree(self.folder / f"shard{i}")
        for finding in merged["findings"]:
            output = self.opcert(1, "replay", f"merged/{finding['file']}", "--backend", QUIRKY)
            self.assertIn(finding["kind"], output)

    def test_a_missing_shard_is_marked(self) -> None:
        options = (*QUICK, "--dtypes", "f32")
        total = self.run_quirky(0, "neg", *options)["counts"]["passed"]
        first, second, third = self.shards(0, "neg", *options)
        output = self.opcert(2, "report", "merge", first, third, "--out", "merged")
        self.assertIn("shard 1 of 3 is missing", output)
        merged = self.report("merged")
        self.assertEqual(merged["merged"], {"shards": 3, "missing": [1]})
        self.assertFalse(merged["complete"])
        lost = self.report("shard1")["counts"]["passed"]
        self.assertEqual(
            (merged["counts"]["passed"], merged["counts"]["not_run"]), (total - lost, lost)
        )
        self.assertIn("shard 1 of 3 is missing", self.opcert(1, "report", "verify", "merged"))
        self.assertIn("other shards are missing", self.opcert(1, "report", "verify", second))

        # Nor does it help to hide the mark.
        del merged["merged"]
        merged.update(complete=True, incomplete_reason="", exit_status=0, result="no findings")
        self.assertIn("without a result", self.opcert(1, "report", "verify", self.store(merged)))

    def test_shards_that_do_not_fit_are_refused(self) -> None:
        first, second, _ = self.shards(0, "neg:domain:f32", *QUICK)
        self.assertIn("overlap", self.opcert(2, "report", "merge", first, second, first))
        self.assertIn(
            "overwrite", self.opcert(2, "report", "merge", first, second, "--out", "shard0")
        )
        for quirks, options, why in [
            ("neg:domain:f32", ("--seed", "5"), "--seed"),
            ("neg:domain:f32", ("--shard", "2/4"), "number of shards"),
            ("neg:domain:f32", ("--accuracy", "fast"), "--accuracy"),
            ("neg:domain:f32", ("--dtypes", "f32"), "--dtypes"),
            ("neg:domain:f16+f32", (), "domains"),
        ]:
            self.run_quirky(0, quirks, *QUICK, "--shard", "2/3", *options, out="odd")
            self.assertIn(why, self.opcert(2, "report", "merge", first, second, "odd"))
        other = self.report("shard2")
        other["backend"]["sha256"] = "0" * 64
        self.assertIn("SHA-256", self.opcert(2, "report", "merge", first, self.store(other)))
        self.assertFalse((self.folder / "out").exists())

    def test_a_shard_that_contradicts_itself_is_refused(self) -> None:
        first, _, third = self.shards(1, FAULTY, *QUICK, *FLOATS)
        raised, emptied, relabelled = self.report("shard1"), self.report("shard1"), self.posing()
        raised["ops"]["neg"]["passed"] += 1000
        emptied["findings"] = []
        for shard, why in [
            (raised, "its counts are"),
            (emptied, "its findings have 0"),
            (relabelled, "a finding of"),
        ]:
            output = self.opcert(2, "report", "merge", first, self.store(shard), third)
            self.assertIn("edited.json contradicts itself: neg: ", output)
            self.assertIn(why, output)

        # Without a finding, only the plan shows whose results they are.
        first, _, third = self.shards(0, "neg", *QUICK)
        relabelled = self.posing()
        output = self.opcert(2, "report", "merge", first, self.store(relabelled), third)
        self.assertRegex(output, r"edited.json contradicts itself: neg \w+: its counts are")
        self.assertFalse((self.folder / "out").exists())


class Resume(ProgramTest):
    def calls(self) -> int:
        return (self.folder / "calls").stat().st_size

    def kill_after(self, calls: int, *options: str, signal: int = SIGKILL) -> None:
        (self.folder / "calls").write_text("")
        command = [OPCERT, "run", "--backend", QUIRKY, "--timeout", "100", "--jobs", "1", *options]
        env = {**self.env, "STALL_AFTER": str(calls)}
        with subprocess.Popen(command, cwd=self.folder, env=env, stdout=subprocess.DEVNULL) as run:
            while self.calls() < calls and run.poll() is None:
                time.sleep(0.02)
            run.send_signal(signal)
        self.assertEqual(run.returncode, -SIGKILL if signal == SIGKILL else 2)
        (self.folder / "calls").write_text("")

    def test_a_killed_run_resumed_equals_a_whole_one(self) -> None:
        (self.folder / "calls").touch()
        whole = self.run_quirky(1, FAULTY, *FLOATS, out="whole")
        calls = self.calls()
        self.kill_after(calls // 3, *FLOATS)
        self.kill_after(calls // 3, *FLOATS, "--resume")
        self.assertFalse((self.folder / "out/report.json").exists())
        with (self.folder / "out/.opcert-journal").open("ab") as journal:
            journal.write(b"\x40\0\0\0\0\0\0\0 half an entry")

        resumed = self.run_quirky(1, FAULTY, *FLOATS, "--resume")
        # How many were kept depends on the sizes of the batches, and so on the clock.
        # Those that failed, the smaller part, run again.
        kept = int(self.output.split("resuming after ")[1].split()[0].replace(",", ""))
        self.assertGreater(kept, 0)
        self.assertLessEqual(self.calls(), calls - kept // 2)
        self.assertEqual(essence(resumed), essence(whole))
        self.assertFalse((self.folder / "out/.opcert-journal").exists())

    def test_a_stopped_run_resumes_too(self) -> None:
        whole = self.run_quirky(0, "neg:domain:f32", *QUICK, out="whole")
        self.kill_after(200, *QUICK, signal=SIGTERM)
        self.assertFalse(self.report()["complete"])
        resumed = self.run_quirky(0, "neg:domain:f32", *QUICK, "--resume")
        self.assertIn("resuming after", self.output)
        self.assertEqual(essence(resumed), essence(whole))

    def test_a_failure_before_the_kill_is_not_forgotten(self) -> None:
        self.env["QUIRKS"] = "neg:domain:f32 neg:refuses:empty"
        self.kill_after(200, *QUICK)
        report = self.run_quirky(1, "neg:domain:f32", *QUICK, "--resume")
        self.assertIn("before the run was resumed", report["findings"][0]["message"])
        self.assertIn("F", results(report, "neg"))

    def test_the_journal_of_another_run_is_refused(self) -> None:
        self.env["QUIRKS"] = "neg:domain:f32"
        self.kill_after(100, *QUICK)
        journal = (self.folder / "out/.opcert-journal").read_bytes()
        rebuilt = self.folder / "rebuilt.so"
        shutil.copy(QUIRKY, rebuilt)
        with rebuilt.open("ab") as file:
            file.write(b"\0")
        resume = ("run", "--backend", QUIRKY, *QUICK, "--resume")
        self.assertIn("--seed", self.opcert(2, *resume, "--seed", "2"))
        self.assertIn("--accuracy", self.opcert(2, *resume, "--accuracy", "fast"))
        self.assertIn("backend's SHA-256", self.opcert(2, *resume, "--backend", rebuilt))
        self.env["QUIRKS"] = "neg:domain:f16+f32"
        self.assertIn("domain for neg has changed", self.opcert(2, *resume))
        self.assertEqual((self.folder / "out/.opcert-journal").read_bytes(), journal)

    def test_without_a_journal_it_starts_anew(self) -> None:
        self.assertTrue(self.run_quirky(0, "neg:domain:f32", *QUICK, "--resume")["complete"])
        self.assertIn("nothing to resume", self.output)
        mine = self.folder / "out/.opcert-journal"
        mine.write_text("a file of the user's")
        self.run_quirky(0, "neg:domain:f32", *QUICK)
        self.assertEqual(mine.read_text(), "a file of the user's")


class Addresses(ProgramTest):
    def test_a_case_runs_alone_as_in_its_run(self) -> None:
        report = self.run_quirky(1, "neg:domain:f32 neg:refuses:empty", *QUICK)
        failing = report["findings"][0]["first_case"]
        passing = f"neg/suite-4/{results(report, 'neg').rindex('p')}"
        self.opcert(1, "run", "--backend", QUIRKY, "--case", failing)
        self.assertEqual(self.report(), report)
        alone = self.report("out/replay")
        self.assertEqual((alone["counts"]["failed"], alone["counts"]["passed"]), (1, 0))
        self.assertEqual(alone["verdicts"], {})
        self.assertEqual(alone["findings"][0]["case"], report["findings"][0]["case"])
        self.opcert(1, "run", "--backend", QUIRKY, "--case", passing, "--case", failing)
        self.assertEqual(self.report("out/replay")["counts"]["passed"], 1)

    def test_bad_addresses_are_refused(self) -> None:
        for address, why in [
            ("neg", "OP/SECTION/ID"),
            ("neg/1x", "OP/SECTION/ID"),
            ("neg/17", "an address of release 0.1.0"),
            ("neg/suite-1/17", "there is no case"),
            ("neg/suite-4/99999999", "there is no case"),
            ("neg/pairs/00000000", "there is no case"),
            ("ngg/1", 'did you mean "neg"'),
            ("neg/fuzz/1", "fuzzing"),
            ("neg/outside/1", "--probe-outside"),
        ]:
            self.assertIn(why, self.opcert(2, "run", "--backend", "host", "--case", address))
        self.assertIn("--shard", self.opcert(2, "run", "--case", "neg/1", "--shard", "0/2"))
