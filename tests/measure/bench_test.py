"""opcert bench, through the real program."""

import json
import shutil
from pathlib import Path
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

    def test_the_arithmetic(self) -> None:
        def case(op: str, *shapes: list[int] | None, **attrs: Any) -> Any:
            inputs = [shape and {"dtype": "f32", "shape": shape, "data": ONES} for shape in shapes]
            return {"op": op, "attrs": attrs, "inputs": inputs}

        heads = ([2, 5, 8], [2, 3, 8], [2, 3, 4], None)
        cases = [
            case("addmm", [7], [3, 5], [5, 7]),
            case("matmul", [2, 1, 3, 5], [4, 5, 7]),
            case("conv1d", [2, 6, 9], [4, 3, 3], None, groups=2),
            case("conv_transpose1d", [2, 6, 9], [6, 4, 3], None, stride=2),
            case("scaled_dot_product_attention", *heads),
            case("scaled_dot_product_attention", *heads, is_causal=True),
            EXP,
        ]
        workloads = self.bench(0, cases, "--backend", "host")["workloads"]
        terms = [3 * 5 * 7, 8 * 3 * 5 * 7, 2 * 4 * 7 * 9, 2 * 6 * 9 * 12, 2 * 15 * 12, 2 * 12 * 12]
        counts = [workload.get("operations") for workload in workloads]
        self.assertEqual(counts, [*(2 * count for count in terms), None])
        self.assertAlmostEqual(workloads[0]["tflops"] * 1e12 * workloads[0]["seconds"], counts[0])
        self.assertIn("TFLOP/s", self.text)

    def test_a_large_workload_is_checked_where_it_is_timed(self) -> None:
        large = {"op": "exp", "inputs": [{"dtype": "f32", "shape": [4_200_000], "data": ONES}]}
        self.env.update(SETUP="own memory", FLAW="off in long calls")
        self.env.update(FLAW_AT="0x3F800000", FLAW_STEPS="100")
        result = self.bench(0, [large], "--backend", "host", "--against", FLAWED)
        self.assertEqual(result["workloads"][0]["status"], "passed")
        self.assertEqual(result["against"]["workloads"][0]["reason"], "wrong_value")

        self.env.update(SETUP="narrow")
        (workload,) = self.bench(2, [large], "--backend", FLAWED)["workloads"]
        self.assertIn("outside the domain: ", workload["reason"])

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
        self.assertEqual(self.report()["counts"]["unsupported"], 80)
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

    def test_large_columns_are_judged_element_by_element(self) -> None:
        kernels = """
import os, torch
DEVICE = "cpu"
def cumsum(x, dim):
    y = torch.cumsum(x, dim)
    y.view(-1)[y.numel() // 3] += float(os.environ["FLAW"])
    return y
"""
        backend = ("--backend", f"python:{self.write('kernels.py', kernels)}")
        x = {"dtype": "f32", "shape": [1, 1025, 4099], "data": {"kind": "normal", "period": 5003}}
        case = {"op": "cumsum", "attrs": {"dim": -2}, "inputs": [x]}
        for flaw, reason in [("0", ""), ("0.5", "wrong_value")]:
            self.env["FLAW"] = flaw
            result = self.bench(1 if reason else 0, [case], *backend)
            self.assertEqual(result["workloads"][0]["reason"], reason)


class Cuda(BenchTest):
    """On a GPU, a large workload keeps its operands from the first call to the last."""

    KERNELS = """
import os, torch
DEVICE = "cuda"
calls = 0
def neg_out(x, *, out):
    global calls
    calls += 1
    flaw = os.environ["FLAW"]
    if flaw != "idle" or calls < 9:
        torch.neg(x, out=out)
    if flaw == "input" and calls == 9:
        x[7] = 2
    if flaw == "overrun" and calls == 9:
        pointer = out.data_ptr() + 4 * out.numel()
        past = {"shape": (1,), "typestr": "<f4", "data": (pointer, False), "version": 2}
        torch.as_tensor(type("Past", (), {"__cuda_array_interface__": past})()).zero_()
    return out
"""

    def test_what_a_timed_call_did_shows_afterwards(self) -> None:
        if not Path("/dev/nvidiactl").exists():
            self.skipTest("there is no GPU")
        tensor = {"dtype": "f32", "shape": [4_200_000]}
        case = {"op": "neg", "call": "out", "inputs": [{**tensor, "data": ONES}], "out": tensor}
        backend = ("--backend", f"python:{self.write('kernels.py', self.KERNELS)}")
        reasons = {"": "", "idle": "unstable", "input": "input_modified", "overrun": "stray_write"}
        for flaw, reason in reasons.items():
            self.env["FLAW"] = flaw
            result = self.bench(1 if flaw else 0, [case], *backend)
            self.assertEqual(result["workloads"][0]["reason"], reason)
