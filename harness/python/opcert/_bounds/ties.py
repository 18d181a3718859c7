"""Decides the ties of values that were only moved, clamped, or scaled by powers of two.

No order or approximation changes such a value, so a kernel that rounds it or compares it has no
choice. Nor has it for the binary logarithm of such a value, or of its share of a format's largest,
where that is a whole number. Its estimate keeps the usual errors for all other uses, where
factors may be merged.
"""

import weakref
from typing import Any

import torch

from .model import ErrorModel, Estimate, radius
from .shadows import Shadows, in_backward

STEPS = frozenset(
    ("round", "floor", "ceil", "trunc", "lt", "le", "gt", "ge", "eq", "ne", "bucketize")
)

_KEEPS_VALUES = frozenset(
    (
        *("_to_copy", "clone", "cat", "stack", "constant_pad_nd", "repeat", "index_select"),
        *("abs", "neg", "clamp", "clamp_min", "clamp_max", "nan_to_num", "where", "masked_fill"),
        *("amax", "amin", "max", "min", "maximum", "minimum"),
        *("ones", "ones_like", "full", "full_like", "scalar_tensor"),
    )
)
# An estimate that is wider, relative to its value, stems from an earlier step that is in doubt.
_WIDEST = 2.0**-12
# Below it, an operand may have been subnormal.
_LEAST = 2.0**-60


class Ties:
    def __init__(self, model: ErrorModel, shadows: Shadows) -> None:
        self._model, self._shadows = model, shadows
        self._rounded: weakref.WeakSet[Any] = weakref.WeakSet()  # the storages of all other values
        self._shares: weakref.WeakSet[Any] = weakref.WeakSet()  # of those, exact ones over a number
        self._logarithms: weakref.WeakSet[Any] = weakref.WeakSet()

    def note(self, name: str, args: Any, operands: list[Any], results: list[Any]) -> None:
        """After each op, once its results have their estimates."""
        for result in results:
            if name in STEPS or not result.is_floating_point():
                is_exact = not self._shadows.has(result)
            else:
                is_exact = self._is_power_of_two(name, args) or (
                    all(map(self._is_exact, operands)) and self._keeps_digits(name, args)
                )
            if not is_exact:
                self._rounded.add(result.untyped_storage())
                self._note_exponent(name, args, operands, result.untyped_storage())

    def _note_exponent(self, name: str, args: Any, operands: list[Any], storage: Any) -> None:
        if len(operands) != 1 or operands[0] is not args[0]:
            return
        is_share = operands[0].untyped_storage() in self._shares
        if name == "log2" and (is_share or self._is_exact(args[0])):
            self._logarithms.add(storage)
        elif name == "div" and self._is_exact(args[0]):
            # A product with the reciprocal must give the power of two as well.
            divisor = torch.tensor(args[1], dtype=torch.float32)
            if divisor * (1 / divisor) == 1:
                self._shares.add(storage)
        elif is_share and name in _KEEPS_VALUES:
            self._shares.add(storage)

    def note_copy(self, target: Any, source: Any) -> None:
        self._shares.discard(target.untyped_storage())
        self._logarithms.discard(target.untyped_storage())
        if not self._is_exact(source):
            self._rounded.add(target.untyped_storage())

    def read(self, tensor: Any) -> Estimate:
        """As `Shadows.read`, for an op that rounds or compares."""
        estimate = self._shadows.read(tensor)
        if tensor.untyped_storage() in self._logarithms:
            value = estimate[0]
            is_certain = (radius(estimate) <= _WIDEST) & (value.frac() == 0) & (value.abs() < 60)
            return torch.where(is_certain, value, estimate)
        if len(estimate) == 1 or tensor.is_complex() or not self._is_exact(tensor):
            return estimate
        held = self._shadows.held(tensor)
        value, size = held[0], held[0].abs()
        is_certain = (radius(held) <= size * _WIDEST) & (size > _LEAST) & (value == tensor.double())
        if self._model.narrow is not None and (self._model.fast or in_backward()):
            # The kernel may have only a rounded copy.
            is_certain &= value == value.to(self._model.narrow)
        return torch.where(is_certain, value, estimate)

    def _is_exact(self, tensor: Any) -> bool:
        return tensor.untyped_storage() not in self._rounded

    def _values(self, operand: Any) -> Any:
        if isinstance(operand, torch.Tensor):
            return self._shadows.held(operand)[0].real
        return torch.tensor(operand.real, dtype=torch.float64)

    def _is_scale(self, operand: Any) -> bool:
        values = self._values(operand)
        return bool(((values.frexp()[0].abs() == 0.5) | ~values.isfinite()).all())

    def _is_power_of_two(self, name: str, args: Any) -> bool:
        if name == "exp2" or (name == "pow" and (self._values(args[0]) == 2).all()):
            return not self._values(args[-1]).frac().nan_to_num(0).any()
        return False

    def _keeps_digits(self, name: str, args: Any) -> bool:
        if name in ("div", "reciprocal"):
            return self._is_scale(args[-1])
        if name == "ldexp":
            return not args[1].is_floating_point()
        if name != "mul":
            return name in _KEEPS_VALUES
        # A kernel may divide by the reciprocal of the scale, which is the smaller operand.
        sizes = [one.numel() if isinstance(one, torch.Tensor) else 0 for one in args]
        return all(
            self._is_scale(x) for x, size in zip(args, sizes, strict=True) if size == min(sizes)
        )
