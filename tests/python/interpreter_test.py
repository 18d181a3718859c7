"""Triton's interpreter computes in bf16 as PyTorch does, once opcert has mended it."""

import importlib.util
import os
import unittest

os.environ["TRITON_INTERPRET"] = "1"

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
