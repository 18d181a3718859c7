"""Rules for arithmetic, comparisons and other functions of single elements."""

import functools
import math
from collections.abc import Callable, Sequence
from typing import Any

import torch

from .model import NARROW, REACH, Estimate, all_below, high, is_whole, low, spread, unknown
from .shadows import in_backward
from .step import RULES, Step, rule

Function = Callable[..., Any]

# Below it, the flush that each rounding allows covers an underflow in any order of the factors.
_LARGE_FACTOR = 2.0**20


def operands_of(step: Step, *given: Any, cast_numbers: bool = True) -> list[Estimate]:
    """With the result's rank, and after the cast to the promoted dtype that PyTorch may make."""
    rank, dtype = step.first_result.dim(), step.dtype
    if dtype == torch.bool and len(given) == 2:
        dtype = torch.result_type(*given)
    estimates = []
    for operand in given:
        estimate = step.read(operand)
        is_tensor = isinstance(operand, torch.Tensor)
        is_cast = operand.dtype != dtype if is_tensor else cast_numbers or step.model.fast
        if dtype in NARROW and is_cast:
            estimate = step.model.narrowed(estimate, dtype)
        if estimate.dim() <= rank:
            estimate = estimate[(slice(None), *[None] * (rank + 1 - estimate.dim()))]
        estimates.append(estimate)
    return estimates


def evaluate(function: Function, operands: Sequence[Estimate], turns: Sequence[float] = ()) -> Any:
    """For a function that is monotone in each operand, but for `turns` of the first."""
    result = function(*operands).double()
    if len(result) == 1:
        return result
    corners = [result[1:3]]
    first = operands[0]
    if len(operands) == 2 and len(first) > 1 and len(operands[1]) > 1:
        corners.append(function(first[1:3], operands[1][1:3].flip(0)).double())
    for turn in turns if len(first) > 1 else ():
        nearest = torch.minimum(first[1:2].clamp(min=turn), first[2:3])
        corners.append(function(nearest, *(one[:1] for one in operands[1:])).double())
    reached = torch.cat(corners) if len(corners) > 1 else corners[0]
    result[1], result[2] = reached.amin(0), reached.amax(0)
    return result


def _any_of(masks: Any) -> Any:
    return functools.reduce(torch.logical_or, masks)


def settle(step: Step, result: Estimate, operands: Sequence[Estimate]) -> Estimate:
    """Voids the elements that depend on the order of operations, or on the range of f32."""
    model = step.model
    limit = model.largest(step.dtype)
    if all_below(result, limit) and not model.has_unknowns:
        return result
    value = result[0]
    special = value.isnan() & _any_of(one[0].isnan() for one in operands)
    special |= value.isinf() & _any_of(one[0].isinf() for one in operands)
    return inherit(step, model.in_range(result, limit, special), operands)


def _without_huge_factors(step: Step, product: Estimate, factors: Sequence[Estimate]) -> Estimate:
    model, facts, limit = step.model, step.facts, step.model.largest_factor(step.dtype)
    if not step.dtype.is_floating_point:
        return product
    for one in factors:
        if all_below(one[0], _LARGE_FACTOR):
            continue
        sizes = one[0].abs()
        product = model.void(product, (sizes > limit).expand(product.shape[1:]))
        largest = sizes.nan_to_num(0, 0, 0).max().item()
        facts.large_factor = max(facts.large_factor, min(largest, limit))
    if facts.large_factor < _LARGE_FACTOR:
        return product
    # In another order, the others' product underflows before it meets the large one.
    lost = model.least_normal(step.dtype) * facts.large_factor
    return model.widen(product, product.abs().clamp(max=lost), torch.zeros(()))


def inherit(step: Step, result: Estimate, operands: Sequence[Estimate]) -> Estimate:
    """Nothing is known of a function of what is not known."""
    doubtful = [one for one in operands if len(one) > 1]
    if not step.model.has_unknowns or not doubtful:
        return result
    return step.model.full(result).masked_fill(_any_of(map(unknown, doubtful)), math.nan)


def beside_pole(step: Step, result: Estimate, operand: Estimate) -> Estimate:
    if len(operand) == 1:
        return result
    return step.model.unbounded(result, (operand[1] < 0) & (operand[2] > 0))


def _is_exact(step: Step, result: Estimate, operands: Sequence[Estimate]) -> bool:
    """Integers, and whole numbers that f32 holds, such as positions and masks."""
    if not step.dtype.is_floating_point:
        return True
    if len(result) > 1 or step.dtype in NARROW:
        return False
    return all(map(is_whole, operands)) and all_below(result, 2.0**24)


def add(step: Step, first: Estimate, second: Estimate) -> Estimate:
    """A chain of additions may be taken in any order, so the error goes by the terms' sizes."""
    model, terms = step.model, (first, second)
    total = settle(step, first + second, terms)
    if not all_below(total, math.inf):
        # A kernel need not look at what a mask of -inf hides.
        total = model.void(total, total[0].isnan() & (first[0].isinf() | second[0].isinf()))
    if _is_exact(step, total, terms):
        return total
    mass = first.abs() + second.abs()
    if len(mass) > 1:
        mass[1:3] = mass[1:3].amax(0)
    unit = model.inner_unit(step.dtype) * 1.5 if model.fast else step.unit
    error = mass.clamp(max=model.least_normal(step.dtype)).add_(mass, alpha=2 * unit)
    return model.widen(total, error)


def multiply(step: Step, first: Estimate, second: Estimate, by_number: bool = False) -> Estimate:
    """Two roundings: a kernel may take the factors of a longer product in another order."""
    factors = (first, second)
    if first is second:
        product = evaluate(torch.square, [first], turns=[0])
    else:
        product = evaluate(torch.mul, factors)
    product = settle(step, product, factors)
    if not by_number and first is not second:
        product = _without_huge_factors(step, product, factors)
    if not all_below(product, math.inf):
        # Nor need it read what it would multiply by zero.
        vanishes = _any_of((low(one) <= 0) & (high(one) >= 0) for one in factors)
        product = step.model.void(product, product[0].isnan() & vanishes)
    return (
        product if _is_exact(step, product, factors) else step.model.rounded(product, step.dtype, 2)
    )


def scaled_early(step: Step, product: Estimate, factor_error: Any) -> Estimate:
    """A kernel may put a matrix product's scale on a factor, which is then a computed one."""
    if factor_error is None:
        return product
    factor_error = factor_error.reshape(2, *product.shape[1:])
    return step.model.widen(product, factor_error[:1], factor_error[1])


def _is_a_scale(other: Any, product: Any) -> bool:
    """Whether it is the same along a dim of the product, so that one factor can take it."""
    if not isinstance(other, torch.Tensor):
        return True
    return other.numel() == 1 or other.numel() < product.numel() or 1 in product.shape[-2:]


def _factors(step: Step) -> list[Estimate]:
    given = step.args[:2]
    factors = operands_of(step, *given, cast_numbers=False)
    for at, (own, other) in enumerate((given, given[::-1])):
        error = step.shadows.factor_error(own) if isinstance(own, torch.Tensor) else None
        if error is None or not _is_a_scale(other, own):
            continue
        factors[at] = scaled_early(step, factors[at], error)
        # A tensor may scale one factor, as a quantised one's does, and a later scale the other.
        if isinstance(other, torch.Tensor) and step.schema.name == "mul":
            step.factor_error = error.reshape(2, *factors[at].shape[1:]) * factors[1 - at][0].abs()
    return factors


def negated(estimate: Estimate) -> Estimate:
    return evaluate(torch.neg, [estimate])


@rule("mul")
def _mul(step: Step) -> Estimate:
    first, second = _factors(step)
    if chain := max(map(step.facts.chain_of, step.args)):
        step.facts.chains[step.result.untyped_storage()] = chain
    by_number = not all(isinstance(one, torch.Tensor) for one in step.args)
    return multiply(step, first, first if step.args[0] is step.args[1] else second, by_number)


@rule("div", "true_divide", "floor_divide")
def _div(step: Step) -> Estimate:
    operands = _factors(step)
    quotient = beside_pole(step, settle(step, evaluate(torch.div, operands), operands), operands[1])
    if step.dtype.is_floating_point:
        # It may be a product with the reciprocal.
        quotient = step.model.rounded(quotient, step.dtype, 6 if step.model.fast else 3)
        if isinstance(step.args[1], torch.Tensor):
            divisor = operands[1][:1]
            quotient = _without_huge_factors(step, quotient, [operands[0], divisor, 1 / divisor])
    mode = "floor" if step.schema.name == "floor_divide" else step["rounding_mode"]
    if mode is None:
        return quotient
    if step.dtype in NARROW:
        quotient = step.model.narrowed(quotient, step.dtype)
    return stepped(step, torch.floor if mode == "floor" else torch.trunc, [quotient])


@rule("remainder", "fmod")
def _remainder(step: Step) -> Estimate:
    operands = first, second = operands_of(step, *step.args)
    function = getattr(torch, step.schema.name)
    result = settle(step, evaluate(function, operands), operands)
    if len(result) > 1:
        periods = evaluate(torch.div, operands).floor()
        result = step.model.void(result, periods[1] != periods[2])
    if function is torch.fmod or _is_exact(step, result, (first, second)):
        return result
    return step.model.rounded(result, step.dtype, 1)


def _jump(function: Function, operands: Sequence[Estimate], value: Any) -> Any:
    """How far the result moves if the operands err by many times their typical error."""
    near = []
    for one in operands:
        if len(one) > 1:
            reach = REACH * spread(one).nan_to_num_(0, 0, 0)
            ends = torch.fmax(one[0] - reach, one[1]), torch.fmin(one[0] + reach, one[2])
            one = torch.stack([one[0], *ends])
        near.append(one)
    return (evaluate(function, near)[1:] - value).abs_().amax(0).nan_to_num_(0, 0, 0)


def stepped(step: Step, function: Function, operands: Sequence[Estimate]) -> Estimate:
    """A step function gives each outcome that its operands can reach."""
    result = evaluate(function, operands)
    if len(result) > 3:
        # Few runs would miss a step that is rarely taken, and then call it impossible.
        jump = _jump(function, operands, result[0])
        result[3:] = result[0] + jump * step.model.noise(jump.shape)
    result = inherit(step, result, operands)
    if len(result) > 1 and torch.equal(result[1], result[2]):
        return result[:1]
    return result


def kinked(step: Step, function: Function, operands: Sequence[Estimate]) -> Estimate:
    """For a function that is exact, and flat on one side of a kink."""
    result = evaluate(function, operands)
    if len(result) > 3:
        # Beside the kink, all of the few runs may have stayed on the flat side.
        flat = (result[3:] == result[0]).any(0)
        jump = _jump(function, operands, result[0]) * flat
        result[3:] += jump * (2 / REACH) * step.model.noise(jump.shape)
    return inherit(step, result, operands)


def _as_truth(step: Step, result: Estimate) -> Estimate:
    if len(result) > 1 and step.model.has_unknowns:
        result[1].nan_to_num_(0)
        result[2].nan_to_num_(1)
    return result


@rule("lt", "le", "gt", "ge")
def _compare(step: Step) -> Estimate:
    function = getattr(torch, step.schema.name)
    first, second = operands_of(step, *step.args)
    truth = _as_truth(step, stepped(step, function, (first, second)))
    if not in_backward() or len(first) == 1 or len(second) == 1:
        return truth
    # The backward of a minimum asks both whether its operands are equal and which is larger. With
    # the second left open, a gradient of 0 would pass.
    return truth.masked_fill(_are_one_value(first, second), step.schema.name in ("le", "ge"))


def _are_one_value(first: Estimate, second: Estimate) -> Any:
    """Computed values agree in all their digits only if they are one value, as a row's largest is
    with that element."""
    return (first[0] == second[0]) & (first[1] < first[2]) & (second[1] < second[2])


def _equality(step: Step, first: Estimate, second: Estimate) -> Estimate:
    if len(first) == 1 and len(second) == 1:
        return (first == second).double()
    sides = [stepped(step, side, (first, second)) for side in (torch.le, torch.ge)]
    equal = _as_truth(step, sides[0] * sides[1])
    if len(first) == 1 or len(second) == 1:
        return equal
    return equal.masked_fill(_are_one_value(first, second), 1)


def _opposite(truth: Estimate) -> Estimate:
    return negated(truth) + 1


@rule("eq", "ne")
def _equal(step: Step) -> Estimate:
    equal = _equality(step, *operands_of(step, *step.args))
    return equal if step.schema.name == "eq" else _opposite(equal)


def truth_of(step: Step, estimate: Estimate) -> Estimate:
    return _opposite(_equality(step, estimate, estimate.new_zeros([1] * estimate.dim())))


_LOGIC: dict[str, Function] = {
    "and": torch.minimum,
    "or": torch.maximum,
    "xor": lambda first, second: (first - second).abs(),
    "not": lambda truth: 1 - truth,
}


@rule(*(f"logical_{name}" for name in _LOGIC))
def logic(step: Step) -> Estimate:
    truths = [truth_of(step, one) for one in operands_of(step, *step.args)]
    return evaluate(_LOGIC[step.schema.name.partition("_")[2]], truths)


@rule("nextafter")
def _exact_or_nothing(step: Step) -> Estimate:
    doubt = _any_of(low(one) != high(one) for one in operands_of(step, *step.args))
    return step.model.void(step.result.double()[None], doubt.expand(step.result.shape))


@rule("isnan", "isinf", "isposinf", "isneginf", "signbit")
def _classify(step: Step) -> Estimate:
    function = getattr(torch, step.schema.name)
    return _as_truth(step, stepped(step, function, operands_of(step, step.args[0])))


@rule("floor", "ceil", "trunc", "round", "sign", "sgn")
def _round(step: Step) -> Any:
    if step["decimals"]:
        return NotImplemented
    return stepped(step, getattr(torch, step.schema.name), operands_of(step, step.args[0]))


@rule("neg")
def _neg(step: Step) -> Estimate:
    return negated(step.shadows.held(step.args[0]))


@rule("abs")
def _abs(step: Step) -> Estimate:
    return evaluate(torch.abs, [step.shadows.held(step.args[0])], turns=[0])


@rule("relu")
def _relu(step: Step) -> Estimate:
    return kinked(step, torch.relu, [step.shadows.held(step.args[0])])


@rule("maximum", "minimum", "fmax", "fmin")
def _extreme(step: Step) -> Estimate:
    return kinked(step, getattr(torch, step.schema.name), operands_of(step, *step.args))


@rule("clamp", "clamp_min", "clamp_max", "hardtanh")
def _clamp(step: Step) -> Estimate:
    (result,) = operands_of(step, step.args[0])
    for name, function in (("min", torch.maximum), ("max", torch.minimum)):
        bound = step[name + "_val" * (step.schema.name == "hardtanh")]
        if bound is not None:
            result = kinked(step, function, [result, *operands_of(step, bound)])
    return result


@rule("nan_to_num")
def _nan_to_num(step: Step) -> Estimate:
    limits, (operand,) = torch.finfo(step.dtype), operands_of(step, step.args[0])
    given = (step["nan"], 0.0), (step["posinf"], limits.max), (step["neginf"], limits.min)
    numbers = [usual if number is None else number for number, usual in given]
    return inherit(step, operand.nan_to_num(*numbers), [operand])


def select(step: Step, truth: Estimate, chosen: Estimate, other: Estimate) -> Estimate:
    result = torch.where(truth[:1] != 0, chosen, other)
    if len(truth) == 1:
        return result
    result = step.model.full(result).clone()
    either = truth[1] != truth[2]
    result[1] = torch.where(either, torch.minimum(low(chosen), low(other)), result[1])
    result[2] = torch.where(either, torch.maximum(high(chosen), high(other)), result[2])
    if len(truth) > 3:
        swing = truth[3:] - truth[0]
        result[3:] += torch.where(swing == 0, 0, swing * (chosen[0] - other[0]))
    return step.model.void(result, either & (chosen[0].isnan() | other[0].isnan()))


@rule("where", "masked_fill")
def _where(step: Step) -> Any:
    if step.schema.name == "masked_fill":
        other, truth, chosen = step.args
    elif len(step.args) == 3:
        truth, chosen, other = step.args
    else:
        return NotImplemented
    rank = step.result.dim()

    def branch(operand: Any) -> Estimate:
        if not isinstance(operand, torch.Tensor) or operand.dtype != step.dtype:
            return operands_of(step, operand)[0]
        return step.shadows.held(operand)[(slice(None), *[None] * (rank - operand.dim()))]

    return select(step, operands_of(step, truth)[0], branch(chosen), branch(other))


def _extreme_or_reduction(step: Step) -> Any:
    """`max` and `min` name three ops each."""
    if step["other"] is None:
        return RULES["amax" if step["dim"] is None else "kthvalue"](step)
    function = torch.maximum if step.schema.name == "max" else torch.minimum
    return kinked(step, function, operands_of(step, *step.args))


rule("max", "min")(_extreme_or_reduction)
