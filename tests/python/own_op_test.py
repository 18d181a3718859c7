"""opcert.Op in a backend's file, and opcert.check in a process of its own."""

import ctypes
import json
import unittest

import opcert
import torch
from program import ProgramTest

SCALED = """
    import opcert

    def reference(rows, gain): return (rows * gain).sum(-1)
    def kernel(rows, gain):
        if FAULTY and rows.dim() == 2 and not rows.is_contiguous():
            return reference(rows, gain) + 1
        return reference(rows, gain)

    scaled_sum = opcert.Op(
        kernel, reference=reference, inputs=[torch.randn(3, 8), torch.randn(8)], vary_shapes=False
    )
    """

GROUPED = """
import opcert
import torch

def reference(x, weight, groups):
    return torch.nn.functional.conv1d(x, weight, groups=groups)

def kernel(x, weight, groups):
    return reference(x, weight, groups) * (1 + (groups == 4))

inputs = [torch.randn(2, 16, 20), torch.randn(16, 4, 3), 4]
grouped = opcert.Op(kernel, reference=reference, inputs=inputs)
"""


class InAFile(ProgramTest):
    def test_a_finding_has_a_case_file_a_script_and_a_known_failure(self):
        backend = self.write(SCALED + "FAULTY = True")
        text = self.run_quick(1, backend, "--write-known")
        self.assertEqual(self.kinds(), {("scaled_sum", "wrong_value")})
        self.assertIn("rows is not contiguous", text)
        self.assertIn('op = "scaled_sum"', (self.folder / "known.toml").read_text())
        self.assertEqual(self.script_results(), ["AssertionError"])
        file = "out/" + self.report()["findings"][0]["file"]
        self.assertIn("wrong_value", self.opcert(1, "replay", file, "--backend", backend))

    def test_a_stored_call_may_leave_out_a_count_that_is_the_examples(self):
        backend = self.write(GROUPED)
        self.opcert(1, "run", "--backend", backend, "--profile", "quick", "--seconds", "10")
        file = self.folder / "out" / self.report()["findings"][0]["file"]
        stored = json.loads(file.read_text())
        stored["cases"][0].pop("attrs", None)
        (self.folder / "old.json").write_text(json.dumps(stored))
        self.assertIn("wrong_value", self.opcert(1, "replay", "old.json", "--backend", backend))

    def test_it_can_be_fuzzed_and_timed(self):
        backend = self.write(SCALED + "FAULTY = False")
        self.opcert(0, "fuzz", "--backend", backend, "--cases", "40", "--jobs", "1")
        self.assertGreater(self.report()["counts"]["passed"], 20)
        self.opcert(0, "bench", "--backend", backend)
        self.assertIn("scaled_sum", json.dumps((self.folder / "out/bench.json").read_text()))


def doubled(values):
    return values * 2


class Isolated(unittest.TestCase):
    def check(self, kernel):
        inputs = [torch.randn(3, 8)]
        return opcert.check(
            kernel, reference=doubled, inputs=inputs, vary_shapes=False, isolate=True
        )

    def test_a_right_kernel_passes_with_its_ledger(self):
        passed = self.check(lambda values: values + values)
        self.assertGreater(passed.cases, 20)
        self.assertGreater(passed.judged, 0.9)

    def test_a_crash_is_a_finding(self):
        def crashing(values):
            if not values.is_contiguous():
                ctypes.string_at(0)
            return values * 2

        with self.assertRaises(opcert.Finding) as caught:
            self.check(crashing)
        self.assertEqual(caught.exception.kind, "crash")
        self.assertIn("values is not contiguous", caught.exception.diagnosis)

    def test_asking_whether_it_has_a_backward_is_isolated_too(self):
        options = {"reference": doubled, "vary_shapes": False, "isolate": True}
        options["inputs"] = [torch.randn(3, 8, requires_grad=True)]
        self.assertEqual(opcert.check(lambda x: x.detach() * 2, **options).gradients, ())
        with self.assertRaises(opcert.Finding) as caught:
            opcert.check(lambda x: ctypes.string_at(0), **options)
        self.assertEqual(caught.exception.kind, "crash")


class OfTheCatalogue(ProgramTest):
    def test_grad_finds_a_backward_that_assumes_a_dense_gradient(self):
        backend = self.write("""
            class Exp(torch.autograd.Function):
                @staticmethod
                def forward(ctx, x):
                    ctx.save_for_backward(result := x.exp())
                    return result

                @staticmethod
                def backward(ctx, incoming):
                    return incoming * ctx.saved_tensors[0] * incoming.is_contiguous()

            def exp(x): return Exp.apply(x)
            def tanh(x): return torch.tanh(x)
            def isnan(x): return torch.isnan(x)
            DOMAIN = {"dtypes": ["f32"], "max_elements": 256, "invalid_calls": False}
            """)
        text = self.run_quick(1, backend, "--grad")
        self.assertEqual(self.kinds(), {("exp.grad", "wrong_value")})
        self.assertIn("grad_output is not contiguous", text)
        self.assertRegex(text, r"tanh.grad +\d\d+ +0 ")
