"""Rules for mathematical functions. Their errors are those of docs/reference/accuracy.md."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import torch

from .model import Estimate, high, low, radius
from .pointwise import beside_pole, evaluate, multiply, operands_of, settle
from .step import Step, rule

# Of an argument and its result, in units of one rounding.
Error = Callable[[Any, Any], Any]


def _ulps(count: float) -> Error:
    return lambda x, r: r.abs() * (2 * count)


def _absolute(units: float) -> Error:
    return lambda x, r: torch.full_like(r, units)


def _fast_exp(x: Any, r: Any) -> Any:
    return (4 + 2 * x.abs()) * r.abs()


def _fast_sin(x: Any, r: Any) -> Any:
    return 10 + 4 * x.abs()


def _logistic(x: Any, r: Any) -> Any:
    return (13 + 2.4 * (x.abs() * torch.sigmoid(-x)).nan_to_num(0)) * r.abs()


def _series(x: Any, r: Any) -> Any:
    return 32 * (r.abs() + 2)


def _growing(exponent: Any, r: Any) -> Any:
    return (32 + 2 * exponent.abs()) * r.abs()


@dataclass(frozen=True)
class _Function:
    error: Error
    fast: Error | None = None  # what `fast` adds
    turns: Sequence[float] = ()
    has_steps: bool = False  # a kernel works it out in several
    has_pole: bool = False  # at zero
    is_positive: bool = False  # it is judged only above zero


_FUNCTIONS = {
    "reciprocal": _Function(_ulps(0.5), _ulps(2), has_pole=True),
    "sqrt": _Function(_ulps(1), _ulps(1)),
    "rsqrt": _Function(_ulps(2), _ulps(2)),
    **dict.fromkeys(["exp", "exp2"], _Function(_ulps(3), _fast_exp)),
    "sinh": _Function(_ulps(4), _fast_exp),
    "cosh": _Function(_ulps(4), _fast_exp, turns=[0]),
    "expm1": _Function(_ulps(3)),
    "log1p": _Function(_ulps(2)),
    **dict.fromkeys(["log", "log2", "log10"], _Function(_ulps(3), _absolute(8))),
    **dict.fromkeys(["sin", "cos"], _Function(_ulps(4), _fast_sin)),
    "tan": _Function(_ulps(5), lambda x, r: _fast_sin(x, r) * (1 + r.abs()) / x.cos().abs()),
    "tanh": _Function(_ulps(5), _absolute(2**13)),
    **dict.fromkeys(["asin", "acos", "asinh", "acosh"], _Function(_ulps(4))),
    **dict.fromkeys(["atan", "atanh"], _Function(_ulps(5))),
    "erf": _Function(_ulps(16), _absolute(16)),
    **dict.fromkeys(["erfc", "erfinv"], _Function(_ulps(16))),
    # Series and recurrences lose digits where their terms cancel, as beside these functions' zeros.
    "lgamma": _Function(_series, turns=[1.4616321449683623], is_positive=True),
    "digamma": _Function(_series, is_positive=True),
    "polygamma": _Function(_ulps(32), is_positive=True),
    "special_ndtri": _Function(_series),
    "i0": _Function(_growing, turns=[0]),
    "special_i1": _Function(_growing),
    "special_i0e": _Function(_ulps(16), turns=[0]),
    "special_i1e": _Function(_ulps(16), turns=[-1.5451272507, 1.5451272507]),
    "special_erfcx": _Function(lambda x, r: _growing(x.clamp(max=0).square(), r)),
    "sigmoid": _Function(_logistic, has_steps=True),
    "silu": _Function(_logistic, turns=[-1.2784645427610738], has_steps=True),
    # The two forms are least at slightly different places.
    "gelu": _Function(
        lambda x, r: 20 * x.abs(),
        lambda x, r: 2**12 * x.abs(),
        turns=[-0.7517915246935645, -0.7524614220710163],
        has_steps=True,
    ),
}


def _with_error(step: Step, x: Estimate, result: Estimate, function: _Function) -> Estimate:
    model = step.model
    unit = model.inner_unit(step.dtype) if function.has_steps else step.unit
    error = function.error(x, result) * unit
    if model.fast and function.fast is not None:
        error = error + function.fast(x, result) * step.unit
    # A sigmoid is 0 once its exp overflows, which the factor of `silu` then scales.
    least = model.least_normal(step.dtype) * (128 if function.has_steps else 1)
    return model.widen(result, error + result.abs().clamp_(max=least))


def _apply(step: Step, name: str, x: Estimate) -> Estimate:
    function = _FUNCTIONS[name]
    result = evaluate(lambda operand: step.call(self=operand), [x], function.turns)
    if function.is_positive:
        result = step.model.void(result, low(x) <= 0)
    if name in ("sin", "cos") and len(x) > 1:
        value, reach = result[0], radius(x)
        reach = reach * ((1 - value * value).sqrt_() + reach)
        result[1], result[2] = (value - reach).clamp_(min=-1), (value + reach).clamp_(max=1)
    if name == "tan" and len(x) > 1:
        branches = (x[1:3] / math.pi).round()
        result = step.model.unbounded(result, branches[0] != branches[1])
    if function.has_pole:
        result = beside_pole(step, result, x)
    # The logarithm of an exact zero is the infinity that masks are made of.
    source = x.masked_fill(x == 0, math.inf) if name.startswith("log") and name != "log1p" else x
    result = settle(step, result, [source])
    if name in ("i0", "special_i1"):
        # They are an exponential times a factor, and the first overflows early.
        result = step.model.void(result, x[0].abs() > math.log(step.model.largest(step.dtype)))
    if name in ("silu", "gelu"):
        result = step.model.void(result, x[0].isinf())
    return _with_error(step, x, result, function)


@rule(*_FUNCTIONS)
def _function(step: Step) -> Estimate:
    step.facts.normalises |= step.schema.name in ("exp", "exp2")
    return _apply(step, step.schema.name, *operands_of(step, step["self"]))


@rule("softplus")
def _softplus(step: Step) -> Estimate:
    beta, threshold, (x,) = step["beta"], step["threshold"], operands_of(step, step.args[0])

    def error(x: Any, r: Any) -> Any:
        z = x * beta
        # At the threshold the function itself has a small step.
        gap = (z - threshold).abs().lt(1) * math.exp(-threshold) / step.unit * 3
        return 7 * r.abs() + ((6 + 3.4 * z.abs()) * z.sigmoid() + gap) / abs(beta)

    result = settle(step, evaluate(lambda x: step.call(self=x), [x]), [x])
    return _with_error(step, x, result, _Function(error, _absolute(9 / abs(beta)), has_steps=True))


@rule("elu")
def _elu(step: Step) -> Estimate:
    (x,) = operands_of(step, step.args[0])
    result = settle(step, evaluate(lambda x: step.call(self=x), [x]), [x])
    scaled = 0 if step["scale"] == step["input_scale"] == 1 else 2
    fast = _absolute(8 * abs(step["alpha"] * step["scale"]))
    return _with_error(step, x, result, _Function(_ulps(4 + scaled), fast))


_ROOTS = {0.5: "sqrt", -0.5: "rsqrt", -1: "reciprocal"}


@rule("pow")
def _pow(step: Step) -> Estimate:
    operands = base, exponent = operands_of(step, *step.args)
    number = None if isinstance(step.args[1], torch.Tensor) else step.args[1]
    if number == 1:
        return base
    if number == 2:
        return multiply(step, base, base)
    result = evaluate(torch.pow, operands, turns=[0])
    result = settle(step, result, operands)
    if len(base) > 1:
        result = step.model.unbounded(result, (low(exponent) < 0) & (base[1] < 0) & (base[2] > 0))
    if number in _ROOTS:
        result = step.model.void(result, base[0].isinf())
    if not step.dtype.is_floating_point:
        return result

    def fast(x: Any, r: Any) -> Any:
        return (8 * exponent.abs() + 4 * r.abs().log().abs() + 4) * r.abs()

    return _with_error(step, base, result, _Function(_ulps(16), fast))


@rule("atan2")
def _atan2(step: Step) -> Estimate:
    operands = y, x = operands_of(step, *step.args)
    result = settle(step, evaluate(torch.atan2, operands), operands)
    on_cut = (low(y) <= 0) & (high(y) >= 0) & (low(y) < high(y)) & (low(x) <= 0)
    return _with_error(step, y, step.model.void(result, on_cut), _Function(_ulps(6)))
