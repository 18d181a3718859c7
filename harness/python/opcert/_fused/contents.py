"""What each operand holds, as far as the example and the reference show, and fresh values."""

import enum
import itertools
import math
import random
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any

import torch

from .example import Call, Example, Shape

# An operand and one of its dims, from the back; or None and a plain number.
Slot = tuple[int | None, int]
# The reference's results for the example with one operand replaced; None if it refuses.
Try = Callable[[int, Any], list[Any] | None]

_MASKED_BELOW = -1e4


class Kind(enum.Enum):
    VALUES = "values"
    POSITIVE = "positive values"
    MASK = "mask"
    ADDED_MASK = "added mask"  # zeros, and a value that is far below any score
    INTEGERS = "integers"  # data, in the example's range
    INDICES = "indices"  # below the limit
    LENGTHS = "lengths"  # up to the limit
    OFFSETS = "offsets"  # rising from 0 to the limit
    SIZES = "sizes"  # that add up to the limit
    COUNTS = "counts"  # in the example's range, with a limit that is not known
    CONSTANT = "constant"


@dataclass(frozen=True)
class Contents:
    kind: Kind
    least: int = 0
    most: int = 0
    # The limit is the least of these products. The example does not tell equal extents apart.
    limits: tuple[tuple[Slot, ...], ...] = ()
    extras: tuple[float, ...] = ()  # special values, such as a label of -100
    distinct: str = ""  # "all", or "rows"
    is_sorted: bool = False

    @property
    def is_planned(self) -> bool:
        """Whether any values will do, so that the plan chooses them."""
        return self.kind in (Kind.VALUES, Kind.POSITIVE, Kind.MASK)

    def limit(self, call: Call) -> int:
        return min(math.prod(extent_at(call, slot) for slot in slots) for slots in self.limits)


def extent_at(call: Call, slot: Slot) -> int:
    operand, place = slot
    return int(call.numbers[place]) if operand is None else call.shapes[operand][place]


def slots_of(call: Call) -> list[Slot]:
    slots: list[Slot] = [
        (operand, dim - len(shape))
        for operand, shape in enumerate(call.shapes)
        for dim in range(len(shape))
    ]
    return slots + [(None, at) for at, number in enumerate(call.numbers) if type(number) is int]


def _alike(first: list[Any] | None, second: list[Any] | None) -> bool:
    if first is None or second is None:
        return False
    return all(
        a.shape == b.shape and bool(((a == b) | ((a != a) & (b != b))).all())
        for a, b in zip(first, second, strict=True)
    )


def _floats(example: Example, at: int, attempt: Try) -> Contents:
    operand = example.operands[at]
    tensor = operand.tensor
    if operand.is_buffer:
        return Contents(Kind.CONSTANT)
    if tensor.is_complex() or tensor.numel() == 0:
        return Contents(Kind.VALUES)
    masked = tensor <= _MASKED_BELOW
    if masked.any() and (masked | (tensor == 0)).all():
        return Contents(Kind.ADDED_MASK, extras=(float(tensor[masked].max()),))
    if (tensor >= 0).all():
        usual, negated = attempt(at, tensor), attempt(at, -tensor)
        if negated is None or any(
            bool((a.isnan() & ~b.isnan()).any()) for a, b in zip(negated, usual or [], strict=False)
        ):
            return Contents(Kind.POSITIVE)
    return Contents(Kind.VALUES)


def _limits_by_size(call: Call, at: int) -> dict[int, tuple[tuple[Slot, ...], ...]]:
    """Single extents, and products of two where no single one has that size."""
    slots = [slot for slot in slots_of(call) if extent_at(call, slot) > 1]
    found: dict[int, list[tuple[Slot, ...]]] = {}
    for slot in slots:
        if slot[0] != at:
            found.setdefault(extent_at(call, slot), []).append((slot,))
    singles = set(found)
    for pair in itertools.combinations(slots, 2):
        size = extent_at(call, pair[0]) * extent_at(call, pair[1])
        if size not in singles:
            found.setdefault(size, []).append(pair)
    return {size: tuple(found[size]) for size in sorted(found)}


def _range_of(example: Example, at: int, attempt: Try, plain: Contents) -> Contents:
    """Raises all values until the reference refuses them, or its result stops changing."""
    tensor, results = example.operands[at].tensor, {}

    def at_level(level: int) -> list[Any] | None:
        if level not in results:
            fits = torch.iinfo(tensor.dtype).min <= level <= torch.iinfo(tensor.dtype).max
            results[level] = attempt(at, torch.full_like(tensor, level)) if fits else None
        return results[level]

    def is_live(level: int) -> bool:
        return at_level(level) is not None and not _alike(at_level(level), at_level(level - 1))

    sizes = {n: slots for n, slots in _limits_by_size(example.call, at).items() if n >= plain.most}
    if is_live(2 * max(sizes, default=0) + plain.most + 2):
        return plain
    for size, limits in sizes.items():
        if is_live(size + 1):
            continue
        # An id past the end selects nothing, as one before the start does.
        if is_live(size) and not _alike(at_level(size), at_level(-1)):
            return replace(plain, kind=Kind.LENGTHS, limits=limits, least=min(plain.least, 1))
        if size > plain.most and is_live(size - 1) and at_level(0) is not None:
            return replace(plain, kind=Kind.INDICES, limits=limits, least=0)
    return replace(plain, kind=Kind.COUNTS)


def _integers(example: Example, at: int, attempt: Try, writes: bool) -> Contents:
    tensor = example.operands[at].tensor
    if tensor.numel() == 0:
        return Contents(Kind.CONSTANT)
    values = tensor.flatten().long()
    least, most = int(values.min()), int(values.max())
    # One negative value among others stands for "none"; so does one that is also an argument.
    special = {one for one in values.unique().tolist() if one < 0}
    if len(special) > 1 or most < 0:
        return Contents(Kind.INTEGERS, least, most)
    kept = values[values >= 0]
    sizes = _limits_by_size(example.call, at)

    def single(size: int) -> tuple[tuple[Slot, ...], ...]:
        return tuple(one for one in sizes.get(size, ()) if len(one) == 1 and one[0][0] is not None)

    rises = tensor.dim() == 1 and bool((values.diff() >= 0).all())
    if rises and len(values) > 1 and least == 0 and single(most):
        return Contents(Kind.OFFSETS, limits=single(most))
    plain = Contents(Kind.INTEGERS, int(kept.min()), most, extras=tuple(special))
    found = _range_of(example, at, attempt, plain)
    may_be_sizes = tensor.dim() == 1 and len(values) > 1 and not special and most > 1
    if found.kind != Kind.INDICES and may_be_sizes and (total := single(int(values.sum()))):
        return Contents(Kind.SIZES, limits=total)
    if found.kind == Kind.INTEGERS or (
        found.kind == Kind.COUNTS and (most <= 1 or tensor.itemsize == 1)
    ):
        return Contents(Kind.INTEGERS, least, most)
    if found.kind == Kind.LENGTHS:
        return found
    is_distinct = len(kept.unique()) == len(kept)
    rows = tensor.sort(-1)[0] if tensor.dim() > 1 and tensor.shape[-1] > 1 else None
    if is_distinct and writes:
        return replace(found, distinct="all")
    if rows is not None and bool(((rows.diff() > 0) | (rows[..., 1:] < 0)).all()):
        return replace(found, distinct="rows")
    return replace(found, is_sorted=rises and not is_distinct and len(values) > 5)


def infer_contents(example: Example, attempt: Try, writes: bool) -> list[Contents]:
    """`writes` says that the reference stores at places which it is given."""
    found = []
    for at, operand in enumerate(example.operands):
        if operand.is_inexact:
            found.append(_floats(example, at, attempt))
        elif operand.tensor.dtype == torch.bool:
            found.append(Contents(Kind.MASK))
        else:
            found.append(_integers(example, at, attempt, writes))

    # Several of these may depend on each other, as the lengths of queries and of keys do. And a
    # plain number may be the longest of them.
    extents = (Kind.OFFSETS, Kind.SIZES, Kind.LENGTHS, Kind.COUNTS)
    related = [at for at, one in enumerate(found) if one.kind in extents]
    for at in related:
        values = example.operands[at].tensor.flatten()
        longest = int((values.diff() if found[at].kind == Kind.OFFSETS else values).max())
        is_given = longest > 1 and any(
            type(n) is int and n == longest for n in example.call.numbers
        )
        if len(related) > 1 or is_given:
            ends = found[at].limits if found[at].kind in (Kind.OFFSETS, Kind.SIZES) else ()
            found[at] = Contents(Kind.CONSTANT, limits=ends)
    return found


def _cuts(total: int, parts: int, chance: random.Random) -> list[int]:
    """From 0 to `total`. Now and then some parts are empty."""
    if parts <= total and chance.random() < 0.75:
        inner = chance.sample(range(1, total), parts - 1)
    else:
        inner = [chance.randint(0, total) for _ in range(parts - 1)]
    return [0, *sorted(inner), total]


def _draw_integers(
    contents: Contents, call: Call, shape: Shape, source: Any, chance: random.Random
) -> Any:
    least, most, count = contents.least, contents.most, math.prod(shape)
    if contents.kind in (Kind.INDICES, Kind.LENGTHS):
        most = contents.limit(call) - (contents.kind == Kind.INDICES)
    if count == 0:
        return torch.zeros(shape, dtype=torch.int64)
    run = count if contents.distinct == "all" else shape[-1] if contents.distinct else 1
    if most - least + 1 < run:
        raise ValueError("too few values")
    if run > 1:
        rows = [chance.sample(range(least, most + 1), run) for _ in range(count // run)]
        values = torch.tensor(rows).view(-1)
    else:
        values = torch.randint(least, min(most + 1, 2**63 - 1), (count,), generator=source)
        if chance.random() < 0.5:
            values[chance.randrange(count)] = most
            values[chance.randrange(count)] = chance.choice((least, most))
    if contents.is_sorted:
        values = values.sort()[0]
    for extra in contents.extras:
        values[torch.rand(count, generator=source) < chance.choice((0, 0.2, 0.5))] = int(extra)
    return values.view(shape)


def _draw_mask(shape: Shape, source: Any, chance: random.Random) -> Any:
    """Where it is set."""
    mask = torch.rand(shape, generator=source) < chance.choice((0.1, 0.5, 0.9))
    if shape and chance.random() < 0.3:
        mask |= torch.rand(*shape[:-1], 1, generator=source) < 0.3
    return mask


def draw(contents: Contents, like: Any, call: Call, shape: Shape, dtype: Any, seed: int) -> Any:
    """Ordinary values, of the size of the example `like`. Raises ValueError if there are none."""
    source, chance, kind = torch.Generator().manual_seed(seed), random.Random(seed), contents.kind
    if kind == Kind.CONSTANT:
        return like.to(dtype)
    if kind == Kind.MASK:
        return _draw_mask(shape, source, chance) ^ (chance.random() < 0.5)
    if kind == Kind.ADDED_MASK:
        lowest = torch.finfo(dtype).min
        fill = (
            contents.extras[0]
            if contents.extras[0] == -math.inf
            else max(contents.extras[0], lowest)
        )
        fill = chance.choice((fill, fill, lowest))
        return torch.zeros(shape, dtype=dtype).masked_fill_(_draw_mask(shape, source, chance), fill)
    if kind in (Kind.OFFSETS, Kind.SIZES):
        parts = shape[0] - (kind == Kind.OFFSETS)
        if parts < 1:
            raise ValueError("there must be a part")
        cuts = torch.tensor(_cuts(contents.limit(call), parts, chance), dtype=dtype)
        return cuts if kind == Kind.OFFSETS else cuts.diff()
    if kind not in (Kind.VALUES, Kind.POSITIVE):
        return _draw_integers(contents, call, shape, source, chance).to(dtype)
    mean, deviation = moments(like)
    wide = torch.promote_types(dtype, torch.float32)
    if kind == Kind.POSITIVE:
        top = float(like.max()) or 1.0
        return torch.empty(shape, dtype=wide).uniform_(top / 16, top, generator=source).to(dtype)
    return torch.randn(shape, generator=source, dtype=wide).mul_(deviation).add_(mean).to(dtype)


def moments(tensor: Any) -> tuple[float, float]:
    """The mean and deviation of its first elements. A constant, such as a new weight, gets one."""
    values = tensor.flatten()[:4096].real.double()
    values = values[values.abs() < 2.0**40]
    mean = float(values.mean()) if len(values) else 0.0
    deviation = float(values.std(correction=0)) if len(values) else 0.0
    return mean, deviation or abs(mean) / 2 or 0.5


def admits(contents: Contents, like: Any, call: Call, tensor: Any) -> bool:
    """Whether these are values that `draw` could have meant. Shrinking tries others."""
    kind = contents.kind
    if kind == Kind.CONSTANT:
        return bool(torch.equal(tensor, like.to(tensor.dtype)))
    if kind == Kind.ADDED_MASK:
        return bool(((tensor == 0) | (tensor <= _MASKED_BELOW * 0.99)).all())
    values: Sequence[int] = tensor.flatten().tolist()
    if kind == Kind.OFFSETS:
        rises = all(a <= b for a, b in itertools.pairwise(values))
        return len(values) > 1 and rises and values[0] == 0 and values[-1] == contents.limit(call)
    if kind == Kind.SIZES:
        return min(values, default=-1) >= 0 and sum(values) == contents.limit(call)
    most = contents.most
    if kind in (Kind.INDICES, Kind.LENGTHS):
        most = contents.limit(call) - (kind == Kind.INDICES)
    run = tensor.shape[-1] if contents.distinct == "rows" else len(values)
    for start in range(0, len(values), max(run, 1)):
        own = [one for one in values[start : start + run] if one not in contents.extras]
        if own and not contents.least <= min(own) <= max(own) <= most:
            return False
        if (contents.distinct and len(set(own)) < len(own)) or (
            contents.is_sorted and own != sorted(own)
        ):
            return False
    return True
