"""Tells whether a call ran the backend's own code, or fell back to PyTorch or to the CPU."""

import contextlib
import functools
import inspect
import os
from collections import Counter
from collections.abc import Iterable, Iterator
from typing import Any

import torch

from ._binding import Kernel
from ._devices import Device
from ._native import MemoryKind
from ._ops import Function, Op
from ._patches import Patches

NATIVE, FALLBACK, UNKNOWN = b"ran:native", b"ran:fallback", b"ran:unknown"

# Watching a call costs about as much as the call, so on the CPU only a sample is watched, unless
# the run gives verdicts.
_FIRST_WATCHED = 32
_WATCH_EVERY = 16


def _aten_names(op: Op) -> set[str]:
    last = op.torch_path.rpartition(".")[2].removesuffix("_")
    return {name + end for name in (op.name, last) if name for end in ("", "_")}


def _overloads(op: Op) -> Iterable[str]:
    for name in _aten_names(op):
        packet = getattr(torch.ops.aten, name, None)
        for overload in packet.overloads() if packet is not None else ():
            full = f"aten::{name}" if overload == "default" else f"aten::{name}.{overload}"
            if torch._C._dispatch_has_kernel(full):
                yield full


class Watcher(torch.overrides.TorchFunctionMode):  # type: ignore[misc]
    """Sees the PyTorch functions that one call uses."""

    def __init__(self, op: Op, device: Device) -> None:
        super().__init__()
        self.fell_back = False
        self.used_custom_op = False
        self._names = _aten_names(op)
        self._on_cpu = device.memory_kind == MemoryKind.HOST

    def __torch_function__(
        self, function: Any, types: Any, args: Any = (), kwargs: Any = None
    ) -> Any:
        result = function(*args, **(kwargs or {}))
        if torch.compiler.is_compiling():
            return result
        name = getattr(function, "__name__", "")
        home = getattr(function, "__module__", None) or ""
        if home.startswith("torch._ops.") and home != "torch._ops.aten":
            self.used_custom_op = True
        elif name.partition(".")[0] in self._names:
            self.fell_back = True
        elif name in ("cpu", "to") and not self._on_cpu:
            self.fell_back |= result.is_cpu and not args[0].is_cpu and result.numel() > 1
        return result


class Origins:
    def __init__(self, patches: Patches) -> None:
        self._override_ran = False
        self._watcher: Watcher | None = None
        self._watch_all = "OPCERT_WATCH_ALL" in os.environ
        self._calls: Counter[str] = Counter()
        self._by_table: dict[str, bytes] = {}
        patches.wrap(torch.library.Library, "impl", self._registering)

    def watcher(self, kernel: Kernel, device: Device, always: bool) -> Watcher | None:
        """For a call of the user's function."""
        count = self._calls[kernel.name] = self._calls[kernel.name] + 1
        sampled = count <= _FIRST_WATCHED or count % _WATCH_EVERY == 0
        if sampled or always or self._watch_all or device.memory_kind != MemoryKind.HOST:
            return Watcher(kernel.op, device)
        return None

    @contextlib.contextmanager
    def watching(self, watcher: Watcher) -> Iterator[None]:
        self._watcher = watcher
        try:
            with watcher:
                yield
        finally:
            self._watcher = None

    @staticmethod
    def of_function(watcher: Watcher, launched: bool) -> bytes:
        if watcher.fell_back:
            return FALLBACK
        return NATIVE if launched or watcher.used_custom_op else UNKNOWN

    def begin(self) -> None:
        self._override_ran = False

    def of_overrides(self, op: Op, launched: bool) -> bytes:
        """For a call through the dispatcher, after a library has registered its kernels."""
        if launched or self._override_ran:
            return NATIVE
        if op.name not in self._by_table:
            # A kernel that was registered from C++ cannot be seen to run.
            replaced = any("(inactive)" in torch._C._dispatch_dump(one) for one in _overloads(op))
            self._by_table[op.name] = UNKNOWN if replaced else FALLBACK
        return self._by_table[op.name]

    def of_device(self, op: Op, device: Device) -> bytes:
        """For PyTorch's own function on a device."""
        if op.name not in self._by_table:
            self._by_table[op.name] = _from_dispatch_table(op, device)
        return self._by_table[op.name]

    def _registering(self, register: Function) -> Function:
        @functools.wraps(register)
        def impl(library: Any, op_name: Any, fn: Function, *arguments: Any, **keywords: Any) -> Any:
            if fn is not torch.library.fallthrough_kernel:
                if library.ns == "aten" and callable(fn):
                    fn = self._noticed(fn)
                elif inspect.isfunction(fn):
                    fn = self._watched_inside(fn)
            return register(library, op_name, fn, *arguments, **keywords)

        return impl

    def _noticed(self, override: Function) -> Function:
        @functools.wraps(override)
        def noticed(*arguments: Any, **keywords: Any) -> Any:
            self._override_ran = True
            return override(*arguments, **keywords)

        return noticed

    def _watched_inside(self, body: Function) -> Function:
        """PyTorch switches a watcher off while the custom op that it has seen runs."""

        @functools.wraps(body)
        def watched(*arguments: Any, **keywords: Any) -> Any:
            with self._watcher or contextlib.nullcontext():
                return body(*arguments, **keywords)

        return watched


def _from_dispatch_table(op: Op, device: Device) -> bytes:
    if device.memory_kind != MemoryKind.OWN:
        return NATIVE
    has = torch._C._dispatch_has_kernel_for_dispatch_key
    overloads = list(_overloads(op))
    if any(has(one, torch._C._dispatch_key_for_device(device.type)) for one in overloads):
        return NATIVE
    # An op without a kernel of its own on the CPU is made of others, whose origins may differ.
    return FALLBACK if any(has(one, "CPU") for one in overloads) else UNKNOWN
