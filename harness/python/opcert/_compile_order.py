"""Chooses the next variant to compile. A run with a time limit may not come to them all."""

from collections import defaultdict
from collections.abc import Hashable
from dataclasses import dataclass

from ._variants import Variant

_FIRST_GUESS = 0.5  # seconds


@dataclass
class Wanted:
    variant: Variant
    op: int
    classes: tuple[Hashable, ...]  # of variants that take about as long, the narrowest first
    rank: int | None = None  # of the first case that must not wait for later ones
    cases: int = 0
    charged: float = 0  # to its op, in seconds


def _classes_of(variant: Variant, op: int) -> tuple[Hashable, ...]:
    source = variant.source
    pointers = {one for one in map(str, source.signature.values()) if "*" in one or "<" in one}
    # Triton makes a constant of any argument that is 1.
    constants = [one for one in map(str, getattr(source, "constants", {}).values()) if one != "1"]
    family = (source.name, *sorted(pointers))
    return (family, *constants), family, op


class CompileOrder:
    """Ops get equal time. Within one, ranks come first, and then most cases for each second."""

    def __init__(self) -> None:
        self._waiting: dict[int, dict[int, Wanted]] = defaultdict(dict)  # by op and key
        self._spent: dict[int, float] = defaultdict(float)  # by op
        self._times: dict[Hashable, tuple[float, int]] = {}  # by class: a sum and a count

    def __len__(self) -> int:
        return sum(map(len, self._waiting.values()))

    def add(self, variant: Variant, op: int) -> Wanted:
        wanted = Wanted(variant, op, _classes_of(variant, op))
        self._waiting[op][variant.key] = wanted
        return wanted

    def seconds_for(self, wanted: Wanted) -> float:
        for one in wanted.classes:
            if times := self._times.get(one):
                return max(times[0] / times[1], 0.01)
        return _FIRST_GUESS

    def take(self) -> Wanted:
        op = min((op for op, some in self._waiting.items() if some), key=self._spent.__getitem__)
        waiting = self._waiting[op].values()
        if ranked := [one for one in waiting if one.rank is not None]:
            wanted = min(ranked, key=lambda one: one.rank or 0)
        else:
            wanted = max(waiting, key=lambda one: one.cases / self.seconds_for(one))
        del self._waiting[op][wanted.variant.key]
        self._charge(wanted, self.seconds_for(wanted))
        return wanted

    def put_back(self, wanted: Wanted) -> None:
        self._charge(wanted, 0)
        self._waiting[wanted.op][wanted.variant.key] = wanted

    def took(self, wanted: Wanted, seconds: float) -> None:
        self._charge(wanted, seconds)
        for one in wanted.classes:
            total, count = self._times.get(one, (0, 0))
            self._times[one] = total + seconds, count + 1

    def _charge(self, wanted: Wanted, seconds: float) -> None:
        self._spent[wanted.op] += seconds - wanted.charged
        wanted.charged = seconds
