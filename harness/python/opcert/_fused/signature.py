"""An op's calls as plain data, for the library to draw. It mirrors specs/signature/signature.h."""

import enum
import json
from collections.abc import Sequence
from dataclasses import asdict, dataclass, replace
from typing import Any, NamedTuple

import torch

from .._native import Domain, SetupError, encode, library
from .._ops import catalogue


class Role(enum.IntEnum):
    TILED = 0
    SUMMED = 1
    SMALL = 3
    FIXED = 4


class Meaning(enum.IntEnum):
    VALUES = 0
    MASK = 1
    INDICES = 2
    LENGTHS = 3
    SIZES = 4
    OFFSETS = 5
    ENDS = 6


@dataclass(frozen=True)
class Dim:
    name: str
    role: Role = Role.TILED
    least: int = 0
    most: int | None = None
    multiple_of: int = 1
    typical: tuple[int, ...] = ()


@dataclass(frozen=True)
class Structure:
    kind: Meaning = Meaning.VALUES
    limit: str = ""
    least: int = 0
    distinct: bool = False
    by_row: bool = False
    sorted: bool = False
    extra: tuple[int, ...] = ()
    covers: str = ""


@dataclass(frozen=True)
class Unused:
    dim: int
    lengths: str
    table: str


@dataclass(frozen=True)
class Input:
    name: str
    shape: str
    dtype: int | None  # its number; None for the call's
    structure: Structure = Structure()
    low: float = -2
    high: float = 2
    bounded: bool = False
    unused: Unused | None = None
    is_drawn_in_python: bool = False
    gradient_of: int = -1  # the result, if it is an incoming gradient
    extra_of: str = ""  # the attribute that says its index for "none", if one does


@dataclass(frozen=True)
class Attribute:
    """Unless its choices are numbers of one type, the library knows them as texts, and a call has
    the position of one."""

    name: str
    choices: tuple[Any, ...] = ()
    follows: str = ""
    is_usual: bool = False  # most calls have the first choice, and a finding leaves that out

    @property
    def spelled(self) -> tuple[Any, ...]:
        is_text = any(one is None or isinstance(one, str) for one in self.choices)
        return tuple(map(str, self.choices)) if is_text else self.choices

    def number_of(self, value: Any) -> float:
        """What stands for it, or for its text, in a call."""
        is_text = any(isinstance(one, str) for one in self.spelled)
        return self.spelled.index(str(value)) if is_text else value

    def value_of(self, number: float) -> Any:
        if any(isinstance(one, str) for one in self.spelled):
            return self.choices[int(number)]
        return type(self.choices[0])(number) if self.choices else int(number)

    def admits(self, value: Any) -> bool:
        """Plans and shrinking also move a float a little, though not towards a special one."""
        if self.follows or not self.choices or value in self.choices or value != value:
            return True
        first, *others = self.choices
        if not isinstance(first, float):
            return False
        near = [
            first,
            *(one for one in others if not self.is_usual or one * first > 0 or not first),
        ]
        return bool(min(near) <= value <= max(near))


class Drawn(NamedTuple):
    extents: dict[str, int]
    batch: tuple[int, ...]
    shapes: tuple[tuple[int, ...], ...]
    integers: list[Any]  # by input; None where it has no structure
    following: dict[str, int]  # the attributes that follow dims


def _answer(text: bytes) -> Any:
    answer = json.loads(text.decode(errors="replace"))
    if "error" in answer:
        raise SetupError(f"the signature is not valid: {answer['error']}")
    return answer


@dataclass(frozen=True)
class Signature:
    inputs: tuple[Input, ...]
    dims: tuple[Dim, ...] = ()
    attrs: tuple[Attribute, ...] = ()
    constraints: tuple[str, ...] = ()
    batch_ranks: int = 0x1FF  # a bit for each number of dims that "..." may stand for
    twins: tuple[tuple[str, ...], ...] = ()  # dims that a kernel may need equal
    usual_dims: tuple[str, ...] = ()  # for which it may take only the example's extent
    may_refuse_broadcasts: bool = False

    def to_json(self) -> bytes:
        attrs = tuple(replace(one, choices=one.spelled) for one in self.attrs)
        return encode(json.dumps(asdict(replace(self, attrs=attrs)), ensure_ascii=False))

    def names(self) -> list[str]:
        """Of the dims that its expressions have."""
        return list(_answer(library().opcert_py_dims(self.to_json()))["dims"])

    def draw(self, dtype: Any, domain: Domain | None, seed: int, others: bool = False) -> Drawn:
        """A small call at the typical extents, which the seed leaves alone, or at `others`.

        Raises SetupError if there is none.
        """
        number = catalogue().dtype_number[dtype]
        drawn = _answer(library().opcert_py_draw(self.to_json(), number, domain, seed, others))
        integers = [
            None if own is None else torch.tensor(own, dtype=catalogue().dtypes[kind]).view(shape)
            for kind, shape, own in drawn["inputs"]
        ]
        shapes = tuple(tuple(shape) for _, shape, _ in drawn["inputs"])
        return Drawn(drawn["extents"], tuple(drawn["batch"]), shapes, integers, drawn["following"])


def quoted(name: str) -> str:
    """A dim's name as a part of an expression."""
    return name if name.isascii() and name.isidentifier() else f"`{name}`"


def room_to_cover(inputs: Sequence[Input]) -> list[str]:
    """Constraints that make a limit grow with that of the lengths which it covers. Without them,
    a call in which those are long would hardly ever have valid lengths."""
    structures, constraints = {one.name: one.structure for one in inputs}, []
    for one in inputs:
        own, covered = one.structure, structures.get(one.structure.covers)
        if covered is None or not covered.limit or not own.limit:
            continue
        text = f"({own.limit}) >= ({covered.limit})"
        is_list = not any(mark in one.shape for mark in (",", "...", "?")) and one.shape.strip()
        if own.kind == Meaning.LENGTHS != covered.kind and is_list:
            text += f" or ({own.limit})*({one.shape}) >= 2*({covered.limit})"
        constraints.append(text)
    return constraints
