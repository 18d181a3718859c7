"""Rules for the bits of computed numbers, with which quantisers round and pack."""

import operator
from typing import Any

import torch

from .model import Estimate, high, low
from .pointwise import logic, operands_of, stepped
from .step import Step, rule

# Estimates are f64, which holds integers up to this.
_MOST_WHOLE = 2.0**53


def _ends(estimate: Estimate) -> tuple[Any, Any, Any]:
    """As integers; and where they do not say which bits it has in front."""
    least, most = low(estimate), high(estimate)
    is_vague = ~((least > -_MOST_WHOLE) & (most < _MOST_WHOLE)) | ((least < 0) != (most < 0))
    return least.masked_fill(is_vague, 0).long(), most.masked_fill(is_vague, 0).long(), is_vague


def _open_bits(least: Any, most: Any) -> Any:
    """Those from the first in which the ends differ."""
    bits = least ^ most
    for shift in (1, 2, 4, 8, 16, 32):
        bits |= bits >> shift
    return bits


def _between(step: Step, operands: list[Estimate], least: Any, most: Any, is_vague: Any) -> Any:
    """PyTorch's own result where the operands are certain, since that may have wrapped around."""
    own, limits = step.result.double(), torch.iinfo(step.dtype)
    is_certain = torch.ones(own.shape, dtype=torch.bool)
    for one in operands:
        is_certain &= low(one) == high(one)
    is_vague = is_vague | (least < limits.min) | (most > limits.max)
    ends = (torch.where(is_certain, own, end) for end in (least, most))
    return step.model.void(step.model.between(own, *ends), is_vague & ~is_certain)


@rule("bitwise_and", "bitwise_or", "bitwise_xor", "bitwise_not")
def _bitwise(step: Step) -> Any:
    if step.dtype == torch.bool:
        return logic(step)
    name = step.schema.name.removeprefix("bitwise_")
    all_set = -1 if step.dtype.is_signed else torch.iinfo(step.dtype).max
    operands = operands_of(step, *step.args, *[all_set] * (name == "not"))
    (a, a_most, a_vague), (b, b_most, b_vague) = map(_ends, operands)
    a_open, b_open = _open_bits(a, a_most), _open_bits(b, b_most)
    if name in ("xor", "not"):
        least, most = (a ^ b) & ~(a_open | b_open), (a ^ b) | a_open | b_open
    else:
        join = operator.and_ if name == "and" else operator.or_
        least, most = join(a & ~a_open, b & ~b_open), join(a | a_open, b | b_open)
        # A mask that only sets or clears the last of the open bits keeps the order.
        fixed = a_open & (~b if name == "and" else b)
        is_monotone = (b_open == 0) & (fixed & (fixed + 1) == 0)
        least = torch.where(is_monotone, join(a, b), least)
        most = torch.where(is_monotone, join(a_most, b), most)
    return _between(step, operands, least, most, a_vague | b_vague)


@rule("__lshift__", "__rshift__", "bitwise_left_shift", "bitwise_right_shift")
def _shift(step: Step) -> Any:
    operands = x, count = operands_of(step, *step.args)
    is_left = step.schema.name in ("__lshift__", "bitwise_left_shift")
    scales = [torch.exp2(end(count) if is_left else -end(count)) for end in (low, high)]
    corners = torch.stack([(end(x) * scale).floor() for end in (low, high) for scale in scales])
    return _between(step, operands, corners.amin(0), corners.amax(0), corners.isnan().any(0))


@rule("frexp")
def _frexp(step: Step) -> Any:
    (x,) = operands_of(step, step.args[0])
    exponent = stepped(step, lambda layer: torch.frexp(layer)[1], [x])
    is_vague = ~x[0].isfinite() | ((low(x) <= 0) & (high(x) >= 0) & (low(x) < high(x)))
    # Hardware may take a subnormal for zero.
    is_vague |= (x[0] != 0) & (x[0].abs() < step.model.least_normal(step.dtype))
    mantissa = x * torch.exp2(-exponent[:1])
    return (
        step.model.void(mantissa, is_vague | (low(exponent) != high(exponent))),
        step.model.void(exponent, is_vague),
    )
