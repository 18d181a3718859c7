"""Hands what a kernel returned to the harness, and sees what it did to its operands' metadata."""

import struct
from collections import deque
from typing import Any

import torch

from ._aten import tensors_in
from ._devices import Device
from ._native import library
from ._ops import catalogue

_MOST_HELD_BYTES = 1 << 24
_HELD_CALLS = 8  # a kernel may take turns among a few buffers


class Fault(Exception):
    """A finding that only the Python side can see."""

    def __init__(self, kind: str, message: str) -> None:
        super().__init__(message)
        self.kind = kind


class Results:
    def __init__(self, device: Device) -> None:
        self._device = device
        self._numbers = catalogue().dtype_number
        self._give = library().opcert_py_return
        self._held: deque[dict[int, Any]] = deque(maxlen=_HELD_CALLS)  # results, by address

    def check_fresh(self, returned: Any, operands: list[Any]) -> None:
        """Raises Fault if a delivered result lies where a recent one does, which is still held."""
        identity = self._device.identity
        # One that lies in an operand is for the harness to judge, and cannot be held.
        shared = {identity(operand) for operand in operands}
        results = {
            result.data_ptr(): result
            for result in tensors_in(returned)
            if 0 < result.nbytes <= _MOST_HELD_BYTES and identity(result) not in shared
        }
        reused = any(address in earlier for earlier in self._held for address in results)
        if results:
            self._held.append(results)
        if reused:
            raise Fault("unstable", "the result shares memory with that of an earlier call")

    def deliver(self, call: int, returned: Any, owed: list[bool], operands: list[Any]) -> None:
        """Raises Fault if `returned` is not one tensor for each result that is owed."""
        count = owed.count(True)
        if count == 0:
            return
        if len(owed) == 1:
            return self._deliver(call, 0, returned, "the result", operands)
        several = isinstance(returned, tuple | list)
        if several and len(returned) == len(owed):  # with the operands that it updated
            returned = [one for one, is_owed in zip(returned, owed, strict=True) if is_owed]
        elif count == 1 and not several:
            returned = [returned]
        elif not several or len(returned) != count:
            raise Fault("wrong_shape", f"returned {_kind_of(returned)}, not {count} tensors")
        indices = (index for index, is_owed in enumerate(owed) if is_owed)
        for index, result in zip(indices, returned, strict=True):
            self._deliver(call, index, result, f"result {index}", operands)

    def _deliver(self, call: int, index: int, result: Any, name: str, operands: list[Any]) -> None:
        device = self._device
        if not isinstance(result, torch.Tensor):
            raise Fault("wrong_shape", f"{name} is {_kind_of(result)}, not a tensor")
        if not device.holds(result):
            raise Fault("wrong_shape", f"{name} is on {result.device}, not on {device.device}")
        if result.layout is not torch.strided or result.is_nested:
            layout = "nested" if result.is_nested else str(result.layout).removeprefix("torch.")
            raise Fault("wrong_shape", f"{name} is a {layout} tensor, not a strided one")
        dtype = self._numbers.get(result.dtype)
        if dtype is None:
            raise Fault("wrong_dtype", f"{name} has the dtype {result.dtype}")
        if result.is_conj() or result.is_neg() or result._is_zerotensor():
            # A lazy view of an input stays as it is, so that the harness sees the sharing.
            shared = any(device.identity(result) == device.identity(one) for one in operands)
            result = result if shared else result.clone()
        try:
            base, size, offset = device.locate(result)
        except RuntimeError as error:
            raise Fault("wrong_shape", f"{name} has no memory that can be read: {error}") from None
        shape = result.shape
        view = (base, size, dtype, offset, len(shape), *shape, *result.stride())
        self._give(call, index, struct.pack(f"{len(view)}q", *view))


def _kind_of(value: object) -> str:
    if value is None:
        return "None"
    if isinstance(value, tuple | list):
        return f"a {'tuple' if isinstance(value, tuple) else 'list'} of {len(value)}"
    kind = type(value)
    return f"a {kind.__module__}.{kind.__qualname__}".replace("builtins.", "")


def metadata_change(before: tuple[Any, ...], after: tuple[Any, ...]) -> tuple[bool, str] | None:
    """Of (address, shape, strides, dtype): whether the shape changed, and the change in words.

    None if every element is still where it was.
    """
    address, shape, strides, dtype = before
    if after[1] != shape:
        return True, f"changed the shape of {{}} from {list(shape)} to {list(after[1])}"
    if after[3] != dtype:
        return False, f"changed the dtype of {{}} to {after[3]}"
    if 0 in shape:
        return None
    if after[0] != address:
        return False, "pointed {} at other memory"
    if any(n > 1 and old != new for n, old, new in zip(shape, strides, after[2], strict=True)):
        return False, f"changed the strides of {{}} from {strides} to {after[2]}"
    return None
