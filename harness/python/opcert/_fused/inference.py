"""Works out the pattern of an op's calls by trying the reference on calls near the example."""

import math
from dataclasses import replace
from typing import Any

import torch

from .._bounds import TooMuchWork, computed_as, widened
from .._native import SetupError
from .choices import choices_of
from .contents import Contents, Kind, Try, floats_of
from .counts import add_counts
from .dims import LEAST_EXTENT_NUMBER, Dims
from .example import Call, Example, Plain
from .integers import integers_of, products_of, reads_further, relate_lengths, with_said_extra
from .pattern import Extent, Pattern
from .prober import Group, Prober, size_of
from .values import draw

# Above it, dims have their places by convention, as in BHND and NCHW, and kernels count them from
# the front.
_MOST_RANK_OF_ANY_LAYOUT = 3


def _drawable(example: Example, at: int, attempt: Try | None, found: Contents) -> Contents:
    """A reference may check values. Were all others refused, only the example would be judged."""
    tensor = example.operands[at].tensor
    if attempt is None or found.kind not in (Kind.VALUES, Kind.POSITIVE, Kind.NEGATIVE):
        return found
    if tensor.numel() == 0 or tensor.is_complex():
        return found
    values = widened(tensor).nan_to_num(0, 0, 0)
    for one in (found, Contents(Kind.BOUNDED, float(values.min()), float(values.max()))):
        draws = (draw(one, tensor, tensor.shape, tensor.dtype, seed) for seed in range(3))
        if any(attempt(at, drawn) is not None for drawn in draws):
            return one
    return Contents(Kind.CONSTANT)


def infer_contents(example: Example, attempt: Try | None, writes: bool) -> list[Contents]:
    """`writes` says that the reference stores at places which it is given."""
    found = []
    for at, operand in enumerate(example.operands):
        dtype = operand.tensor.dtype
        if operand.is_inexact:
            found.append(_drawable(example, at, attempt, floats_of(example, at, attempt)))
        elif dtype == torch.bool or computed_as(dtype) != dtype:
            found.append(Contents(Kind.MASK if dtype == torch.bool else Kind.VALUES))
        elif attempt is None:
            found.append(Contents(Kind.CONSTANT))
        else:
            found.append(with_said_extra(example, integers_of(example, at, attempt, writes)))
    relate_lengths(example, found)
    return found


def _are_close(first: Any, second: Any) -> bool:
    flat = [widened(one).flatten().real.double() for one in (first, second)]
    return len(flat[0]) == len(flat[1]) and bool(torch.allclose(*flat, 0.02, 1e-3, True))


def _works_on_rows(prober: Prober, call: Call) -> bool:
    """Whether all dims of the first operand but the last can be merged into one."""
    leading, tensors = call.shapes[0][:-1], prober.example.tensors(call)
    rows = [
        one.flatten(0, len(leading) - 1) if one.shape[: len(leading)] == leading else one
        for one in tensors
    ]
    merged = call._replace(shapes=tuple(tuple(one.shape) for one in rows))
    usual, other = prober.results(call, tensors), prober.results(merged, rows)
    return usual is not None and other is not None and all(map(_are_close, usual, other))


def _with_batch(prober: Prober, call: Call, pattern: Pattern) -> Pattern:
    """The rank varies if the leading dim only counts independent calls, or terms of a sum."""
    first = pattern.shapes[0]
    if len(first) < 2 or (dim := first[0].dim) is None or pattern.dims[dim].multiple_of > 1:
        return pattern
    places = [
        (at, one) for shape in pattern.shapes for at, one in enumerate(shape) if one.dim == dim
    ]
    follows = any(isinstance(one, Extent) and one.dim == dim for one in pattern.numbers)
    is_limit = any(
        operand is not None and pattern.shapes[operand][place].dim == dim
        for one in prober.contents
        for slots in one.limits
        for operand, place in slots
    )
    if (
        follows
        or is_limit
        or any(dim in pair for pair in pattern.ordered)
        or pattern.dims[dim].least
        or any(one != (0, Extent(dim)) for one in places)
    ):
        return pattern
    if len(first) > _MOST_RANK_OF_ANY_LAYOUT and not _works_on_rows(prober, call):
        return pattern
    pattern = replace(pattern, batch=dim)

    def agrees(batch: tuple[int, ...]) -> bool:
        dims = [
            math.prod(batch) if at == dim else one.typical[0] for at, one in enumerate(pattern.dims)
        ]
        flat = call._replace(shapes=pattern.shapes_of(dims))
        nested = call._replace(shapes=pattern.shapes_of(dims, batch))
        try:
            tensors = prober.tensors(flat)
        except (SetupError, TooMuchWork):
            return False
        views = [x.view(shape) for x, shape in zip(tensors, nested.shapes, strict=True)]
        usual, other = prober.results(flat, tensors), prober.results(nested, views)
        if usual is None or other is None or max(map(len, nested.shapes)) > 6:
            return False
        return all(
            b.shape in (a.shape, batch + a.shape[1:]) and _are_close(a, b)
            for a, b in zip(usual, other, strict=False)
        )

    ranks = [len(batch) for batch in ((2, 3), (2, 3, 2), ()) if agrees(batch)]
    if 2 not in ranks:
        return replace(pattern, batch=None)
    return replace(pattern, batch_ranks=(1, *ranks))


def _goes_past(prober: Prober, call: Call, at: int, limit: int) -> bool:
    """Whether the reference reads what these integers name beyond that limit."""
    try:
        tensors = prober.tensors(call)
        levels = [torch.full_like(tensors[at], one) for one in (limit, limit + 1)]
        for level in levels if prober.contents[at].kind == Kind.OFFSETS else ():
            level[0] = 0
    except (SetupError, RuntimeError):
        return False
    first, second = (prober.results(call, [*tensors[:at], x, *tensors[at + 1 :]]) for x in levels)
    return first is not None and reads_further(second, first, limit + 1)


def _narrow_limits(prober: Prober, call: Call, pattern: Pattern) -> None:
    """In an example with round sizes, many extents and products equal a limit by chance."""

    def dims_in(slots: Group) -> frozenset[int | None]:
        found = [pattern.numbers[x] if at is None else pattern.shapes[at][x] for at, x in slots]
        return frozenset(one.dim for one in found if isinstance(one, Extent))

    def true_ones(at: int, limits: tuple[Group, ...]) -> tuple[Group, ...]:
        true = set()
        for own in set(map(dims_in, limits)):
            # With all other dims longer, this one is the least.
            dims = [one.typical[0] * (1 if n in own else 2) for n, one in enumerate(pattern.dims)]
            if not _goes_past(prober, pattern.call_at(call, dims), at, size_of(call, limits[0])):
                true.add(own)
        return tuple(slots for slots in limits if dims_in(slots) in true)

    for at, contents in enumerate(prober.contents):
        if contents.kind in (Kind.INDICES, Kind.LENGTHS, Kind.OFFSETS) and contents.limits:
            products = products_of(call, size_of(call, contents.limits[0]))
            if kept := true_ones(at, contents.limits) or true_ones(at, products):
                prober.contents[at] = replace(contents, limits=kept)


def infer_pattern(prober: Prober, call: Call, unused: set[int], vary_shapes: bool) -> Pattern:
    """`unused` are the operands that the reference does not read."""
    dims = Dims(prober, call, unused)
    if vary_shapes:
        dims.find()
        add_counts(dims, prober)
    shapes = tuple(
        tuple(
            dims.extents.get((operand, dim - len(shape)), Extent(None, plus=extent))
            for dim, extent in enumerate(shape)
        )
        for operand, shape in enumerate(call.shapes)
    )
    extents = {extent for shape in call.shapes for extent in shape}
    numbers: list[Extent | tuple[Plain, ...]] = []
    for at, number in enumerate(call.numbers):
        is_extent = type(number) is int and number >= LEAST_EXTENT_NUMBER and number in extents
        is_extent &= not prober.example.names_a_part(at)
        numbers.append(
            dims.extents.get((None, at))
            or ((number,) if is_extent else choices_of(prober, call, at))
        )
    pattern = Pattern(
        tuple(dims.dims),
        shapes,
        tuple(numbers),
        tuple(dims.twins),
        tuple(dims.ordered),
        tuple(dims.dividing),
        built_in=tuple(dims.built_in),
    )
    _narrow_limits(prober, call, pattern)
    return _with_batch(prober, call, pattern)


def counts_of(prober: Prober, call: Call) -> list[tuple[int, int]]:
    """The numbers that are a result's last extent, as k of a top-k is; each with that result."""
    usual, found = prober.shapes(call) or [], []
    for at, number in enumerate(call.numbers):
        if type(number) is not int or not any(number in shape for shape in usual) or number < 2:
            continue
        numbers = (*call.numbers[:at], number - 1, *call.numbers[at + 1 :])
        other = prober.shapes(call._replace(numbers=numbers)) or []
        for result, (old, new) in enumerate(zip(usual, other, strict=False)):
            if old[-1:] == (number,) and new[-1:] == (number - 1,):
                found.append((at, result))
    return found
