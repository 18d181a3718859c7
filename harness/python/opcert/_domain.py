"""A domain as a file declares it, turned into an opcert_domain."""

import ctypes
import functools
from collections.abc import Iterable, Mapping
from typing import Any

from ._native import MOST_RANK, Domain, Layouts, SetupError, unknown_name
from ._ops import catalogue

_LAYOUTS = {one.name.lower(): one for one in Layouts}
# In the order of their bits.
_LIMITS = (
    "empty",
    "mixed_dtypes",
    "invalid_calls",
    "aliasing",
    "non_finite",
    "numbers",
    "broadcasting",
    "subnormals",
)
_SIZES = (
    "alignment",
    "base_alignment",
    "inner_multiple",
    "max_inner",
    "max_elements",
    "max_inputs",
    "ulps",
)
_PRESETS = ("none", "opencl_full", "opencl_relaxed")
_OTHER_KEYS = ("dtypes", "ranks", "layouts", "attributes", "absolute_error", "preset")

# What a domain can say only of an op of the catalogue.
CATALOGUE_KEYS = ("attributes", "subnormals", "ulps", "absolute_error", "preset")

# Copies of a domain point to its text too, and may outlive it.
_kept_text = functools.cache(str.encode)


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
        domain.limits |= 0 if value else 1 << _LIMITS.index(key)
    elif key in _SIZES:
        setattr(domain, str(key), _whole(key, value, 1, 2**63 - 1))
    elif key == "attributes":
        if not isinstance(value, str) or not value.isascii() or "\0" in value:
            raise ValueError(f'{key} takes text such as "alpha = 0..1 | 2", not {value!r}')
        domain.attributes = _kept_text(value)
    elif key == "absolute_error":
        if type(value) not in (int, float):
            raise ValueError(f"{key} takes a number, not {value!r}")
        domain.absolute_error = value
    elif key == "preset":
        if value not in _PRESETS:
            raise ValueError(unknown_name("preset", value, _PRESETS))
        domain.preset = _PRESETS.index(value)
    else:
        raise ValueError(unknown_name("key", key, [*_OTHER_KEYS, *_LIMITS, *_SIZES]))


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


def forbid(domain: Domain, limit: str) -> None:
    domain.limits |= 1 << _LIMITS.index(limit)


def allows(domain: Domain, limit: str) -> bool:
    return not domain.limits & 1 << _LIMITS.index(limit)
