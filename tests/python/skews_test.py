"""Faults that need values of one kind in one place: ties, a late peak, or far and tiny ones."""

import functools
import math

import torch
from checking import Checking, randn, with_a_thin_plan


def away_from_zero(x):
    return (x + x.sign() * 0.5).trunc()


@with_a_thin_plan
class Skews(Checking):
    def test_judges_ties_under_a_scale_that_is_a_power_of_two(self):
        def quantise(x, scale, rounded=torch.round, inverts=False):
            scaled = x.float() * (1 / scale) if inverts else x.float() / scale
            return rounded(scaled.clamp(-127, 127)).to(torch.int8)

        for scale in torch.tensor([0.0237]), 0.0237:
            with self.subTest(scale=scale):
                inputs = [randn(8, 48, dtype=torch.half), scale]
                self.passes(functools.partial(quantise, inverts=True), quantise, inputs)
                wrong = functools.partial(quantise, rounded=away_from_zero)
                self.fails(wrong, quantise, inputs, kind="wrong_value inaccurate")

    def test_leaves_a_tie_open_where_factors_may_be_merged(self):
        def largest(x):
            return x.abs().amax(-1, keepdim=True).clamp(min=1e-6)

        forms = (
            lambda x: (x * 127 / largest(x)).round(),
            lambda x: (x / largest(x) * 127).round(),
            lambda x: (x / (largest(x) * (1 / 127))).round(),
        )
        for at, reference in enumerate(forms):
            with self.subTest(at=at):
                self.passes(forms[at - 1], reference, [randn(8, 48)])

    def test_judges_the_exponent_of_a_scale_that_is_a_power_of_two_already(self):
        def reference(x):
            return (x.float().abs().clamp(min=1e-4) / 448).log2().ceil().int()

        def by_bits(x, carry=0x7FFFFF):
            scale = x.float().abs().clamp(min=1e-4) * (1 / 448)
            return (scale.view(torch.int32) + carry >> 23) - 127

        inputs = [randn(8, 48, dtype=torch.bfloat16)]
        self.passes(by_bits, reference, inputs)
        wrong = functools.partial(by_bits, carry=0x800000)
        self.fails(wrong, reference, inputs, kind="wrong_value inaccurate")

    def test_hides_a_first_tile_of_any_usual_size(self):
        def online(x, guards=True):
            parts = x.split(8192, -1)
            tops = torch.stack([one.amax(-1) for one in parts], -1)
            shifts = tops.masked_fill(tops == -math.inf, 0) if guards else tops
            pairs = zip(parts, shifts.unbind(-1), strict=True)
            sums = torch.stack([(one - top[..., None]).exp().sum(-1) for one, top in pairs], -1)
            return torch.logsumexp(sums.log() + shifts, -1)

        def reference(x):
            return torch.logsumexp(x, -1)

        self.fails(functools.partial(online, guards=False), reference, [randn(4, 100)], "infinity")

    def test_puts_the_largest_value_last_in_a_long_call(self):
        def largest(x):
            return x.abs().max()

        def without_a_tail(x):
            flat = x.flatten()
            return largest(flat[:-8] if len(flat) > 32768 else flat)

        self.fails(without_a_tail, largest, [randn(5, 48)], "longer than|more than")

    def test_sends_all_of_many_tokens_to_one_expert(self):
        def counted(x, ids, dtype=torch.int64):
            counts = torch.zeros(len(x), dtype=torch.int64).index_add(0, ids, torch.ones_like(ids))
            return x * counts.to(dtype)[:, None]

        inputs = [randn(8, 4), torch.randint(8, (24,))]
        self.fails(functools.partial(counted, dtype=torch.int16), counted, inputs, "32767")

    def test_keeps_the_sign_of_a_zero_whose_bits_are_read(self):
        def codes(x):
            return (x * 0.3).clamp(-448, 448).to(torch.float8_e4m3fn).view(torch.uint8)

        self.passes(codes, codes, [randn(5, 48)], domain={"non_finite": False})

    def test_makes_all_of_an_operand_tiny(self):
        def entropy(p, least=0.0):
            return torch.xlogy(p, p.clamp(min=least)).sum()

        wrong = functools.partial(entropy, least=1e-5)
        self.fails(wrong, lambda p: torch.xlogy(p, p).sum(), [randn(5, 48).softmax(-1)])

    def test_pads_probabilities_and_their_logarithms_alike(self):
        def reference(log_q, p):
            return torch.where(p == 0, 0.0, p * (p.log() - log_q)).sum(-1)

        def wrong(log_q, p):
            return (torch.xlogy(p, p) - p * log_q).sum(-1)

        self.fails(wrong, reference, [randn(5, 48).log_softmax(-1), randn(5, 48).softmax(-1)])

    def test_makes_all_scores_very_low(self):
        def attend(q, k, least=-math.inf):
            scores = q @ k.T
            weights = (scores - scores.amax(-1, keepdim=True).clamp(min=least)).exp()
            return weights / weights.sum(-1, keepdim=True)

        def wrong(q, k):
            return attend(q, k, 0 if len(k) > 128 else -math.inf)

        self.fails(wrong, lambda q, k: (q @ k.T).softmax(-1), [randn(5, 16), randn(40, 16)])
