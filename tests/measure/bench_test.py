"""opcert bench, through the real program."""

import json
import shutil
from typing import Any
from xml.etree import ElementTree

from program import FLAWED, OPCERT, ProgramTest

ONES = {"kind": "constant", "value": 1}
EXP = {"op": "exp", "inputs": [{"dtype": "f32", "shape": [10, 100], "data": ONES}]}


class BenchTest(ProgramTest):
    def bench(self, status: int, cases: list[Any], *arguments: str) -> Any:
        file = self.write("cases.json", json.dumps({"format": 1, "cases": cases}))
        self.text = self.opcert(status, "bench", file, *arguments)
        return self.load("out/bench.json")


class Bench(BenchTest):
    def test_rates_shares_and_ratios(self) -> None:
        self.env["FLAW"] = "slow"
        case = {**EXP, "name": "<b>\n&"}
        result = self.bench(0, [case], "--backend", "host", "--against", FLAWED)
        (ours,), (theirs,) = result["workloads"], result["against"]["workloads"]
        self.assertEqual((ours["bytes"], theirs["paths"]), (8000, ["loop"]))
        self.assertGreaterEqual(theirs["seconds"], 0.02)
        self.assertAlmostEqual(ours["gbps"], 8000 / ours["seconds"] / 1e9)
        self.assertAlmostEqual(ours["share_of_copy"], ours["gbps"] / result["copy_gbps"])
        self.assertAlmostEqual(ours["ratio"], theirs["seconds"] / ours["seconds"])
        self.assertGreater(ours["ratio"], 1)

        chart = ElementTree.parse(self.folder / "out/bench.svg")
        self.assertIn("<b>\\x0a&, f32", chart.getroot().itertext())
        page = (self.folder / "out/report.html").read_text()
        self.assertIn("<img", page)
        self.assertNotIn("<b>", page)
        runs = self.load("out/benchmark.json")["benchmarks"]
        medians = [run for run in runs if run.get("aggregate_name") == "median"]
        self.assertAlmostEqual(medians[-1]["real_time"] / 1e6, theirs["seconds"])

    def test_the_least_bytes(self) -> None:
        def tensor(*shape: int, dtype: str = "f16", **more: Any) -> Any:
            return {"dtype": dtype, "shape": shape, "data": ONES, **more}

        cases = [
            {"op": "add", "inputs": [tensor(4, 8), tensor(4, 8, strides=[0, 1])]},
            {"op": "neg", "call": "inplace", "inputs": [tensor(4, 8, strides=[32, 2])]},
            {"op": "argmax", "attrs": {"dim": 0}, "inputs": [tensor(4, 8)]},
            {
                "op": "index_select",
                "attrs": {"dim": 0},
                "inputs": [tensor(99, 8), tensor(2, dtype="i64")],
            },
            {"op": "add", "inputs": [tensor(2), tensor(3)]},
        ]
        workloads = self.bench(0, cases, "--backend", "host")["workloads"]
        expected = [64 + 16 + 64, 64 + 64, 64 + 8 * 8, 32 + 16 + 32, None]
        self.assertEqual([workload.get("bytes") for workload in workloads], expected)
        self.assertIn("no valid call", workloads[-1]["reason"])

    def test_a_wrong_kernel_is_never_timed(self) -> None:
        self.env.update(FLAW_AT="0x3F800000", FLAW_STEPS="100")
        for flaw, kind in [("off", "wrong_value"), ("crash", "crash"), ("idle once warm", None)]:
            self.env["FLAW"] = flaw
            (workload,) = self.bench(1, [EXP], "--backend", FLAWED)["workloads"]
            self.assertEqual(workload["status"], "failed")
            self.assertNotIn("seconds", workload)
            self.assertNotIn(
                "exp", (self.folder / "out/benchmark.json").read_text().partition("benchmarks")[2]
            )
            (finding,) = self.report()["findings"]
            self.assertEqual(finding["kind"], kind or "unstable")
            self.opcert(1, "replay", f"out/{finding['file']}", "--backend", FLAWED)

        self.env["FLAW"] = "off"
        self.write("known.toml", 'format = 1\n[[known]]\nop = "exp"\nreason = "a test"\n')
        (workload,) = self.bench(0, [EXP], "--backend", FLAWED, "--known", "known.toml")[
            "workloads"
        ]
        self.assertEqual((workload["status"], workload.get("seconds")), ("known", None))
        result = self.bench(0, [EXP], "--backend", "host", "--against", FLAWED)
        self.assertNotIn("ratio", result["workloads"][0])
        self.assertEqual(self.report("out/against")["counts"]["failed"], 1)

    def test_a_kernel_that_goes_wrong_once_warm_is_not_timed(self) -> None:
        long = {"op": "exp", "inputs": [{"dtype": "f32", "shape": [140_000], "data": ONES}]}
        out = {"dtype": "f32", "shape": [10, 100], "strides": [200, 2]}
        gaps = {**EXP, "call": "out", "out": out}
        self.bench(0, [gaps], "--backend", FLAWED)
        for setup, flaw, case in [
            ("host memory", "warm overrun", EXP),
            ("own memory", "warm overrun", gaps),
            ("own memory", "one warm overrun", EXP),
            ("own memory", "warm input", EXP),
            ("own memory", "warm middle", long),
        ]:
            self.env.update(SETUP=setup, FLAW=flaw)
            (workload,) = self.bench(1, [case], "--backend", FLAWED)["workloads"]
            self.assertEqual((workload["status"], workload.get("seconds")), ("failed", None))

    def test_an_entry_that_skips_cases_excuses_nothing(self) -> None:
        self.env["SETUP"] = "own memory"  # which is quick to time
        for entry in ('kinds = ["hang"]', "skip = true"):
            self.env.update(FLAW="crash", FLAW_AT="0x3F800000")
            (workload,) = self.bench(2, [EXP], "--backend", FLAWED, *self.known(entry))["workloads"]
            self.assertEqual(workload["status"], "not_run")
            # It covers the case that would confirm the fault, but not the one that was timed.
            self.env["FLAW"] = "idle once warm"
            known = self.known(entry, 'conditions = ["repeats"]')
            self.bench(1, [EXP], "--backend", FLAWED, *known)

    def test_files_of_the_user_are_not_overwritten(self) -> None:
        self.env["SETUP"] = "own memory"
        for name in ("bench.json", "benchmark.json", "bench.svg", "bench.html"):
            self.bench(0, [EXP], "--backend", FLAWED)
            self.assert_kept(f"out/{name}", "bench", "cases.json", "--backend", FLAWED)
        for name in ("bench.json", "report.json"):
            shutil.copy(self.folder / "cases.json", self.folder / name)
            self.opcert(2, "bench", name, "--backend", FLAWED, "--out", ".")
            self.assertEqual(self.load(name), self.load("cases.json"))
            (self.folder / name).unlink()

    def test_own_memory_has_no_copy_rate(self) -> None:
        self.env["SETUP"] = "own memory"
        result = self.bench(0, [EXP], "--backend", FLAWED)
        self.assertEqual((result["cold_cache"], result.get("copy_gbps")), (False, None))
        self.assertGreater(result["workloads"][0]["gbps"], 0)

    def test_the_built_in_workloads_are_well_formed(self) -> None:
        self.assertIn("no case ran", self.opcert(2, "bench", "--backend", FLAWED))
        self.assertEqual(self.report()["counts"]["unsupported"], 72)
        self.env["SETUP"] = "own memory"  # which gets a device's sizes
        self.opcert(2, "bench", "--backend", FLAWED)
        self.assertIn(
            "fft_ifftshift, 405^3",
            [one["name"] for one in self.load("out/bench.json")["workloads"]],
        )
        self.opcert(0, "bench", "--backend", "host", "--ops", "copy", "--dtypes", "f16")
        self.assertEqual(self.load("out/bench.json")["workloads"][0]["bytes"], 4 * 2**20)

    def test_bad_input(self) -> None:
        self.write("broken.json", "{")
        self.write("odd.json", json.dumps({"format": 1, "cases": [{**EXP, "op": "exq"}]}))
        for arguments, words in [
            (("absent.json",), "absent.json"),
            (("broken.json",), "broken.json"),
            (("odd.json",), 'odd.json: cases[0]: unknown op "exq"'),
            (("--ops", "exq"), 'did you mean "exp"'),
            (("--ops", "exp"), "no workload"),
            (("--against", "hots"), 'did you mean "host"'),
            (("--range", "0:1"), "no flag of opcert bench"),
        ]:
            self.assertIn(words, self.opcert(2, "bench", "--backend", "host", *arguments))
        self.assertFalse((self.folder / "out").exists())

    def test_without_the_second_program(self) -> None:
        alone = shutil.copy(OPCERT, self.folder)
        self.assertIn("libbenchmark-dev", self.opcert(2, "bench", program=alone))
        # As the loader fails where the library is missing.
        self.write("opcert-bench", "#!/bin/sh\necho no libbenchmark.so >&2\nexit 127\n").chmod(
            0o755
        )
        self.assertIn("no libbenchmark.so", self.opcert(2, "bench", program=alone))


class Python(BenchTest):
    KERNELS = """
import torch
DEVICE = "cpu"
def exp(x):
    y = torch.empty_like(x)
    return y.copy_(torch.exp(x.double()))
def neg(x):
    return torch.where(x == 1.5, x, -x)
"""

    def test_a_python_backend_is_swept_and_timed(self) -> None:
        backend = ("--backend", f"python:{self.write('kernels.py', self.KERNELS)}")
        self.opcert(1, "sweep", *backend, "--dtypes", "f16")
        sweeps = self.load("out/sweep.json")["sweeps"]
        self.assertEqual({one["op"]: one["broken"] for one in sweeps}, {"exp": 0, "neg": 1})
        self.assertTrue((self.folder / "out" / self.report()["findings"][0]["script"]).exists())

        result = self.bench(0, [EXP], *backend, "--against", "torch:cpu")
        self.assertGreater(result["workloads"][0]["ratio"], 0)
