"""Works out which of the example's extents can change, and which must change together."""

import itertools
import math
import re
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import Any

from .._bounds import widened
from .contents import Kind, Slot, extent_at, slots_of
from .example import Call, same_values
from .ones import groups_of_ones
from .pattern import Extent
from .prober import Group, Prober
from .signature import Dim

# For one class of equal extents; what is not told apart by then stays together.
MOST_TRIES = 150
# A smaller number that equals an extent may well do so by chance, as `dim=2` or `k=4` does.
LEAST_EXTENT_NUMBER = 8

MOST_PARTS = 3  # of one tensor, as queries, keys and values are
# Of the elements that share a scale, or an entry of a table.
_BLOCKS = (8, 16, 32, 64, 128, 256)


def _changed(call: Call, extents: dict[Slot, int]) -> Call:
    shapes, numbers = [list(shape) for shape in call.shapes], list(call.numbers)
    for (operand, place), extent in extents.items():
        if operand is None:
            numbers[place] = extent
        else:
            shapes[operand][place] = extent
    return call._replace(shapes=tuple(map(tuple, shapes)), numbers=tuple(numbers))


def subsets(slots: Group) -> list[Group]:
    """Of up to four."""
    return [one for count in range(1, 5) for one in itertools.combinations(slots, count)]


class Dims:
    """Finds the smallest groups of extents that can change together."""

    def __init__(self, prober: Prober, call: Call, unused: set[int]) -> None:
        self._prober, self._call, self._unused = prober, call, unused
        self.dims: list[Dim] = []
        self.extents: dict[Slot, Extent] = {}
        self.twins: list[tuple[int, ...]] = []
        self.ordered: list[tuple[int, int]] = []
        self.dividing: list[tuple[int, int]] = []
        self.built_in: list[int] = []  # dims for which a kernel may take only the example's extent
        operands, contents = prober.example.operands, prober.contents
        constant = [one for one in contents if one.kind == Kind.CONSTANT]
        fixed = {slot for one in constant for slots in one.limits for slot in slots}
        self.slots = [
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
        for slot in self.slots:
            classes.setdefault(self.base(slot), []).append(slot)
        blocked = {extent: self._blocked(extent, classes) for extent in classes if extent > 1}
        stuck = []
        for extent, own in blocked.items():
            first = len(self.dims)
            for group, counts, block in own:
                self.extents.update(dict.fromkeys(counts, Extent(len(self.dims), block=block)))
                self._add([group], 1)
            groups = self._split([x for x in classes[extent] if not self._counts_parts(x)])
            for group in self._with_stuck(groups):
                if step := self._step(group, self._steps(self.base(group[0]))):
                    self._add([group], step)
                elif any(slot[0] is not None for slot in group):
                    stuck.append(group)
            if len(self.dims) > first + 1:
                self.twins.append(tuple(range(first, len(self.dims))))
        stuck = self._add_multiples(stuck)
        # A number among them may equal their extent by chance.
        tensors = [tuple(one for one in group if one[0] is not None) for group in stuck]
        for group in self._add_multiples(tensors) if tensors != stuck else stuck:
            self._add_one_longer(group)
        for dim in range(len(self.dims)):
            self._part_longer(dim)
        for group in groups_of_ones(self._call, self._prober.contents, classes.get(1, [])):
            # A reference that broadcasts them takes one other extent at most.
            if self.takes([(group, 2)]) and self.takes([(group, 4)]):
                self.built_in.append(len(self.dims))
                self._add([group], 1)

    def _with_stuck(self, groups: list[Group]) -> list[Group]:
        """One that changes only with another shows that the other changed alone by accident."""
        for stuck in [one for one in groups if len(groups) > 1 and not self._step(one, [1, 2])]:
            for other in groups:
                is_pair = stuck in groups and other != stuck and self._step(other, [1])
                if is_pair and self._step(other + stuck, [1]):
                    groups = [x + stuck if x == other else x for x in groups if x != stuck]
        return groups

    def _add_one_longer(self, group: Group) -> None:
        """As a filter is than the state that it needs."""
        extent, shorter = self.base(group[0]), defaultdict[Extent | None, list[Slot]](list)
        for slot in self.slots:
            if slot[0] is not None and self.base(slot) == extent - 1:
                shorter[self.extents.get(slot)].append(slot)
        for own, slots in shorter.items():
            if (own and own != Extent(own.dim)) or group[0] in self.extents:
                continue
            if all(self.takes([(group, extent + n), ((*slots,), extent + n - 1)]) for n in (1, 2)):
                if own is None:
                    self._add([(*slots,)], 1)
                dim = self.extents[slots[0]].dim
                self.extents.update(dict.fromkeys(group, Extent(dim, plus=1)))
                self.built_in += [] if dim is None else [dim]

    def _add_multiples(self, stuck: list[Group]) -> list[Group]:
        """Groups may be multiples of each other, as a head and its rotary table are. Gives those
        that are not."""
        for count in (2, 3, 4, 1):
            for groups in itertools.islice(itertools.combinations(list(stuck), count), MOST_TRIES):
                if all(group in stuck for group in groups) and self._scales(groups):
                    stuck = [group for group in stuck if group not in groups]
        return stuck

    def _counts_parts(self, slot: Slot) -> bool:
        """As the 2 of a cache for both keys and values does. The reference would ignore more."""
        extent = self.base(slot)
        is_limit = any(slot in slots for one in self._prober.contents for slots in one.limits)
        if slot[0] is None or not 2 <= extent <= MOST_PARTS or (is_limit and extent > 2):
            return False
        if slot[1] == -len(self._call.shapes[slot[0]]) or self.takes([((slot,), extent - 1)]):
            return False
        return self._shapes([((slot,), extent + 1)]) == self._shapes([])

    def _part_longer(self, dim: int) -> None:
        """Some of its extents may exceed the others, though not fall short of them."""
        slots = [slot for slot, one in self.extents.items() if one.dim == dim]
        if any(at is None or self.extents[at, place].block > 1 for at, place in slots):
            return
        step = self.dims[dim].multiple_of
        for group in subsets(tuple(slots))[:MOST_TRIES]:
            if len(group) == len(slots) or self._prober.is_spent:
                return
            grown = {
                one: extent_at(self._call, one) + step * self.extents[one].factor for one in group
            }
            call = _changed(self._call, grown)
            short = [one for one in slots if one not in group]
            if self._prober.shapes(call) is None:
                if not self._takes_multiples(slots, group):
                    continue
                self.dividing.append((dim, len(self.dims)))
            elif self._looked_up(group) & self._places(short) or not self._uses_added(
                call, slots, group
            ):
                continue
            self.dims.append(replace(self.dims[dim], name=self._name_of(group)))
            self.dims[dim] = replace(self.dims[dim], name=self._name_of(short))
            for one in group:
                self.extents[one] = replace(self.extents[one], dim=len(self.dims) - 1)
            self.twins.append((dim, len(self.dims) - 1))
            self.ordered.append((dim, len(self.dims) - 1))
            return

    def _takes_multiples(self, slots: Sequence[Slot], group: Group) -> bool:
        """As the heads of queries may be of those of keys. A result has as many of them."""
        extent = self.base(group[0])
        for at, place in slots:
            if at is None or self.extents[at, place] != Extent(self.extents[at, place].dim):
                return False
            if place == -1 and (len(self._call.shapes[at]) > 1 or (at, place) not in group):
                return False
        for times in (2, 3):
            shapes = zip(
                self._shapes([]) or [], self._shapes([(group, times * extent)]) or [], strict=False
            )
            if not any((extent, times * extent) in zip(*pair, strict=False) for pair in shapes):
                return False
        return True

    def _uses_added(self, call: Call, slots: Sequence[Slot], group: Group) -> bool:
        """A reference that merely ignores further elements says nothing of what a kernel takes."""
        prober = self._prober
        usual, results = prober.results(self._call) or [], prober.results(call) or []
        if all(place == -1 for _, place in slots):
            # Features pass through, as in a partial rotary embedding.
            return any(
                widened(new)[..., old.shape[-1] :].any()
                for old, new in zip(usual, results, strict=False)
                if old.dim() > 0 and new.shape[:-1] == old.shape[:-1]
            )
        # The same results depend on them, as on keys before the first query.
        if [one.shape for one in usual] != [one.shape for one in results]:
            return False
        tensors, others = prober.tensors(call), prober.tensors(call, seed=1)
        for at, place in group:
            if at is None or prober.contents[at].kind != Kind.VALUES:
                return False
            added = (self.base((at, place)), call.shapes[at][place] - self.base((at, place)))
            tensors[at].narrow(place, *added).copy_(others[at].narrow(place, *added))
        changed = prober.results(call, tensors)
        return changed is not None and not all(map(same_values, results, changed))

    def _blocked(
        self, extent: int, classes: dict[int, list[Slot]]
    ) -> list[tuple[Group, Group, int]]:
        """Groups of this extent, each with the extents that count its blocks, and their size.

        Takes them out of `classes`. A reference that cuts expanded scales to size would also take
        more blocks than there are, which no caller has.
        """
        found = []
        for block in _BLOCKS:
            count = math.ceil(extent / block)
            whole = count * block

            def grows(group: Group, counts: Group, whole: int = whole, count: int = count) -> bool:
                return bool(counts) and self.takes([(group, whole + 1), (counts, count + 1)])

            def tensors(slots: list[Slot]) -> Group:
                return tuple(one for one in slots if one[0] is not None and not self._plus(one))

            while classes[extent] and count in classes:
                group, counts = tuple(classes[extent]), tensors(classes[count])
                if not grows(group, counts) or self.takes([(group, whole + 1)]):
                    break
                pairs = sorted(
                    itertools.product(subsets(group), subsets(counts)),
                    key=lambda pair: sum(map(len, pair)),
                )
                for part, its_counts in pairs[:MOST_TRIES]:
                    if grows(part, its_counts) and not self.takes([(part, whole + 1)]):
                        group, counts = part, its_counts
                        break
                if not tensors([*group]) or not self.takes([(group, whole)]):
                    break
                found.append((group, counts, block))
                for key, taken in ((extent, group), (count, counts)):
                    classes[key] = [one for one in classes[key] if one not in taken]
        return found

    def _plus(self, slot: Slot) -> int:
        return int(slot[0] is not None and self._prober.contents[slot[0]].kind == Kind.OFFSETS)

    def base(self, slot: Slot) -> int:
        return extent_at(self._call, slot) - self._plus(slot)

    def takes(self, extents: Iterable[tuple[Group, int]]) -> bool:
        return self._shapes(extents) is not None

    def _shapes(self, extents: Iterable[tuple[Group, int]]) -> list[Any] | None:
        changes = {slot: extent + self._plus(slot) for group, extent in extents for slot in group}
        return self._prober.shapes(_changed(self._call, changes))

    def _joined(self, groups: list[Group]) -> list[Group]:
        """Some extents could differ for the reference, but a kernel takes them from one tensor."""
        joined: list[Group] = []
        for group in groups:
            alike = [
                one
                for one in joined
                if self._looked_up(one) & self._looked_up(group) or self._side_by_side(one, group)
            ]
            joined = [one for one in joined if one not in alike] + [sum(alike, ()) + group]
        return joined

    def _looked_up(self, group: Group) -> set[Any]:
        """Its places in tensors that only an index reaches, as the caches of keys and of values."""
        grown = [(group, self.base(group[0]) + 1)]
        if not self._has_integers or self._shapes(grown) != self._shapes([]):
            return set()
        return self._places(group)

    def _places(self, slots: Iterable[Slot]) -> set[Any]:
        """Those in tensors of one shape are equal, though their rows may differ in width."""
        shapes = self._call.shapes
        return {(shapes[at][: None if x == -1 else -1], x) for at, x in slots if at is not None}

    def _side_by_side(self, first: Group, second: Group) -> bool:
        """Whether they are one dim of two tensors that share no result, as the queries and keys of
        a rotary embedding. If the two are alike in the example, inner dims may count heads."""
        shapes, operands = self._call.shapes, self._prober.example.operands
        for (a, place), (b, other) in itertools.product(first, second):
            if a is None or b is None or place != other or "[" in operands[a].label:
                continue
            rank = len(shapes[a])
            is_shared = shapes[a] != shapes[b] or place in (-1, -rank)
            if is_shared and rank == len(shapes[b]) > 1:
                own, others = (
                    self._prober.results_of(self._call, a),
                    self._prober.results_of(self._call, b),
                )
                if own and others and not own & others:
                    return True
        return False

    @staticmethod
    def _steps(extent: int) -> list[int]:
        return [1, *(n for n in range(2, min(extent // 2, 512) + 1) if extent % n == 0)]

    def _step(self, group: Group, steps: Sequence[int]) -> int | None:
        """The least by which it can both grow and shrink."""
        extent = self.base(group[0])
        for step in steps:
            lower = extent + 2 * step if self._only_grows or extent == step else extent - step
            if self.takes([(group, extent + step)]) and self.takes([(group, lower)]):
                return step
        return None

    def _split(self, slots: list[Slot]) -> list[Group]:
        if not slots:
            return []
        extent = self.base(slots[0])
        # It may have to stay a multiple of a plain number, such as that of groups.
        counts = {1, 2, *(one for one in self._call.numbers if type(one) is int)}
        steps = sorted(one for one in counts if 0 < one < max(extent, 2) and extent % one == 0)
        # The reference cannot say what a tensor that it does not read must agree with.
        riders = [slot for slot in slots if slot[0] in self._unused]
        rest, groups, tries = [slot for slot in slots if slot not in riders], [], 0
        for count in range(1, len(slots)):
            for group in itertools.combinations(list(rest), count):
                if tries > MOST_TRIES or self._prober.is_spent:
                    break
                if count < len(rest) and all(slot in rest for slot in group):
                    tries += 1
                    if self._step(group, steps):
                        groups.append(group)
                        rest = [slot for slot in rest if slot not in group]
        groups += [tuple(rest)] if rest else []
        tensors = [group for group in groups if any(slot[0] is not None for slot in group)]
        if extent >= LEAST_EXTENT_NUMBER:
            numbers = [slot for group in groups if group not in tensors for slot in group]
            riders += [slot for slot in numbers if not self._prober.example.names_a_part(slot[1])]
        if not riders or not tensors:
            return self._joined(tensors)
        return [(*itertools.chain(*tensors), *riders)]

    def _scales(self, groups: Sequence[Group]) -> bool:
        bases = [self.base(group[0]) for group in groups]
        if not self.takes((group, 2 * base) for group, base in zip(groups, bases, strict=True)):
            return False
        common = math.gcd(*bases)

        def takes(dim: int) -> bool:
            return self.takes(
                (group, base // common * dim) for group, base in zip(groups, bases, strict=True)
            )

        steps = (step for step in self._steps(common) if takes(common + step))
        self._add(groups, next(steps, common))
        return True

    def _add(self, groups: Sequence[Group], step: int) -> None:
        common = math.gcd(*(self.base(group[0]) for group in groups))
        factors = [(group, self.base(group[0]) // common) for group in groups]
        for group, factor in factors:
            for slot in group:
                self.extents[slot] = Extent(len(self.dims), factor, self._plus(slot))
        least = common if self._only_grows else 0
        # One that cannot be short, as a table that is sliced, would be broadcast if it were 1.
        if (
            step == 1
            and common > 2
            and not self.takes((one, 2 * factor) for one, factor in factors)
        ):
            least = max(least, 2)
        name = self._name_of(itertools.chain(*groups))
        self.dims.append(Dim(name, least=least, multiple_of=step, typical=(common,)))

    def _name_of(self, slots: Iterable[Slot]) -> str:
        operand, place = next(slot for slot in slots if slot[0] is not None)
        assert operand is not None
        dim = place + len(self._call.shapes[operand])
        name = f"{self._prober.example.operands[operand].label}.shape[{dim}]"
        name = re.sub("[`,()]", "", name)
        if (factor := self.extents[operand, place].factor) > 1:
            name += f"/{factor}"
        return name + " - 1" * self._plus((operand, place))
