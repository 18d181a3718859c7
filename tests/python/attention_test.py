"""opcert.check on attention."""

import functools
import math

import fused_kernels as kernels
import torch
import torch.nn.functional as F
from checking import Checking, attention_inputs, randn, with_a_thin_plan
from torch import bfloat16, float16


class Attention(Checking):
    def test_passes_tiles(self):
        tiled = functools.partial(kernels.tiled_attention, base_2=True)
        self.passes(tiled, kernels.eager_attention, attention_inputs(), dtypes=["f32", "bf16"])

    @with_a_thin_plan
    def test_keeps_a_rank_of_four_unless_the_op_works_on_rows(self):
        for reference, stays in (lambda x: x @ x.mT, True), (lambda x: x.softmax(-1), False):
            passed = self.passes(reference, reference, [randn(2, 3, 4, 5)])
            self.assertEqual("the rank" in passed.never_varied, stays)

    def test_passes_a_division_by_the_total_of_no_keys(self):
        def divides_last(q, k, v):
            scores = q @ k.mT
            weights = (scores - scores.amax(-1, True) if k.shape[-2] else scores).exp()
            return weights @ v / weights.sum(-1, True)

        def reference(q, k, v):
            return (q @ k.mT).softmax(-1) @ v

        self.passes(divides_last, reference, attention_inputs())

    def test_lets_a_kernel_refuse_what_pytorch_takes_only_if_it_is_empty(self):
        def reference(q, k, v):
            k, v = (x.repeat_interleave(q.shape[1] // k.shape[1], 1) for x in (k, v))
            return F.scaled_dot_product_attention(q, k, v)

        def checked(q, k, v):
            assert q.shape[1] % k.shape[1] == 0
            return reference(*(x.contiguous() for x in (q, k, v)))

        def without_empty_batches(x, w):
            assert len(x) > 0
            return x @ w

        shapes = (2, 8, 20, 32), (2, 2, 72, 32), (2, 2, 72, 32)
        inputs = [randn(*shape, dtype=float16) for shape in shapes]
        self.passes(checked, reference, inputs)
        inputs = [randn(5, 8), randn(8, 3)]
        self.fails(without_empty_batches, torch.mm, inputs, "empty", "refused_valid")

    def test_survives_pytorchs_own_as_the_reference(self):
        self.passes(
            kernels.tiled_attention, F.scaled_dot_product_attention, attention_inputs(float16)
        )

    def test_tries_other_windows_at_the_examples_size(self):
        def attention(q, k, v, window):
            behind = torch.arange(q.shape[-2])[:, None] - torch.arange(q.shape[-2])
            return (q @ k.mT).masked_fill(behind.abs() > window, -math.inf).softmax(-1) @ v

        def even(q, k, v, window):
            return attention(q, k, v, window & ~1 if window > 32 else window)

        inputs = [*(randn(2, 50, 8) for _ in range(3)), 32]
        with with_a_thin_plan:
            self.fails(even, attention, inputs, "window=33")

    def test_passes_a_backward_from_stored_results_at_large_scores(self):
        def reference(q, k, v):
            shares = (q.float() @ k.float().mT).softmax(-1) * 1
            return shares.half() @ v

        class Stored(torch.autograd.Function):
            @staticmethod
            def forward(ctx, q, k, v):
                shares = (q.float() @ k.float().mT).softmax(-1)
                out = (shares.half().float() @ v.float()).half()
                ctx.save_for_backward(q, k, v, shares, out)
                return out

            @staticmethod
            def backward(ctx, incoming):
                q, k, v, shares, out = (one.float() for one in ctx.saved_tensors)
                incoming = incoming.float()
                scores = shares * (incoming @ v.mT - (incoming * out).sum(-1, keepdim=True))
                found = scores @ k, scores.mT @ q, shares.mT @ incoming
                return tuple(one.half() for one in found)

        for example in (
            ([[1 / 128], [-10240]], [[0], [-896]], [[3], [2]]),
            ([[2048, 2]], [[-1 / 256, 2], [1 / 512, 4.5]], [[1, 64], [3, 0]]),
        ):
            inputs = [torch.tensor(one, dtype=float16, requires_grad=True) for one in example]
            with with_a_thin_plan:
                self.passes(Stored.apply, reference, inputs, vary_shapes=False)

    def test_finds_a_result_three_percent_high(self):
        high = functools.partial(kernels.tiled_attention, gain=1.03)
        self.fails(high, kernels.eager_attention, attention_inputs(bfloat16))

    def test_finds_a_causal_mask_at_the_top_left(self):
        inputs = [randn(2, 3, 7, 16) for _ in range(3)]
        kernel = functools.partial(kernels.tiled_attention, causal=True, top_left=True)
        self.fails(kernel, functools.partial(kernels.eager_attention, causal=True), inputs)

    def test_finds_nan_for_a_mask_of_the_least_value(self):
        kernel = functools.partial(kernels.tiled_attention, base_2=True)
        self.fails(
            kernel, kernels.eager_attention, [*attention_inputs(), torch.zeros(5, 40)], "nan"
        )

    def test_draws_pages_and_lengths(self):
        table, lengths = torch.tensor([[4, 1, 6], [0, 8, 2]]), torch.tensor([9, 5])
        inputs = [randn(2, 16), randn(10, 4, 16), randn(10, 4, 16), table, lengths]
        passed = self.passes(kernels.gathered_attention, kernels.paged_attention, inputs)
        self.assertEqual(passed.never_varied, ("the rank",))
        self.fails(
            functools.partial(kernels.gathered_attention, extra=1), kernels.paged_attention, inputs
        )

    def test_shares_a_bias_among_sequences_and_heads(self):
        def reference(q, k, v, bias):
            return (q @ k.mT + bias).softmax(-1) @ v

        def first_head_alone(q, k, v, bias):
            if bias.dim() == 4 and bias.shape[1] == 1:
                bias = F.pad(bias, (0, 0, 0, 0, 0, q.shape[1] - 1))
            return reference(q, k, v, bias)

        def whole_biases_alone(q, k, v, bias):
            assert bias.shape == (*q.shape[:-1], k.shape[-2])
            return reference(q, k, v, bias)

        inputs = [*attention_inputs(), randn(2, 3, 5, 40)]
        self.fails(first_head_alone, reference, inputs)
        self.assertGreater(self.passes(whole_biases_alone, reference, inputs).unsupported, 0)
