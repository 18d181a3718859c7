"""Tells whether a call ran the backend's own code, or fell back to PyTorch or to the CPU."""

import functools

import torch

from ._aten import operators_of, stems_of
from ._devices import Device
from ._dispatcher import Dispatch, Dispatcher
from ._native import MemoryKind, NoteKind
from ._ops import Op

NATIVE, FALLBACK, UNKNOWN = NoteKind.NATIVE, NoteKind.FALLBACK, NoteKind.UNKNOWN_ORIGIN

# The operators that move data between devices, and which of their arguments they move.
_COPIED_ARGUMENT = {"aten::_to_copy": 0, "aten::copy_": 1, "aten::copy": 1}


class Watcher:
    """Observes the operators of one call."""

    def __init__(self, op: Op, device: Device, dispatcher: Dispatcher, dispatched: bool) -> None:
        """`dispatched`: the call is of PyTorch's function, to reach a registered kernel."""
        self._op = op
        self._stems = stems_of(op)
        self._device = device
        self._dispatcher = dispatcher
        self._dispatched = dispatched
        self._fell_back = False

    def see(self, dispatch: Dispatch) -> None:
        if self._dispatched and (dispatch.overridden or not self._dispatcher.in_override):
            return
        if dispatch.operator.stem in self._stems or self._moves_to_cpu(dispatch):
            self._fell_back = True

    def origin(self, launched: bool) -> NoteKind:
        """After the call. `launched` says that it launched a Triton kernel."""
        if self._fell_back:
            return FALLBACK
        if not self._dispatched:
            return NATIVE if launched or self._dispatcher.custom_op_ran else UNKNOWN
        if launched or self._dispatcher.overrides_run:
            return NATIVE
        # A kernel that was registered from C++ cannot be seen to run.
        key = self._device.dispatch_key
        return UNKNOWN if any(one.is_shadowed(key) for one in operators_of(self._op)) else FALLBACK

    def _moves_to_cpu(self, dispatch: Dispatch) -> bool:
        copied = _COPIED_ARGUMENT.get(dispatch.operator.name.partition(".")[0])
        if copied is None or self._device.memory_kind == MemoryKind.HOST:
            return False
        source, target = dispatch.arguments[copied], dispatch.result
        if not isinstance(source, torch.Tensor) or not isinstance(target, torch.Tensor):
            return False
        return bool(target.is_cpu and self._device.holds(source) and target.numel() > 1)


@functools.cache
def origin_on_device(op: Op, device: Device) -> NoteKind:
    """For PyTorch's own function."""
    if device.memory_kind != MemoryKind.OWN:
        return NATIVE
    has = torch._C._dispatch_has_kernel_for_dispatch_key
    names = [operator.name for operator in operators_of(op)]
    if any(has(name, device.dispatch_key) for name in names):
        return NATIVE
    # An op without a kernel of its own on the CPU is made of others, whose origins may differ.
    return FALLBACK if any(has(name, "CPU") for name in names) else UNKNOWN
