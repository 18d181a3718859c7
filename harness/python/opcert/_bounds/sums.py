"""Rules for sums, means, pools and products of many terms. Each holds for any order of them."""

import math
from collections.abc import Callable
from typing import Any

import torch

from .model import NARROW, Estimate, all_below, is_whole, radius, rounding_of, unknown
from .step import Step, by_layer, rule

# In a sum of whole numbers up to this size, a dropped term shows however long the row.
_SMALL_WHOLE = 16


def sum_error(terms: Any, mass: Any, unit: float, whole: bool) -> Any:
    """The worst error of adding terms whose sizes come to `mass`.

    Whole numbers add up exactly, unless they were scaled first. They may lose half a term, since
    more could not be told from dropping one, or else what a pairwise sum may.
    """
    error = mass * (terms * unit)
    if not whole or terms < 64:
        return error
    exact = mass * unit <= 1
    pairwise = (mass * ((math.log2(terms) + 4) * unit)).clamp(min=0.5)
    return torch.where(exact, torch.minimum(error, pairwise), error)


def typical_sum_error(terms: Any, value: Any, mass: Any, unit: float) -> Any:
    """That of adding them one by one. The last part is what a long total absorbs."""
    return unit * (mass + (terms**0.5 + terms / 32) * value.abs())


def _size(estimate: Estimate) -> Any:
    return estimate[0].abs() if len(estimate) == 1 else estimate[1:3].abs().amax(0)


def accumulate(
    step: Step,
    add_up: Callable[..., Any],
    operands: list[Estimate],
    terms: Any,
    unit: float,
    divisor: float | None = None,
) -> Estimate:
    """For a function that adds its operands' elements with positive weights.

    `divisor` is given if all have the weight 1 / divisor.
    """
    model = step.model
    total = by_layer(add_up, *operands)
    mass = add_up(*map(_size, operands))
    limit = model.largest(step.dtype) / (divisor or 1)
    if not all_below(mass, limit):
        passes_nan = add_up(*(one[0].isnan().double() for one in operands)) > 0
        total = model.in_range(total, limit, passes_nan & total[0].isnan())
        total = model.unbounded(total, (mass > limit) & ~passes_nan)
    if not step.dtype.is_floating_point:
        return total
    whole = divisor is not None and all(
        is_whole(one) and all_below(one, _SMALL_WHOLE) for one in operands
    )
    error = sum_error(terms, mass * (divisor or 1), unit, whole) / (divisor or 1)
    error += torch.minimum(
        mass, torch.as_tensor(terms * model.least_normal(step.dtype), dtype=mass.dtype)
    )
    typical = None
    if model.noisy:
        mass = add_up(*(one[0].abs() for one in operands))
        typical = torch.minimum(
            typical_sum_error(terms, total[0], mass, unit), mass * (terms * unit)
        )
    return model.widen(total, error[None], typical)


@rule("sum", "mean", "cumsum")
def _sum(step: Step) -> Any:
    x, dims = step.rows()
    dims = [dim - 1 for dim in dims]
    count = math.prod(x.shape[dim + 1] for dim in dims)
    name = step.schema.name
    if count == 0:
        empty = step.result.double()[None]
        return step.model.void(empty, empty[0].isnan())
    divisor = count if name == "mean" else 1

    def add_up(layer: Any) -> Any:
        if name == "cumsum":
            return layer.cumsum(dims[0])
        return layer.mean(dims) if name == "mean" else layer.sum(dims)

    # Two more roundings than additions, since a kernel may scale the terms and not their sum.
    return step.shaped(accumulate(step, add_up, [x], count + 1, step.unit, divisor))


def _window_terms(step: Step) -> int:
    if step["kernel_size"]:
        dims = int(step.schema.name.partition("pool")[2][0])
        return int(math.prod((list(step["kernel_size"]) * dims)[:dims]))
    sizes = zip(step.args[0].shape, step.result.shape, strict=True)
    return math.prod(max(a, b) // max(min(a, b), 1) + 2 * (a != b) for a, b in sizes)


_POOLS = [f"{kind}avg_pool{rank}d" for kind in ("", "_adaptive_") for rank in (2, 3)]
_SPREADS = [
    *(f"{name}_backward" for name in _POOLS),
    *(
        f"{kind}_pad{rank}d_backward"
        for kind in ("reflection", "replication")
        for rank in (1, 2, 3)
    ),
    *(
        f"{kind}{rank}d_backward"
        for kind in ("upsample_nearest", "_upsample_nearest_exact")
        for rank in (1, 2, 3)
    ),
    "unfold_backward",
    "col2im",
]


def _first_only(step: Step) -> Callable[[Any], Any]:
    """The op as a function of its first operand; a second gives only a shape."""
    first, *others = step.schema.positions
    fixed = {name: step[name].double() for name in others if isinstance(step[name], torch.Tensor)}
    return lambda layer: step.call(**{first: layer}, **fixed)


@rule(*_POOLS)
def _pool(step: Step) -> Estimate:
    x = step.read(step.args[0])
    return accumulate(step, _first_only(step), [x], _window_terms(step) + 1, step.unit)


@rule(*_SPREADS)
def _spread(step: Step) -> Estimate:
    add_up, x = _first_only(step), step.read(step.args[0])
    if "avg_pool" in step.schema.name:
        terms: Any = _window_terms(step) + 1
    else:
        terms = (add_up(torch.ones_like(x[0])) - 1).clamp_(min=0)
    return accumulate(step, add_up, [x], terms, step.atomic_unit)


_RESAMPLINGS = ["upsample_linear1d", "upsample_bilinear2d", "upsample_trilinear3d"]


@rule(*_RESAMPLINGS, *(f"{name}_backward" for name in _RESAMPLINGS))
def _resample(step: Step) -> Estimate:
    add_up, x = _first_only(step), step.read(step.args[0])
    dims = list(range(2, step.result.dim()))
    backward = step.schema.name.endswith("backward")
    terms = 2 ** len(dims) * (_window_terms(step) if backward else 1)
    result = accumulate(step, add_up, [x], terms + 1, step.atomic_unit if backward else step.unit)
    # The weights come from coordinates that are worked out in the kernel's type.
    reach = sum(max(x.shape[dim + 1], step.result.shape[dim]) for dim in dims)
    largest = _size(x).amax(dims, keepdim=True).expand(step.result.shape)
    weights = 4 * reach * step.unit + (rounding_of(step.dtype)[0] if step.dtype in NARROW else 0)
    result = step.model.void(result, ~largest.isfinite())
    return step.model.widen(result, (largest * weights * (terms if backward else 2))[None])


def scattered_sum(step: Step, target: str | None, source: str, terms: Any = None) -> Estimate:
    """Of ops that add `source` at indices, to `target` or to zeros."""
    names = [source] if target is None else [target, source]
    operands = [step.read(step[name]) for name in names]
    fixed = {"alpha": 1} if "alpha" in step.schema.positions else {}

    def add_up(*layers: Any) -> Any:
        return step.call(**dict(zip(names, layers, strict=True)), **fixed)

    if terms is None:
        terms = add_up(*((_size(one) != 0).double() for one in operands)).sub_(1).clamp_(min=0)
    total = accumulate(step, add_up, operands, terms, step.atomic_unit)
    if not step.dtype.is_floating_point:
        return total
    # An atomic addition flushes a subnormal, even if that is its only term.
    tiny = step.model.least_normal(step.dtype)
    lost = add_up(*(torch.where(_size(one) < tiny, _size(one), 0) for one in operands))
    return step.model.widen(total, lost[None]) if lost.any() else total


@rule("prod", "cumprod")
def _prod(step: Step) -> Estimate:
    model, (x, dims) = step.model, step.rows()
    count = math.prod(x.shape[dim] for dim in dims)

    def multiply(factors: Any) -> Any:
        if step.schema.name == "cumprod":
            return factors.cumprod(dims[0])
        for dim in dims:
            factors = factors.prod(dim, keepdim=True)
        return factors

    product, size = model.full(multiply(x)).clone(), x[:1].abs()
    most = size + radius(x)
    carried = (multiply(most) - product[:1].abs()).clamp_(min=0)[0]
    product[1], product[2] = product[0] - carried, product[0] + carried
    # Every partial product lies between that of the small factors and that of the large ones.
    large = multiply(most.clamp(min=1))[0]
    small = multiply(size.clamp(max=1).masked_fill_(size == 0, 1))[0]
    leaves = ~((large <= model.largest(step.dtype)) & (small >= model.least_normal(step.dtype)))
    product = model.void(product, leaves | multiply(1 + unknown(x)[-1:].double())[0].gt(1))
    if not step.dtype.is_floating_point:
        return step.shaped(product)
    first_order = count * step.unit + min(count, 32) * 3 * (
        model.inner_unit(step.dtype) - step.unit
    )
    return step.shaped(model.widen(product, product.abs() * (first_order * (1 + first_order))))
