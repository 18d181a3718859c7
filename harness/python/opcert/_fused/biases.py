"""Finds the masks and biases of attention, which callers share among sequences, heads or queries.

Other operands broadcast only as the example's do: PyTorch would broadcast nearly any, and few
kernels check for it.
"""

from collections.abc import Iterator

from .contents import Kind
from .example import Call, same_values
from .pattern import Extent, Pattern
from .prober import Prober

_OF_SCORES = (Kind.VALUES, Kind.MASK, Kind.ADDED_MASK)


def _is_broadcast(prober: Prober, call: Call, at: int, place: int) -> bool:
    tensors = prober.example.tensors(call)
    shared = tensors[at].narrow(place, 0, 1)
    own, expanded = (
        prober.results(call, [*tensors[:at], one, *tensors[at + 1 :]])
        for one in (shared, shared.expand(call.shapes[at]))
    )
    return own is not None and expanded is not None and all(map(same_values, own, expanded))


def shared_places(prober: Prober, call: Call, pattern: Pattern) -> Iterator[tuple[int, int]]:
    """For a reference with a softmax: operands, each with a dim in which it may broadcast."""
    for at, shape in enumerate(pattern.shapes):
        if at == 0 or len(shape) < 3 or prober.contents[at].kind not in _OF_SCORES:
            continue
        others = [other for n, other in enumerate(pattern.shapes) if n != at]
        outer = {one.dim for other in others for one in other[:-1]} - {None}
        # Its last dim counts the keys.
        if shape[-1].dim not in outer or shape[-1].dim == pattern.shapes[0][-1].dim:
            continue
        for place, extent in enumerate(shape[:-1]):
            if (
                extent == Extent(extent.dim)
                and extent.dim in outer
                and _is_broadcast(prober, call, at, place)
            ):
                yield at, place
