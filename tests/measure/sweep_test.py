"""opcert sweep, through the real program."""

import json
import signal
import subprocess
import time
from typing import Any
from xml.etree import ElementTree

from program import FLAWED, OPCERT, OWN_OPS, ProgramTest

AT = 0x3FC12345
X = 1.5088888406753540  # its value
# 2^21 + 1 inputs, so three calls.
SWEEP = ("sweep", "--backend", FLAWED, "--dtypes", "f32", "--range", "1.375:1.625")
SHORT = (*SWEEP[:-1], "1.508:1.509")
NOT_RUN = ("not_run", 0)


class SweepTest(ProgramTest):
    def sweeps(self) -> Any:
        return self.load("out/sweep.json")["sweeps"]

    def flaw(self, name: str, steps: int = 1 << 20, at: int = AT) -> None:
        self.env.update(FLAW=name, FLAW_AT=str(at), FLAW_STEPS=str(steps))

    def finding(self, kind: str) -> Any:
        """The only one, which must replay."""
        (finding,) = self.report()["findings"]
        self.assertEqual(finding["kind"], kind)
        file = self.folder / "out" / finding["file"]
        self.opcert(1, "replay", file, "--backend", FLAWED, "--out", "again", "--timeout", "0.3")
        self.assertEqual(self.report("again")["findings"][0]["kind"], kind)
        return json.loads(file.read_bytes())["cases"][0]


class Results(SweepTest):
    def test_every_unary_op_of_host_passes_on_all_16_bit_inputs(self) -> None:
        self.opcert(0, "sweep", "--backend", "host", "--dtypes", "f16,bf16")
        sweeps = self.sweeps()
        names = {sweep["op"] for sweep in sweeps}
        self.assertLessEqual({"round", "exp", "isnan", "gelu", "softplus", "nan_to_num"}, names)
        self.assertFalse(
            names & {"copy", "tril", "triu", "fft_fftshift", "sum", "softmax", "bitwise_not"}
        )
        self.assertIn({"approximate": "tanh"}, [sweep["attrs"] for sweep in sweeps])
        self.assertEqual(len(sweeps), 2 * (len(names) + 1))
        for sweep in sweeps:
            self.assertEqual((sweep["inputs"], sweep["broken"]), (65536, 0), sweep["op"])
            self.assertTrue(sweep["exhaustive"])
            self.assertEqual(sum(count for _, count, _, _ in sweep["bins"]), 65536)
            ElementTree.parse(self.folder / "out" / sweep["plot"])
        errors = {(sweep["op"], sweep["dtype"]): sweep["max_ulp"] for sweep in sweeps}
        self.assertEqual(errors["round", "f16"], 0)
        # Some squares lie halfway between two values.
        self.assertEqual(errors["square", "bf16"], 0.5)
        self.assertEqual(self.report()["command"], "sweep")
        self.assertEqual(self.report()["counts"]["passed"], len(sweeps))

    def test_a_right_kernel_is_within_half_an_ulp(self) -> None:
        text = self.opcert(0, *SWEEP)
        (sweep,) = self.sweeps()
        self.assertEqual((sweep["inputs"], sweep["exhaustive"]), (2**21 + 1, False))
        self.assertAlmostEqual(sweep["max_ulp"], 0.5, places=4)
        self.assertIn("2,097,153", text)
        plot = ElementTree.parse(self.folder / "out/sweep/exp-f32.svg")
        self.assertIn("flawed <&>: 0.5", plot.getroot().itertext())
        self.assertIn("<img", (self.folder / "out/report.html").read_text())

    def test_one_wrong_input_gets_the_verdict_of_a_run(self) -> None:
        case = {"op": "exp", "inputs": [{"dtype": "f32", "shape": [1], "data": [X]}]}
        self.write("one.json", json.dumps({"format": 1, "cases": [case]}))
        # exp(X) is 4.52, where the bound of 3 parts in 2^23 is 3.4 steps, and fast's is 7.4.
        for steps, kind in [(2, None), (-5, "inaccurate"), (9, "wrong_value")]:
            self.flaw("off", steps)
            status = int(kind is not None)
            self.opcert(status, "replay", "one.json", "--backend", FLAWED, "--out", "run")
            self.opcert(status, *SWEEP)
            (sweep,) = self.sweeps()
            self.assertEqual((sweep["broken"], sweep["worst"]["bits"]), (status, hex(AT)))
            self.assertAlmostEqual(sweep["max_ulp"], abs(steps), delta=0.5)
            if kind is not None:
                self.assertEqual(self.report("run")["findings"][0]["kind"], kind)
                self.assertAlmostEqual(self.finding(kind)["inputs"][0]["data"][0], X, places=7)
        self.flaw("off", -5)
        self.opcert(0, *SHORT, "--accuracy", "fast")
        self.opcert(0, *SHORT, "--fail-on", "value")

    def test_one_wrong_16_bit_input(self) -> None:
        self.flaw("off", 1, at=0xC0490000)
        self.opcert(1, "sweep", "--backend", FLAWED, "--dtypes", "bf16")
        (sweep,) = self.sweeps()
        self.assertEqual((sweep["broken"], sweep["first_broken"]["input"]), (1, -3.140625))

    def test_a_second_backend_is_judged_where_its_bits_differ(self) -> None:
        self.flaw("off")
        self.opcert(0, *SWEEP, "--backend", "host", "--ops", "exp", "--against", FLAWED)
        (second,) = self.load("out/sweep.json")["against"]["sweeps"]
        self.assertEqual((second["status"], second["broken"]), ("failed", 1))
        self.assertEqual(self.report("out/against")["findings"][0]["kind"], "wrong_value")

        self.opcert(1, *SWEEP, "--against", FLAWED)
        (second,) = self.load("out/sweep.json")["against"]["sweeps"]
        # All but the part with the wrong input, which is one of 257.
        self.assertEqual((second["identical"], second["broken"]), (2**21 + 1 - 2**13, 1))

    def test_domains_memory_and_call_forms(self) -> None:
        self.flaw("off")
        for setup in ("narrow", "own memory"):
            self.env["SETUP"] = setup
            self.opcert(1, *SHORT)
            self.assertEqual(self.sweeps()[0]["broken"], 1)
            self.finding("wrong_value")
        self.env.update(SETUP="narrow", FLAW="no out")
        self.opcert(0, "sweep", "--backend", FLAWED, "--dtypes", "f16,bf16")
        f16, bf16 = self.sweeps()
        self.assertEqual((f16["status"], f16["inputs"]), ("unsupported", 0))
        self.assertEqual((bf16["call"], bf16["inputs"]), ("new", 65536 - 2 * 128))
        self.assertIn("no case ran", self.opcert(2, *SHORT, "--call", "out"))

    def test_ops_of_a_plug_in(self) -> None:
        self.opcert(1, "sweep", "--backend", OWN_OPS, "--range", "2.99:3.01", "--against", "host")
        (sweep,) = self.sweeps()
        self.assertEqual((sweep["op"], sweep["broken"]), ("softsign", 1))
        self.assertEqual((sweep["worst"]["input"], sweep["worst"]["exact"]), (3, 0.75))
        self.assertEqual(sweep["max_ulp"], round(0.0001 * 2**24))
        self.assertEqual(
            self.load("out/sweep.json")["against"]["sweeps"][0]["status"], "unsupported"
        )

    def test_attributes(self) -> None:
        arguments = ("--ops", "round", "--dtypes", "f16", "--attrs", "decimals=1")
        self.opcert(0, "sweep", "--backend", "host", *arguments)
        self.assertEqual(self.sweeps()[0]["attrs"], {"decimals": 1})


class Faults(SweepTest):
    def test_faults_that_are_no_wrong_value(self) -> None:
        kinds = {"crash": "crash", "skip": "unwritten_output", "overrun": "stray_write"}
        for flaw, kind in kinds.items():
            self.flaw(flaw)
            self.opcert(1, *SWEEP)
            self.assertEqual(self.sweeps()[0]["status"], "failed")
            (value,) = self.finding(kind)["inputs"][0]["data"]
            self.assertAlmostEqual(value, X, places=7)

    def test_a_hang(self) -> None:
        self.flaw("hang")
        self.opcert(1, *SWEEP[:-1], f"{X}:1.508889", "--timeout", "0.3")
        self.finding("hang")

    def test_a_fault_that_needs_a_long_call(self) -> None:
        self.flaw("off in long calls")
        self.opcert(1, *SHORT)
        self.assertEqual(self.finding("wrong_value")["inputs"][0]["shape"], [65])

    def test_known_failures(self) -> None:
        self.flaw("off")
        entry = 'format = 1\n[[known]]\nop = "exp"\ndtypes = ["{}"]\nreason = "a test"\n'
        self.opcert(0, *SHORT, "--known", self.write("known.toml", entry.format("f32")))
        self.assertEqual(self.sweeps()[0]["status"], "known")
        self.opcert(1, *SHORT, "--known", self.write("known.toml", entry.format("f16")))

    def test_an_entry_that_skips_cases_excuses_nothing(self) -> None:
        for entry in ('kinds = ["hang"]', "skip = true"):
            self.flaw("crash")
            self.assertIn("no case ran", self.opcert(2, *SHORT, *self.known(entry)))
            self.assertEqual((self.sweeps()[0]["status"], self.sweeps()[0]["inputs"]), NOT_RUN)
            self.assertEqual(self.report()["counts"]["not_run"], 1)
            self.assertEqual(self.report()["findings"], [])
            # It covers the wrong input alone, but not the call that the sweep makes.
            self.flaw("off")
            self.opcert(1, *SHORT, *self.known(entry, 'conditions = ["elements<2"]'))
            self.finding("wrong_value")

    def test_only_the_calls_that_an_entry_covers_are_left_out(self) -> None:
        known = self.known("skip = true", 'conditions = ["values:infinity"]')
        # 2^20 + 1 finite inputs in two calls, then infinity in a third.
        top = (*SWEEP[:-1], "0x1.dffffep127:inf", *known)
        self.flaw("crash", at=0x7F800000)
        self.opcert(2, *top)
        self.assertEqual(self.sweeps()[0]["status"], "not_run")
        self.assertEqual(self.sweeps()[0]["inputs"], 2**20 + 1)
        self.flaw("skip", at=0x7F700005)
        self.opcert(1, *top)

    def test_a_known_kind_hides_no_other_in_its_bin(self) -> None:
        self.env["UNWRITTEN_AT"] = str(AT - 1)
        for flaw in ("off", "off in long calls"):
            self.flaw(flaw)
            self.opcert(1, *SHORT, *self.known('kinds = ["unwritten_output"]'))
            self.assertEqual(len(self.report()["findings"]), 1)
            self.opcert(0, *SHORT, *self.known('kinds = ["unwritten_output", "wrong_value"]'))
        self.flaw("off")
        self.opcert(1, *SHORT)
        self.assertEqual(sum(one["count"] for one in self.report()["findings"]), 2)

    def test_files_of_the_user_are_not_overwritten(self) -> None:
        for name in ("sweep.json", "sweep.html", "sweep/exp-f32.svg"):
            self.opcert(0, *SHORT)
            self.assert_kept(f"out/{name}", *SHORT)

    def test_a_sweep_that_is_cut_short_is_no_pass(self) -> None:
        whole = ("sweep", "--backend", FLAWED, "--dtypes", "f32")
        self.opcert(2, *whole, "--seconds", "0.5")
        self.assertEqual(self.sweeps()[0]["status"], "not_run")
        command = [OPCERT, *whole, "--out", "stopped"]
        with subprocess.Popen(
            command, cwd=self.folder, stdout=subprocess.PIPE, stderr=subprocess.PIPE
        ) as process:
            assert process.stdout is not None
            for _ in ("heading", "backend"):
                process.stdout.readline()
            time.sleep(0.2)
            process.send_signal(signal.SIGINT)
            process.communicate(timeout=60)
        self.assertEqual(process.returncode, 2)
        self.assertEqual(self.report("stopped")["incomplete_reason"], "interrupted")

    def test_bad_input(self) -> None:
        for arguments, words in [
            (("--ops", "sum"), "sum cannot be swept"),
            (("--ops", "exq"), 'did you mean "exp"'),
            (("--dtypes", "f16,f64"), "not f64"),
            (("--range", "2:1"), "--range: expected LOW:HIGH"),
            (("--range", "nan:1"), "--range: expected LOW:HIGH"),
            (("--range", "1"), "--range: expected LOW:HIGH"),
            (("--range", "1e9:2e9", "--dtypes", "f16"), "no value in it"),
            (("--attrs", "decimals"), "expected NAME=VALUE"),
            (("--attrs", "decimals=1", "--ops", "exp"), 'the attribute "decimals"'),
            (("--attrs", "decimals=many"), "decimals"),
            (("--attrs", "approximate=sigmoid"), "gelu"),
            (("--call", "old"), "--call"),
            (("--against", "absent.so"), "absent.so"),
            (("--profile", "quick"), "no flag of opcert sweep"),
        ]:
            self.assertIn(words, self.opcert(2, "sweep", "--backend", "host", *arguments))
        self.assertFalse((self.folder / "out").exists())
