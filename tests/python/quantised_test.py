"""opcert.check with a reference, on quantisers, their products and routing."""

import functools
import math
import unittest

import fused_kernels as kernels
import opcert
import torch
from checking import Checking, randn, with_a_thin_plan
from torch import bfloat16


class Quantised(Checking):
    def test_judges_fp8_results_with_scales_that_are_powers_of_two(self):
        inputs = [randn(4, 64, dtype=bfloat16)]
        self.passes(kernels.mx_by_bits, kernels.mx_quantise, inputs, domain={"non_finite": False})
        self.fails(
            functools.partial(kernels.mx_by_bits, via=torch.float8_e5m2),
            kernels.mx_quantise,
            inputs,
            domain={"non_finite": False},
        )

    def test_counts_blocks_as_the_extent_varies(self):
        def reference(x, scales):
            assert len(x) == len(scales)
            return x * scales.repeat_interleave(32, 1)[:, : x.shape[1]]

        def kernel(x, scales, whole_only=False):
            assert scales.shape[1] == math.ceil(x.shape[1] / 32)
            blocks = torch.arange(x.shape[1]) // 32
            return x * scales[:, blocks.clamp(max=x.shape[1] // 32 - 1) if whole_only else blocks]

        wrong = functools.partial(kernel, whole_only=True)
        for length in 20, 64, 70:
            with self.subTest(length=length), with_a_thin_plan:
                inputs = [randn(5, length), randn(5, math.ceil(length / 32))]
                self.passes(kernel, reference, inputs)
                self.fails(wrong, reference, inputs, "no multiple of 32")

    @with_a_thin_plan
    def test_lets_only_a_quantisers_maximum_pass_over_nan(self):
        def largest(x, skips=False):
            return (x.masked_fill(x.isnan(), 0) if skips else x).abs().amax(-1, keepdim=True)

        def quantise(x, skips=False):
            scale = largest(x, skips).clamp(min=1e-10) / 127
            return (x / scale).round().to(torch.int8), scale

        self.passes(functools.partial(quantise, skips=True), quantise, [randn(5, 48)])
        self.fails(functools.partial(largest, skips=True), largest, [randn(5, 48)], "NaN")

    def test_judges_a_product_of_fp8(self):
        def reference(a, b, scale_a, scale_b):
            return torch._scaled_mm(a, b.T, scale_a, scale_b.T, out_dtype=bfloat16)

        def dequantising(a, b, scale_a, scale_b, rows=None):
            a, b = (a.float() * scale_a).bfloat16(), (b.float() * scale_b[:rows]).bfloat16()
            return (a.float() @ b.float().T).bfloat16()

        inputs = {
            "a": opcert.tensor("m, k", "float8_e4m3fn"),
            "b": opcert.tensor("n, k", "float8_e4m3fn"),
            "scale_a": opcert.tensor("m, 1", "f32", low=0.01, high=2),
            "scale_b": opcert.tensor("n, 1", "f32", low=0.01, high=2),
        }
        self.passes(dequantising, reference, inputs)
        self.fails(functools.partial(dequantising, rows=1), reference, inputs)

    @unittest.skipUnless(hasattr(torch, "float4_e2m1fn_x2"), "this PyTorch has no fp4")
    def test_takes_and_gives_packed_fp4(self):
        def halved(packed, swapped=False):
            values = kernels.from_fp4(packed)
            return kernels.to_fp4((values.flip(-1) if swapped else values) * 0.4)

        inputs = {"packed": opcert.tensor("m, n", torch.float4_e2m1fn_x2)}
        self.fails(functools.partial(halved, swapped=True), halved, inputs)
        self.passes(halved, halved, inputs, domain={"max_elements": 1000})

    def test_judges_the_tokens_whose_routing_is_certain(self):
        def late_tokens_swapped(x, gate, experts):
            return kernels.gathered_experts(x, gate, experts, swapped_from=32)

        inputs = [randn(*shape, dtype=bfloat16) for shape in ((200, 16), (16, 4), (4, 16, 8))]
        self.fails(late_tokens_swapped, kernels.routed_experts, inputs, vary_shapes=False)
        opcert.check(
            kernels.gathered_experts,
            reference=kernels.routed_experts,
            inputs=inputs,
            vary_shapes=False,
        )
