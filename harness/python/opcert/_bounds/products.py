"""Rules for matrix products and convolutions."""

import math
from collections.abc import Callable
from typing import Any

import torch

from .model import NARROW, Estimate, all_below, high, is_whole, low, radius, rounding_of
from .plain import is_large_matrix
from .pointwise import add, multiply, operands_of, scaled_early
from .shadows import in_backward
from .step import Step, by_layer, rule
from .sums import accumulate, sum_error, typical_sum_error
from .weights import Sums, as_aligned, sums_with_weights

Product = Callable[[Any, Any], Any]

# Tensor cores may truncate f32 to TF32's 10 bits.
_TF32_LOSS = 2.0**-10
_LARGEST_F16 = torch.finfo(torch.float16).max
_LATE_SCALE = 64
# Hopper cuts each product of fp8 factors, and their running total, to 13 bits below the largest.
_FP8_LOSS = 2.0**-13
# A careful kernel moves that total into f32 after so many terms.
_FP8_TERMS = 128
_TRANSFORM_ROUNDINGS = 4096
_MOST_PART_ELEMENTS = 1 << 20


def _factor(step: Step, tensor: Any) -> Estimate:
    """Tensor cores take a computed factor in the narrow type."""
    model = step.model
    factor = step.shadows.read(tensor, as_factor=True)
    if model.is_wide(step.dtype) or not step.dtype.is_floating_point:
        return factor
    if model.narrow is None:
        return model.widen(factor, factor.abs() * _TF32_LOSS) if model.fast else factor
    # A backward kernel may round a gradient first, and scale it later.
    largest = _LARGEST_F16 / (_LATE_SCALE if in_backward() else 1)
    may_be_rounded = len(factor) > 1 or not in_backward()
    if model.narrow == torch.float16 and may_be_rounded and not all_below(factor, largest):
        size = factor[:3].abs().amax(0)
        factor = model.void(factor, size > largest)
    # Attention's backward may form its row term from the rounded output. That errs as if the
    # values had been rounded; see the rule for softmax's backward.
    may_be_values = step.facts.normalises and in_backward() and (len(factor) == 1 or model.fast)
    if model.fast or may_be_values:
        factor = model.narrowed(factor, model.narrow, even_exact=True)
    if may_be_values and model.narrow == torch.float16:
        # That output may be subnormal, even where the largest share meets a value of 0.
        least = (factor[:1] == 0).double() * rounding_of(torch.float16)[1]
        factor = model.widen(factor, least, torch.zeros(()))
    return factor


def _finite_part(factor: Estimate, limit: float) -> tuple[Estimate, Any]:
    """And where the value is left out."""
    wild = ~(factor[0].abs() <= limit)
    return factor.masked_fill(wild, 0), wild


def _touched(product: Product, first: Any, second: Any, padded: bool) -> Any:
    """Which results have a term with a marked factor."""
    ones = [torch.ones(mark.shape, dtype=torch.float64) for mark in (first, second)]
    touched = (product(first.double(), ones[1]) + product(ones[0], second.double())) > 0
    # A kernel may multiply by the zeros of the padding, which the reference leaves out.
    return touched | second.any() if padded else touched


def _summed_as_fp8(step: Step, result: Estimate, mass: Any, terms: int, whole: bool) -> Estimate:
    model, size = step.model, result[0].abs()
    run = max(terms if model.fast else min(terms, _FP8_TERMS), 1)
    # Small whole numbers lose nothing, as long as no total has more bits.
    loss = (mass * _FP8_LOSS > 1).double() * _FP8_LOSS if whole else _FP8_LOSS
    usual = (size + mass / math.sqrt(run)) * math.sqrt(run / max(terms, 1))
    typical = usual * loss * (math.sqrt(run) / 2 + run / 80)
    result = model.widen(result, (mass * loss * (run + run // 32 + 1))[None], typical)
    if model.noisy:
        # Each cut is towards zero, so those of terms with one sign add up.
        drift = result[0] * loss * run * (0.4 * (size / mass).nan_to_num_(0) + 0.03)
        result[3:].addcmul_(drift, step.drift("fp8", size.dim()))
    return result


def _sums(step: Step, product: Product, a: Estimate, b: Estimate) -> Sums:
    value, sizes = product(a[0], b[0]), [as_aligned(step.model, one[0].abs()) for one in (a, b)]
    mass = product(*sizes)
    if len(a) == len(b) == 1:
        return Sums(value, mass, None, None, is_whole(a) and is_whole(b))
    carried, runs = torch.zeros_like(value), None
    if len(a) > 1:
        reach = radius(a)
        carried += product(reach, sizes[1])
        sizes[0] = sizes[0] + reach
    if len(b) > 1:
        carried += product(sizes[0], radius(b))
    if step.model.noisy:
        runs = by_layer(product, *(one[3:] if len(one) > 1 else one for one in (a, b)))
    return Sums(value, mass, carried, runs, False)


def _bounded(step: Step, sums: Sums, terms: int) -> Estimate:
    model, unit, value, mass = step.model, step.unit, sums.value, sums.mass
    result, most = value[None], mass
    if sums.carried is not None:
        result = torch.stack([value, value - sums.carried, value + sums.carried])
        result = torch.cat([result, sums.runs]) if model.noisy else result
        most = mass + sums.carried
    if not step.dtype.is_floating_point:
        return result

    error = sum_error(2 * (terms + 2), most, unit, sums.is_whole)
    error += most.clamp(max=(terms + 1) * model.least_normal(step.dtype))
    typical = typical_sum_error(terms, value, mass, unit) + 2 * unit * mass
    # What a sum of random signs comes to, or else the sum itself.
    usual = value.abs() + mass / math.sqrt(max(terms, 1))
    if model.fast and model.narrow is not None:
        error += 4 * rounding_of(model.narrow)[0] * most
        typical += 2 * rounding_of(model.narrow)[0] * usual
    elif model.narrow is not None:
        step.factor_error = torch.stack([most, usual]) * rounding_of(model.narrow)[0]
    result = model.widen(result, error[None], typical)
    if model.noisy:
        # Tensor cores truncate, so each block of terms loses a part of the total, and all results
        # err to one side. So does TF32.
        drift = terms * unit * (0.3 * value.abs() + 0.1 * usual)
        if model.fast and model.narrow is None:
            drift += 2 * _TF32_LOSS * value.abs()
        result[3:].addcmul_(drift.copysign_(value), step.drift("truncation", value.dim()))
    if step.is_of_fp8:
        result = _summed_as_fp8(step, result, most, terms, sums.is_whole)
    return model.unbounded(result, most > model.largest(step.dtype))


def contract(
    step: Step, product: Product, first: Any, second: Any, terms: int, padded: bool = False
) -> Estimate:
    """For a function of two tensors that sums `terms` products of their elements."""
    model = step.model
    a, b = _factor(step, first), _factor(step, second)
    step.facts.has_product |= step.facts.normalises
    step.is_of_fp8 = step.facts.is_fp8(first) and step.facts.is_fp8(second)
    limit = model.largest_factor(step.dtype)
    if all_below(a[0], limit) and all_below(b[0], limit):
        model.has_unknowns |= not (all_below(a[1:], limit) and all_below(b[1:], limit))
        return _bounded(step, _sums(step, product, a, b), terms)

    (plain_a, wild_a), (plain_b, wild_b) = _finite_part(a, limit), _finite_part(b, limit)
    result = _bounded(step, _sums(step, product, plain_a, plain_b), terms)
    model.has_unknowns = True
    result = model.void(result, _touched(product, wild_a, wild_b, padded))
    # NaN is passed on, unless its other factor may be zero: a kernel need not read those terms.
    counts = [((low(one) > 0) | (high(one) < 0) | one[0].isnan()).double() for one in (a, b)]
    nans = [one[0].isnan().double() for one in (a, b)]
    return result.masked_fill(
        product(nans[0], counts[1]) + product(counts[0], nans[1]) > 0, math.nan
    )


def _with_bias(step: Step, product: Estimate, bias: Estimate, terms: int) -> Estimate:
    """The bias may start the sum, or be added to a product that was stored first."""
    model = step.model
    if step.dtype in NARROW:
        product = model.narrowed(product, step.dtype)
    total = add(step, product, bias)
    if not step.dtype.is_floating_point:
        return total
    size = bias[:1].abs() * step.unit
    return model.widen(total, size * (2 * terms), size[0] * (terms**0.5 + terms / 3))


def _with_weights(step: Step, first: Any, weights: Any) -> Estimate | None:
    """As `contract`, for a large exact matrix. None if a factor has unusual values."""
    model, a = step.model, _factor(step, first)
    limit = model.largest_factor(step.dtype)
    if not all_below(a[0], limit):
        return None
    model.has_unknowns |= not all_below(a[1:], limit)
    step.facts.has_product |= step.facts.normalises
    step.is_of_fp8 = step.facts.is_fp8(first) and step.facts.is_fp8(weights)
    loss = _TF32_LOSS if model.narrow is None else rounding_of(model.narrow)[0]
    most = _LARGEST_F16 if model.narrow == torch.float16 else limit
    sums = sums_with_weights(model, a, weights, loss * model.fast, most)
    return sums and _bounded(step, sums, len(weights))


def _by_columns(step: Step, first: Any, second: Any) -> Estimate:
    """A large factor is taken a part at a time, since each step widens it to f64."""
    terms = first.shape[-1]
    is_weights = is_large_matrix(second) and not step.shadows.has(second) and not in_backward()
    if is_weights and (product := _with_weights(step, first, second)) is not None:
        return product
    # The first factor is read again for each part.
    width = max(_MOST_PART_ELEMENTS, 8 * first.numel()) // max(terms, 1) + 1
    if second.dim() != 2 or second.shape[1] <= width or not step.dtype.is_floating_point:
        return contract(step, torch.matmul, first, second, terms)
    parts, errors = [], []
    for columns in second.split(width, 1):
        parts.append(step.model.full(contract(step, torch.matmul, first, columns, terms)))
        errors.append(step.factor_error)
    if step.factor_error is not None:
        step.factor_error = torch.cat(errors, -1)
    return torch.cat(parts, -1)


@rule("mm", "bmm", "mv", "dot", "vdot", "_int_mm")
def _matrix_product(step: Step) -> Estimate:
    return _by_columns(step, *step.args[:2])


@rule("addmm", "baddbmm", "addmv")
def _scaled_product(step: Step) -> Estimate:
    bias, first, second = step.args[:3]

    def scaled(estimate: Estimate, name: str) -> Estimate:
        if step[name] == 1:
            return estimate
        return multiply(step, estimate, operands_of(step, step[name])[0], by_number=True)

    product = _by_columns(step, first, second)
    if step["alpha"] != 1:
        product = scaled(scaled_early(step, product, step.factor_error), "alpha")
    step.factor_error = None
    if step["beta"] == 0:
        return product
    return _with_bias(step, product, scaled(operands_of(step, bias)[0], "beta"), first.shape[-1])


def _channel_terms(weight: Any, groups: int, along_first: bool) -> int:
    channels = weight.shape[0] // groups if along_first else weight.shape[1]
    return int(channels * math.prod(weight.shape[2:]))


def _transformed(step: Step, product: Estimate) -> Estimate:
    """Winograd's method and the FFT mix large inputs into results that do not have them."""
    x, weight = (step.read(step[name])[0].abs().flatten(1) for name in ("input", "weight"))
    size = torch.outer(x.amax(1), weight.sum(1)) * step.unit
    size = size.view(*size.shape, *[1] * (product.dim() - 3)).expand(product.shape[1:])
    product = step.model.widen(product, (size * _TRANSFORM_ROUNDINGS)[None], size * 4)
    return step.model.void(product, ~(size <= step.model.largest(step.dtype) * step.unit**2))


@rule("convolution", "_convolution")
def _convolution(step: Step) -> Estimate:
    weight, bias = step["weight"], step["bias"]
    terms = _channel_terms(weight, step["groups"], step["transposed"])
    step.facts.taps.update(weight.shape[2:])

    def convolve(x: Any, filters: Any) -> Any:
        return step.call(input=x, weight=filters, bias=None)

    product = contract(step, convolve, step["input"], weight, terms, padded=True)
    if step.model.fast and not step["transposed"] and product.numel() > 0 < terms:
        product = _transformed(step, product)
    if bias is None:
        return product
    by_channel = step.read(bias)[(slice(None), None, slice(None), *[None] * (weight.dim() - 2))]
    return _with_bias(step, product, by_channel, terms)


@rule("convolution_backward")
def _convolution_backward(step: Step) -> tuple[Any, ...]:
    incoming, x, weight = step.args[:3]
    wide = {"input": x.double(), "weight": weight.double()}

    def part(index: int, other: str) -> Product:
        mask = [at == index for at in range(3)]
        return lambda gradient, factor: step.call(
            **{**wide, other: factor}, grad_output=gradient, output_mask=mask
        )[index]

    places = max(one.numel() // max(one.shape[1], 1) for one in (incoming, x))
    results: list[Any] = [None] * 3
    if step["output_mask"][0]:
        terms = _channel_terms(weight, step["groups"], not step["transposed"])
        results[0] = contract(step, part(0, "weight"), incoming, weight, terms, padded=True)
        if step.dtype in NARROW:
            # By col2im, each tap of the window is stored, and added, in the tensor's type.
            mass = part(0, "weight")(step.read(incoming)[0].abs(), step.read(weight)[0].abs())
            taps, unit = math.prod(weight.shape[2:]), rounding_of(step.dtype)[0]
            usual = results[0][0].abs() + mass / math.sqrt(max(terms, 1))
            results[0] = step.model.widen(
                results[0], (mass * taps * unit)[None], usual * taps**0.5 * unit
            )
    if step["output_mask"][1]:
        results[1] = contract(step, part(1, "input"), incoming, x, places, padded=True)
    if step["output_mask"][2]:
        dims = [dim for dim in range(incoming.dim()) if dim != 1]
        results[2] = accumulate(
            step, lambda layer: layer.sum(dims), [step.read(incoming)], places + 1, step.unit, 1
        )
    return tuple(results)
