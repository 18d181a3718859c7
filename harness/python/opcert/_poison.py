"""Puts a guard band behind each tensor that a kernel allocates, and poisons those left unset.

PyTorch can fill such memory itself, but only in its deterministic mode, which also changes the
algorithms under test.
"""

import weakref
from dataclasses import dataclass
from typing import Any

import torch

from ._aten import tensors_in
from ._devices import Device
from ._dispatcher import Dispatch
from ._native import library
from ._ops import catalogue

# A whole block of a kernel that stores without a mask lands in it.
_BAND = 16384
# Guarded tensors are held until they are checked, so a loop that makes many must not keep them all.
_BYTES_PER_SWEEP = 1 << 26
# Signalling NaNs, which any arithmetic changes, once one of the variants is added.
_BAND_WORDS = {
    torch.float16: 0xFD50,
    torch.bfloat16: 0xFF90,
    torch.float32: 0xFF90,
    torch.complex64: 0xFF90,
    torch.float64: 0xFFF0,
    torch.complex128: 0xFFF0,
}
# Neighbours' bands differ, or a copy that overruns both of its tensors would leave no trace.
_VARIANTS = 7
_OTHER_POISON = 0xA5A5


@dataclass
class _Guard:
    storage: Any
    begin: int  # of the band, in bytes
    word: int
    shape: Any
    source: str
    tensor: Any  # until the next sweep

    def has_band(self) -> bool:
        """C++ can resize a tensor, and Python a storage, without the dispatcher."""
        if self.storage.nbytes() != self.begin + _BAND:
            return False
        tensor = self.tensor
        if tensor is None or tensor.shape == self.shape:
            return True
        return tensor.untyped_storage() is not self.storage or _reach(tensor) <= self.begin


class Poisoner:
    """Observes a call's operators."""

    def __init__(self, device: Device) -> None:
        self._device = device
        self._call = 0
        self._guards: dict[int, _Guard] = {}
        self._count = 0
        self._bytes_since_sweep = 0
        self._overrun: str | None = None

    def begin(self, call: int) -> None:
        self._call = call

    def see(self, dispatch: Dispatch) -> None:
        operator = dispatch.operator
        for tensor, count in dispatch.grown:
            if (storage := self._storage_of(tensor)) is not None:
                self._grow(tensor, storage, count, dispatch)
        if not operator.allocates:
            return
        for tensor in tensors_in(dispatch.result):
            storage = self._storage_of(tensor)
            if storage is None or storage._cdata in self._guards:
                continue
            # Schemas do not own up to every view.
            if any(self._storage_of(one) is storage for one in tensors_in(dispatch.arguments)):
                continue
            size = storage.nbytes()
            # Otherwise it has no band because it is not new: a library may keep a buffer.
            if dispatch.opaque:
                self._guard(tensor, storage, size, operator.stem, not operator.leaves_values_unset)
            if operator.leaves_values_unset and size > 0:
                self._device.fill(storage, 0, size, self._poison_of(tensor))

    def end(self) -> str | None:
        """Says so if the kernel wrote past the end of memory that it asked for."""
        if not self._count:
            return None
        guards, self._guards = self._guards, {}
        for guard in guards.values():
            self._check(guard)
        overrun, self._overrun = self._overrun, None
        self._count = self._bytes_since_sweep = 0
        return overrun

    def _poison_of(self, tensor: Any) -> int:
        number = catalogue().dtype_number.get(tensor.dtype)
        if number is None:
            return _OTHER_POISON
        return int(library().opcert_py_poison_word(self._call, number))

    def _storage_of(self, tensor: Any) -> Any:
        """None unless it lies in ordinary memory of the device."""
        plain = (
            type(tensor) in (torch.Tensor, torch.nn.Parameter) and tensor.layout == torch.strided
        )
        if not plain or tensor.is_nested or not self._device.holds(tensor):
            return None
        if torch._C._functorch.is_functorch_wrapped_tensor(tensor) or tensor._is_zerotensor():
            return None
        return None if torch._is_functional_tensor(tensor) else tensor.untyped_storage()

    def _grow(self, tensor: Any, storage: Any, old_count: int, dispatch: Dispatch) -> None:
        """The band is part of the storage, so a tensor may have grown into it."""
        guard = self._guards.get(storage._cdata)
        end = _reach(tensor)
        if guard is None and (old_count > 0 or end < storage.nbytes()):
            return  # not of this call, so others may know its address
        begin = 0 if guard is None else guard.begin
        if end > begin:
            self._guard(tensor, storage, end, dispatch.operator.stem, True)
            if dispatch.operator.leaves_values_unset:
                self._device.fill(storage, begin, end - begin, self._poison_of(tensor))

    def _guard(self, tensor: Any, storage: Any, size: int, source: str, keep: bool) -> None:
        device = self._device
        if size == 0 or not storage.resizable() or not device.can_guard():
            return
        self._count += 1
        self._bytes_since_sweep += size + _BAND
        if self._bytes_since_sweep > _BYTES_PER_SWEEP:
            self._sweep()
        if not keep:
            storage.resize_(0)  # so that nothing is copied
        storage.resize_(size + _BAND)
        variant = 1 + self._count % _VARIANTS
        known = _BAND_WORDS.get(tensor.dtype)
        word = known + variant if known else (0xB0 + variant) * 0x0101
        device.fill(storage, size, _BAND, word)
        self._guards[storage._cdata] = _Guard(storage, size, word, tensor.shape, source, tensor)

    def _sweep(self) -> None:
        """Checks every band, and lets go of the storages that the kernel has dropped."""
        guards = [guard for guard in self._guards.values() if guard.has_band()]
        self._guards, self._bytes_since_sweep = {}, 0
        for guard in guards:
            self._check(guard)
            storage = weakref.ref(guard.storage)
            guard.tensor = guard.storage = None
            guard.storage = storage()
            if guard.storage is not None:
                self._guards[guard.storage._cdata] = guard

    def _check(self, guard: _Guard) -> None:
        if self._overrun or not guard.has_band():
            return
        if count := self._device.changed(guard.storage, guard.begin, _BAND, guard.word):
            self._overrun = (
                f"wrote {count} byte{'s' * (count != 1)} past the end of a tensor of shape "
                f"{list(guard.shape)} from {guard.source}"
            )


def _reach(tensor: Any) -> int:
    """The bytes of its storage up to the end of its last element."""
    last = sum((n - 1) * step for n, step in zip(tensor.shape, tensor.stride(), strict=True))
    return int((tensor.storage_offset() + last + 1) * tensor.itemsize) if tensor.numel() else 0
