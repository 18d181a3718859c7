"""Rules for the softmaxes and the variance, with the errors of docs/reference/accuracy.md."""

import math
from typing import Any

import torch

from .model import Estimate, all_below, high, radius, spread
from .pointwise import add, evaluate, multiply, negated
from .step import Step, rule
from .sums import accumulate, typical_sum_error

# Where a computed score is larger, its rounding alone can overflow an exponential. A negative one
# that is larger still can only be a mask's, which a kernel must take.
_VAGUE_SCORE = 2.0**26
_MASKING_SCORE = 2.0**104


def _settle_rows(step: Step, result: Estimate, x: Estimate, dims: list[int]) -> Estimate:
    """A row with NaN is NaN. One with +inf, or with nothing above -inf, is unspecified."""
    if all_below(result, step.model.largest(step.dtype)):
        return result
    value, dims = x[0], [dim - 1 for dim in dims]
    has_nan = value.isnan().sum(dims, keepdim=True) > 0
    open_ended = value.amax(dims, keepdim=True).isinf().expand(result.shape[1:])
    result = step.model.void(result, open_ended)
    return step.model.in_range(result, step.model.largest(step.dtype), has_nan | result[0].isinf())


def _exponentials(step: Step, x: Estimate, dims: list[int]) -> tuple[Any, Any, Any]:
    """The relative errors of each exp(x - max) and, worst and typical, of their sum."""
    step.facts.normalises = step.facts.has_softmax = True
    count = math.prod(x.shape[dim] for dim in dims)
    below = (x[:1].amax(dims, keepdim=True) - x[:1]).clamp_(max=1e3)
    unit = step.model.inner_unit(step.dtype)
    term = (6 + 3.4 * below) * unit
    if len(x) > 1:
        term += 6.8 * unit * radius(x).nan_to_num_(1e3).clamp_(max=1e3)
    if step.model.fast or len(x) > 1:
        # The exponent may be formed from x and max apart, as when the scale of the scores is
        # fused into it, or a backward takes it from the logsumexp.
        term += (4 * step.unit * x[:1].amax(dims, keepdim=True).abs()).clamp_(max=4)
    weights = below.neg().exp_()
    shared = (weights * term).sum(dims, keepdim=True) / weights.sum(dims, keepdim=True)
    merges = 3 * math.ceil(math.log2(count)) * step.unit
    typical = typical_sum_error(count, torch.ones(()), 1, step.unit)
    return term, shared + count * step.unit + merges, shared + typical + merges


def _shares(x: Estimate, dim: int) -> Estimate:
    """A softmax. An element is largest at its upper end, with all others at their lower."""
    shares = x.softmax(dim)
    if len(x) == 1:
        return shares
    total = x[1:3].logsumexp(dim, keepdim=True)
    others = (1 - shares[1:3]) + torch.tensor([-1e-15, 1e-15]).view(2, *[1] * (x.dim() - 1))
    rest = others.clamp_(min=0).log_().add_(total)
    ends = torch.sigmoid(x[1:3] - rest.flip(0))
    # Of huge scores, f64 itself keeps too few digits.
    vague = total.abs().amax(0) > 2.0**40
    shares[1] = ends[0].masked_fill_(vague, 0)
    shares[2] = ends[1].masked_fill_(vague, 1)
    shares[1:3].masked_fill_(x[0] == -math.inf, 0)
    return shares


@rule("_softmax", "_safe_softmax")
def _softmax(step: Step) -> Any:
    model, (x, dims) = step.model, step.rows()
    if x.numel() == 0:
        step.facts.normalises = True
        return None
    shares = _settle_rows(step, _shares(x, dims[0]), x, dims)
    if len(x) > 1 and not all_below(x[0], _VAGUE_SCORE):
        top = x[0].amax(dims[0] - 1, keepdim=True)
        is_vague = (top.abs() > _VAGUE_SCORE) & (top > -_MASKING_SCORE) & (step.unit > 2.0**-30)
        # A running maximum may skip a NaN, and the row then looks masked, as in PyTorch's kernels.
        is_vague |= top.isnan()
        shares = model.void(shares, is_vague.expand(x.shape[1:]))
    term, worst, typical = _exponentials(step, x, dims)
    flushed = shares.clamp(max=model.least_normal(step.dtype))
    result = model.widen(shares, shares * (term + 5 * step.unit) + flushed)
    result = model.widen(result, result * worst, torch.zeros(()))
    if model.noisy:
        result[3:] *= 1 + typical[0] * model.noise(typical.shape[1:])
    if step.schema.name == "_safe_softmax":
        result = result.masked_fill((x[0] == -math.inf).all(dims[0] - 1, keepdim=True), 0)
    return step.shaped(result)


def _log_total(step: Step, x: Estimate, dims: list[int]) -> Estimate:
    """With the dims kept."""
    total = x.logsumexp(dims, keepdim=True)
    _, worst, typical = _exponentials(step, x, dims)
    top = x[:1].amax(dims, keepdim=True)
    own = (
        step.model.inner_unit(step.dtype) * 7 * (total[:1] - top) + 2 * step.unit * total[:1].abs()
    )
    return step.model.widen(total, worst + own, (typical + own)[0])


@rule("logsumexp")
def _logsumexp(step: Step) -> Any:
    x, dims = step.rows()
    if x.numel() == 0:
        return None
    return step.shaped(_settle_rows(step, _log_total(step, x, dims), x, dims))


@rule("_log_softmax")
def _log_softmax(step: Step) -> Any:
    model, (x, dims) = step.model, step.rows()
    if x.numel() == 0:
        return None
    # From the row's largest, so that f64 keeps the digits of a huge row.
    top = x[:1].amax(dims, keepdim=True)
    shifted = x - top
    result = model.full(shifted) + negated(_log_total(step, shifted, dims))
    result = _settle_rows(step, result, x, dims)
    # A kernel may add up the row before it takes the total from it, as label smoothing does.
    is_huge = top[0].abs() * x.shape[dims[0]] > model.largest(step.dtype)
    # And it may start its running maximum from a finite value.
    is_huge |= top[0] < -model.largest(step.dtype) * 2.0**-29
    result = model.void(result, is_huge.expand(x.shape[1:]))
    # It may also scale the element and the total apart, so their difference is an addition.
    own = 5 + 2 * result.abs() + 4 * top.abs()
    return step.shaped(model.widen(result, own * model.inner_unit(step.dtype)))


@rule("logcumsumexp")
def _logcumsumexp(step: Step) -> Any:
    x, dims = step.rows()
    if x.numel() == 0:
        return None
    result = _settle_rows(step, x.logcumsumexp(dims[0]), x, dims)
    result = step.model.void(
        result, x[0].isnan().any(dims[0] - 1, keepdim=True).expand(x.shape[1:])
    )
    # Each step may take a logarithm of its own.
    own = (12 + 2 * result.abs()) * step.unit
    count = x.shape[dims[0]]
    return step.shaped(step.model.widen(result, own * count, own[0] * count**0.5))


@rule("_softmax_backward_data")
def _softmax_backward(step: Step) -> Any:
    model, (incoming, dims) = step.model, step.rows()
    if incoming.numel() == 0:
        return None
    shares = step.read(step.args[1]).reshape(-1, *incoming.shape[1:])
    dim, count = dims[0] - 1, incoming.shape[dims[0]]
    # Attention's output has the shares as a product's factor, and the row term may come from it.
    rounded = step.shadows.read(step.args[1], as_factor=True).reshape(-1, *incoming.shape[1:])
    terms = multiply(step, incoming, rounded if step.facts.has_product else shares)
    row = accumulate(
        step, lambda layer: layer.sum(dim, keepdim=True), [terms], count + 1, step.unit
    )
    if model.noisy and len(incoming) > 1:
        # In attention, this term may be the sum of dO times the rounded O. Its error then neither
        # averages out over the row nor cancels with that of `incoming`.
        own = (shares[0] * spread(incoming)).sum(dim, keepdim=True)
        row[3:].addcmul_(own, model.noise(own.shape), value=2)
    difference = add(step, incoming, negated(row))
    return step.shaped(multiply(step, shares, difference))


@rule("var", "std", "var_mean", "std_mean")
def _variance(step: Step) -> Any:
    model, unit, (x, dims) = step.model, step.unit, step.rows()
    count = math.prod(x.shape[dim] for dim in dims)
    correction = step["correction"] if step["unbiased"] is None else int(step["unbiased"])
    freedom = count - (1 if correction is None else correction)
    inner = [dim - 1 for dim in dims]
    if x.numel() == 0 or freedom <= 0:
        nothing = torch.zeros(1, *step.first_result.shape, dtype=torch.float64)
        nothing = model.void(nothing, nothing[0] == 0)
        return (nothing, nothing) if "mean" in step.schema.name else nothing

    mean = accumulate(step, lambda layer: layer.mean(inner), [x], count + 1, unit, count)
    variance = model.full(x.var(dims, correction=0)).clone()
    if len(x) > 1:
        # The deviation moves by no more than the root mean square of the elements' errors.
        reach, deviation = radius(x).square_().mean(inner).sqrt_(), variance[0].sqrt()
        variance[1] = (deviation - reach).clamp_(min=0).square_()
        variance[2] = (deviation + reach).square_()
    v, square = high(variance), mean[0].square()
    shift = (count + 1) * unit * x[0].abs().mean(inner)
    scale = unit * (v * (v + square)).sqrt_()
    least = (v + square).clamp_(max=(count + 2) * model.least_normal(step.dtype))
    error = (count + 4) * scale + 4 * model.inner_unit(step.dtype) * v + shift.square() + least
    v = variance[0]
    typical = (count**0.5 + count / 32 + 4) * unit * (v * (v + square)).sqrt_()
    typical += 4 * model.inner_unit(step.dtype) * v + shift.square() / count
    variance = model.widen(variance, error[None], typical).clamp_(min=0)
    # Joining two parts, Welford's update multiplies the square of their distance by a count.
    fits = 2 * count * (count * v + square) <= model.largest(step.dtype)
    overflows = ~fits & ~x[0].isnan().sum(inner).gt(0)
    variance, mean = model.void(variance, overflows), model.void(mean, overflows)
    result = model.rounded(variance * (count / freedom), step.dtype, count != freedom)
    if step.schema.name.startswith("std"):
        result = model.rounded(evaluate(torch.sqrt, [result]), step.dtype, 2)
    if "mean" not in step.schema.name:
        return step.shaped(result)
    return step.shaped(result), step.shaped(mean)
