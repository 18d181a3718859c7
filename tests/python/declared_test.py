"""opcert.check with declared inputs, and with a property in place of a reference."""

import functools
import math
import os
import pty
from unittest import mock

import fused_kernels as kernels
import opcert
import torch
import torch.nn.functional as F
from checking import Checking, randn, with_a_thin_plan
from opcert import choice, indices, lengths, number, offsets, tensor

PREFILL = {
    "q": tensor("tokens, g*r, d", "bf16"),
    "k": tensor("tokens, g, d", "bf16"),
    "starts": offsets("b+1", end="tokens"),
    "scale": number(0.01, 1),
    "causal": choice(True, False),
}
CACHE = tensor("pages, size, d", unused=opcert.past("lengths", "table"))
DECODE = {
    "q": tensor("b, d"),
    "keys": CACHE,
    "values": CACHE,
    "table": indices("b, width", "pages", distinct=True),
    "lengths": lengths("b", "width*size", least=1),
}


def prefill(q, k, starts, scale, causal, attend=kernels.eager_attention, interleaved=False):
    heads, groups = torch.arange(q.shape[1]), k.shape[1]
    k = k[:, heads % groups if interleaved else heads // (len(heads) // groups)].float()
    out, scaled = torch.empty_like(q), q.float() * (scale * q.shape[-1] ** 0.5)
    for begin, end in zip(starts[:-1].tolist(), starts[1:].tolist(), strict=True):
        own, keys = scaled[begin:end].transpose(0, 1), k[begin:end].transpose(0, 1)
        out[begin:end] = attend(own, keys, keys, causal=causal).transpose(0, 1)
    return out


def noting(seen):
    def note(x, *others):
        seen.append((x, *others))
        return x * 2

    return lambda *arguments: note(*(x.clone() if torch.is_tensor(x) else x for x in arguments))


@with_a_thin_plan
class Declared(Checking):
    def test_checks_ragged_attention(self):
        dims = {"d": (16, 32), "b": range(1, 4)}
        tiled = functools.partial(prefill, attend=kernels.tiled_attention)
        passed = self.passes(tiled, prefill, PREFILL, dims=dims)
        self.assertEqual((passed.unsupported, passed.never_varied), (0, ()))
        wrong = functools.partial(prefill, interleaved=True)
        self.fails(wrong, prefill, PREFILL, dims=dims)

    def test_makes_lengths_long_that_others_must_cover(self):
        def kernel(x, y, starts, ends):
            return x * 2 if starts.diff().max() <= 32 else x * 3

        inputs = {
            "x": tensor("m"),
            "y": tensor("n"),
            "starts": offsets("b+1", "m"),
            "ends": offsets("b+1", "n", covers="starts"),
        }
        self.fails(kernel, lambda x, *_: x * 2, inputs)

    def test_poisons_what_the_lengths_leave_out(self):
        def weighing_by_zero(q, keys, values, table, lengths):
            k, v = keys[table].flatten(1, 2), values[table].flatten(1, 2)
            past = torch.arange(k.shape[1]) >= lengths[:, None]
            scores = (k @ q[..., None])[..., 0] / math.sqrt(q.shape[-1])
            return (scores.masked_fill(past, -math.inf).softmax(-1)[..., None] * v).sum(1)

        self.fails(weighing_by_zero, kernels.paged_attention, DECODE, "got -?nan")

    def test_draws_what_is_declared_and_nothing_else(self):
        seen, table = [], torch.arange(6.0)
        inputs = {
            "x": tensor("m, 2*n", "f16", low=0.5, high=2),
            "bias": tensor("m?, ceil(n/4)", optional=True),
            "ids": indices("m, k", "n", "i32", distinct="rows", extra=[-1]),
            "order": indices("m", 5, sorted=True),
            "starts": offsets("b+1", "m"),
            "keys": opcert.sizes("b", "total", least=1, covers="starts"),
            "longest": opcert.longest("starts"),
            "total": opcert.extent("total"),
            "mask": opcert.mask("m, n", "f32"),
            "mode": choice("silu", None, F.relu),
            "table": table,
            "eps": 1e-6,
        }
        passed = self.passes(
            noting(seen),
            lambda x, *_: x * 2,
            inputs,
            dims={"k": (1, 3), "n": opcert.dim(4, multiple_of=2)},
            constraints=["total >= m + b"],
        )
        self.assertEqual(passed.never_varied, ("table", "eps"))
        for x, bias, ids, order, starts, keys, longest, total, mask, _, own, eps in seen:
            m, n = mask.shape
            self.assertTrue(x.shape == (m, 2 * n) and n % 2 == 0 and ((x >= 0.5) & (x <= 2)).all())
            self.assertTrue(bias is None or bias.shape[-1] == -(-n // 4))
            rows = ids.sort(-1)[0]
            self.assertTrue(((rows.diff() > 0) | (rows[:, 1:] == -1)).all() and (ids < n).all())
            self.assertTrue((order.diff() >= 0).all() and (starts[0], starts[-1]) == (0, m))
            self.assertTrue((keys >= starts.diff().clamp(min=1)).all() and keys.sum() == total)
            self.assertEqual((longest, eps), (starts.diff().max(), 1e-6))
            self.assertTrue(((mask == 0) | (mask < -1e4)).all() and torch.equal(own, table))
        self.assertEqual({call[9] for call in seen}, {"silu", None, F.relu})
        self.assertEqual({call[2].shape[1] for call in seen}, {1, 3})
        self.assertEqual({getattr(call[1], "ndim", None) for call in seen}, {None, 1, 2})
        self.assertEqual(min(len(call[0]) for call in seen), 0)
        self.assertGreater(max(len(call[0]) for call in seen), 128)

    def test_checks_gradients_whose_shapes_only_the_reference_knows(self):
        def conv(x, weight, stride):
            return F.conv1d(x, weight, stride=stride)

        def short(x, weight, stride):
            x = torch.cat([x[..., :40], x[..., 40:].detach()], -1)
            return conv(x, weight, stride)

        inputs = {
            "x": tensor("n, c, length", requires_grad=True),
            "weight": tensor("out, c, k"),
            "stride": choice(1, 2),
        }
        options = {"dims": {"k": range(1, 5)}, "constraints": ["length >= k"]}
        self.fails(short, conv, inputs, "the gradient of x", **options)

    def test_must_take_every_declared_call(self):
        def even_only(x):
            assert x.shape[-1] % 2 == 0
            return x * 2

        inputs = {"x": tensor("..., n")}
        self.fails(even_only, lambda x: x * 2, inputs, kind="refused_valid")
        self.passes(even_only, lambda x: x * 2, inputs, dims={"n": opcert.dim(multiple_of=2)})

    def test_shows_its_progress_on_a_terminal(self):
        (screen, terminal), stderr = pty.openpty(), os.dup(2)
        for one in screen, terminal, stderr:
            self.addCleanup(os.close, one)
        os.set_blocking(terminal, False)
        os.dup2(terminal, 2)
        try:
            with mock.patch.dict(os.environ, TERM="xterm"):
                self.passes(torch.neg, torch.neg, {"x": tensor("n")})
        finally:
            os.dup2(stderr, 2)
        os.set_blocking(screen, False)
        self.assertRegex(
            os.read(screen, 4096).decode(), r"\r\[[# ]+\] [\d,]+( / [\d,]+)?, 0 failed"
        )

    def test_names_what_is_wrong_with_a_declaration(self):
        x = tensor("m, n")
        for words, inputs, options in [
            ('"n \\+" needs', {"x": tensor("m, n +")}, {}),
            ("must be text", {"x": tensor((3, 4))}, {}),
            ('unknown dtype "bf61"', {"x": tensor("m", "bf61")}, {}),
            ('unknown dim "nn"', {"x": x}, {"dims": {"nn": 4}}),
            ("must be an integer", {"x": x}, {"dims": {"n": (1.5, 2)}}),
            ("gives dim (a|b) its extent", {"x": tensor("a*b")}, {}),
            ("no call fits", {"x": x}, {"constraints": ["m > n", "n > m"]}),
            ("both `low` and `high`", {"x": tensor("m", low=0)}, {}),
            ("the lower first", {"x": x, "p": number(2, 1)}, {}),
            ("holds no lengths", {"x": x, "most": opcert.longest("x")}, {}),
            ('unknown input "lens"', {"x": tensor("m, n", unused=opcert.past("lens"))}, {}),
            ("at the top of inputs", {"x": x, "more": [x]}, {}),
            ("declared in a dict", [x], {}),
            ("declared in a dict", [randn(3)], {"dims": {"n": 3}}),
            ("must declare a tensor", {"p": 1}, {}),
        ]:
            with self.subTest(words=words):
                self.refuses(lambda x, *_: x * 2, lambda x, *_: x * 2, inputs, words, **options)


def sample(logits, k, extra=0):
    top, places = logits.topk(min(k + extra, logits.shape[-1]))
    return places.gather(-1, torch.multinomial(top.softmax(-1), 1))


def is_among_the_top(chosen, logits, k):
    return logits.gather(-1, chosen) >= logits.topk(k)[0][:, -1:]


@with_a_thin_plan
class Properties(Checking):
    def test_judges_a_sampler(self):
        inputs = {"logits": tensor("rows, vocabulary"), "k": choice(1, 3)}
        options = {"holds": is_among_the_top, "constraints": ["vocabulary >= 3"]}
        passed = self.passes(sample, None, inputs, **options)
        self.assertEqual(passed.tolerance, "none: a property judges")
        wrong = functools.partial(sample, extra=1)
        self.fails(
            wrong,
            None,
            inputs,
            "does not hold\n +the kernel returned",
            "wrong_value unstable",
            **options,
        )

    def test_takes_an_example_and_blames_the_kernel_for_an_exception(self):
        def beyond(logits, k):
            return sample(logits, k) + logits.shape[-1]

        inputs = [randn(4, 9), 2]
        self.fails(beyond, None, inputs, "the property raised", holds=is_among_the_top)

    def test_refuses_a_property_that_always_holds(self):
        self.refuses(sample, None, [randn(4, 9), 2], "also holds for", holds=lambda *_: None)
        self.refuses(sample, sample, [randn(4, 9), 2], "either", holds=is_among_the_top)
