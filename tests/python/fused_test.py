"""opcert.check with a reference: right kernels pass, wrong ones fail, and the result is honest."""

import functools
import math

import fused_kernels as kernels
import opcert
import torch
import torch.nn.functional as F
from checking import Checking, attention_inputs, norm_inputs, randn, with_a_thin_plan
from torch import bfloat16, float16, nn


class Norms(Checking):
    def test_passes_a_sum_in_blocks(self):
        passed = self.passes(
            kernels.fused_rms_norm, kernels.rms_norm, norm_inputs(), dtypes=["f32", "f16", "bf16"]
        )
        self.assertRegex(passed.tolerance, r"for float32 typically \S+e-0[56]")
        self.assertTrue(0.3 < passed.worst <= 1, passed)
        self.assertEqual(passed.never_varied, ())

    def test_passes_welford_but_not_the_mean_of_squares(self):
        def one_pass(x, weight, bias):
            mean = x.mean(-1, keepdim=True)
            variance = x.square().mean(-1, keepdim=True) - mean * mean
            return (x - mean) * (variance + 1e-5).rsqrt() * weight + bias

        inputs = [randn(5, 48), randn(48), randn(48)]
        self.passes(kernels.welford_layer_norm, kernels.layer_norm, inputs, dtypes=["f32", "bf16"])
        self.fails(one_pass, kernels.layer_norm, inputs, domain={"non_finite": False})

    def test_finds_small_errors_in_bf16(self):
        def high(x, weight, eps):
            return (kernels.wide_rms_norm(x, weight, eps) * 1.03).to(x.dtype)

        def cut(x, weight, eps):
            return kernels.truncated(kernels.wide_rms_norm(x, weight, eps), 16).to(x.dtype)

        inputs = norm_inputs(bfloat16)
        self.fails(high, kernels.rms_norm, inputs, "off by .* the limit is")
        words = r"near zero.*\n.*over the typical ones:\n +along dim 0.*: \d\.\d"
        self.fails(cut, kernels.textbook_rms_norm, inputs, words, "wrong_value inaccurate")
        self.fails(lambda x: kernels.truncated(x.float(), 18).to(x.dtype), torch.clone, inputs[:1])

    def test_judges_where_the_reference_overflows_f16(self):
        def flipped(x, weight, eps):
            return kernels.fused_rms_norm(torch.where(x.abs() > 256, -x, x), weight, eps)

        reference, inputs = kernels.textbook_rms_norm, norm_inputs(float16)
        self.fails(flipped, reference, inputs)
        self.passes(reference, reference, inputs)

    def test_varies_layouts_extents_and_numbers(self):
        def dense_weight(x, weight, eps):
            step = min(weight.stride(0), 1)
            return kernels.rms_norm(x, weight.as_strided(weight.shape, [step]), eps)

        def one_block(x, weight, eps):
            total = x[..., :1024].square().sum(-1, keepdim=True)
            return x * torch.rsqrt(total / x.shape[-1] + eps) * weight

        for kernel, words in [
            (dense_weight, "weight is not contiguous"),
            (one_block, "1025"),
            (lambda x, weight, eps: kernels.rms_norm(x, weight, 1e-5), "eps="),
            (lambda x, weight, eps: kernels.rms_norm(x, weight.half(), eps), "the example itself"),
        ]:
            with self.subTest(words=words):
                self.fails(kernel, kernels.rms_norm, norm_inputs(), words)

    def test_passes_another_order_of_terms_that_cancel(self):
        triples = [
            [0.3, 4096, 4096],
            [1, 1e30, 1e30],
            [3e38, 3e38, 3e38],
            [-2e38, -2e38, -math.inf],
        ]
        inputs = torch.tensor(triples).unbind(1)
        with with_a_thin_plan:
            self.passes(lambda x, y, z: x + y - z, lambda x, y, z: x + (y - z), inputs)

    def test_varies_the_rank(self):
        def first_rows(x, weight, dy):
            return kernels.layer_norm_backward(x, weight, dy, rows=len(x))

        inputs = [randn(5, 12), randn(12), randn(5, 12)]
        self.fails(first_rows, kernels.layer_norm_gradients, inputs, r"x +f32\[\d+,\d+,\d+\]")
        self.passes(kernels.layer_norm_backward, kernels.layer_norm_gradients, inputs)


class Gradients(Checking):
    def test_passes_a_backward_by_another_formula(self):
        inputs = norm_inputs(grad=True)
        passed = self.passes(
            kernels.rms_norm_function(), kernels.rms_norm, inputs, dtypes=["f32", "bf16"]
        )
        self.assertEqual(passed.gradients, ("x", "weight"))

    def test_finds_wrong_backwards(self):
        for fault, words in [
            ("zeros", "is the gradient of x"),
            ("strides", "grad_output"),
            ("subset", "x.requires_grad=False"),
        ]:
            with self.subTest(fault=fault):
                kernel = kernels.rms_norm_function(fault)
                self.fails(
                    kernel,
                    kernels.rms_norm,
                    norm_inputs(grad=True),
                    words,
                    "wrong_value refused_valid",
                )

    def test_demands_gradients_only_if_asked(self):
        def detached(x):
            return x.detach().tanh()

        self.assertEqual(self.passes(detached, torch.tanh, [randn(9, grad=True)]).gradients, ())
        self.fails(
            detached, torch.tanh, [randn(9)], "not differentiable", "refused_valid", grad=True
        )

    def test_finds_a_missing_term_of_label_smoothing(self):
        def smoothed(logits, labels):
            return F.cross_entropy(logits.float(), labels, label_smoothing=0.1)

        def lacking(logits, labels):
            extra = 0.1 * logits.float().mean()
            return smoothed(logits, labels) + (extra - extra.detach()).nan_to_num(0)

        inputs = [randn(3, 8192, dtype=bfloat16, grad=True), torch.tensor([0, 5, 9])]
        self.fails(lacking, smoothed, inputs, "the gradient of logits")

    def test_passes_pytorchs_attention_and_its_backward(self):
        inputs = attention_inputs(bfloat16, grad=True)
        self.passes(
            kernels.own_attention, kernels.eager_attention, inputs, domain={"non_finite": False}
        )

    def test_finds_a_lost_gradient_where_a_minimum_has_one_value_twice(self):
        def clipped(x):
            return torch.minimum(x.exp() * 0.7, x.exp().clamp(max=1.3) * 0.7)

        def cut_early(x):
            return torch.where(x.exp() > 1.2, clipped(x).detach(), clipped(x))

        inputs = [randn(4, 30, grad=True)]
        self.passes(lambda x: x.exp().clamp(max=1.3) * 0.7, clipped, inputs)
        self.fails(cut_early, clipped, inputs, "the gradient of x")

    def test_does_not_take_packed_bytes_for_indices_into_an_extent_of_256(self):
        def reference(x, packed):
            return x @ torch.linspace(-1, 1, 16)[(packed >> 4).long()]

        inputs = [randn(3, 256), torch.randint(0, 256, (256, 5), dtype=torch.uint8)]
        self.assertNotIn("x.shape[1]", self.passes(reference, reference, inputs).never_varied)

    def test_passes_factors_in_an_order_that_underflows(self):
        inputs = [torch.tensor([one, 1.0]) for one in (2.0**-140, 2.0**26, 0.7)]
        self.passes(lambda a, b, c: a * c * b, lambda a, b, c: a * b * c, inputs)

    def test_takes_parameters_as_inputs(self):
        class Scaled(nn.Module):
            def __init__(self, uses_weight):
                super().__init__()
                self.gain, self.shift = nn.Parameter(torch.ones(8)), nn.Parameter(torch.zeros(8))
                self.uses_weight = uses_weight

            def forward(self, x):
                normed = F.layer_norm(x, (8,))
                return (normed * self.gain if self.uses_weight else normed) + self.shift

        self.fails(Scaled(False), nn.LayerNorm(8), [randn(5, 8)], "weight")
        passed = self.passes(Scaled(True), nn.LayerNorm(8), [randn(5, 8)], grad=True)
        self.assertEqual(passed.gradients, ("x", "weight", "bias"))


class Products(Checking):
    def test_varies_each_extent(self):
        def whole_tiles(a, b):
            kept = b.shape[1] // 16 * 16
            return F.pad(a @ b[:, :kept], (0, b.shape[1] - kept))

        self.fails(whole_tiles, torch.mm, [randn(8, 24), randn(24, 32)])

    def test_calls_tf32_inaccurate(self):
        def tf32(a, b):
            a, b = (torch.where(x.isnan(), x, kernels.truncated(x, 13)) for x in (a, b))
            return a @ b

        inputs = [randn(8, 24), randn(24, 32)]
        self.fails(tf32, torch.mm, inputs, 'would explain it: mm\n.*accuracy="fast"', "inaccurate")
        self.passes(tf32, torch.mm, inputs, accuracy="fast")

    @with_a_thin_plan
    def test_names_the_step_that_is_inaccurate(self):
        def reference(x, weight):
            scaled = x.float() * weight.float()
            return (scaled - x.float()).exp()

        def rounding(x, weight):
            return ((x * weight).float() - x.float()).exp()

        line = reference.__code__.co_firstlineno + 2
        inputs = [randn(5, 48, dtype=float16), randn(48, dtype=float16)]
        words = f"explain it: sub at fused_test.py:{line}"
        self.fails(rounding, reference, inputs, words, "inaccurate", domain={"non_finite": False})

    def test_passes_im2col(self):
        inputs = [randn(2, 4, 9, 8), randn(5, 4, 3, 3), randn(5), 2, 1]
        self.passes(
            kernels.im2col_conv2d, F.conv2d, inputs, dtypes=["f32", "bf16"], domain={"empty": False}
        )

    @with_a_thin_plan
    def test_admits_how_far_pytorch_itself_spreads_an_infinity(self):
        def conv(x, weight):
            return F.conv2d(x, weight, padding=1)

        inputs = [torch.tensor([[[[1, math.inf]]]]).bfloat16(), randn(1, 1, 2, 2, dtype=bfloat16)]
        limits = {"layouts": "contiguous"}
        opcert.check(conv, reference=conv, inputs=inputs, vary_shapes=False, domain=limits)

    def test_finds_a_window_that_starts_in_the_padding(self):
        def pool(x):
            return F.max_pool2d(x, 2, 2, 1, ceil_mode=True)

        def one_more(x):
            extra = [1 + size % 2 for size in x.shape[2:]]
            return F.max_pool2d(
                F.pad(x, (1, extra[1], 1, extra[0]), value=-torch.inf), 2, 2, ceil_mode=True
            )

        self.fails(one_more, pool, [randn(2, 3, 6, 8)], kind="wrong_shape")


class Integers(Checking):
    def test_admits_each_side_of_a_step(self):
        inputs = [randn(5, 48, dtype=bfloat16)]
        self.passes(functools.partial(kernels.quantise, reciprocal=True), kernels.quantise, inputs)
        self.fails(
            functools.partial(kernels.quantise, rounding=torch.trunc), kernels.quantise, inputs
        )

    def test_admits_ties_in_any_order_but_no_repeat(self):
        def repeating(x):
            values = x.topk(2)[0]
            is_at = (x[..., None, :] == values[..., None]) | (
                x[..., None, :].isnan() & values[..., None].isnan()
            )
            return values, is_at.int().argmax(-1)

        self.passes(kernels.top_2_from_the_back, lambda x: x.topk(2), [randn(5, 8)])
        self.fails(repeating, lambda x: x.topk(2), [randn(5, 8)], "given twice")

    def test_draws_labels(self):
        def counting_all(logits, labels):
            return F.cross_entropy(logits, labels, reduction="sum") / len(labels)

        inputs = [randn(4, 100), torch.tensor([3, -100, 99, 0])]
        self.passes(F.cross_entropy, F.cross_entropy, inputs, dtypes=["f32", "bf16"])
        self.fails(counting_all, F.cross_entropy, inputs, "the example itself")

    @with_a_thin_plan
    def test_draws_two_tensors_of_offsets_and_their_longest(self):
        def reference(x, y, x_starts, y_starts, longest):
            return kernels.ragged_sums(x, x_starts) + kernels.ragged_sums(y, y_starts)

        def kernel(x, y, x_starts, y_starts, longest, most=None):
            assert (x_starts.diff() <= y_starts.diff()).all() and y_starts.diff().max() == longest
            ends = torch.minimum(y_starts[1:], y_starts[:-1] + (most or longest))
            parts = [y[begin:end].sum(0) for begin, end in zip(y_starts, ends, strict=False)]
            return kernels.ragged_sums(x, x_starts) + torch.stack(parts)

        starts = [torch.tensor([0, 2, 7, 11]), torch.tensor([0, 9, 14, 20])]
        inputs = [randn(11, 6), randn(20, 6), *starts, 9]
        self.assertEqual(self.passes(kernel, reference, inputs).never_varied, ("the rank",))
        self.fails(functools.partial(kernel, most=32), reference, inputs)

    def test_draws_offsets_and_distinct_slots(self):
        self.passes(
            kernels.checked_ragged_sums,
            kernels.ragged_sums,
            [randn(11, 6), torch.tensor([0, 2, 7, 11])],
        )
        inputs = [randn(12, 6), randn(4, 6), torch.tensor([7, 0, 3, 9])]
        self.passes(kernels.write_cache_backwards, kernels.write_cache, inputs)
