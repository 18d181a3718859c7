"""Makes dims of the plain numbers that count something, such as experts, heads or groups."""

import itertools
import math
from dataclasses import replace

from .contents import Kind, Slot
from .dims import MOST_PARTS, MOST_TRIES, Dims, subsets
from .pattern import Extent
from .prober import Prober
from .signature import Dim, Role

_MOST_COUNT = 2048  # of what only a plain number counts


def add_counts(dims: Dims, prober: Prober) -> None:
    """To those that the extents gave. A kernel may have any of them built in."""
    limits = [one.limits for one in prober.contents if one.kind == Kind.INDICES]
    for slot in dims.slots:
        if slot[0] is not None or slot in dims.extents or dims.base(slot) < 1:
            continue
        name = prober.example.number_names[slot[1]]
        dim = _as_a_limit(dims, slot, name) if ((slot,),) in limits else None
        if dim := dim or _as_a_block(dims, slot, name) or _as_a_factor(dims, slot, name):
            dims.extents[slot] = Extent(len(dims.dims), dims.base(slot) // dim.typical[0])
            dims.built_in.append(len(dims.dims))
            dims.dims.append(dim)


def _as_a_limit(dims: Dims, number: Slot, name: str) -> Dim | None:
    """For one that alone limits indices."""
    count = dims.base(number)
    if all(dims.takes([((number,), other)]) for other in (count + 1, count - 1)):
        return Dim(name, least=1, most=max(2 * count, _MOST_COUNT), typical=(count,))
    return None


def _as_a_block(dims: Dims, number: Slot, name: str) -> Dim | None:
    """For the size of the blocks that extents count. Several elements may be packed into one."""
    size = dims.base(number)
    counts = tuple(slot for slot, one in dims.extents.items() if one.block > 1)
    if not counts or size % 2 or dims.takes([((number,), size // 2)]):
        return None

    def halved(slot: Slot) -> tuple[tuple[Slot, ...], int]:
        own = dims.extents[slot]
        return (slot,), replace(own, block=own.block // 2).given([x.typical[0] for x in dims.dims])

    for group in subsets(counts)[:MOST_TRIES]:
        block, *others = {dims.extents[one].block for one in group}
        if others or size % block or not dims.takes([*map(halved, group), ((number,), size // 2)]):
            continue
        for one in group:
            dims.extents[one] = replace(dims.extents[one], block_dim=len(dims.dims))
        name += f"/{size // block}" * (size > block)
        return Dim(name, Role.FIXED, typical=(block, block // 2, 3 * block // 4, 2 * block))
    return None


def _as_a_factor(dims: Dims, number: Slot, name: str) -> Dim | None:
    """For one that extents grow with, as a packed row does with its heads. They then follow it."""
    count = dims.base(number)
    if any(dims.takes([((number,), other)]) for other in (count + 1, count - 1, 2 * count)):
        return None
    units = {one: _unit(dims, one, count) for one in dims.slots if one[0] is not None}

    def takes(group: tuple[Slot, ...], times: int, more: int) -> bool:
        grown = [((one,), dims.base(one) + more * times * units[one]) for one in group]
        return dims.takes([*grown, ((number,), count + more)])

    groups = subsets(tuple(one for one in units if units[one]))
    trials = itertools.product(groups, range(1, MOST_PARTS + 1), (1, 2, count))
    for group, times, step in itertools.islice(trials, MOST_TRIES):
        fits = count % step == 0 and all(times * units[x] * count <= dims.base(x) for x in group)
        if fits and takes(group, times, step) and takes(group, times, 2 * step):
            for one in group:
                _follow(dims, one, times, units[one], count)
            return Dim(name, Role.SMALL, least=step, multiple_of=step, typical=(count,))
    return None


def _unit(dims: Dims, slot: Slot, count: int) -> int:
    """By which this extent may grow with a number that is `count`; 0 if it cannot."""
    own = dims.extents.get(slot)
    if own is None:
        return 0 if dims.base(slot) % count else dims.base(slot) // count
    if own.dim is None or own.block > 1:
        return 0
    dim = dims.dims[own.dim]
    if own == Extent(own.dim):
        return dim.typical[0] // count if dim.multiple_of == count > 1 else 0
    return dim.typical[0] if own.factor >= count else 0


def _follow(dims: Dims, slot: Slot, times: int, unit: int, count: int) -> None:
    """Makes an extent grow with the dim that is added next."""
    new, own = len(dims.dims), dims.extents.get(slot)
    if own is None or own.dim is None:
        dims.extents[slot] = Extent(new, times * unit, dims.base(slot) - times * unit * count)
        return
    if own.factor < count:
        _count_multiples(dims, own.dim)
        own = dims.extents[slot]
    factor = own.factor - times * count
    dims.extents[slot] = replace(own, factor=factor, times=(*own.times, (new, times)))


def _count_multiples(dims: Dims, at: int) -> None:
    """Makes a dim that is a multiple of some number the count of those."""
    dim, step = dims.dims[at], dims.dims[at].multiple_of
    least, typical = math.ceil(dim.least / step), (dim.typical[0] // step,)
    dims.dims[at] = Dim(f"{dim.name}/{step}", least=least, typical=typical)
    for slot, one in dims.extents.items():
        if one.dim == at:
            dims.extents[slot] = replace(one, factor=one.factor * step)
    dims.twins = [one for one in dims.twins if at not in one]
    for pairs in dims.ordered, dims.dividing:
        pairs[:] = [one for one in pairs if at not in one]
