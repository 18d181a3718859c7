"""A pass needs evidence: too little judged, entries that hide too much, and odd processes."""

import json
import os
import time

from program import CASES, OPCERT, PLUGIN, RUN_PLUGIN, ProgramTest

EMPTY_INPUTS = 'format = 1\n[[known]]\nop = "round"\nconditions = ["input:empty"]\nreason = "r"\n'


def case_file(*cases):
    return json.dumps({"format": 1, "cases": cases})


def call(op, shape):
    tensor = {"dtype": "f32", "shape": shape}
    return {"op": op, "call": "out", "inputs": [tensor | {"data": [1.5] * 2}], "out": tensor}


class Evidence(ProgramTest):
    def test_calls_without_elements_show_nothing(self):
        self.env["FAULTS"] = "declines"
        for command in (RUN_PLUGIN, ("fuzz", "--backend", PLUGIN, "--cases", "500")):
            self.assertIn("round: no valid call was judged", self.opcert(2, *command))

    def test_an_op_that_was_asked_for_has_to_be_there(self):
        self.write("two.json", case_file(call("round", [2]), call("ceil", [2])))
        for command in (
            (*RUN_PLUGIN, "--ops", "round,ceil"),
            (*RUN_PLUGIN, "--ops", "round,ceil", "--shard", "1/500"),
            ("fuzz", "--ops", "round,ceil", "--cases", "20"),
            ("replay", "two.json"),
            ("sweep", "--ops", "round,ceil", "--range", "1:1.001"),
        ):
            with self.subTest(command):
                self.assertIn("NOT DONE: ceil: ", self.opcert(2, *command, "--backend", PLUGIN))
        self.opcert(0, "replay", "two.json", "--backend", PLUGIN, "--ops", "round")
        output = self.opcert(2, "replay", "two.json", "--backend", "host", "--ops", "round,floor")
        self.assertIn("floor: the run has no case of it", output)

    def test_a_replayed_case_has_to_run(self):
        huge = call("round", [2**18, 2**17])
        del huge["inputs"][0]["data"]
        self.write("two.json", case_file(call("round", [2]), huge))
        output = self.opcert(2, "replay", "two.json", "--backend", "host")
        self.assertIn("round: 1 case could not be run", output)

    def test_a_time_limit_does_not_excuse_an_op_that_was_given_up(self):
        self.write("any.toml", EMPTY_INPUTS)
        self.env["FAULTS"] = "hang"
        options = ("--known", "any.toml", "--timeout", "0.3", "--seconds", "3600")
        self.assertIn("NOT DONE: round was given up", self.opcert(2, *RUN_PLUGIN, *options))

    def test_a_short_run_needs_the_single_features(self):
        self.env["FAULTS"] = "slow"
        output = self.opcert(2, *RUN_PLUGIN, "--seconds", "0.6", "--jobs", "1")
        self.assertIn("round: the run ended before each feature had been tried", output)
        output = self.opcert(0, *RUN_PLUGIN, "--seconds", "5", "--jobs", "2")
        self.assertRegex(
            output, r"PASSED: .* incomplete run; \d+ of [\d,]+ cases ran, \d+ unsupported"
        )

    def test_every_case_file_of_a_folder_runs(self):
        self.opcert(0, "replay", CASES / "round.json", "--backend", "host", "--out", "cases/out")
        for name in ("cases/bench.json", "cases/report.json", "cases/X.JSON", "elsewhere/a.json"):
            self.write(name, case_file(call("round", [2])))
        (self.folder / "cases/linked").symlink_to("../elsewhere")
        (self.folder / "elsewhere/back").symlink_to("../cases")
        self.opcert(0, "replay", "cases", "--backend", PLUGIN)
        self.assertEqual(self.report()["counts"]["passed"], 4)

    def test_the_config_is_found_from_a_subfolder(self):
        self.write("opcert.toml", f"backend = '{PLUGIN}'\nprofile = 'quick'\nout = 'reports'\n")
        (self.folder / "src/deep").mkdir(parents=True)
        self.env["FAULTS"] = "strided"
        out, _ = self.expect(1, ["sh", "-c", 'cd src/deep && "$0" run', OPCERT])
        self.assertIn("with ../../opcert.toml", out)
        self.assertIn("--no-config", self.report("reports")["findings"][0]["replay"])

    def test_a_very_long_list_of_ops_is_refused_at_once(self):
        self.write("opcert.toml", f"ops = {[f'{i:x}' for i in range(100_000)]}")
        began = os.times().children_user
        self.assertIn("unknown op", self.opcert(2, *RUN_PLUGIN))
        self.assertLess(os.times().children_user - began, 5)


class KnownEntries(ProgramTest):
    def test_a_finding_without_a_diagnosis_gets_no_entry(self):
        self.env["FAULTS"] = "crawling negative"
        output = self.opcert(1, *RUN_PLUGIN, "--jobs", "1", "--seconds", "8", "--write-known")
        self.assertIn("without a diagnosis", output)
        self.assertNotIn("[[known]]", (self.folder / "known.toml").read_text())

    def test_an_entry_that_takes_in_far_more_cases_fails(self):
        self.env["FAULTS"] = "long"
        self.opcert(1, *RUN_PLUGIN, "--write-known")
        failed = self.report()["counts"]["failed"]
        self.assertIn(f"cases = {failed}\n", (self.folder / "known.toml").read_text())
        self.write("known.toml", f'[[known]]\nop = "round"\nreason = "r"\ncases = {failed}\n')
        self.opcert(0, *RUN_PLUGIN, "--known", "known.toml")
        self.env["FAULTS"] = "long strided zero"
        output = self.opcert(1, *RUN_PLUGIN, "--known", "known.toml")
        self.assertIn(f"known.toml:1: this known failure of round was written for {failed}", output)

    def test_an_entry_is_not_stale_while_its_saved_case_fails(self):
        self.env["FAULTS"] = "long"
        self.opcert(1, *RUN_PLUGIN, "--write-known", "drafted.toml", "--out", "drafts")
        saved = (self.folder / "drafted.toml").read_text().split("saved_case")[1].splitlines()[0]
        # No case of the plan meets the first entry.
        entries = (
            f'[[known]]\nop = "round"\nconditions = ["rank>20"]\nreason = "r"\nsaved_case{saved}\n'
        )
        self.write("known.toml", entries + '[[known]]\nop = "round"\nreason = "r"\nflaky = true\n')
        self.opcert(0, *RUN_PLUGIN, "--known", "known.toml")
        self.opcert(0, "report", "verify", "out")
        self.env["FAULTS"] = ""
        self.assertIn("STALE known.toml:1", self.opcert(1, *RUN_PLUGIN, "--known", "known.toml"))

    def test_a_failure_is_inherited_only_if_the_other_backend_has_it(self):
        self.env["FAULTS"] = "strided"
        (self.folder / "base.so").symlink_to(PLUGIN)
        for other, status in (("./base.so", 0), ("host", 1), ("./missing.so", 2)):
            self.write(
                "known.toml", f'backend = "{other}"\n[[known]]\nop = "round"\nreason = "r"\n'
            )
            for command in (RUN_PLUGIN, ("fuzz", "--backend", PLUGIN, "--cases", "200")):
                with self.subTest(other=other, command=command):
                    self.opcert(status, *command, "--known", "known.toml")


class Processes(ProgramTest):
    def test_a_forked_child_that_returns_does_no_harm(self):
        self.opcert(0, *RUN_PLUGIN)
        counts = self.report()["counts"]
        self.env["FAULTS"] = "forks"
        self.opcert(0, *RUN_PLUGIN)
        self.assertEqual(self.report()["counts"], counts)

    def test_closed_descriptors_are_named(self):
        self.env["FAULTS"] = "closes"
        self.write("one.json", case_file(call("round", [2])))
        self.opcert(1, "replay", "one.json", "--backend", PLUGIN)
        self.assertIn("closed a file descriptor", self.report()["findings"][0]["message"])

    def test_a_closed_stdout_costs_no_report(self):
        _, error = self.expect(0, ["sh", "-c", '"$@" >&- <&-', "sh", OPCERT, *RUN_PLUGIN])
        self.assertIn("cannot write to standard output", error)
        self.assertTrue(self.report()["complete"])

    def test_output_that_is_lost_is_an_error(self):
        self.opcert(0, *RUN_PLUGIN)
        for words in ("report show out", "report verify out", "list ops", "--help"):
            _, error = self.expect(2, ["sh", "-c", f'"$0" {words} >/dev/full', OPCERT])
            self.assertIn("No space left", error)

    def test_a_backend_that_always_hangs_is_given_up_as_a_whole(self):
        self.env["FAULTS"] = "stuck"
        began = time.monotonic()
        output = self.opcert(1, *RUN_PLUGIN, "--timeout", "0.1")
        self.assertIn("the backend hung in 3 ops and passed no case", output)
        self.assertLess(len({finding["op"] for finding in self.report()["findings"]}), 40)
        self.assertLess(time.monotonic() - began, 200)
