"""The rule for each op: it gives the true value, admits PyTorch's, and refuses one slightly off."""

import itertools
import unittest
from unittest import mock

import torch
import torch.nn.functional as F
from opcert._bounds import ErrorModel, Tracer, limits_of

ROWS, IMAGE = (6, 16), (2, 4, 7, 6)
LABELS = torch.tensor([1, 2, -100, 3, 4, 5])
INCOMING = torch.randn(4096, generator=torch.Generator().manual_seed(1))
PLACES = torch.tensor([2, 0, 1, 2, 2, 0])


def rotated(x, angles):
    turns = torch.polar(torch.ones_like(angles), angles)
    return torch.view_as_real(torch.view_as_complex(x.unflatten(1, (8, 2))) * turns)


def in_place(x, y):
    out = torch.empty_like(x)
    out[:3], out[3:] = x[:3] * 2, y[3:].exp()
    out.mul_(y)[:, 1].zero_()
    return out.add_(1)


def by_hand_softmax(x):
    scores = x * 3
    exponentials = (scores - scores.amax(-1, keepdim=True)).exp()
    return exponentials / exponentials.sum(-1, keepdim=True)


def batch_norm(x, weight, training):
    return F.batch_norm(x, x.new_zeros(4), x.new_ones(4), weight, None, training)


ACTIVATIONS = """relu gelu silu mish elu selu celu softplus hardswish hardsigmoid hardtanh
    leaky_relu logsigmoid softsign tanhshrink glu normalize hardshrink softshrink pdist"""
FUNCTIONS = """sin cos tan tanh erf exp expm1 sigmoid abs neg frac sinh atan square sum mean var std
    prod amax max median norm tril sinc nan_to_num"""
SPECIAL = "i0 i0e i1 i1e erfcx log_ndtr"
PAIRS = "mse_loss smooth_l1_loss huber_loss cosine_similarity"

# The function, and the shapes of its inputs.
OPS = {
    **{name: (getattr(F, name), ROWS) for name in ACTIVATIONS.split()},
    **{name: (getattr(torch, name), ROWS) for name in FUNCTIONS.split()},
    **{name: (getattr(F, name), ROWS, ROWS) for name in PAIRS.split()},
    **{
        name: (lambda x, name=name: getattr(x, name)(1), ROWS)
        for name in ("softmax", "log_softmax", "logsumexp", "cumsum", "cumprod", "logcumsumexp")
    },
    "softmax by hand": (by_hand_softmax, ROWS),
    "layer_norm": (lambda x, w, b: F.layer_norm(x, (16,), w, b), ROWS, (16,), (16,)),
    "rms_norm": (lambda x, w: F.rms_norm(x, (16,), w, 1e-6), ROWS, (16,)),
    "group_norm": (lambda x, w, b: F.group_norm(x, 2, w, b), IMAGE, (4,), (4,)),
    "instance_norm": (F.instance_norm, IMAGE),
    "batch_norm": (lambda x, w: batch_norm(x, w, True) + batch_norm(x, w, False), IMAGE, (4,)),
    "linear": (F.linear, (2, 6, 16), (5, 16), (5,)),
    "conv2d": (lambda x, w, b: F.conv2d(x, w, b, 2, 1, groups=2), IMAGE, (6, 2, 3, 3), (6,)),
    "conv_transpose1d": (lambda x, w: F.conv_transpose1d(x, w, stride=2), (2, 4, 7), (4, 3, 3)),
    "max_pool2d": (lambda x: F.max_pool2d(x * 1.1, 2, 2, 1, ceil_mode=True), IMAGE),
    "avg_pool2d": (lambda x: F.avg_pool2d(x, 3, 2, 1), IMAGE),
    "adaptive pools": (lambda x: F.adaptive_max_pool2d(F.adaptive_avg_pool2d(x, (3, 4)), 2), IMAGE),
    "nearest": (lambda x: F.interpolate(x + 1, scale_factor=1.5), IMAGE),
    "bilinear": (lambda x: F.interpolate(x, (9, 11), mode="bilinear"), IMAGE),
    "grid_sample": (
        lambda x, at: F.grid_sample(x, at / 2, align_corners=False),
        IMAGE,
        (2, 3, 3, 2),
    ),
    "fold": (lambda x: F.fold(F.unfold(x, 3), (7, 6), 3), IMAGE),
    "pad": (lambda x: F.pad(F.pad(x * 3, (1, 2)), (1, 1, 1, 1), "reflect"), IMAGE),
    "attention": (lambda *qkv: F.scaled_dot_product_attention(*qkv, is_causal=True), *[IMAGE] * 3),
    "cross_entropy": (lambda x: F.cross_entropy(x, LABELS, label_smoothing=0.1), ROWS),
    "logits": (lambda x, y: F.binary_cross_entropy_with_logits(x, y.sigmoid()), ROWS, ROWS),
    "kl_div": (lambda x, y: F.kl_div(x.log_softmax(1), y.softmax(1), reduction="sum"), ROWS, ROWS),
    "cdist": (torch.cdist, ROWS, ROWS),
    "lerp": (lambda x, y: torch.lerp(x, y, 0.3) + torch.addcmul(x, x, y), ROWS, ROWS),
    "embedding": (lambda table: F.embedding(PLACES, table), ROWS),
    "embedding_bag": (lambda table: F.embedding_bag(PLACES.view(2, 3), table), ROWS),
    "index": (lambda x: (x * 3)[PLACES, :3], ROWS),
    "index_add": (lambda x: x.new_zeros(3, 16).index_add_(0, PLACES, x), ROWS),
    "scatter_reduce": (
        lambda x: x.scatter_reduce(1, PLACES[:, None].expand(ROWS), x.exp(), "mean"),
        ROWS,
    ),
    "masks": (
        lambda x, y: (x * y)[y > 0].sum() + x.masked_fill(y > 1, -torch.inf).softmax(1),
        ROWS,
        ROWS,
    ),
    "where": (lambda x, y: torch.where(x * y > 0.1, x, y * 0.3), ROWS, ROWS),
    "topk": (lambda x: x.softmax(-1).topk(2)[0] + (x * 3).sort(1)[0][:, :2], ROWS),
    "pow": (lambda x, y: (x.abs() + 1) ** y + x**3 + 2**y + x * 3 % 2, ROWS, ROWS),
    "complex": (rotated, ROWS, (6, 8)),
    "rfft": (lambda x: torch.fft.rfft(x).abs(), ROWS),
    "fft": (lambda x: torch.fft.ifft(torch.complex(x, x)).real, ROWS),
    "irfft": (lambda x, y: torch.fft.irfft(torch.fft.rfft(x) * torch.fft.rfft(y)), ROWS, ROWS),
    "bicubic": (lambda x: F.interpolate(x, (8, 8), mode="bicubic"), IMAGE),
    "gamma": (lambda x: x.exp().lgamma() + x.exp().digamma(), ROWS),
    **{name: (getattr(torch.special, name), ROWS) for name in SPECIAL.split()},
    "ndtri": (lambda x: torch.special.ndtri(x.sigmoid()), ROWS),
    "in place": (in_place, ROWS, ROWS),
}


def results_of(function, inputs, backward):
    leaves = [x.clone().requires_grad_(backward) for x in inputs]
    result = function(*leaves)
    if not backward:
        return [result]
    incoming = INCOMING[: result.numel()].view(result.shape)
    return [result, *torch.autograd.grad(result, leaves, incoming.to(result.dtype))]


def traced(function, inputs, backward=False, fast=False):
    tracer = Tracer(ErrorModel([x.dtype for x in inputs], fast, seed=1))
    with tracer.running():
        results = results_of(function, inputs, backward)
    return [limits_of(tracer, result) for result in results]


def hopper_product(a, b, block, bits, kept_bits):
    """A block of products and the total are cut to so many bits below the largest, and added."""
    total = torch.zeros(len(a), b.shape[1], 1, dtype=torch.float64)
    for products in (a.double()[:, None] * b.double().T).split(block, -1):
        terms = torch.cat([total, products], -1)
        grain = terms.abs().amax(-1, keepdim=True).log2().floor().sub(bits).exp2()
        total = ((terms / grain).trunc() * grain).sum(-1, keepdim=True)
        grain = total.abs().clamp(min=1e-30).log2().floor().sub(kept_bits).exp2()
        total = (total / grain).trunc() * grain
    return total[..., 0]


def spread_of(got, limits):
    return ((got - limits.exact) / limits.typical.size).square().mean().sqrt()


class Rules(unittest.TestCase):
    def test_each_op(self):
        torch.manual_seed(0)
        for name, (function, *shapes) in OPS.items():
            with self.subTest(name):
                inputs = [torch.randn(shape) for shape in shapes]
                own = results_of(function, inputs, True)
                true = results_of(function, [x.double() for x in inputs], True)
                # PyTorch 2.6 has exp(x) - 1 in these.
                found = traced(function, inputs, True, fast=name in ("elu", "selu", "celu"))
                for limits, *pair in zip(found, own, true, strict=True):
                    self.check(limits, *(one.detach() for one in pair))

    def check(self, limits, own, true):
        self.assertFalse(limits.unspecified.any())
        if limits.low is None:
            return self.assertTrue(torch.equal(limits.value, own))
        torch.testing.assert_close(limits.exact, true, rtol=1e-7, atol=1e-7)
        self.assertTrue(((limits.low <= own) & (own <= limits.high)).all())
        self.assertLess((limits.reach / true.abs())[true != 0].median(), 2e-3)
        known = limits.typical.size > 0
        scores = ((own - true) / limits.typical.size)[known]
        self.assertFalse(scores.square().mean().sqrt() > 1)

    def test_follows_the_bits_of_computed_values(self):
        def written_as_bits(y):
            y.view(torch.int32).bitwise_and_(0x7F800000)
            return y

        def packed(y):
            codes = torch.bucketize(y.abs(), torch.tensor([0.25, 0.75, 1.25, 1.75, 2.5, 3.5, 5]))
            codes = (codes | (y < 0) << 3).byte()
            return (codes[::2] | codes[1::2] << 4).view(torch.int32)

        torch.manual_seed(0)
        x = torch.cat([torch.tensor([3, 6, -12, 0.75, 3 + 3 / 256]), torch.randn(4091) * 8])
        for name, function in {
            "exponent": lambda y: y.view(torch.int32) >> 23 & 255,
            "rounded": lambda y: (y.view(torch.int32) + 0x8000 & -0x10000).view(torch.float32),
            "other bits": lambda y: ~(y.bfloat16().view(torch.int16) ^ 0x55),
            "frexp": lambda y: torch.ldexp(torch.ones(len(y)), torch.frexp(y)[1]),
            "written": written_as_bits,
            "packed": packed,
        }.items():
            with self.subTest(name):
                (limits,) = traced(lambda x, function=function: function(x / 3), [x])
                for gain in (1, 1 - 2**-23, 1 + 2**-23, 1.05):
                    got = function((x.double() / 3 * gain).float())
                    fits = limits.unspecified | (limits.low <= got) & (got <= limits.high)
                    self.assertEqual(bool(fits.all()), gain != 1.05, gain)
                self.assertLess(limits.unspecified.float().mean(), 0.01)

    def test_large_weights_have_the_limits_of_small_ones(self):
        torch.manual_seed(0)
        x, usual = torch.randn(4, 64), torch.randn(64, 200) * (torch.rand(200) > 0.1)
        unusual = usual.index_fill(1, PLACES[:1], torch.inf).index_fill(1, PLACES[1:2], 1e-40)
        for dtype, fast, weights, function in itertools.product(
            (torch.float32, torch.float16, torch.bfloat16),
            (False, True),
            (usual, unusual),
            (torch.mm, lambda x, w: (x.exp() @ w).mean(0)),
        ):
            with self.subTest(dtype=dtype, fast=fast):
                inputs = [x.to(dtype), weights.to(dtype)]
                (small,) = traced(function, inputs, fast=fast)
                with mock.patch("opcert._bounds.plain._PART_ELEMENTS", 1000):
                    (large,) = traced(function, inputs, fast=fast)
                self.assertTrue(torch.equal(large.unspecified, small.unspecified))
                torch.testing.assert_close(large.exact, small.exact, equal_nan=True)
                torch.testing.assert_close(
                    large.reach, small.reach, rtol=1e-2, atol=0, equal_nan=True
                )
                ratio = large.typical.size.norm() / small.typical.size.norm()
                self.assertAlmostEqual(float(ratio), 1, delta=0.3)

    def test_a_softmax_keeps_the_typical_error_of_unbounded_scores(self):
        def deep(x, w):
            for _ in range(6):
                x = F.layer_norm(x @ w, (64,))
            return x.softmax(-1)

        torch.manual_seed(0)
        (limits,) = traced(deep, [torch.randn(4, 64), torch.randn(64, 64)])
        self.assertTrue(limits.unspecified.all())
        shares = limits.typical.size / limits.exact
        self.assertTrue(((shares > 0) & (shares < 2e-3)).all())

    def test_has_the_catalogues_ulp_counts(self):
        x = torch.tensor([0.7])
        for function, ulps in [(torch.exp, 3), (torch.rsqrt, 2), (torch.tanh, 5), (torch.erf, 16)]:
            (limits,) = traced(function, [x])
            # The reach includes the rounding of the result.
            self.assertAlmostEqual(float(limits.reach / limits.exact) * 2**23, ulps + 0.5, 3)

    def test_leaves_open_what_depends_on_the_order(self):
        inf, nan = torch.inf, torch.nan
        x = torch.tensor([[1, -inf, 2], [-inf, -inf, -inf], [1, inf, 2], [1, nan, 2]])
        (limits,) = traced(lambda x: x.softmax(1), [x])
        self.assertEqual(limits.unspecified.all(1).tolist(), [False, True, True, False])
        self.assertEqual(limits.high[0, 1], 0)
        self.assertTrue(limits.value[3].isnan().all())
        (limits,) = traced(
            torch.mul, [torch.tensor([0, 2, 1e30, 0]), torch.tensor([inf, nan, 1e30, nan])]
        )
        self.assertEqual(limits.unspecified.tolist(), [True, False, True, True])

    def test_admits_a_recurrence_as_a_parallel_scan(self):
        def recurrence(x, decay):
            states = [x[0]]
            for step in range(1, len(x)):
                states.append(decay[step] * states[-1] + x[step])
            return torch.stack(states)

        torch.manual_seed(0)
        x, decay = torch.randn(64, 2048), torch.ones(64, 2048)
        x[:-1] *= 2e-4
        decay[-1] = 0.01
        (limits,) = traced(recurrence, [x, decay])
        for reach in (1, 2, 4, 8, 16, 32):
            x[reach:] = x[reach:] + decay[reach:] * x[:-reach]
            decay[reach:] = decay[reach:] * decay[:-reach]
        self.assertTrue(((limits.low <= x) & (x <= limits.high)).all())
        self.assertLess((limits.reach / x.abs())[-1].median(), 1e-6)

    def test_allows_for_tensor_cores_that_truncate(self):
        torch.manual_seed(0)
        for draw in (torch.rand, torch.randn):
            a, b = draw(8, 16384).half().float(), draw(16384, 8).half().float()
            (limits,) = traced(torch.mm, [a, b])
            self.assertLess(spread_of(hopper_product(a, b, 16, 25, 23), limits), 1)

    def test_lets_an_atomic_addition_flush_a_subnormal(self):
        def added(x):
            return torch.zeros(2).index_add(0, torch.arange(2), x)

        (limits,) = traced(added, [torch.tensor([2.0**-130, 2.0**-120])])
        self.assertEqual((limits.low <= 0).tolist(), [True, False])

    def test_allows_for_hoppers_sums_of_fp8(self):
        def dequantised(a, b, scale):
            return (a.float() * scale) @ b.float()

        torch.manual_seed(0)
        for draw, terms in itertools.product((torch.rand, torch.randn), (32, 128, 4096)):
            a, b = (draw(shape).to(torch.float8_e4m3fn) for shape in ((16, terms), (terms, 16)))
            parts = zip(a.split(128, 1), b.split(128), strict=True)
            careful = 0.75 * sum(hopper_product(*part, 32, 13, 13) for part in parts)
            plain = 0.75 * hopper_product(a, b, 32, 13, 13)
            inputs = [a, b, torch.tensor(0.75)]
            (strict,), (fast,) = (traced(dequantised, inputs, fast=fast) for fast in (False, True))
            for got, limits in ((careful, strict), (plain, fast)):
                self.assertTrue(((limits.low <= got) & (got <= limits.high)).all())
                self.assertLess(spread_of(got, limits), 1)
            if terms == 4096:
                self.assertGreater(spread_of(plain, strict), 2)
        # Only fp8 factors may be summed so.
        (limits,) = traced(dequantised, [a, b.float(), torch.tensor(0.75)])
        self.assertGreater(spread_of(careful, limits), 3.5)
