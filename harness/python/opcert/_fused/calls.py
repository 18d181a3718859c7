"""Draws the op's calls within a budget of work, and knows which of them the reference takes."""

import enum
import math
import random
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from .._bounds import TooMuchWork
from .example import Call, Number, Shape
from .inference import Prober
from .reference import Outline, Reference
from .signature import Extent, Signature

_TRIES = 8
_SHORT = (1, 2, 2, 3, 3, 4, 5, 7)
# Around the sizes of tiles, for the dims that the plan says nothing of.
_MEDIUM = (8, 15, 16, 17, 24, 31, 32, 33, 48, 63, 64, 65, 80, 127, 129)


class Variant(enum.Enum):
    FIRST = 0  # the plan's extents are the first operand's
    ANY = 1  # they are those of any dims
    ONE = 2  # one dim differs from the example
    EXAMPLE = 3


@dataclass(frozen=True)
class Sizes:
    """What the domain and the profile allow a call."""

    most_work: float
    most_elements: int
    inner_multiple: int = 1
    most_inner: float = math.inf


class Calls:
    def __init__(
        self, reference: Reference, prober: Prober, signature: Signature, usual: Call, sizes: Sizes
    ) -> None:
        """`usual` is the example, with the gradients that are checked."""
        self.signature, self.usual, self.sizes = signature, usual, sizes
        self._reference, self._prober = reference, prober
        self._outlines: dict[Any, Outline | type[Exception]] = {}
        self._inner = {shape[-1].dim for shape in signature.shapes if shape}
        self._accepted: list[Call] = []
        # Past this, calls that are known to be valid are used again.
        self._most_spent = reference.spent + 16 * sizes.most_work

    def outline(self, call: Call, tensors: Sequence[Any] | None = None) -> Outline | None:
        """None if the reference refuses it, or it is too large."""
        found = self._outline(call, tensors)
        return found if isinstance(found, Outline) else None

    def _outline(
        self, call: Call, tensors: Sequence[Any] | None = None
    ) -> Outline | type[Exception]:
        key = call[:3]
        if tensors is None and key in self._outlines:
            return self._outlines[key]
        found: Outline | type[Exception]
        try:
            if any(math.prod(shape) > self.sizes.most_elements for shape in call.shapes):
                raise TooMuchWork
            given = self._prober.tensors(call, cheaply=True) if tensors is None else tensors
            whole = call._replace(wanted=self.usual.wanted)
            found = self._reference.outline(whole, given, self.sizes.most_work)
            # Without a batch there is nothing to do. Other ways to have no result are no use of an
            # op, and PyTorch's own kernels die of some.
            if not any(map(math.prod, found.shapes)) and any(0 in one[1:] for one in call.shapes):
                raise ValueError
        except Exception as error:
            found = type(error)
        if tensors is None:
            self._outlines[key] = found
        return found

    def draw(self, dtype: Any, shape: Shape, axis: int, seed: int) -> Call | None:
        chance = random.Random(seed)
        wanted = self._wanted(chance)
        variant = chance.choices(list(Variant), (8, 8, 3, 1))[0]
        if self._reference.spent > self._most_spent:
            known = [call for call in self._accepted if call.dtype == dtype]
            if known:
                return chance.choice(known)._replace(wanted=wanted)
        dims, focus = self._dims(variant, shape, axis, chance)
        call = self.nearest(dtype, dims, focus, chance, plain_share=0.6)
        if call is not None:
            self._accepted.append(call)
        return call and call._replace(wanted=wanted)

    def nearest(
        self,
        dtype: Any,
        dims: list[int],
        focus: int | None,
        chance: random.Random,
        plain_share: float = 1,
    ) -> Call | None:
        """A valid call that keeps as much of `dims` as it can, and `focus` longest."""
        signature = self.signature
        choices = [
            chance.random() if chance.random() > plain_share else 0 for _ in signature.numbers
        ]
        rank = chance.choice(signature.batch_ranks) if chance.random() > plain_share else 1
        tied = []
        for group in signature.twins:
            # Half of the calls keep what the example has equal.
            if chance.random() < 0.5 or min(dims[at] for at in group) < 2:
                shared = dims[focus if focus in group else group[0]]
                tied.append(group)
                dims = [shared if at in group else extent for at, extent in enumerate(dims)]
        for attempt in range(_TRIES):
            call = self._call(dtype, dims, rank, choices)
            for _ in range(64):
                if max(map(math.prod, call.shapes)) <= self.sizes.most_elements:
                    break
                dims = self._shorter(dims, focus, tied, 2)
                call = self._call(dtype, dims, rank, choices)
            found = self._outline(call) if signature.dims_of(call) is not None else ValueError
            if isinstance(found, Outline):
                return call
            if found is TooMuchWork:
                dims = self._shorter(dims, focus, tied, 4)
                continue
            dims = [
                dim.example if (at != focus or attempt > 2) and chance.random() < 0.6 else extent
                for at, (dim, extent) in enumerate(zip(signature.dims, dims, strict=True))
            ]
            choices = [choice * (chance.random() < 0.5) for choice in choices]
        return None

    def _wanted(self, chance: random.Random) -> tuple[bool, ...]:
        usual = self.usual.wanted
        if not self._reference.differentiable or chance.random() < 0.5:
            return usual
        return tuple(wanted and chance.random() < 0.5 for wanted in usual)

    def _dims(
        self, variant: Variant, shape: Shape, axis: int, chance: random.Random
    ) -> tuple[list[int], int | None]:
        signature = self.signature
        dims = [dim.example for dim in signature.dims]
        if variant == Variant.EXAMPLE or not dims:
            return dims, None
        # The plan's longest extent, or its 0, is the one that it cares about.
        axis = max(range(len(shape)), key=lambda at: (shape[at] == 0, shape[at], at == axis))
        if variant == Variant.ONE:
            focus = chance.randrange(len(dims))
            dims[focus] = shape[axis]
            return dims, focus
        for at, usual in enumerate(dims):
            pool = chance.choices((_SHORT, _MEDIUM, (usual,)), (6, 2, 2))[0]
            dims[at] = chance.choice(pool)
        order = [extent.dim for extent in signature.shapes[0] if extent.dim is not None]
        if variant == Variant.ANY or not order:
            order = chance.sample(range(len(dims)), len(dims))
        places = dict(zip(reversed(range(len(shape))), reversed(order), strict=False))
        places.setdefault(axis, order[0])
        for at in sorted(places, key=lambda at: at == axis):
            dims[places[at]] = shape[at]
        return dims, places[axis]

    def _shorter(
        self, dims: list[int], focus: int | None, tied: list[tuple[int, ...]], times: int
    ) -> list[int]:
        def with_twins(at: int) -> tuple[int, ...]:
            return next((group for group in tied if at in group), (at,))

        def room(at: int) -> float:
            dim = self.signature.dims[at]
            spare = dims[at] / max(dim.least, dim.step, 2)
            return 0 if spare <= 1 else 1 if focus in with_twins(at) else spare

        if not dims:
            return dims
        longest = with_twins(max(range(len(dims)), key=room))
        return [max(n // times, 2) if at in longest else n for at, n in enumerate(dims)]

    def _call(self, dtype: Any, wished: list[int], rank: int, choices: list[float]) -> Call:
        signature, dims = self.signature, []
        for at, (dim, extent) in enumerate(zip(signature.dims, wished, strict=True)):
            step = dim.step
            if at in self._inner:
                step = math.lcm(step, self.sizes.inner_multiple)
                extent = int(min(extent, self.sizes.most_inner // step * step))
            dims.append(-(-(extent if extent >= dim.least else extent + dim.least) // step) * step)
        batch = None
        if signature.batch is not None and rank != 1:
            outer = (2, 3)[: max(rank - 1, 0)]
            batch = (*outer, -(-dims[signature.batch] // math.prod(outer))) if rank else ()
            dims[signature.batch] = math.prod(batch)
        numbers: list[Number] = [
            own.given(dims) if isinstance(own, Extent) else own[math.ceil(choice * (len(own) - 1))]
            for own, choice in zip(signature.numbers, choices, strict=True)
        ]
        return Call(dtype, signature.shapes_of(dims, batch), tuple(numbers), self.usual.wanted)

    def for_statistics(self, dtypes: Sequence[Any], count: int, seed: int) -> list[Call]:
        """Calls that are large enough to show a small error in all elements, or in a few rows."""
        chance, signature = random.Random(seed), self.signature
        calls = [self.usual._replace(dtype=dtype) for dtype in dtypes]
        calls = [call for call in calls if self.outline(call) is not None]
        for turn in range(count * len(signature.dims)):
            dims = [chance.choice((min(dim.example, 64), 17, 33, 6)) for dim in signature.dims]
            # Noisy runs are dear, and three dims of some length give enough elements.
            for at in chance.sample(range(len(dims)), max(len(dims) - 3, 0)):
                dims[at] = chance.choice((2, 3))
            focus = turn % len(dims)
            dims[focus] = chance.choice(
                ((67, 130), (257, 1000), (1025, 4100))[turn // len(dims) % 3]
            )
            # With many dims, the dtypes take turns.
            share = [dtypes[turn % len(dtypes)]] if len(dims) > 3 and dtypes else dtypes
            for dtype in share:
                if call := self.nearest(dtype, list(dims), focus, chance, plain_share=0.8):
                    calls.append(call)
        return calls or [self.usual._replace(dtype=dtype) for dtype in dtypes]
