"""Works out the pattern of an op's calls by trying the reference on calls near the example."""

import itertools
import math
import re
from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from typing import Any

import torch

from .._bounds import TooMuchWork, widened
from .._native import SetupError
from .._ops import catalogue
from .contents import Contents, Kind, Slot, extent_at, slots_of, structure_of
from .example import Call, Number, same_values
from .pattern import Extent, Pattern
from .reference import Reference
from .signature import Dim, Input, Signature
from .values import draw

# For one class of equal extents; what is not told apart by then stays together.
_MOST_TRIES = 150
_MOST_WORK = 2e9
# A smaller number that equals an extent may well do so by chance, as `dim=2` or `k=4` does.
_LEAST_EXTENT_NUMBER = 8

# Above it, dims have their places by convention, as in BHND and NCHW, and kernels count them from
# the front.
_MOST_RANK_OF_ANY_LAYOUT = 3

_ANY_VALUES = (Kind.VALUES, Kind.POSITIVE)

Group = tuple[Slot, ...]


class Prober:
    def __init__(self, reference: Reference, work: int) -> None:
        self.example = reference.example
        self.contents: Sequence[Contents] = ()
        # For a call and a seed: the operands that have a structure, and None for the others.
        self.integers: Callable[[Call, int], list[Any]] = self._integers
        self._reference = reference
        self._most_work = 64 * work + 2**20
        self._shapes: dict[Call, list[Any] | None] = {}

    def tensors(self, call: Call, seed: int = 0, given: Sequence[Any] | None = None) -> list[Any]:
        """With `given` operands in place of the integers, other values are plain ones."""
        tensors = list(self.integers(call, seed) if given is None else given)
        for at, dtype in enumerate(self.example.dtypes(call)):
            contents, shape, operand = self.contents[at], call.shapes[at], self.example.operands[at]
            if tensors[at] is not None:
                continue
            if given is not None and operand.is_inexact and contents.kind in _ANY_VALUES:
                tensors[at] = torch.full(shape, 0.5, dtype=dtype)
            else:
                tensors[at] = draw(contents, operand.tensor, shape, dtype, seed * 64 + at)
        return tensors

    def _integers(self, call: Call, seed: int) -> list[Any]:
        """Raises SetupError if the extents leave none."""
        inputs = {
            at: Input(
                operand.label,
                ", ".join(map(str, call.shapes[at])),
                catalogue().dtype_number[operand.tensor.dtype],
                structure_of(self.contents[at], lambda slot: str(extent_at(call, slot))),
            )
            for at, operand in enumerate(self.example.operands)
            if self.contents[at].has_structure
        }
        drawn = (
            Signature((*inputs.values(),)).draw(call.dtype, None, seed).integers if inputs else []
        )
        return [dict(zip(inputs, drawn, strict=True)).get(at) for at in range(len(call.shapes))]

    def results(self, call: Call, tensors: Sequence[Any] | None = None) -> list[Any] | None:
        try:
            tensors = self.tensors(call) if tensors is None else tensors
            return self._reference.plainly(call, tensors, self._most_work)[0]
        except Exception:
            return None

    def shapes(self, call: Call) -> list[Any] | None:
        """Of the results; None if the reference refuses the call."""
        if call not in self._shapes:
            results = self.results(call)
            self._shapes[call] = results and [one.shape for one in results]
        return self._shapes[call]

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
            and not (slot[0] is None and slot[1] in prober.example.longest)
            and (
                slot[0] is None
                or (operands[slot[0]].twin is None and contents[slot[0]].kind != Kind.CONSTANT)
            )
        ]
        self._has_integers = any(one.has_structure for one in contents)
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
        return self._shapes(extents) is not None

    def _shapes(self, extents: Iterable[tuple[Group, int]]) -> list[Any] | None:
        changes = {slot: extent + self._plus(slot) for group, extent in extents for slot in group}
        return self._prober.shapes(_changed(self._call, changes))

    def _joined(self, groups: list[Group]) -> list[Group]:
        """Two tensors of one shape that the reference only looks up, as the caches of keys and of
        values, could differ in an extent. A kernel takes that extent from one of them."""
        shapes, usual = self._call.shapes, self._shapes([])

        def places(group: Group) -> set[Any]:
            is_hidden = self._shapes([(group, self._base(group[0]) + 1)]) == usual
            return {(shapes[at], dim) for at, dim in group if at is not None and is_hidden}

        joined: list[Group] = []
        for group in groups:
            alike = [one for one in joined if places(one) & places(group)]
            joined = [one for one in joined if one not in alike] + [sum(alike, ()) + group]
        return joined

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
            return self._joined(tensors) if self._has_integers else tensors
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
        name = f"{self._prober.example.operands[operand].label}.shape[{dim}]"
        name = re.sub("[`,()]", "", name)
        if (factor := self.extents[operand, place].factor) > 1:
            name += f"/{factor}"
        name += " - 1" * self._plus((operand, place))
        self.dims.append(Dim(name, least=least, multiple_of=step, typical=(common,)))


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
    if number in specials or is_limit or at in prober.example.longest:
        return (number,)
    usual, choices = prober.results(call, tensors) or [], [number]
    for other in _other_values(number):
        changed = call._replace(numbers=(*call.numbers[:at], other, *call.numbers[at + 1 :]))
        results = None if other in choices else prober.results(changed, tensors)
        if results is None or len(results) != len(usual):
            continue
        same = all(same_values(a, b) for a, b in zip(results, usual, strict=True))
        if isinstance(number, float) or not same:
            choices.append(other)
    return tuple(choices)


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


def infer_pattern(prober: Prober, call: Call, unused: set[int], vary_shapes: bool) -> Pattern:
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
    pattern = Pattern(tuple(dims.dims), shapes, tuple(numbers), tuple(dims.twins))
    return _with_batch(prober, call, pattern)
