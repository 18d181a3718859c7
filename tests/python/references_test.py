"""The ways in which a reference may be written, and those that cannot judge a kernel."""

import random
import time

import opcert
import torch
import torch.nn.functional as F
from checking import Checking, randn, with_a_thin_plan
from torch import float16


@with_a_thin_plan
class References(Checking):
    def test_refuses_one_that_takes_only_the_example(self):
        x, y = randn(4, 8), randn(4, 8)

        def choosy(a, b):
            assert torch.equal(a, x) or torch.equal(b, y)
            return a + b

        self.refuses(torch.add, choosy, [x, y], "no call but the example")

    def test_survives_a_transposed_convolution_that_kills_onednn(self):
        def upsample(x, weight):
            return F.conv_transpose1d(x, weight, stride=2, padding=1)

        def in_f64(x, weight):
            return upsample(x.double(), weight.double()).float()

        inputs = [randn(2, 1025, 17), randn(1025, 2, 33)]
        passed = opcert.check(in_f64, reference=upsample, inputs=inputs, vary_shapes=False)
        self.assertGreater(passed.judged, 0.5)

    def test_judges_the_inputs_that_it_overwrites(self):
        def reference(x, residual):
            x.copy_(residual.add_(x).tanh())

        def forgetful(x, residual):
            x.copy_((residual + x).tanh())

        self.passes(reference, reference, [randn(9), randn(9)])
        self.fails(forgetful, reference, [randn(9), randn(9)], "residual after the call")

    def test_takes_them_as_they_are_written(self):
        def reference(x):
            ramp = torch.arange(x.shape[-1], device="cuda")
            return ((x.cuda() + ramp) / max(x.abs().max().item(), 1.0),)

        def kernel(x):
            return ((x + torch.arange(x.shape[-1])) * (1 / x.abs().max().clamp(min=1)),)

        self.passes(
            kernel, reference, [randn(3, 5)], vary_shapes=False, domain={"non_finite": False}
        )

    def test_judges_f16_without_a_kernel_for_it(self):
        def wrong_in_f16(x):
            return F.avg_pool3d(x.float(), 2).to(x.dtype) * (1.1 if x.dtype == float16 else 1)

        inputs = [randn(2, 3, 4, 6, 8)]
        self.fails(wrong_in_f16, lambda x: F.avg_pool3d(x, 2), inputs, "f16", dtypes=["f32", "f16"])

    def test_counts_what_it_could_not_judge(self):
        def picky(x):
            assert x.isfinite().all(), "finite values only"
            return x * 3

        passed = self.passes(lambda x: x * 3, picky, [randn(3, 5)])
        self.assertTrue(any("finite values only" in why for why in passed.unjudged), passed)

    def test_refuses_those_that_cannot_judge(self):
        x = [randn(3, 5)]
        for words, reference, inputs in [
            ("the reference must run.*must match", torch.add, [torch.ones(3), torch.ones(2)]),
            ("random", lambda x: F.dropout(x, 0.5), x),
            ("random", lambda x: x * random.random(), x),
            ("no rule .*bessel_j0", torch.special.bessel_j0, x),
            ("hardly depends", lambda x: (x - x.mean(-1, keepdim=True)).mean(-1), x),
            ("could be judged", lambda x: x / (x.exp() - x.exp()), x),
            ("complex32", torch.clone, [x[0].to(torch.complex32)]),
        ]:
            with self.subTest(words=words):
                self.refuses(reference, reference, inputs, words)

    def test_keeps_to_the_time_and_the_domain(self):
        def reference(x):
            sizes.append(x.numel())
            return x.softmax(-1)

        sizes, began = [], time.monotonic()
        options = {"domain": {"max_elements": 200}, "profile": "standard", "seconds": 10}
        self.passes(lambda x: x.softmax(-1), reference, [randn(3, 5)], **options)
        self.assertLess(time.monotonic() - began, 25)
        self.assertLessEqual(max(sizes), 200)
        self.refuses(torch.exp, torch.exp, [randn(3, 5)], "before each feature", seconds=0.001)

    def test_runs_on_one_thread_and_the_kernel_on_several(self):
        def noting(seen):
            def double(x):
                seen.add(torch.get_num_threads())
                return x * 2

            return double

        self.addCleanup(torch.set_num_threads, torch.get_num_threads())
        torch.set_num_threads(2)
        of_kernel, of_reference = set(), set()
        self.passes(noting(of_kernel), noting(of_reference), [randn(3, 5)])
        self.assertEqual((of_reference, torch.get_num_threads()), ({1}, 2))
        self.assertIn(3, of_kernel)
