"""A domain as a file declares it, turned into an opcert_domain."""

import ctypes
from collections.abc import Iterable, Mapping
from typing import Any

from ._native import MOST_RANK, Domain, Layouts, SetupError, unknown_name
from ._ops import catalogue

_LAYOUTS = {one.name.lower(): one for one in Layouts}
_LIMITS = {"empty": 1, "mixed_dtypes": 2, "invalid_calls": 4, "aliasing": 8, "non_finite": 16}
_SIZES = ("alignment", "inner_multiple", "max_inner", "max_elements", "max_inputs")


def parse_domain(declared: object, place: str, framework: str = "torch") -> Domain:
    if not isinstance(declared, Mapping):
        raise SetupError(f"{place} must be a dict, not {type(declared).__name__}")
    domain = Domain(struct_size=ctypes.sizeof(Domain))
    for key, value in declared.items():
        try:
            _apply(domain, key, value, framework)
        except ValueError as error:
            raise SetupError(f"{place}: {error}") from None
    if framework == "torch":  # which has no negative strides
        domain.layouts = max(domain.layouts, Layouts.NON_NEGATIVE)
    return domain


def _apply(domain: Domain, key: object, value: Any, framework: str) -> None:
    if key == "dtypes":
        domain.dtypes = sum({_dtype_bit(dtype, framework) for dtype in _several(key, value)})
    elif key == "ranks":
        domain.ranks = sum({1 << _whole(key, one, 0, MOST_RANK) for one in _several(key, value)})
    elif key == "layouts":
        if str(value) not in _LAYOUTS:
            raise ValueError(unknown_name("layouts", value, _LAYOUTS))
        domain.layouts = _LAYOUTS[value]
    elif key in _LIMITS:
        if not isinstance(value, bool):
            raise ValueError(f"{key} takes True or False, not {value!r}")
        domain.limits |= 0 if value else _LIMITS[str(key)]
    elif key in _SIZES:
        setattr(domain, str(key), _whole(key, value, 1, 2**63 - 1))
    else:
        raise ValueError(
            unknown_name("key", key, ["dtypes", "ranks", "layouts", *_LIMITS, *_SIZES])
        )


def _several(key: object, value: Any) -> list[Any]:
    items = list(value) if isinstance(value, Iterable) and not isinstance(value, str) else [value]
    if not items:
        raise ValueError(f"{key} is empty")
    return items


def _whole(key: object, value: object, least: int, most: int) -> int:
    if type(value) is not int or not least <= value <= most:
        raise ValueError(f"{key} takes whole numbers from {least} to {most}, not {value!r}")
    return value


def _dtype_bit(dtype: object, framework: str) -> int:
    known = catalogue(framework)
    given = str(getattr(dtype, "__name__", dtype)).removeprefix("torch.")
    for name, one in known.dtype_by_name.items():
        if given in (name, str(one).removeprefix("torch.")):
            return int(known.dtype_bit[one])
    raise ValueError(unknown_name("dtype", dtype, known.dtype_by_name))
