"""The shapes and plain numbers that the op's calls may have, as plain data."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

from .example import Call, Number, Shape


@dataclass(frozen=True)
class Dim:
    name: str  # of the first place that has it: "x.shape[1]"
    example: int
    least: int = 0
    step: int = 1


@dataclass(frozen=True)
class Extent:
    """factor * dim + plus; without a dim, `plus` alone."""

    dim: int | None
    factor: int = 1
    plus: int = 0

    def given(self, dims: Sequence[int]) -> int:
        return self.plus + (0 if self.dim is None else self.factor * dims[self.dim])


@dataclass(frozen=True)
class Signature:
    dims: tuple[Dim, ...]
    shapes: tuple[tuple[Extent, ...], ...]
    # Each follows a dim, or is one of some choices, of which the first is the example's.
    numbers: tuple[Extent | tuple[Number, ...], ...]
    # Groups of dims that the example has equal. A kernel may count on that.
    twins: tuple[tuple[int, ...], ...] = ()
    batch: int | None = None  # a leading dim that may also be several, or none
    batch_ranks: tuple[int, ...] = (1,)

    def is_batched(self, operand: int) -> bool:
        shape = self.shapes[operand]
        return self.batch is not None and bool(shape) and shape[0].dim == self.batch

    def shapes_of(self, dims: Sequence[int], batch: Shape | None = None) -> tuple[Shape, ...]:
        shapes = [tuple(extent.given(dims) for extent in shape) for shape in self.shapes]
        if batch is None:
            return tuple(shapes)
        return tuple(
            batch + own[1:] if self.is_batched(at) else own for at, own in enumerate(shapes)
        )

    def dims_of(self, call: Call) -> list[int] | None:
        """None if the call does not fit."""
        dims = [dim.example for dim in self.dims]
        batch = None
        for at, (extents, shape) in enumerate(zip(self.shapes, call.shapes, strict=True)):
            if self.is_batched(at):
                rank = len(shape) - len(extents) + 1
                if rank not in self.batch_ranks:
                    return None
                batch = shape[:rank]
                shape = (math.prod(batch), *shape[rank:])
            for extent, given in zip(extents, shape, strict=False):
                if extent.dim is not None:
                    dims[extent.dim] = (given - extent.plus) // extent.factor
        fits = self.shapes_of(dims, batch) == call.shapes and all(
            given >= dim.least and given % dim.step == 0
            for dim, given in zip(self.dims, dims, strict=True)
        )
        for allowed, number in zip(self.numbers, call.numbers, strict=True):
            if isinstance(allowed, Extent):
                fits = fits and number == allowed.given(dims)
            elif isinstance(number, float):
                fits = fits and min(allowed) <= number <= max(allowed)
            else:
                fits = fits and number in allowed
        # A kernel that needs two dims equal would broadcast a 1, where it refuses other extents.
        apart = [[dims[at] for at in group] for group in self.twins]
        return dims if fits and all(min(own) > 1 or min(own) == max(own) for own in apart) else None

    def leaves_example(self, call: Call, example: Call) -> bool:
        """Whether it differs in a way that a kernel need not take, though the reference does."""
        dims = self.dims_of(call)
        if dims is None or list(map(len, call.shapes)) != list(map(len, example.shapes)):
            return True
        if any(len({dims[at] for at in group}) > 1 for group in self.twins):
            return True
        if any(0 in shape[1:] for shape in call.shapes):
            return True
        for allowed, number, usual in zip(self.numbers, call.numbers, example.numbers, strict=True):
            # A float of 0 or 1 often stands for a feature that is off.
            is_plain = isinstance(number, float) and usual not in (0, 1)
            if not isinstance(allowed, Extent) and number != usual and not is_plain:
                return True
        return False
