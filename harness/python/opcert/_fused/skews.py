"""Values that set one operand apart from the others, as a sink or a mask for padding does."""

import math
import random
from collections.abc import Callable
from typing import Any

import torch

from .._bounds import computed_as, widened
from .contents import FAR_POSITION, Contents, Kind, moments
from .example import Call
from .prober import Prober

# Changes ordinary values.
Skew = Callable[[Any, random.Random], Any]

# As a score, that outweighs a few hundred ordinary ones, but does not swamp them.
_SHIFTS = (5.0, 8.0)


def _padding(values: Any, chance: random.Random, is_first: bool) -> Any:
    """Most of the longest dim, at its beginning or its end."""
    if values.dim() == 0:
        return torch.zeros((), dtype=torch.bool)
    dim = max(reversed(range(values.dim())), key=values.size)
    length = values.shape[dim]
    hidden = torch.arange(length) < min(int(length * chance.uniform(0.9, 1)), length - 1)
    shape = [-1 if at == dim else 1 for at in range(values.dim())]
    return (hidden if is_first else hidden.flip(0)).view(shape).expand(values.shape)


def _padded(hidden: Any, shown: Any = None) -> list[Skew]:
    """The other elements keep their values, unless there is one for them."""

    def at(is_first: bool) -> Skew:
        def skew(values: Any, chance: random.Random) -> Any:
            rest = values if shown is None else torch.full_like(values, shown)
            return rest.masked_fill(_padding(values, chance, is_first), hidden)

        return skew

    return [at(True), at(False)]


def _shifted(step: float, least: float, most: float) -> list[Skew]:
    def by(sign: int) -> Skew:
        def skew(values: Any, chance: random.Random) -> Any:
            moved = widened(values) + sign * step * chance.uniform(*_SHIFTS)
            limits = torch.finfo(values.dtype)
            return moved.clamp(max(least, limits.min), min(most, limits.max)).to(values.dtype)

        return skew

    return [by(1), by(-1)]


def _may_hide_scores(prober: Prober, call: Call, at: int) -> bool:
    """Whether the reference takes minus infinity there, as it does in logits or in a bias."""
    tensors = prober.example.tensors(call)
    tensors[at] = _padded(-math.inf)[0](tensors[at], random.Random(0))
    results = prober.results(call, tensors)
    return results is not None and not any(widened(one).isnan().any() for one in results)


def skews_of(prober: Prober, call: Call, at: int, may_hide: bool) -> list[Skew]:
    """`may_hide` says that the reference has a softmax, and that infinities may be tried."""
    operand = prober.example.operands[at]
    contents: Contents = prober.contents[at]
    dtype = computed_as(operand.tensor.dtype)
    if contents.kind == Kind.MASK:
        return [*_padded(False, True), *_padded(True, False)]
    if contents.kind == Kind.ADDED_MASK:
        fill = contents.extras[0]
        return _padded(fill if fill == -math.inf else max(fill, torch.finfo(torch.half).min), 0)
    if contents.kind == Kind.NEGATIVE:
        return _shifted(-contents.least / 2, 4 * contents.least, 0)[1:]
    if contents.kind == Kind.POSITIONS:
        room = max(FAR_POSITION - contents.most, 0)
        return [lambda values, chance: values + chance.randint(room // 2, room)]
    if not dtype.is_floating_point or contents.kind not in (Kind.VALUES, Kind.BOUNDED):
        return []
    if contents.kind == Kind.BOUNDED:
        return _shifted((contents.most - contents.least) / 12, contents.least, contents.most)
    skews = _shifted(max(moments(operand.tensor)[1], 1), -math.inf, math.inf)
    if may_hide and dtype.itemsize > 1 and _may_hide_scores(prober, call, at):
        skews += _padded(-math.inf)
    return skews
