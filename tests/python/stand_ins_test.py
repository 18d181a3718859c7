"""What a refused call was to try is tried in a call nearer to the example."""

import ctypes

import torch
from checking import Checking, attention_inputs, randn, with_a_thin_plan


def scaled(x, weight, shift):
    return (x * weight).roll(shift, -1)


def choosy(x, weight, shift):
    """It refuses nearly all that is unlike its example."""
    if x.dim() != 2 or x.shape[1] % 64 or shift != 2:
        raise NotImplementedError
    return scaled(x, weight, shift)


def inputs():
    return [randn(5, 128), randn(128), 2]


@with_a_thin_plan
class StandIns(Checking):
    def test_most_of_the_plan_is_still_judged_and_the_refusals_are_counted(self):
        whole, passed = (self.passes(kernel, scaled, inputs()) for kernel in (scaled, choosy))
        self.assertGreater(passed.cases, 0.8 * whole.cases)
        self.assertGreater(passed.unsupported, 0)
        self.assertEqual(whole.never_varied, ())
        self.assertEqual(passed.never_varied, ("shift", "the rank"))

    def test_a_fault_in_a_long_row_is_found(self):
        def wrong(x, weight, shift):
            return choosy(x, weight, shift) * (x.shape[1] <= 1024)

        self.fails(wrong, scaled, inputs())

    def test_a_crash_in_a_stand_in_is_a_finding_with_its_own_shapes(self):
        def crashing(x, weight, shift):
            result = choosy(x, weight, shift)
            if x.shape[1] == 1152:
                ctypes.string_at(0)
            return result

        self.fails(crashing, scaled, inputs(), "1152", "crash", isolate=True)


def checking(condition, error=ValueError):
    def kernel(x, weight):
        if not condition(x):
            raise error("not supported")
        return x * weight

    return kernel


@with_a_thin_plan
class Limits(Checking):
    def setUp(self):
        super().setUp()
        self.inputs = [randn(5, 64), randn(64)]

    def test_a_kernel_may_rule_out_rows_wider_than_the_example(self):
        for error in ValueError, AssertionError:
            kernel = checking(lambda x: x.shape[-1] <= 128, error)
            self.assertGreater(self.passes(kernel, torch.mul, self.inputs).unsupported, 0)

    def test_but_not_narrower_ones_nor_a_larger_or_empty_batch(self):
        for condition in lambda x: x.shape[-1] % 16 == 0, lambda x: len(x) <= 16, len:
            self.fails(checking(condition), torch.mul, self.inputs, "declare", "refused_valid")

    def test_a_failure_in_a_wide_row_is_no_such_check(self):
        def unpacking(x, weight):
            (whole,) = (x * weight).split(128, -1) or [x]
            return whole

        for kernel in checking(lambda x: x.shape[-1] <= 128, RuntimeError), unpacking:
            self.fails(kernel, torch.mul, self.inputs, kind="refused_valid")

    def test_a_kernel_may_rule_out_odd_rows_and_another_order_of_size(self):
        self.passes(checking(lambda x: x.shape[-1] % 2 == 0), torch.mul, self.inputs)

        def kernel(a, b):
            assert a.shape[-1] > b.shape[-1]
            return a @ b

        self.passes(kernel, torch.matmul, [randn(5, 64), randn(64, 8)])

    def test_an_excused_size_hides_no_other_refusal(self):
        def reference(q, k, v):
            return (q @ k.mT).softmax(-1) @ v

        for takes in lambda v: v.shape[2] % 8 == 0, lambda v: v.isfinite().all():

            def kernel(q, k, v, takes=takes):
                assert takes(v)
                return reference(q, k, v)

            self.fails(kernel, reference, attention_inputs(), kind="refused_valid")

    def test_attention_may_rule_out_head_sizes(self):
        def reference(q, k, v):
            return (q @ k.mT).softmax(-1) @ v

        def kernel(q, k, v):
            assert q.shape[-1] in (16, 32, 64)
            return reference(q, k, v)

        self.passes(kernel, reference, attention_inputs())
