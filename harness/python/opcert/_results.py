"""Hands the tensors that a kernel returned to the harness."""

import struct
from collections import deque
from typing import Any

import torch

from ._aten import tensors_in
from ._calls import Fault, kind_of, owed_results
from ._devices import Device
from ._native import library
from ._ops import catalogue

_MOST_HELD_BYTES = 1 << 24
_HELD_CALLS = 8  # a kernel may take turns among a few buffers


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
        for index, result, name in owed_results(returned, owed):
            self._deliver(call, index, result, name, operands)

    def _deliver(self, call: int, index: int, result: Any, name: str, operands: list[Any]) -> None:
        device = self._device
        if not isinstance(result, torch.Tensor):
            raise Fault("wrong_shape", f"{name} is {kind_of(result)}, not a tensor")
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
