"""Values that set one operand apart from the others, as a sink or a mask for padding does."""

import math
import random
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import torch

from .._bounds import computed_as, widened
from .contents import FAR_POSITION, Contents, Kind, moments
from .example import Call
from .prober import Prober

# Changes ordinary values.
Skew = Callable[[Any, random.Random], Any]

# As a score, that outweighs a few hundred ordinary ones, but does not swamp them.
_SHIFTS = (5.0, 8.0)
# This outweighs tens of thousands; and the product of two is past the range of exp.
_FAR_SHIFTS = (12.0, 16.0)
_MOST_OCTAVES = 24
# A tie between two bytes' values has so many.
_MOST_BITS = 9


def _as_it_is(values: Any, _: random.Random) -> Any:
    return values


class Skews(NamedTuple):
    """They have the numbers that api.h gives."""

    paddings: Sequence[Skew] = ()
    others: Sequence[Skew] = ()
    rounded: Skew = _as_it_is
    peaked: Skew = _as_it_is
    absent: Skew = _as_it_is
    far: Sequence[Skew] = (_as_it_is, _as_it_is)

    def numbered(self, number: int) -> Skew | None:
        own = [_as_it_is, self.rounded, self.peaked, *self.far, self.absent, *self.others]
        own, at = (own, number) if number >= 0 else ([*self.paddings], -number - 1)
        return own[at] if at < len(own) else None


def _with_few_bits(most: int) -> Skew:
    """Such values meet thresholds, and lie halfway between two codes."""

    def skew(values: Any, chance: random.Random) -> Any:
        source = torch.Generator().manual_seed(chance.getrandbits(32))
        bits = torch.randint(1, most + 1, values.shape, generator=source)
        mantissa, exponent = widened(values).double().frexp()
        return (mantissa.ldexp(bits).trunc().ldexp(exponent - bits)).to(values.dtype)

    return skew


def _peaked(values: Any, _: random.Random) -> Any:
    """The least and the greatest come last, where a reduction may not reach."""
    flat = widened(values).flatten().clone()
    if len(flat) > 2:
        size = (2 * flat.abs().max()).clamp(max=torch.finfo(values.dtype).max)
        flat[-2], flat[-1] = -0.75 * size, size
    return flat.view(values.shape).to(values.dtype)


def _tiny(values: Any, chance: random.Random) -> Any:
    """Near an epsilon, which hides a wrong one among larger values."""
    octaves = _MOST_OCTAVES / (2 if values.itemsize == 1 or values.dtype == torch.half else 1)
    return (widened(values) * 2 ** -chance.uniform(octaves / 2, octaves)).to(values.dtype)


def _uneven(values: Any, chance: random.Random) -> Any:
    """Each block of a row has a size of its own."""
    source, block = torch.Generator().manual_seed(chance.getrandbits(32)), chance.choice((32, 128))
    rows = torch.atleast_1d(widened(values))
    octaves = torch.rand(*rows.shape[:-1], rows.shape[-1] // block + 1, generator=source)
    scales = torch.exp2(-_MOST_OCTAVES * octaves).repeat_interleave(block, -1)
    return (rows * scales[..., : rows.shape[-1]]).view(values.shape).to(values.dtype)


def _padding(values: Any, chance: random.Random, is_first: bool) -> Any:
    """Most of the longest dim, at its beginning or its end."""
    if values.dim() == 0:
        return torch.zeros((), dtype=torch.bool)
    dim = max(reversed(range(values.dim())), key=values.size)
    length = values.shape[dim]
    hidden = torch.arange(length) < min(int(length * chance.uniform(0.9, 1)), length - 1)
    shape = [-1 if at == dim else 1 for at in range(values.dim())]
    return (hidden if is_first else hidden.flip(0)).view(shape).expand(values.shape)


def _without_a_first_fifth(values: Any, _: random.Random) -> Any:
    """Of one row, so that a mean over the rows seldom has a label that is hidden."""
    hidden = values.clone(memory_format=torch.contiguous_format)
    if values.dim() > 0:
        hidden.view(-1)[: int(0.23 * values.shape[-1])] = -math.inf
    return hidden


def _ending_in(fill: float) -> Skew:
    """The last fifth of each row, as of a vocabulary that is padded in all operands alike."""

    def skew(values: Any, _: random.Random) -> Any:
        length = values.shape[-1] if values.dim() > 0 else 0
        return values.masked_fill(torch.arange(length) >= 0.8 * length, fill) if length else values

    return skew


def _padded(hidden: Any, shown: Any = None) -> list[Skew]:
    """The other elements keep their values, unless there is one for them."""

    def at(is_first: bool) -> Skew:
        def skew(values: Any, chance: random.Random) -> Any:
            rest = values if shown is None else torch.full_like(values, shown)
            return rest.masked_fill(_padding(values, chance, is_first), hidden)

        return skew

    return [at(True), at(False)]


def _shifted(
    step: float, least: float, most: float, shifts: tuple[float, float] = _SHIFTS
) -> list[Skew]:
    def by(sign: int) -> Skew:
        def skew(values: Any, chance: random.Random) -> Any:
            moved = widened(values) + sign * step * chance.uniform(*shifts)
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


def skews_of(prober: Prober, call: Call, at: int, may_hide: bool, has_softmax: bool) -> Skews:
    """`may_hide` says that infinities may be tried."""
    operand = prober.example.operands[at]
    contents: Contents = prober.contents[at]
    dtype = computed_as(operand.tensor.dtype)
    if contents.kind == Kind.MASK:
        return Skews([*_padded(False, True), *_padded(True, False)])
    if contents.kind == Kind.ADDED_MASK:
        fill = contents.extras[0]
        fill = fill if fill == -math.inf else max(fill, torch.finfo(torch.half).min)
        return Skews(_padded(fill, 0))
    if contents.kind == Kind.NEGATIVE:
        return Skews(others=_shifted(-contents.least / 2, 4 * contents.least, 0)[1:])
    if contents.kind == Kind.POSITIONS:
        room = max(FAR_POSITION - contents.most, 0)
        return Skews(others=[lambda values, chance: values + chance.randint(room // 2, room)])
    if not dtype.is_floating_point:
        return Skews()
    if contents.kind == Kind.POSITIVE:
        absent = _ending_in(0) if dtype.itemsize > 1 else _as_it_is
        return Skews(others=[_tiny, _uneven], rounded=_with_few_bits(1), absent=absent)
    if contents.kind == Kind.BOUNDED:
        least, most = contents.least, contents.most
        return Skews(others=_shifted((most - least) / 12, least, most))
    if contents.kind != Kind.VALUES:
        return Skews()
    may_hide &= dtype.itemsize > 1
    hides = may_hide and has_softmax and _may_hide_scores(prober, call, at)
    is_logarithm = may_hide and bool((operand.tensor < 0).all())
    is_scale = at > 0 and bool((widened(operand.tensor) > 0).all())
    step = max(moments(operand.tensor)[1], 1)
    return Skews(
        [*_padded(-math.inf), _without_a_first_fifth] if hides else (),
        [*_shifted(step, -math.inf, math.inf), _tiny, _uneven],
        _with_few_bits(1 if is_scale else _MOST_BITS),
        _peaked,
        _ending_in(-math.inf) if hides or is_logarithm else _as_it_is,
        _shifted(step, -math.inf, math.inf, _FAR_SHIFTS),
    )
