"""Tries the reference on calls near the example."""

import contextlib
import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from typing import Any

import torch

from .._native import SetupError
from .._ops import catalogue
from .contents import Contents, Kind, Slot, extent_at, structure_of
from .example import Call, same_values
from .reference import Reference
from .signature import Input, Signature
from .values import draw

_MOST_WORK = 2e9
_ANY_VALUES = (Kind.VALUES, Kind.POSITIVE)

Group = tuple[Slot, ...]


def size_of(call: Call, slots: Group) -> int:
    return math.prod(extent_at(call, slot) for slot in slots)


class Prober:
    def __init__(self, reference: Reference, work: int) -> None:
        self.example = reference.example
        self.contents: list[Contents] = []
        # For a call and a seed: the operands that have a structure, and None for the others.
        self.integers: Callable[[Call, int], list[Any]] = self._integers
        self._reference = reference
        self._most_work = 64 * work + 2**20
        self._shapes: dict[Call, list[Any] | None] = {}

    def tensors(self, call: Call, seed: int = 0, given: Sequence[Any] | None = None) -> list[Any]:
        """With `given` operands in place of the integers, other values are plain ones."""
        tensors = list(self.integers(call, seed) if given is None else given)
        for at, dtype in enumerate(self.example.dtypes(call)):
            contents, shape, operand = self.contents[at], call.shapes[at], self.example.operands[at]
            if tensors[at] is not None:
                continue
            if given is not None and operand.is_inexact and contents.kind in _ANY_VALUES:
                tensors[at] = torch.full(shape, 0.5, dtype=dtype)
            else:
                tensors[at] = draw(contents, operand.tensor, shape, dtype, seed * 64 + at)
        return self._with_extras(call, tensors)

    def _with_extras(self, call: Call, tensors: list[Any]) -> list[Any]:
        for at, one in enumerate(self.contents):
            if one.extra_of is not None:
                tensors[at] = tensors[at].masked_fill(tensors[at] < 0, call.numbers[one.extra_of])
        return tensors

    @property
    def quantises(self) -> bool:
        return self._reference.quantises

    def samples(self, call: Call) -> Iterator[list[Any]]:
        """Of the example's shapes: its own values, and others."""
        yield self._with_extras(call, self.example.tensors(call))
        with contextlib.suppress(SetupError):
            yield self.tensors(call)

    def _integers(self, call: Call, seed: int) -> list[Any]:
        """Raises SetupError if the extents leave none."""

        def with_least_limit(contents: Contents) -> Contents:
            by_size = sorted(contents.limits, key=lambda slots: size_of(call, slots))
            return replace(contents, limits=tuple(by_size[:1]))

        inputs = {
            at: Input(
                operand.label,
                ", ".join(map(str, call.shapes[at])),
                catalogue().dtype_number[operand.tensor.dtype],
                structure_of(
                    with_least_limit(self.contents[at]), lambda slot: str(extent_at(call, slot))
                ),
            )
            for at, operand in enumerate(self.example.operands)
            if self.contents[at].has_structure
        }
        drawn = (
            Signature((*inputs.values(),)).draw(call.dtype, None, seed).integers if inputs else []
        )
        return [dict(zip(inputs, drawn, strict=True)).get(at) for at in range(len(call.shapes))]

    def results(self, call: Call, tensors: Sequence[Any] | None = None) -> list[Any] | None:
        try:
            tensors = self.tensors(call) if tensors is None else tensors
            return self._reference.plainly(call, tensors, self._most_work)[0]
        except Exception:
            return None

    def whole(self, call: Call, tensors: Sequence[Any]) -> tuple[list[Any], int] | None:
        """The results and gradients, and how many ops they took."""
        try:
            return self._reference.with_gradients(call, tensors, 4 * self._most_work)
        except Exception:
            return None

    def results_of(self, call: Call, operand: int) -> set[int]:
        """Those that change with the values of this operand."""
        try:
            tensors, other = self.tensors(call), self.tensors(call, seed=1)[operand]
        except SetupError:
            return set()
        usual = self.results(call, tensors) or []
        changed = self.results(call, [*tensors[:operand], other, *tensors[operand + 1 :]]) or []
        pairs = enumerate(zip(usual, changed, strict=False))
        return {at for at, pair in pairs if not same_values(*pair)}

    def shapes(self, call: Call) -> list[Any] | None:
        """Of the results; None if the reference refuses the call."""
        if call not in self._shapes:
            results = self.results(call)
            self._shapes[call] = results and [one.shape for one in results]
        return self._shapes[call]

    @property
    def is_spent(self) -> bool:
        return self._reference.spent > _MOST_WORK
