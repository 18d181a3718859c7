"""The shapes and plain numbers that calls like the example have, and their signature."""

import itertools
import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

from .contents import Contents, Slot, input_of, structure_of
from .example import Call, Example, Plain, Shape
from .signature import Attribute, Dim, Signature, quoted, room_to_cover

_MOST_TAPS = 8


@dataclass(frozen=True)
class Extent:
    """factor * ceil(dim / block) + plus; without a dim, `plus` alone."""

    dim: int | None
    factor: int = 1
    plus: int = 0
    block: int = 1
    times: tuple[tuple[int, int], ...] = ()  # other dims that add to the factor, each so often
    block_dim: int | None = None  # if the block's size varies; `block` is then the example's

    def block_at(self, dims: Any) -> int:
        return self.block if self.block_dim is None else int(dims[self.block_dim])

    def whole_factor(self, dims: Any) -> int:
        return self.factor + sum(dims[at] * count for at, count in self.times)

    def given(self, dims: Sequence[int]) -> int:
        blocks = 0 if self.dim is None else math.ceil(dims[self.dim] / self.block_at(dims))
        return self.whole_factor(dims) * blocks + self.plus


@dataclass(frozen=True)
class Pattern:
    dims: tuple[Dim, ...]  # the typical extent of each is the example's
    shapes: tuple[tuple[Extent, ...], ...]
    # Each follows a dim, or is one of some choices, of which the first is the example's.
    numbers: tuple[Extent | tuple[Plain, ...], ...]
    # Groups of dims that the example has equal. A kernel may count on that.
    twins: tuple[tuple[int, ...], ...] = ()
    ordered: tuple[tuple[int, int], ...] = ()  # the first dim of each is no longer than the second
    dividing: tuple[tuple[int, int], ...] = ()  # and here it also divides it
    batch: int | None = None  # a leading dim that may also be several, or none
    batch_ranks: tuple[int, ...] = (1,)
    built_in: tuple[int, ...] = ()  # dims for which a kernel may take only the example's extent
    shared: tuple[tuple[int, int], ...] = ()  # operands, each with a dim where it may broadcast

    def with_filters(self, taps: set[int]) -> "Pattern":
        """A filter's size, and that of the state that it needs, are like plain integers. Without
        a convolution in the reference, they show as two small ones that are one apart."""
        own = {one.dim for one in self.shapes[0]}
        lasts = {one.dim for shape in self.shapes[1:] for one in shape[1:][-3:]} - own
        extents = {self.dims[at].typical[0] for at in lasts if at is not None}
        taps = taps | {one for one in extents if one - 1 in extents and one <= _MOST_TAPS}
        sizes = taps | {one - 1 for one in taps}
        built_in = [
            at
            for at, one in enumerate(self.dims)
            if at in self.built_in or (at in lasts and one.typical[0] in sizes)
        ]
        return replace(self, built_in=tuple(built_in))

    def shapes_of(self, dims: Sequence[int], batch: Shape | None = None) -> tuple[Shape, ...]:
        return tuple(
            batch + tuple(extent.given(dims) for extent in shape[1:])
            if batch is not None and shape and shape[0].dim == self.batch
            else tuple(extent.given(dims) for extent in shape)
            for shape in self.shapes
        )

    def _dims_of(self, call: Call) -> dict[int | None, int]:
        """Of a call with the example's ranks."""
        counts = {
            own.dim: int(number) // own.factor
            for own, number in zip(self.numbers, call.numbers, strict=True)
            if isinstance(own, Extent)
        }
        return counts | {
            extent.dim: (given - extent.plus) // extent.whole_factor(counts)
            for at, (extents, shape) in enumerate(zip(self.shapes, call.shapes, strict=True))
            for place, (extent, given) in enumerate(zip(extents, shape, strict=True))
            if extent.block == 1 and (at, place) not in self.shared
        }

    def filled(self, call: Call) -> Call:
        """A call with the example's ranks, with the example's extent for each dim that is 0."""
        given = self._dims_of(call)
        return self.call_at(call, [given[at] or one.typical[0] for at, one in enumerate(self.dims)])

    def call_at(self, call: Call, dims: Sequence[int]) -> Call:
        numbers = tuple(
            own.given(dims) if isinstance(own, Extent) else number
            for own, number in zip(self.numbers, call.numbers, strict=True)
        )
        return call._replace(shapes=self.shapes_of(dims), numbers=numbers)

    def leaves_example(self, call: Call, example: Call) -> bool:
        """Whether it differs in a way that a kernel need not take, though the reference does."""
        if list(map(len, call.shapes)) != list(map(len, example.shapes)):
            return True
        dims = self._dims_of(call)
        if any(call.shapes[at][x] != dims[self.shapes[at][x].dim] for at, x in self.shared):
            return True
        if any(len({dims[at] for at in group}) > 1 for group in self.twins):
            return True
        if any(0 in shape[1:] for shape in call.shapes):
            return True
        # Other leading dims may count keys or filters.
        if 0 not in call.shapes[0] and any(0 in shape for shape in call.shapes):
            return True
        if any(dims[at] != self.dims[at].typical[0] for at in self.built_in):
            return True
        if any(
            self.dims[one.dim].typical[0] % one.block == 0 != dims[one.dim] % one.block_at(dims)
            for shape in self.shapes
            for one in shape
            if one.dim is not None
        ):
            return True
        for allowed, number, usual in zip(self.numbers, call.numbers, example.numbers, strict=True):
            # A float of 0 or 1 often stands for a feature that is off.
            is_plain = isinstance(usual, float) and usual not in (0, 1) and number * usual > 0
            if not isinstance(allowed, Extent) and number != usual and not is_plain:
                return True
        return False

    def is_out_of_proportion(self, call: Call, example: Call) -> bool:
        """Of a call with the example's ranks: whether a dim other than the batch is larger than
        there, of another parity, or in another order with a dim or an integer."""
        dims, batch = self._dims_of(call), [one.dim for one in self.shapes[0][:1]]
        pairs: list[tuple[Any, Any]] = [
            (one.typical[0], dims[at]) for at, one in enumerate(self.dims) if [at] != batch
        ]
        if any(new > old or new % 2 != old % 2 for old, new in pairs):
            return True
        pairs += [x for x in zip(example.numbers, call.numbers, strict=True) if type(x[0]) is int]
        return any(a < b and x >= y for (a, x), (b, y) in itertools.permutations(pairs, 2))

    def signature(self, example: Example, contents: Sequence[Contents]) -> Signature:
        def text_at(slot: Slot) -> str:
            operand, place = slot
            own = self.numbers[place] if operand is None else self.shapes[operand][place]
            return self._text(own) if isinstance(own, Extent) else str(own[0])

        def shape_text(at: int) -> str:
            texts = enumerate(map(self._text, self.shapes[at]))
            return ", ".join(text + "?" * ((at, place) in self.shared) for place, text in texts)

        inputs = [
            input_of(example, at, own, shape_text(at), structure_of(own, text_at))
            for at, own in enumerate(contents)
        ]
        for at, own in enumerate(contents):
            if own.extra_of is not None and not isinstance(self.numbers[own.extra_of], Extent):
                values: Any = self.numbers[own.extra_of]
                structure = replace(inputs[at].structure, extra=tuple(x for x in values if x < 0))
                name = example.number_names[own.extra_of]
                inputs[at] = replace(inputs[at], structure=structure, extra_of=name)
        constraints = room_to_cover(inputs)
        constraints += [
            " <= ".join(quoted(self.dims[at].name) for at in pair) for pair in self.ordered
        ]
        for pair in self.dividing:
            part, whole = (quoted(self.dims[at].name) for at in pair)
            constraints.append(f"{whole} % max({part}, 1) == 0")
        # A kernel that needs two dims equal would broadcast a 1, where it refuses other extents.
        twins = [
            tuple(self.dims[at].name for at in group if at != self.batch) for group in self.twins
        ]
        for first, *others in ([*map(quoted, group)] for group in twins):
            constraints += [f"min({first}, {one}) > 1 or {first} == {one}" for one in others]
        attrs = [
            # A stored call may leave out a count that is the example's.
            Attribute(name, (usual,) * (own.dim in self.built_in), self._text(own))
            if isinstance(own, Extent)
            else Attribute(name, own, is_usual=True)
            for name, own, usual in zip(
                example.number_names, self.numbers, example.call.numbers, strict=True
            )
        ]
        return Signature(
            tuple(inputs),
            tuple(dim for at, dim in enumerate(self.dims) if at != self.batch),
            tuple(attrs),
            tuple(constraints),
            sum(1 << rank for rank in self.batch_ranks),
            tuple(twins),
            tuple(self.dims[at].name for at in self.built_in if at != self.batch),
            may_refuse_broadcasts=True,
        )

    def _text(self, extent: Extent) -> str:
        if extent.dim is None:
            return str(extent.plus)
        if extent.dim == self.batch:
            return "..."
        if extent.block > 1:
            own = extent.block_dim
            block = extent.block if own is None else quoted(self.dims[own].name)
            return f"ceil({quoted(self.dims[extent.dim].name)}/{block})"
        terms = [f"{count}*{quoted(self.dims[at].name)}" for at, count in extent.times]
        scale = f"({' + '.join([*terms, str(extent.factor)])})*" * (
            bool(terms) or extent.factor != 1
        )
        return scale + quoted(self.dims[extent.dim].name) + f"+{extent.plus}" * (extent.plus != 0)
