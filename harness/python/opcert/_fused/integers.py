"""What an example's integer tensors mean, as far as it and the reference show."""

import itertools
import math
import re
from dataclasses import replace
from typing import Any

import torch

from .._bounds import widened
from .._native import MOST_RANK
from .contents import LENGTH_KINDS, Contents, Kind, Slot, Try, extent_at, slots_of
from .example import Call, Example, Operand, lengths_in, same_values


def _alike(first: list[Any] | None, second: list[Any] | None) -> bool:
    if first is None or second is None:
        return False
    return all(same_values(a, b) for a, b in zip(first, second, strict=True))


def _only_divides(results: list[Any], before: list[Any] | None, level: int) -> bool:
    """Whether a length of `level` gives what one less does, but for the divisor of a mean."""
    if before is None or [one.shape for one in results] != [one.shape for one in before]:
        return False
    new, old = (
        torch.cat([widened(one).real.double().flatten() for one in own])
        for own in (results, before)
    )
    return bool(4 * (new * level - old * (level - 1)).norm() < level * (new - old).norm())


def reads_further(results: list[Any] | None, before: list[Any] | None, level: int) -> bool:
    """From the results for integers that are all `level`, and all one less."""
    if results is None:
        return False
    return not _alike(results, before) and not _only_divides(results, before, level)


def products_of(call: Call, size: int) -> tuple[tuple[Slot, ...], ...]:
    """The pairs of extents with this product."""
    slots = [slot for slot in slots_of(call) if extent_at(call, slot) > 1]
    pairs = itertools.combinations(slots, 2)
    return tuple((a, b) for a, b in pairs if extent_at(call, a) * extent_at(call, b) == size)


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
    """Raises the values until the reference refuses them, or its result stops changing; only the
    largest, if it refuses equal ones."""
    tensor, results = example.operands[at].tensor, {}
    raised = torch.ones_like(tensor, dtype=torch.bool)
    if needs_distinct := attempt(at, torch.full_like(tensor, plain.most)) is None:
        raised = tensor == plain.most

    def at_level(level: int) -> list[Any] | None:
        if level not in results:
            fits = torch.iinfo(tensor.dtype).min <= level <= torch.iinfo(tensor.dtype).max
            results[level] = attempt(at, tensor.masked_fill(raised, level)) if fits else None
        return results[level]

    def is_live(level: int) -> bool:
        return reads_further(at_level(level), at_level(level - 1), level)

    sizes = {n: slots for n, slots in _limits_by_size(example.call, at).items() if n >= plain.most}
    if is_live(2 * max(sizes, default=0) + plain.most + 2):
        return plain
    for size, limits in sizes.items():
        if is_live(size + 1):
            continue
        # The last index of one extent may be another extent, or a product, by chance.
        following = sizes.get(size + 1, ())
        is_last_index = following and len(following[0]) == 1 and at_level(size + 1) is None
        if is_last_index and (len(limits[0]) > 1 or _alike(at_level(size), at_level(-1))):
            continue
        # An id past the end selects nothing, as one before the start does.
        if not plain.extras and is_live(size) and not _alike(at_level(size), at_level(-1)):
            return replace(plain, kind=Kind.LENGTHS, limits=limits, least=min(plain.least, 1))
        if size > plain.most and is_live(size - 1) and (needs_distinct or at_level(0) is not None):
            return replace(plain, kind=Kind.INDICES, limits=limits, least=0)
    return replace(plain, kind=Kind.COUNTS)


def _are_ends(tensor: Any, at: int, attempt: Try) -> bool:
    """Of groups of rows, rather than lengths that rise by chance. Moving the first end by one moves
    one row to another group, and leaves the first row alone."""
    moved = tensor.clone()
    moved[0] -= 1
    row, usual, other = int(moved[0]), attempt(at, tensor), attempt(at, moved)
    for a, b in zip(usual or [], other or [], strict=False):
        if a.shape == b.shape and a.shape[:1] == (int(tensor[-1]),) != tensor.shape:
            changed = (widened(a) != widened(b)).reshape(len(a), -1).any(1)
            return bool(changed.nonzero().flatten().tolist() == [row])
    return False


def _fills_a_copy(example: Example, found: Contents, results: list[Any] | None) -> bool:
    """Whether a result is an operand that these indices point into, with a part of it replaced."""
    targets = {at for slots in found.limits for at, _ in slots if at is not None}
    return any(
        result.shape == operand.shape and 0.1 < (widened(result) == operand).double().mean() < 1
        for operand in (widened(example.operands[at].tensor) for at in targets)
        for result in results or []
    )


def _with_special_values(example: Example, at: int, attempt: Try, found: Contents) -> Contents:
    """Indices get a value for "none" if the reference provides for it, though the example lacks it.

    It refuses an index past the end then, but takes all negative ones alike, or one without
    wrapping it round. PyTorch's losses take -100 unasked, so that one has to be spelled out.
    """
    tensor = example.operands[at].tensor
    if found.kind != Kind.INDICES or found.extras or not tensor.is_signed():
        return found
    limit = math.prod(extent_at(example.call, slot) for slot in found.limits[0])

    def at_both_ends(value: int) -> list[Any] | None:
        if not torch.iinfo(tensor.dtype).min <= value <= torch.iinfo(tensor.dtype).max:
            return None
        changed = tensor.clone(memory_format=torch.contiguous_format)
        changed.view(-1)[:: max(changed.numel() - 1, 1)] = value
        return attempt(at, changed)

    if at_both_ends(limit) is not None:
        return found
    if _alike(at_both_ends(-1), at_both_ends(-limit - 2)):
        return replace(found, extras=(-1,))
    for value in sorted(one for one in example.spelled(int) if one < -MOST_RANK):
        results = at_both_ends(value)
        if results is not None and not _alike(results, at_both_ends(value % limit)):
            return replace(found, extras=(value,))
    return found


def _are_positions(operand: Operand) -> bool:
    """Other integers without a limit, such as zero points, keep a range that a kernel may need."""
    tensor = operand.tensor
    is_named = re.search("(?i)(^|_)(pos|positions?|offsets?|steps?)($|_)", operand.name)
    is_run = tensor.dim() > 0 and tensor.shape[-1] > 2 and (tensor.diff() == 1).all()
    return bool(tensor.itemsize >= 4 and (is_named or is_run))


def integers_of(example: Example, at: int, attempt: Try, writes: bool) -> Contents:
    tensor = example.operands[at].tensor
    if tensor.numel() == 0:
        return Contents(Kind.CONSTANT)
    values = tensor.flatten().long()
    least, most = int(values.min()), int(values.max())
    # One negative value among others stands for "none"; so does one that is also an argument.
    special = {one for one in values.unique().tolist() if one < 0}
    if len(special) > 1 or most < 0:
        return Contents(Kind.BOUNDED, least, most)
    kept = values[values >= 0]
    sizes = _limits_by_size(example.call, at)

    def single(size: int) -> tuple[tuple[Slot, ...], ...]:
        return tuple(one for one in sizes.get(size, ()) if len(one) == 1 and one[0][0] is not None)

    rises = tensor.dim() == 1 and bool((values.diff() >= 0).all())
    if rises and len(values) > 1 and least == 0 and single(most):
        return Contents(Kind.OFFSETS, limits=single(most))
    if rises and least > 0 and single(most) and _are_ends(tensor, at, attempt):
        return Contents(Kind.ENDS, limits=single(most))
    plain = Contents(Kind.BOUNDED, int(kept.min()), most, extras=tuple(special))
    found = _with_special_values(example, at, attempt, _range_of(example, at, attempt, plain))
    room = found.most + 1
    if found.limits:
        room = math.prod(extent_at(example.call, slot) for slot in found.limits[0])
    if found.kind == Kind.INDICES and room > torch.iinfo(tensor.dtype).max:
        # Every value of the type works, so an extent of that size is no limit of theirs.
        return Contents(Kind.BOUNDED, min(least, 0), found.most)
    may_be_sizes = tensor.dim() == 1 and len(values) > 1 and not special and most > 1
    if found.kind != Kind.INDICES and may_be_sizes and (total := single(int(values.sum()))):
        return Contents(Kind.SIZES, limits=total)
    if found.kind == Kind.BOUNDED and _are_positions(example.operands[at]):
        return Contents(Kind.POSITIONS, min(least, 0), most)
    if found.kind == Kind.BOUNDED or (
        found.kind == Kind.COUNTS and (most <= 1 or tensor.itemsize == 1)
    ):
        return Contents(Kind.BOUNDED, least, most)
    if found.kind == Kind.LENGTHS:
        return found
    writes = writes or _fills_a_copy(example, found, attempt(at, tensor))
    is_distinct = len(kept.unique()) == len(kept)
    rows = tensor.sort(-1)[0] if tensor.dim() > 1 and tensor.shape[-1] > 1 else None
    if is_distinct and writes and room < len(values):
        return Contents(Kind.CONSTANT)
    if is_distinct and writes:
        return replace(found, distinct="all")
    if (
        rows is not None
        and room >= rows.shape[-1]
        and bool(((rows.diff() > 0) | (rows[..., 1:] < 0)).all())
    ):
        return replace(found, distinct="rows")
    return replace(found, is_sorted=rises and not is_distinct and len(values) > 5 and not special)


def with_said_extra(example: Example, found: Contents) -> Contents:
    """An argument such as `ignore_index` says which value stands for "none"."""
    for at, number in enumerate(example.call.numbers):
        is_named = re.search("(?i)ignore|pad|idx|index|id$|label", example.number_names[at])
        is_said = is_named and type(number) is int and found.extras == (number,)
        if is_said and found.kind == Kind.INDICES and not found.distinct:
            return replace(found, extra_of=at)
    return found


def relate_lengths(example: Example, found: list[Contents]) -> None:
    """Several tensors of lengths may depend on each other, as those of queries and of keys do."""
    related = [at for at, one in enumerate(found) if one.kind in (*LENGTH_KINDS, Kind.COUNTS)]
    lengths = {
        at: lengths_in(example.operands[at].tensor, found[at].kind == Kind.OFFSETS)
        for at in related
    }
    longest = {at: int(own.max()) for at, own in lengths.items()}
    stays = len(related) > 1 and any(found[at].kind == Kind.COUNTS for at in related)
    for place, number in enumerate(example.call.numbers if related else ()):
        name = example.number_names[place].lower()
        equal = [at for at in related if type(number) is int and longest[at] == number]
        is_bound = "max" in name and ("len" in name or "seq" in name) and type(number) is int
        is_bound |= (
            bool(equal) and number > 1 and any(word in name for word in ("max", "long", "len"))
        )
        below = [at for at in related if is_bound and longest[at] <= number]
        if (
            is_bound
            and below
            and not any((None, place) in own for one in found for own in one.limits)
        ):
            chosen = [(at, found[at].kind == Kind.OFFSETS) for at in equal or below]
            example.longest[place] = tuple(chosen)
        else:
            stays |= bool(equal) and number > 1
    if len(related) > 1:
        are_ragged = all(found[at].kind != Kind.LENGTHS for at in related)
        for at in related[are_ragged:]:
            found[at] = replace(found[at], least=int(lengths[at].min() > 0))
    for earlier, at in itertools.combinations(related, 2):
        if lengths[at].shape == lengths[earlier].shape and (lengths[at] >= lengths[earlier]).all():
            stays |= bool(found[at].covers)
            found[at] = replace(found[at], covers=example.operands[earlier].label)
            if are_ragged:  # those of keys may be empty where those of queries are
                found[at] = replace(found[at], least=0)
        elif lengths[at].shape == lengths[earlier].shape:
            stays |= are_ragged and bool((lengths[at] <= lengths[earlier]).all())
    if stays:
        example.longest.clear()
        for at in related:
            ends = found[at].limits if found[at].kind in (Kind.OFFSETS, Kind.SIZES) else ()
            found[at] = Contents(Kind.CONSTANT, limits=ends)
