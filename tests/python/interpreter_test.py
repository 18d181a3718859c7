"""Triton's interpreter, as opcert changes it."""

import importlib.util
import os
import unittest

os.environ["TRITON_INTERPRET"] = "1"

import opcert
import torch
from opcert._backend import Hooks
from opcert._patches import Patches

if importlib.util.find_spec("triton"):
    import triton
    import triton.language as tl

    @triton.jit
    def arithmetic(a, b, out, totals):
        at = tl.arange(0, 16)[:, None] * 16 + tl.arange(0, 16)[None, :]
        x, y = tl.load(a + at), tl.load(b + at)
        tl.store(out + at, tl.where(x < y, x + y, x * y))
        tl.store(out + 256 + at, x.to(tl.float32) / 3)
        tl.store(out + 512 + at, tl.dot(x, y))
        tl.store(totals + tl.arange(0, 16), tl.sum(x, 1))

    @triton.jit
    def twice(x, out):
        tl.store(out + tl.program_id(0), 2 * tl.load(x + tl.program_id(0)))


@unittest.skipUnless(importlib.util.find_spec("triton"), "needs Triton")
class Interpreter(unittest.TestCase):
    def test_bf16_is_computed_and_rounded_to_nearest(self):
        # Sums of these are exact in f32, in any order.
        x, y = (torch.randint(-200, 200, (2, 16, 16)) / 8).bfloat16()
        out, totals = x.new_empty(3, 16, 16), x.new_empty(16)
        with Patches() as patches:
            Hooks(patches)
            arithmetic[(1,)](x, y, out, totals)
        expected = [torch.where(x < y, x + y, x * y), x.float() / 3, x.float() @ y.float()]
        self.assertTrue(torch.equal(out, torch.stack(expected).bfloat16()))
        self.assertTrue(torch.equal(totals, x.float().sum(1).bfloat16()))

    def test_a_time_limit_leaves_out_launches_far_larger_than_the_example(self):
        sizes = []

        def kernel(x):
            out = x.new_empty(x.shape)
            twice[(x.numel(),)](x.contiguous(), out)
            sizes.append(x.numel())
            return out

        inputs = {"x": opcert.tensor("n", "f32")}
        passed = opcert.check(
            kernel, reference=lambda x: 2 * x, inputs=inputs, dims={"n": (8, 70000)}, seconds=100
        )
        self.assertEqual(set(sizes), {8})
        self.assertGreater(passed.unsupported, 0)
