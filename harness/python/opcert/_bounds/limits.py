"""From the estimate of a result to what the judge holds a kernel to."""

import math
from dataclasses import dataclass
from typing import Any

import torch

from .model import NARROW, ErrorModel, Estimate, as_computed, computed_as, high, low, rounding_of
from .step import Ranking
from .tracer import Tracer

# The errors of f32 functions and constants are systematic, and noisy runs do not show that.
_FEW_SAMPLES = 4.0


@dataclass(frozen=True)
class Typical:
    size: Any  # of each element's error; 0 where it is not known
    samples: float  # how many independent errors the result has


@dataclass(frozen=True)
class Limits:
    """Dense tensors of the result's shape. In f64 ones, a complex element is two."""

    value: Any  # in the result's dtype, as are the ends
    low: Any  # None if the value is exact
    high: Any
    unspecified: Any
    exact: Any = None  # the true value
    reach: Any = None  # how far from it a result may lie, its own rounding included
    typical: Typical | None = None
    native: Any = None  # what PyTorch itself gives, which is admitted too
    ranking: Ranking | None = None  # if the result is the indices of one
    keeps_zero_sign: bool = False
    may_overflow: bool = False  # NaN and the infinities pass too
    may_spread: Any = None  # the elements where they do
    may_be_nan: Any = None  # those where NaN alone does


def _typical(model: ErrorModel, estimate: Estimate, dtype: Any, native: Any) -> Typical:
    if dtype in NARROW:
        estimate = model.narrowed(estimate, dtype)
    value, errors = estimate[0], estimate[3:] - estimate[0]
    size = errors.square().mean(0).sqrt_().nan_to_num_(0, 0, 0)
    # Few runs can all fall short, but not of the result's own rounding.
    relative, least = rounding_of(dtype)
    size = torch.maximum(size, (value.abs() * relative + least) / math.sqrt(3)) * (size > 0)
    known = (size > 0) & (value.abs() + 24 * size < torch.finfo(dtype).max)
    size = size.masked_fill_(~known, 0)
    count = int(known.sum())
    if count == 0:
        return Typical(size, 0)
    # An error that many elements share counts once. It shows in how the runs' means differ.
    scores, signs = errors[:, known] / size[known], value[known].sign()
    squares = scores[1:].square().mean(1)  # the first run really rounds, which errs less
    variances = [scores.mean(1).square().mean(), (scores * signs).mean(1).square().mean()]
    variances.append(squares.var() / squares.mean().square().clamp(min=1e-9))
    samples = 1 / max(1 / count, *map(float, variances))
    # Some of PyTorch's kernels round inside. No kernel has to beat its reference.
    own = (native.double() - value).abs_().nan_to_num_(0, 0, 0) * known
    score = float((own[known] / size[known]).square().mean().sqrt())
    size = torch.maximum(size * max(score, 1), own / 4)
    is_systematic = dtype not in NARROW or score > 1.25
    return Typical(size, min(samples, _FEW_SAMPLES) if is_systematic else samples)


def _is_same(first: Estimate, second: Estimate) -> bool:
    return bool(torch.equal(first[:3].flatten(), second[:3].flatten()))


def limits_of(tracer: Tracer, result: Any, native: Any = None, unjudged: Any = None) -> Limits:
    """Of a tensor made while `tracer` ran. `native` is a plain run's, if that differs."""
    own = result.detach().resolve_conj().resolve_neg().contiguous()
    if unjudged is None:
        unjudged = torch.zeros(result.shape, dtype=torch.bool)
    if not tracer.shadows.has(result) or result.numel() == 0:
        return Limits(own, None, None, unjudged, keeps_zero_sign=tracer.facts.only_moves)

    native = own if native is None else native
    estimate = tracer.model.void(tracer.shadows.held(result), unjudged)
    own, dtype = as_computed(own), computed_as(result.dtype)
    if dtype.is_complex:
        estimate, dtype = torch.view_as_real(estimate), dtype.to_real()
    exact, ends = estimate[0].contiguous(), estimate[1:3]
    unspecified = ends.isnan().any(0) & ~exact.isnan()
    if dtype == torch.bool:
        unspecified |= low(estimate) != high(estimate)
    reach, typical = (ends - exact).abs_().amax(0), None
    if dtype.is_floating_point and dtype.itemsize == 1:
        # The cast to it is a step, so the ends are values that it has.
        stored = [one.to(dtype).contiguous() for one in estimate[:3]]
    elif dtype.is_floating_point:
        relative, least = rounding_of(dtype)
        reach += (exact.abs() + reach) * relative + least
        if tracer.model.noisy and not result.is_complex():
            typical = _typical(tracer.model, estimate, dtype, native)
        # Below f32's normal range, terms that were rounded apart may add up to anything there.
        tiny = tracer.model.least_normal(dtype)
        slack = ((ends[0] != ends[1]) & (exact.abs() < tiny)) * torch.tensor(
            tiny, dtype=exact.dtype
        )
        stored = [one.to(dtype).contiguous() for one in (exact, ends[0] - slack, ends[1] + slack)]
    else:
        # An integer that is certain may have more digits than f64.
        certain = ends[0] == ends[1]
        stored = [torch.where(certain, own, one.nan_to_num(0).to(dtype)) for one in estimate[:3]]
    if computed_as(result.dtype) != result.dtype:
        # The order of such bytes is not that of either number in them.
        unspecified |= low(estimate) != high(estimate)
        return Limits(own.view(result.dtype), None, None, unspecified)
    if result.is_complex():
        stored, unspecified = [torch.view_as_complex(one) for one in stored], unspecified.any(-1)
    value, least_stored, most_stored = stored
    ranking = next((one for one in tracer.facts.rankings if _is_same(one.indices, estimate)), None)
    return Limits(
        value, least_stored, most_stored, unspecified, exact, reach, typical, native, ranking
    )
