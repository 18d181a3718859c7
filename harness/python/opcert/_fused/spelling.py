"""The plain values that a function's own code and defaults spell out."""

import inspect
import types
from collections.abc import Iterator
from typing import Any

import torch

from .._ops import Function
from .._signatures import signature_of

_MOST_FUNCTIONS = 32


def _body(function: Any) -> Any:
    if isinstance(function, torch.nn.Module):
        function = function.forward
    function = getattr(function, "func", function)  # of a partial
    return inspect.unwrap(getattr(function, "__func__", function))


def _codes(code: types.CodeType) -> Iterator[types.CodeType]:
    yield code
    for one in code.co_consts:
        if isinstance(one, types.CodeType):
            yield from _codes(one)


def _flat(value: Any) -> Iterator[Any]:
    if type(value) in (tuple, list, set, frozenset, dict):
        for item in value:
            yield from _flat(item) if type(item) is tuple else [item]
    else:
        yield value


def defaults_of(function: Function) -> list[Any]:
    signature = signature_of(function)
    return [one.default for one in signature.parameters.values()] if signature else []


def spelled_by(function: Function) -> list[Any]:
    """Also by the helpers, constants and tables of its module that it names."""
    found, functions = defaults_of(function), [_body(function)]
    for own in functions:
        if not isinstance(own, types.FunctionType):
            continue
        for code in _codes(own.__code__):
            named = [own.__globals__.get(name) for name in code.co_names]
            found += [item for one in (*code.co_consts, *named) for item in _flat(one)]
            for one in named:
                is_helper = isinstance(one, types.FunctionType) and one.__module__ == own.__module__
                if is_helper and one not in functions and len(functions) < _MOST_FUNCTIONS:
                    functions.append(one)
    return found
