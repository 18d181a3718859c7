"""Works out a signature by trying the reference on calls near the example."""

import itertools
import math
from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import Any

import torch

from .._bounds import TooMuchWork
from .contents import Contents, Kind, Slot, draw, extent_at, slots_of
from .example import Call, Number
from .reference import Reference
from .signature import Dim, Extent, Signature

# For one class of equal extents; what is not told apart by then stays together.
_MOST_TRIES = 150
_MOST_WORK = 2e9
# A smaller number that equals an extent may well do so by chance, as `dim=2` or `k=4` does.
_LEAST_EXTENT_NUMBER = 8

Group = tuple[Slot, ...]


class Prober:
    def __init__(self, reference: Reference, contents: Sequence[Contents], work: int) -> None:
        self.example = reference.example
        self.contents = contents
        self._reference = reference
        self._most_work = 64 * work + 2**20
        self._accepted: dict[Call, bool] = {}

    def tensors(self, call: Call, seed: int = 0, cheaply: bool = False) -> list[Any]:
        """`cheaply`, floats are all the same."""
        tensors = []
        for at, dtype in enumerate(self.example.dtypes(call)):
            contents, shape = self.contents[at], call.shapes[at]
            if cheaply and contents.is_planned:
                tensors.append(torch.full(shape, 0.5, dtype=dtype))
            else:
                like = self.example.operands[at].tensor
                tensors.append(draw(contents, like, call, shape, dtype, seed * 64 + at))
        return tensors

    def results(self, call: Call, tensors: Sequence[Any] | None = None) -> list[Any] | None:
        try:
            tensors = self.tensors(call) if tensors is None else tensors
            return self._reference.plainly(call, tensors, self._most_work)[0]
        except Exception:
            return None

    def accepts(self, call: Call) -> bool:
        if call not in self._accepted:
            self._accepted[call] = self.results(call) is not None
        return self._accepted[call]

    @property
    def is_spent(self) -> bool:
        return self._reference.spent > _MOST_WORK


def _changed(call: Call, extents: dict[Slot, int]) -> Call:
    shapes, numbers = [list(shape) for shape in call.shapes], list(call.numbers)
    for (operand, place), extent in extents.items():
        if operand is None:
            numbers[place] = extent
        else:
            shapes[operand][place] = extent
    return call._replace(shapes=tuple(map(tuple, shapes)), numbers=tuple(numbers))


class _Dims:
    """Finds the smallest groups of extents that can change together."""

    def __init__(self, prober: Prober, call: Call, unused: set[int]) -> None:
        self._prober, self._call, self._unused = prober, call, unused
        self.dims: list[Dim] = []
        self.extents: dict[Slot, Extent] = {}
        self.twins: list[tuple[int, ...]] = []
        operands, contents = prober.example.operands, prober.contents
        constant = [one for one in contents if one.kind == Kind.CONSTANT]
        fixed = {slot for one in constant for slots in one.limits for slot in slots}
        self._slots = [
            slot
            for slot in slots_of(call)
            if slot not in fixed
            and (
                slot[0] is None
                or (operands[slot[0]].twin is None and contents[slot[0]].kind != Kind.CONSTANT)
            )
        ]
        # Integers with a limit that is not known stay valid as long as nothing gets shorter.
        self._only_grows = any(
            one.kind in (Kind.COUNTS, Kind.CONSTANT) and not operand.is_inexact
            for one, operand in zip(contents, operands, strict=True)
        )

    def find(self) -> None:
        classes: dict[int, list[Slot]] = {}
        for slot in self._slots:
            if self._base(slot) > 1:
                classes.setdefault(self._base(slot), []).append(slot)
        stuck = []
        for slots in classes.values():
            first = len(self.dims)
            for group in self._split(slots):
                if step := self._step(group, self._steps(self._base(group[0]))):
                    self._add([group], step)
                elif any(slot[0] is not None for slot in group):
                    stuck.append(group)
            if len(self.dims) > first + 1:
                self.twins.append(tuple(range(first, len(self.dims))))
        # The rest may be multiples of each other, as a head and its rotary table are.
        for count in (2, 3, 4, 1):
            for groups in itertools.islice(itertools.combinations(list(stuck), count), _MOST_TRIES):
                if all(group in stuck for group in groups) and self._scales(groups):
                    stuck = [group for group in stuck if group not in groups]

    def _plus(self, slot: Slot) -> int:
        return int(slot[0] is not None and self._prober.contents[slot[0]].kind == Kind.OFFSETS)

    def _base(self, slot: Slot) -> int:
        return extent_at(self._call, slot) - self._plus(slot)

    def _takes(self, extents: Iterable[tuple[Group, int]]) -> bool:
        changes = {slot: extent + self._plus(slot) for group, extent in extents for slot in group}
        return self._prober.accepts(_changed(self._call, changes))

    @staticmethod
    def _steps(extent: int) -> list[int]:
        return [1, *(n for n in range(2, min(extent // 2, 512) + 1) if extent % n == 0)]

    def _step(self, group: Group, steps: Sequence[int]) -> int | None:
        """The least by which it can both grow and shrink."""
        extent = self._base(group[0])
        for step in steps:
            lower = extent + 2 * step if self._only_grows or extent == step else extent - step
            if self._takes([(group, extent + step)]) and self._takes([(group, lower)]):
                return step
        return None

    def _split(self, slots: list[Slot]) -> list[Group]:
        extent = self._base(slots[0])
        steps = [1] if extent % 2 or extent == 2 else [1, 2]
        # The reference cannot say what a tensor that it does not read must agree with.
        riders = [slot for slot in slots if slot[0] in self._unused]
        rest, groups, tries = [slot for slot in slots if slot not in riders], [], 0
        for count in range(1, len(slots)):
            for group in itertools.combinations(list(rest), count):
                if tries > _MOST_TRIES or self._prober.is_spent:
                    break
                if count < len(rest) and all(slot in rest for slot in group):
                    tries += 1
                    if self._step(group, steps):
                        groups.append(group)
                        rest = [slot for slot in rest if slot not in group]
        groups += [tuple(rest)] if rest else []
        tensors = [group for group in groups if any(slot[0] is not None for slot in group)]
        if extent >= _LEAST_EXTENT_NUMBER:
            riders += [slot for group in groups if group not in tensors for slot in group]
        if not riders or not tensors:
            return tensors
        return [(*itertools.chain(*tensors), *riders)]

    def _scales(self, groups: Sequence[Group]) -> bool:
        bases = [self._base(group[0]) for group in groups]
        if not self._takes((group, 2 * base) for group, base in zip(groups, bases, strict=True)):
            return False
        common = math.gcd(*bases)

        def takes(dim: int) -> bool:
            return self._takes(
                (group, base // common * dim) for group, base in zip(groups, bases, strict=True)
            )

        steps = (step for step in self._steps(common) if takes(common + step))
        self._add(groups, next(steps, common))
        return True

    def _add(self, groups: Sequence[Group], step: int) -> None:
        common = math.gcd(*(self._base(group[0]) for group in groups))
        factors = [(group, self._base(group[0]) // common) for group in groups]
        for group, factor in factors:
            for slot in group:
                self.extents[slot] = Extent(len(self.dims), factor, self._plus(slot))
        least = common if self._only_grows else 0
        # One that cannot be short, as a table that is sliced, would be broadcast if it were 1.
        if (
            step == 1
            and common > 2
            and not self._takes((one, 2 * factor) for one, factor in factors)
        ):
            least = max(least, 2)
        operand, place = next(slot for group in groups for slot in group if slot[0] is not None)
        assert operand is not None
        dim = place + len(self._call.shapes[operand])
        name = f"{self._prober.example.operands[operand].name}.shape[{dim}]"
        self.dims.append(Dim(name, common, least, step))


def _other_values(number: Number) -> list[Number]:
    if isinstance(number, bool):
        return [not number]
    if isinstance(number, int):
        return [number - 1, 0] if number < 0 else [number + 1, max(number - 1, 1), 2 * number]
    if not math.isfinite(number):
        return []
    if number == 0:
        return [0.1]
    larger = 100 * number if abs(number) < 1e-3 else 1.7 * number
    # One below 1 may be a probability.
    return [0.3 * number, (1 + number) / 2 if 0 < number < 1 <= larger else larger]


def _choices(prober: Prober, call: Call, at: int) -> tuple[Number, ...]:
    """A number that the reference does not mind, such as a block size, is the kernel's own."""
    number, tensors = call.numbers[at], prober.example.tensors(call)
    specials = [extra for one in prober.contents for extra in one.extras]
    is_limit = any((None, at) in slots for one in prober.contents for slots in one.limits)
    if number in specials or is_limit:
        return (number,)
    usual, choices = prober.results(call, tensors) or [], [number]
    for other in _other_values(number):
        changed = call._replace(numbers=(*call.numbers[:at], other, *call.numbers[at + 1 :]))
        results = None if other in choices else prober.results(changed, tensors)
        if results is None or len(results) != len(usual):
            continue
        same = all(
            torch.equal(a.nan_to_num(), b.nan_to_num()) for a, b in zip(results, usual, strict=True)
        )
        if isinstance(number, float) or not same:
            choices.append(other)
    return tuple(choices)


def _with_batch(prober: Prober, call: Call, signature: Signature) -> Signature:
    """The rank varies if the leading dim only counts independent calls, or terms of a sum."""
    first = signature.shapes[0]
    if len(first) < 2 or (dim := first[0].dim) is None or signature.dims[dim].step > 1:
        return signature
    places = [
        (at, one) for shape in signature.shapes for at, one in enumerate(shape) if one.dim == dim
    ]
    follows = any(isinstance(one, Extent) and one.dim == dim for one in signature.numbers)
    is_limit = any(
        operand is not None and signature.shapes[operand][place].dim == dim
        for one in prober.contents
        for slots in one.limits
        for operand, place in slots
    )
    if (
        follows
        or is_limit
        or signature.dims[dim].least
        or any(one != (0, Extent(dim)) for one in places)
    ):
        return signature
    signature = replace(signature, batch=dim)

    def agrees(batch: tuple[int, ...]) -> bool:
        dims = [
            math.prod(batch) if at == dim else one.example for at, one in enumerate(signature.dims)
        ]
        flat = call._replace(shapes=signature.shapes_of(dims))
        nested = call._replace(shapes=signature.shapes_of(dims, batch))
        try:
            tensors = prober.tensors(flat)
        except (ValueError, TooMuchWork):
            return False
        views = [x.view(shape) for x, shape in zip(tensors, nested.shapes, strict=True)]
        usual, other = prober.results(flat, tensors), prober.results(nested, views)
        if usual is None or other is None or max(map(len, nested.shapes)) > 6:
            return False
        return all(
            b.shape in (a.shape, batch + a.shape[1:])
            and torch.allclose(
                a.flatten().real.double(), b.flatten().real.double(), 0.02, 1e-3, True
            )
            for a, b in zip(usual, other, strict=False)
        )

    ranks = [len(batch) for batch in ((2, 3), (2, 3, 2), ()) if agrees(batch)]
    if 2 not in ranks:
        return replace(signature, batch=None)
    return replace(signature, batch_ranks=(1, *ranks))


def infer_signature(prober: Prober, call: Call, unused: set[int], vary_shapes: bool) -> Signature:
    """`unused` are the operands that the reference does not read."""
    dims = _Dims(prober, call, unused)
    if vary_shapes:
        dims.find()
    shapes = tuple(
        tuple(
            dims.extents.get((operand, dim - len(shape)), Extent(None, plus=extent))
            for dim, extent in enumerate(shape)
        )
        for operand, shape in enumerate(call.shapes)
    )
    extents = {extent for shape in call.shapes for extent in shape}
    numbers: list[Extent | tuple[Number, ...]] = []
    for at, number in enumerate(call.numbers):
        is_extent = type(number) is int and number >= _LEAST_EXTENT_NUMBER and number in extents
        numbers.append(
            dims.extents.get((None, at)) or ((number,) if is_extent else _choices(prober, call, at))
        )
    signature = Signature(tuple(dims.dims), shapes, tuple(numbers), tuple(dims.twins))
    return _with_batch(prober, call, signature)
