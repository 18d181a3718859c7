"""The kinds of values that an operand may hold, and their form in a signature."""

import enum
import functools
import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import torch

from .._bounds import widened
from .._ops import catalogue
from .example import Call, Example
from .signature import Input, Meaning, Structure

# An operand and one of its dims, from the back; or None and a plain number.
Slot = tuple[int | None, int]
# The reference's results for the example with one operand replaced; None if it refuses.
Try = Callable[[int, Any], list[Any] | None]

MASKED_BELOW = -1e4
# Past the whole numbers that f16 holds. Further on, the limits of an angle would say little.
FAR_POSITION = 5000


class Kind(enum.Enum):
    VALUES = "values"
    POSITIVE = "positive values"
    NEGATIVE = "negative values"  # the reference refuses others, as for the logarithm of a decay
    MASK = "mask"
    ADDED_MASK = "added mask"  # zeros, and a value that is far below any score
    BOUNDED = "bounded"  # data, from the least to the most
    POSITIONS = "positions"  # likewise, but also far beyond the most
    INDICES = "indices"  # below the limit
    LENGTHS = "lengths"  # up to the limit
    OFFSETS = "offsets"  # rising from 0 to the limit
    ENDS = "ends"  # rising to the limit
    SIZES = "sizes"  # that add up to the limit
    COUNTS = "counts"  # in the example's range, with a limit that is not known
    CONSTANT = "constant"


@dataclass(frozen=True)
class Contents:
    kind: Kind
    least: Any = 0
    most: Any = 0
    # The limit is the least of these products. The example does not tell equal extents apart.
    limits: tuple[tuple[Slot, ...], ...] = ()
    extras: tuple[float, ...] = ()  # special values, such as a label of -100
    extra_of: int | None = None  # the plain number that says the one special value
    distinct: str = ""  # "all", or "rows"
    is_sorted: bool = False
    covers: str = ""  # the operand of earlier lengths that these are at least as long as

    @property
    def has_structure(self) -> bool:
        return self.kind in (Kind.INDICES, Kind.COUNTS, Kind.ENDS, *LENGTH_KINDS)


LENGTH_KINDS = (Kind.LENGTHS, Kind.OFFSETS, Kind.SIZES)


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


def floats_of(example: Example, at: int, attempt: Try | None) -> Contents:
    """Without a reference to try, values that are not negative stay so."""
    operand = example.operands[at]
    tensor = widened(operand.tensor)
    if operand.is_buffer:
        return Contents(Kind.CONSTANT)
    if tensor.is_complex() or tensor.numel() == 0:
        return Contents(Kind.VALUES)
    masked = tensor <= MASKED_BELOW
    if masked.any() and (masked | (tensor == 0)).all() and operand.tensor.itemsize > 1:
        return Contents(Kind.ADDED_MASK, extras=(float(tensor[masked].max()),))
    is_negative = (tensor <= 0).all() and tensor.any()
    if attempt and is_negative and attempt(at, (-tensor).to(operand.tensor.dtype)) is None:
        return Contents(Kind.NEGATIVE, float(tensor.nan_to_num(0, 0, 0).min().clamp(max=-1e-3)))
    if not (tensor >= 0).all():
        return Contents(Kind.VALUES)
    if attempt is None:
        return Contents(Kind.BOUNDED, float(tensor.min()), float(tensor.max()))
    if torch.finfo(operand.tensor.dtype).min > 0:
        return Contents(Kind.POSITIVE)
    usual, negated = attempt(at, operand.tensor), attempt(at, (-tensor).to(operand.tensor.dtype))
    if negated is None or any(
        bool((widened(a).isnan() & ~widened(b).isnan()).any())
        for a, b in zip(negated, usual or [], strict=False)
    ):
        return Contents(Kind.POSITIVE)
    return Contents(Kind.VALUES)


def moments(tensor: Any) -> tuple[float, float]:
    """The mean and deviation of its first elements. A constant, such as a new weight, gets one."""
    values = widened(tensor).flatten()[:4096].real.double()
    values = values[values.abs() < 2.0**40]
    mean = float(values.mean()) if len(values) else 0.0
    deviation = float(values.std(correction=0)) if len(values) else 0.0
    return mean, deviation or abs(mean) / 2 or 0.5


def structure_of(contents: Contents, text_at: Callable[[Slot], str]) -> Structure:
    kind, least = contents.kind, int(contents.least)
    if not contents.has_structure:
        return Structure(Meaning.MASK if kind == Kind.MASK else Meaning.VALUES)
    products = [
        "*".join(sorted(f"({text_at(slot)})" for slot in slots)) for slots in contents.limits
    ]
    limit = functools.reduce(
        "min({}, {})".format, [*dict.fromkeys(products)] or [str(contents.most + 1)]
    )
    if kind in (Kind.INDICES, Kind.COUNTS):
        extra, distinct = tuple(map(int, contents.extras)), contents.distinct
        if kind == Kind.COUNTS and not (extra or distinct or contents.is_sorted):
            return Structure(Meaning.LENGTHS, str(contents.most), least)
        by_row = distinct == "rows"
        return Structure(
            Meaning.INDICES, limit, 0, bool(distinct), by_row, contents.is_sorted, extra
        )
    return Structure(Meaning[kind.name], limit, least, covers=contents.covers)


def input_of(
    example: Example, at: int, contents: Contents, shape: str, structure: Structure
) -> Input:
    operand, kind, dtype = example.operands[at], contents.kind, example.fixed_dtype(at)
    low, high = contents.least, contents.most
    if kind == Kind.POSITIVE:
        high = float(widened(operand.tensor).max()) or 1.0
        low = high / 64
    elif kind == Kind.NEGATIVE:
        low *= 4
    elif kind == Kind.POSITIONS:
        high = max(high, FAR_POSITION)
    elif kind != Kind.BOUNDED:
        high = 2.0 ** math.ceil(math.log2(2 * math.hypot(*moments(operand.tensor))))
        low = -high
    return Input(
        operand.label,
        shape,
        catalogue().dtype_number[operand.tensor.dtype] if dtype or contents.has_structure else None,
        structure,
        low,
        high,
        bounded=kind in (Kind.BOUNDED, Kind.POSITIONS, Kind.NEGATIVE),
        is_drawn_in_python=kind in (Kind.CONSTANT, Kind.ADDED_MASK),
    )
