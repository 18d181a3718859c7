"""Poisons what torch.empty and its kin return to a kernel, and puts a guard band behind it.

PyTorch can fill such memory itself, but only in its deterministic mode, which also changes the
algorithms under test.
"""

import functools
from typing import Any

import torch

from ._devices import Device
from ._native import MemoryKind, library
from ._ops import Function, catalogue
from ._patches import Patches

_FACTORIES = (
    (torch, ("empty", "empty_like", "empty_strided", "empty_permuted")),
    (torch.Tensor, ("new_empty", "new_empty_strided")),
)
# The band is part of the storage, so a tensor may grow into it, and shrink again.
_RESIZING = ("resize_", "resize_as_")
# A whole block of a kernel that stores without a mask lands in it.
_BAND = 16384
# Guarded tensors live until the call ends, so a loop that makes many must not keep them all.
_MOST_GUARDED = 16
_MOST_GUARDED_BYTES = 1 << 26


class Poisoner:
    def __init__(self, patches: Patches) -> None:
        self._device: Device | None = None
        self._guarded: list[tuple[Any, ...]] = []
        self._words = {
            dtype: library().opcert_py_poison_word(number)
            for dtype, number in catalogue().dtype_number.items()
        }
        for owner, names in _FACTORIES:
            for name in names:
                patches.wrap(owner, name, self._poisoning)
        for name in _RESIZING:
            patches.wrap(torch.Tensor, name, self._unguarding)

    def begin(self, device: Device) -> None:
        self._device = device

    def end(self) -> str | None:
        """Says so if the kernel wrote past the end of memory that it asked for."""
        device, self._device = self._device, None
        if not self._guarded or device is None:
            return None
        guarded, self._guarded = self._guarded, []
        for tensor, storage, state, begin, word, name in guarded:
            # A tensor that was resized may use its band.
            if state != (tensor.shape, storage.nbytes()):
                continue
            if count := device.changed(storage, begin, _BAND, word):
                return (
                    f"wrote {count} byte{'s' * (count != 1)} past the end of a tensor of shape "
                    f"{list(tensor.shape)} from {name}"
                )
        return None

    def _unguarding(self, method: Function) -> Function:
        is_compiling = torch.compiler.is_compiling

        @functools.wraps(method)
        def unguarding(tensor: Any, *arguments: Any, **keywords: Any) -> Any:
            if not is_compiling() and self._guarded:
                base = tensor if tensor._base is None else tensor._base
                self._guarded = [one for one in self._guarded if one[0] is not base]
            return method(tensor, *arguments, **keywords)

        return unguarding

    def _poisoning(self, factory: Function) -> Function:
        is_compiling = torch.compiler.is_compiling

        @functools.wraps(factory)
        def poisoning(*arguments: Any, **keywords: Any) -> Any:
            tensor = factory(*arguments, **keywords)
            if not is_compiling() and self._device is not None and "out" not in keywords:
                self._poison(self._device, tensor, factory.__name__)
            return tensor

        # TorchScript knows its builtins by identity, and would try to compile the wrapper.
        torch.jit._builtins._register_builtin(poisoning, f"aten::{factory.__name__}")
        return poisoning

    def _poison(self, device: Device, tensor: Any, name: str) -> None:
        plain = type(tensor) is torch.Tensor and tensor.layout == torch.strided
        if not plain or not device.holds(tensor) or tensor.dtype not in self._words:
            return
        try:
            storage = tensor.untyped_storage()
        except NotImplementedError:
            return  # inside vmap
        size, word = storage.nbytes(), self._words[tensor.dtype]
        if size == 0:
            return
        room = _MOST_GUARDED if size <= _MOST_GUARDED_BYTES else 1
        if len(self._guarded) < room and device.memory_kind != MemoryKind.OWN:
            # Emptied first, so that nothing is copied.
            storage.resize_(0)
            storage.resize_(size + _BAND + size % 2)
            state = (tensor.shape, storage.nbytes())
            self._guarded.append((tensor, storage, state, size, word, name))
        device.fill(storage, word)
