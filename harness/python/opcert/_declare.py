"""The parts of a declared signature: `opcert.check(..., inputs={"x": opcert.tensor("m, n")})`.

A shape is text, such as "tokens, g*r, d", "b+1" or "..., ceil(k/128)". A leading "..." stands for
any number of dims, and a "?" after a dim lets the tensor broadcast there.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any


@dataclass(frozen=True)
class Tensor:
    kind: str  # the function that made it
    shape: str
    dtype: Any
    optional: bool
    requires_grad: bool = False
    low: float | None = None
    high: float | None = None
    unused: "Past | None" = None
    limit: str | int = ""
    least: int = 0
    distinct: bool | str = False
    sorted: bool = False
    extra: Sequence[int] = ()
    covers: str | None = None


@dataclass(frozen=True)
class Past:
    lengths: str
    table: str | None
    dim: int


@dataclass(frozen=True)
class Number:
    low: float
    high: float


@dataclass(frozen=True)
class Choice:
    values: tuple[Any, ...]


@dataclass(frozen=True)
class Extent:
    size: str


@dataclass(frozen=True)
class Longest:
    of: str


@dataclass(frozen=True)
class Dim:
    least: int
    most: int | None
    multiple_of: int
    typical: Sequence[int]


def tensor(
    shape: str,
    dtype: Any = None,
    *,
    low: float | None = None,
    high: float | None = None,
    requires_grad: bool = False,
    optional: bool = False,
    unused: Past | None = None,
) -> Tensor:
    """Any values, or those from `low` to `high`. Without a dtype it takes each of `dtypes`."""
    return Tensor("tensor", shape, dtype, optional, requires_grad, low, high, unused)


def mask(shape: str, dtype: Any = "bool", *, optional: bool = False) -> Tensor:
    """Of bool; or of a floating dtype, to be added to scores: 0 and -inf or the least value."""
    return Tensor("mask", shape, dtype, optional)


def indices(
    shape: str,
    below: str | int,
    dtype: Any = "i64",
    *,
    distinct: bool | str = False,
    sorted: bool = False,
    extra: Sequence[int] = (),
    optional: bool = False,
) -> Tensor:
    """`distinct` is True, or "rows" for each row alone. `extra` values, such as -1, come too."""
    structure: dict[str, Any] = {"distinct": distinct, "sorted": sorted, "extra": extra}
    return Tensor("indices", shape, dtype, optional, limit=below, **structure)


def lengths(
    shape: str,
    most: str | int,
    dtype: Any = "i32",
    *,
    least: int = 0,
    covers: str | None = None,
    optional: bool = False,
) -> Tensor:
    """`covers` names earlier lengths, sizes or offsets that these are at least as long as."""
    return Tensor("lengths", shape, dtype, optional, limit=most, least=least, covers=covers)


def sizes(
    shape: str, total: str | int, dtype: Any = "i32", *, least: int = 0, covers: str | None = None
) -> Tensor:
    """Lengths that add up to `total`."""
    return Tensor("sizes", shape, dtype, False, limit=total, least=least, covers=covers)


def offsets(
    shape: str, end: str | int, dtype: Any = "i32", *, least: int = 0, covers: str | None = None
) -> Tensor:
    """They rise from 0 to `end`. `least` and `covers` are about the lengths between them."""
    return Tensor("offsets", shape, dtype, False, limit=end, least=least, covers=covers)


def past(lengths: str, table: str | None = None, dim: int = 1) -> Past:
    """For `unused`: x[i, j] for j >= lengths[i], with j along `dim`. With a block table, x is a
    cache of pages, and it is each slot that no sequence reaches."""
    return Past(lengths, table, dim)


def number(low: float, high: float) -> Number:
    """A float."""
    return Number(low, high)


def choice(*values: Any) -> Choice:
    """One of these, which may be anything but tensors."""
    return Choice(values)


def extent(size: str) -> Extent:
    """An integer that follows the dims, such as "g*r"."""
    return Extent(size)


def longest(of: str) -> Longest:
    """The integer that is the longest of another input's lengths."""
    return Longest(of)


def dim(
    least: int = 1, most: int | None = None, *, multiple_of: int = 1, typical: Sequence[int] = ()
) -> Dim:
    """For `dims`. `typical` extents are those of models."""
    return Dim(least, most, multiple_of, typical)
