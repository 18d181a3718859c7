"""The commands and their flags, bad input, the terminal, and signals."""

import contextlib
import json
import os
import pty
import re
import shutil
import signal
import subprocess
import threading
import time

from program import CASES, OPCERT, PLUGIN, RUN_PLUGIN, ProgramTest


class Commands(ProgramTest):
    def test_replays_files_and_folders(self) -> None:
        files = [CASES / f"{name}.json" for name in ("copy", "round", "join", "shift")]
        total = sum(len(json.loads(file.read_text())["cases"]) for file in files)
        self.assertIn("backend host", self.opcert(0, "replay", *files, "--backend", "host"))
        self.assertEqual(self.report()["counts"]["passed"], total)

        self.write("suite/deeper/notes.txt", "no case file")
        for file in files:
            shutil.copy(file, self.folder / "suite/deeper")
        self.opcert(0, "replay", "suite", "--backend", "host")
        self.assertEqual(self.report()["counts"]["passed"], total)

    def test_filters_and_shards(self) -> None:
        run = ("run", "--backend=host", "--profile=quick", "--ops=round", "--dtypes=float32,f16")
        self.opcert(0, *run)
        whole = self.report()
        self.assertEqual(list(whole["ops"]), ["round"])
        self.assertEqual(set(whole["op_details"]["round"]["dtypes"]), {"f16", "f32"})
        passed = 0
        for shard in ("0/2", "1/2"):
            self.opcert(0, *run, "--shard", shard)
            passed += self.report()["counts"]["passed"]
        self.assertEqual(passed, whole["counts"]["passed"])

    def test_the_printed_seed_repeats_a_fuzzing_run(self) -> None:
        fuzz = ("fuzz", "--backend", PLUGIN, "--cases", "200", "--small")
        seed = re.findall(r"seed (\d+)", self.opcert(0, *fuzz))[0]
        first = self.report()
        self.assertEqual(first["seed"], int(seed))
        self.opcert(0, *fuzz, "--seed", seed, "--jobs", "1")
        self.assertEqual(self.report()["counts"], first["counts"])

    def test_a_time_limit_marks_the_report_incomplete(self) -> None:
        self.env["FAULTS"] = "slow"
        output = self.opcert(0, "run", "--backend", PLUGIN, "--seconds", "3", "--jobs", "1")
        self.assertIn("PASSED: no findings, in an incomplete run", output)
        self.assertFalse(self.report()["complete"])
        self.assertGreater(self.report()["counts"]["not_run"], 0)

    def test_a_backends_rounding_mode_is_not_the_references(self) -> None:
        self.env["FAULTS"] = "upward"
        self.opcert(1, *RUN_PLUGIN, "--jobs", "1")
        self.assertEqual({f["kind"] for f in self.report()["findings"]}, {"wrong_value"})
        self.opcert(0, "report", "verify", "out/report.json")

    def test_fail_on(self) -> None:
        self.env["FAULTS"] = "zero"
        self.assertIn("FAIL round  wrong_zero_sign", self.opcert(1, *RUN_PLUGIN))
        output = self.opcert(0, *RUN_PLUGIN, "--fail-on", "value")
        self.assertIn("WARN round  wrong_zero_sign", output)

    def test_nothing_supported_is_no_pass(self) -> None:
        self.env["FAULTS"] = "unsupported"
        output = self.opcert(2, *RUN_PLUGIN)
        self.assertIn("no case ran", output)
        self.assertIn("not written yet", output)

    def test_lists(self) -> None:
        ops = json.loads(self.opcert(0, "list", "ops", "--json", "--backend", PLUGIN))
        self.assertIn("hstack", [op["name"] for op in ops])
        self.assertEqual([op["name"] for op in ops if op["supported"]], ["round"])
        backends = json.loads(self.opcert(0, "list", "backends", "--json"))
        self.assertTrue({b["name"]: b["available"] for b in backends}["host"])
        self.assertIn("torch.fft.fftshift", self.opcert(0, "list", "ops"))
        self.assertRegex(self.opcert(0, "--version"), r"^opcert \d+\.\d+\.\d+\n$")
        self.assertIn("--write-known", self.opcert(0, "run", "--help"))


class BadInput(ProgramTest):
    def refused(self, cause: str, *arguments: str) -> None:
        with self.subTest(arguments=arguments):
            # Processor time, which other tests on a busy machine do not stretch.
            before = sum(os.times()[2:4])
            _, error = self.expect(2, [OPCERT, *arguments])
            self.assertLess(sum(os.times()[2:4]) - before, 1)
            self.assertIn(cause, error)
            self.assertFalse((self.folder / "out").exists())

    def test_usage(self) -> None:
        self.refused("a command is needed")
        self.refused('did you mean "replay"', "repaly")
        self.refused("a command comes first", "--backend", "host", "run")
        self.refused('did you mean "--backend"', "run", "--backed", "host")
        self.refused('did you mean "--ops"', "replay", "a.json", "--op=round")
        self.refused("--small is no flag of opcert run", "run", "--small")
        self.refused('unexpected argument "round"', "run", "round")
        self.refused("--jobs", "run", "--jobs")
        self.refused('did you mean "ops"', "list", "op")
        self.refused("needs case files", "replay")

    def test_values(self) -> None:
        self.refused('did you mean "round"', "run", "--backend", "host", "--ops", "rond")
        self.refused('did you mean "bf16"', "run", "--dtypes", "f32,bbf16")
        self.refused('did you mean "quick"', "run", "--profile", "quik")
        self.refused("nowhere.so", "run", "--backend", "./nowhere.so")
        for flag, values in {
            "--ops": ["", ","],
            "--jobs": ["0", "-1", "2x", "99999999999"],
            "--seed": ["-1", "1.5", "18446744073709551616"],
            "--timeout": ["0", "nan", "inf"],
            "--shard": ["2/2", "1", "0/0", "-1/2"],
            "--out": [""],
        }.items():
            for value in values:
                self.refused(flag, "run", flag, value)

    def test_files(self) -> None:
        self.write("broken.json", '{"format": 1, "cases": [')
        self.write("op.json", '{"format": 1, "cases": [{"op": "rond", "inputs": []}]}')
        self.write("empty/notes.txt", "")
        self.write("k.toml", "\n[[known]]\nop = 'rond'\nreason = 'r'")
        self.write("c.toml", "\njobs = 0")
        self.refused("missing.json", "replay", "missing.json")
        self.refused("broken.json", "replay", "broken.json")
        self.refused("op.json: cases[0]", "replay", "op.json", "--backend", "host")
        self.refused("no case file", "replay", "empty")
        self.refused("missing.toml", "run", "--known", "missing.toml")
        self.refused("Is a directory", "run", "--known", "empty")
        self.refused("k.toml:2", "run", "--known", "k.toml", "--backend", "host")
        self.refused("c.toml:2", "run", "--config", "c.toml")
        self.refused("Not a directory", "run", "--out", "broken.json/out")
        self.refused("broken.json:1", "run", "--write-known", "broken.json")
        self.refused("\\x1b[2J", "replay", "\x1b[2J.json")


class Terminal(ProgramTest):
    BAR = rb"\r\[[# ]+\] "

    def on_terminal(self) -> bytes:
        """Holds the run until it has drawn a bar, since a quick one ends without any."""
        self.write("hold", "")
        ours, theirs = pty.openpty()
        output = b""
        with subprocess.Popen(
            [OPCERT, *RUN_PLUGIN], cwd=self.folder, env=self.env, stdout=theirs, stderr=theirs
        ):
            os.close(theirs)
            # Reading fails once the other end is closed.
            with open(ours, "rb", buffering=0) as terminal, contextlib.suppress(OSError):
                while chunk := terminal.read(4096):
                    output += chunk
                    if re.search(self.BAR, output):
                        (self.folder / "hold").unlink(missing_ok=True)
        return output

    def test_colour_and_progress_on_a_terminal(self) -> None:
        self.env["FAULTS"] = "long"
        shown = self.on_terminal()
        self.assertRegex(shown, self.BAR)
        self.assertRegex(shown, rb"\x1b\[1;31m\S+\*\x1b\[0m")
        self.env["NO_COLOR"] = "1"
        self.assertNotIn(b"\x1b[1;", self.on_terminal())

    def test_neither_in_a_pipe(self) -> None:
        self.env["FAULTS"] = "long"
        self.write("hold", "")
        # Long enough for several redraws.
        release = threading.Timer(0.5, (self.folder / "hold").unlink)
        release.start()
        out, err = self.expect(1, [OPCERT, *RUN_PLUGIN])
        release.join()
        self.assertIn("with * for wrong", out)
        self.assertNotIn("\x1b", out)
        self.assertEqual(err, "")


class Signals(ProgramTest):
    def test_an_interrupted_run_reports_and_does_not_pass(self) -> None:
        for number in (signal.SIGINT, signal.SIGTERM):
            command = [OPCERT, "fuzz", "--backend", PLUGIN, "--out", number.name, "--jobs", "1"]
            with subprocess.Popen(
                command,
                cwd=self.folder,
                env=self.env,
                stdout=subprocess.PIPE,
                stderr=subprocess.STDOUT,
                start_new_session=True,
            ) as process:
                assert process.stdout is not None
                process.stdout.readline()
                self.assertIn(b"backend faulty", process.stdout.readline())
                time.sleep(0.3)
                os.killpg(process.pid, number)  # the whole group, as a terminal does
                output, _ = process.communicate(timeout=30)
            self.assertEqual(process.returncode, 2, output)
            report = self.report(number.name)
            self.assertFalse(report["complete"])
            self.assertEqual(report["findings"], [])
