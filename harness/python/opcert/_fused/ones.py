"""Tells the example's extents of 1 that count something from those that only broadcast."""

from collections.abc import Sequence

from .contents import Contents, Kind, Slot, extent_at
from .example import Call
from .prober import Group


def groups_of_ones(call: Call, contents: Sequence[Contents], ones: Sequence[Slot]) -> list[Group]:
    """A batch of one; and a head that keys and values both have one of, for several of queries."""
    first = call.shapes[0]
    places = [(at, place) for at, place in ones if at is not None]

    def is_narrower(at: int, place: int) -> bool:
        return -place <= len(first) and extent_at(call, (at, place)) == 1 < first[place]

    def counts_items(at: int) -> bool:
        shape = call.shapes[at]
        if contents[at].has_structure:
            return True
        is_shared = len(shape) == len(first) and any(
            is_narrower(at, x) for x in range(-len(shape), 0)
        )
        return len(shape) > 1 and not is_shared

    batch = tuple(
        (at, place) for at, place in places if -place == len(call.shapes[at]) and counts_items(at)
    )
    # Sequences that are packed into one row stay so.
    is_packed = any(
        one.kind == Kind.OFFSETS and (at, -1) not in batch for at, one in enumerate(contents)
    )
    if (0, -len(first)) not in batch or is_packed:
        batch = ()
    heads: dict[object, list[Slot]] = {}
    for at, place in places:
        shape = call.shapes[at]
        # At a place where the first operand has a 1 too, it is the one step of a decoder.
        is_step = len(shape) == len(first) and first[place] == 1
        if len(shape) >= max(len(first), 3) and (at, place) not in batch and not is_step:
            heads.setdefault((shape, place), []).append((at, place))
    return [batch] * bool(batch) + [tuple(one) for one in heads.values() if len(one) > 1]
