"""Rules for extremes and sorting. Where values may tie, each candidate's index is admitted."""

import itertools
import math
from collections.abc import Callable
from typing import Any

import torch

from .model import Estimate, high, low, spread, unknown
from .pointwise import truth_of
from .step import Ranking, Step, by_layer, rule


def _ordered(step: Step, pick: Callable[[Any], Any], x: Estimate) -> Estimate:
    """For a function that picks elements by their order, which is monotone in each."""
    result = by_layer(pick, x)
    if len(x) > 3:
        # A candidate that won in none of the few runs may still win, and may have a larger error.
        flat = (result[3:] == result[0]).any(0)
        reach = (pick(x[0] + 3 * spread(x).nan_to_num_(0, 0, 0)) - result[0]).nan_to_num_(0, 0, 0)
        result[3:] += reach * flat * step.model.noise(flat.shape)
    return result


def _ends(x: Estimate) -> tuple[Any, Any]:
    """As keys of the order: NaN is the largest, and what is not known may lie anywhere."""
    is_nan = x[0].isnan()
    least = low(x).nan_to_num(-math.inf, math.inf, -math.inf).masked_fill_(is_nan, math.inf)
    return least, high(x).nan_to_num(math.inf, math.inf, -math.inf)


def _places(like: Any, dim: int) -> Any:
    shape = [-1 if at == dim else 1 for at in range(like.dim())]
    return torch.arange(like.shape[dim], dtype=torch.float64).view(shape).expand(like.shape)


@rule("amax", "amin", "any", "all")
def _extreme(step: Step) -> Any:
    if not step.shadows.has(step.args[0]) or step.args[0].numel() == 0:
        return None
    x, dims = step.rows()
    name, inner = step.schema.name, [dim - 1 for dim in dims]
    if name in ("any", "all"):
        x = truth_of(step, x)
    pick = torch.amax if name in ("amax", "max", "any") else torch.amin
    return step.shaped(_ordered(step, lambda layer: pick(layer, inner), x))


def _ranked(step: Step, indices: Estimate, dim: int, groups: Any) -> Estimate:
    if (routing := step.facts.routing) is not None:
        return routing.settle(indices, dim, groups, step.args[0].is_floating_point())
    if len(indices) > 1:
        step.facts.rankings.append(Ranking(indices, dim, groups))
    return indices


def _candidates(step: Step, x: Estimate, dim: int, picked: Estimate, index: Any) -> Estimate:
    """The places of all elements that may be the one picked."""
    (least, most), (floor, ceiling) = _ends(x), _ends(picked)
    may = (most >= floor) & (least <= ceiling)
    places = _places(may, dim)
    first = places.masked_fill(~may, math.inf).amin(dim, keepdim=True)
    last = places.masked_fill(~may, -1).amax(dim, keepdim=True)
    return _ranked(step, step.model.between(index, first, last), dim, may.long())


@rule("argmax", "argmin", "kthvalue", "median")
def _one_of_row(step: Step) -> Any:
    name = step.schema.name
    is_exact = not step.shadows.has(step.args[0])
    # Of equal extremes, the first is the one.
    if step.args[0].numel() == 0 or (is_exact and name not in ("kthvalue", "median")):
        return None
    x, dims = step.rows()
    if step["dim"] is None:
        x, dims = x.flatten(1), [1]
    dim = dims[0] - 1

    def pick(layer: Any) -> Any:
        if name == "kthvalue":
            return layer.kthvalue(step["k"], dim, keepdim=True)
        return getattr(layer, name.removeprefix("arg"))(dim, keepdim=True)

    values = _ordered(step, lambda layer: pick(layer)[0], x)
    indices = step.shaped(_candidates(step, x, dim, values, pick(x[0])[1]))
    if name.startswith("arg"):
        return indices
    return (step.shaped(values), indices) if isinstance(step.result, tuple) else step.shaped(values)


@rule("cummax", "cummin")
def _running_extreme(step: Step) -> Any:
    if not step.shadows.has(step.args[0]):
        return None
    x = step.read(step.args[0])
    index = step.result[1].double()
    values = _ordered(step, lambda layer: step.call(self=layer)[0], x)
    return values, step.model.void(index[None], index >= 0)


@rule("sort", "topk")
def _sort(step: Step) -> Any:
    if step.args[0].numel() == 0 or (step["stable"] and not step.shadows.has(step.args[0])):
        return None
    model, (x, dims) = step.model, step.rows()
    dim, descending = dims[0] - 1, bool(step["descending"] or step["largest"])
    count = x.shape[dim + 1] if step["k"] is None else step["k"]
    index = x[0].sort(dim=dim, descending=descending, stable=True)[1]
    least, most = (end.gather(dim, index) for end in _ends(x))
    if len(x) > 1:
        # A fused kernel's comparisons put NaN anywhere, and it strikes a pick out with an infinity.
        is_open = x[0].isnan().any(dim, keepdim=True)
        if step["k"] is not None:
            struck = -math.inf if descending else math.inf
            is_open |= (x[0].gather(dim, index.narrow(dim, 0, count)) == struck).any(dim, True)
        least, most = least.masked_fill(is_open, -math.inf), most.masked_fill(is_open, math.inf)
    if descending:
        least, most = -most, -least

    # Neighbours belong to one group if any element before them can pass any after them.
    before, after = most.cummax(dim)[0], least.flip(dim).cummin(dim)[0].flip(dim)
    starts = before.roll(1, dim) < after
    in_any_order = step["sorted"] is False
    if in_any_order:
        starts.narrow(dim, 0, count).fill_(False)
    starts.narrow(dim, 0, 1).fill_(False)
    group = starts.cumsum(dim)

    def of_group(values: Any, extreme: str) -> Any:
        by_group = values.scatter_reduce(dim, group, values, extreme, include_self=False)
        return by_group.gather(dim, group).narrow(dim, 0, count)

    places = index.double()
    indices = model.between(
        index.narrow(dim, 0, count), of_group(places, "amin"), of_group(places, "amax")
    )
    indices = _ranked(step, indices, dim, torch.empty_like(group).scatter_(dim, index, group))
    values = _ordered(step, lambda layer: layer.sort(dim, descending)[0].narrow(dim, 0, count), x)
    if len(x) > 1 and model.has_unknowns:
        vague = unknown(x).any(dim + 1, keepdim=True)
        values = values.masked_fill(vague, math.nan)
    if in_any_order and count > 1:
        ends = low(values).amin(dim, keepdim=True), high(values).amax(dim, keepdim=True)
        values = model.between(values[0], *(end.expand(values.shape[1:]) for end in ends))
    if step.args[0].dim() == 0:
        return values[:, 0], indices[:, 0]
    return values, indices


def _window_candidates(step: Step, x: Estimate, values: Estimate, index: Any) -> Estimate:
    """Colours the places so that no window has a colour twice, and pools each colour alone."""
    rank = int(step.schema.name.partition("pool")[2][0])
    if step["kernel_size"]:
        sizes, steps = ((list(step[name]) * rank)[:rank] for name in ("kernel_size", "dilation"))
    else:
        pairs = zip(x.shape[-rank:], index.shape[-rank:], strict=True)
        sizes, steps = [min(given // wanted + 2, given) for given, wanted in pairs], [1] * rank
    most, floor = _ends(x)[1], _ends(values)[0]
    first, last = index.double(), index.double()
    for colour in itertools.product(*map(range, sizes)):
        others = torch.zeros(most.shape, dtype=torch.bool)
        for dim, own, size, stride in zip(range(-rank, 0), colour, sizes, steps, strict=True):
            others |= _places(most, most.dim() + dim).div(stride).floor() % size != own
        top, place = step.call(self=most.masked_fill(others, -math.inf))
        may = (top >= floor) & (top > -math.inf)
        first = torch.where(may, torch.minimum(first, place), first)
        last = torch.where(may, torch.maximum(last, place), last)
    return step.model.between(index, first, last)


@rule(
    *(f"max_pool{rank}d_with_indices" for rank in (2, 3)),
    "adaptive_max_pool2d",
    "adaptive_max_pool3d",
)
def _max_pool(step: Step) -> Any:
    if not step.shadows.has(step.args[0]):
        return None
    x = step.read(step.args[0])
    values = _ordered(step, lambda layer: step.call(self=layer)[0], x)
    return values, _window_candidates(step, x, values, step.call(self=x[0])[1])
