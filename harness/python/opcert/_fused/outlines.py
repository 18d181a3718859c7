"""The shapes and dtypes of the reference's results: for one call, and as formulas of the dims."""

import itertools
import math
from collections.abc import Iterator, Sequence
from fractions import Fraction
from typing import Any

from .._bounds import TooMuchWork
from .example import Call, Shape
from .reference import Outline, Reference
from .signature import Drawn, quoted


class Outlines:
    def __init__(self, reference: Reference, usual: Call, most_work: float, most_elements: int):
        """`usual` is the example, with the gradients that are checked."""
        self._reference, self._usual = reference, usual
        self._most_work, self._most_elements = most_work, most_elements
        self._known: dict[Any, Outline] = {}

    def known(self, call: Call) -> Outline | None:
        """If the reference has taken a call with these shapes and numbers."""
        return self._known.get(call[:3])

    def of(self, call: Call, tensors: Sequence[Any]) -> Outline | None:
        """None if the reference refuses the call. Raises TooMuchWork."""
        if any(math.prod(shape) > self._most_elements for shape in call.shapes):
            raise TooMuchWork
        whole = call._replace(wanted=self._usual.wanted)
        try:
            found = self._reference.outline(whole, tensors, self._most_work)
        except TooMuchWork:
            raise
        except Exception:
            return None
        # Without a batch there is nothing to do. Other ways to have no result are no use of an op,
        # and PyTorch's own kernels die of some.
        if not any(map(math.prod, found.shapes)) and any(0 in one[1:] for one in call.shapes):
            return None
        self._known[call[:3]] = found
        return found


def _formulas(calls: Sequence[Drawn], extents: Sequence[int]) -> Iterator[str]:
    """A multiple of a product of dims, or a dim and a constant, that gives each call's extent."""
    names = list(calls[0].extents)
    for count in range(4):
        for chosen in itertools.combinations(names, count):
            sizes = [math.prod(call.extents[name] for name in chosen) for call in calls]
            pairs = list(zip(extents, sizes, strict=True))
            if 0 in sizes or (count > 0 and len(set(sizes)) == 1):
                continue
            if len(ratios := {Fraction(*pair) for pair in pairs}) == 1:
                ratio = ratios.pop()
                factors = [str(ratio.numerator)] * (ratio.numerator != 1 or not chosen)
                text = "*".join([*factors, *map(quoted, chosen)])
                yield text + f"/{ratio.denominator}" * (ratio.denominator != 1)
            elif count == 1 and len({extent - size for extent, size in pairs}) == 1:
                yield f"{quoted(chosen[0])}{extents[0] - sizes[0]:+}"


def shape_formula(calls: Sequence[Drawn], shapes: Sequence[Shape]) -> list[str | None] | None:
    """For a result that has `shapes` in `calls`. None for an extent that has no simple formula, and
    for the whole if its rank has none."""
    pairs = list(zip(calls, shapes, strict=True))
    is_batched = any(call.batch for call in calls) and all(
        shape[: len(call.batch)] == call.batch for call, shape in pairs
    )
    rests = [shape[len(call.batch) * is_batched :] for call, shape in pairs]
    if len(set(map(len, rests))) != 1:
        return None
    found = [next(_formulas(calls, extents), None) for extents in zip(*rests, strict=True)]
    return ["...", *found] if is_batched else found
