"""Answers the harness's calls with kernels on PyTorch's tensors."""

import contextlib
import ctypes
import math
from typing import Any

import torch

from ._aten import operators
from ._calls import CurrentCall, PythonBackend, check_metadata, plain_operand
from ._compilers import Compilers
from ._devices import Device
from ._dispatcher import dispatcher
from ._domain import parse_domain
from ._gradients import Gradients
from ._kernels import Kernels
from ._native import Domain, Form, NoteKind, Status, encode
from ._ops import catalogue
from ._origin import Watcher, origin_on_device
from ._patches import Patches
from ._poison import Poisoner
from ._precision import forbid_shortcuts, shortcuts_text
from ._rehearsal import Rehearsal
from ._results import Results
from ._sources import guarded
from ._triton import TritonHooks


class Hooks(CurrentCall):
    """All that is patched into PyTorch and Triton. Made before the user's code is imported."""

    def __init__(self, patches: Patches, seconds: float = math.inf) -> None:
        super().__init__()
        self._patches = patches
        dispatcher().hook(patches)
        forbid_shortcuts(patches)
        self.triton = TritonHooks(patches, self.clock, self.note, seconds)
        self.compilers = Compilers(patches, self.clock, self.triton)

    def begin(self, seed: int | None) -> None:
        self.compilers.adapt_imported()
        self.triton.begin(seed)

    def end(self) -> None:
        """Raises SetupError if a hook was missing in something that has been imported."""
        if self._patches.failure is not None:
            raise self._patches.failure

    def leave(self) -> None:
        self.call = self.triton.seed = None


class Backend(PythonBackend):
    def __init__(
        self, name: str, device: Device, kernels: Kernels, hooks: Hooks, *, own_ops: bool = False
    ) -> None:
        """`own_ops` says that PyTorch's functions are the device's own, and no fallback."""
        version = f"PyTorch {torch.__version__}" + shortcuts_text() * (device.type == "cuda")
        super().__init__(name, kernels, hooks, version, device.describe(), device.memory_kind)
        if device.memory is not None:
            self.table.memory = ctypes.pointer(device.memory)
        self._device = device
        self._hooks = hooks
        self._own_ops = own_ops
        self._poisoner = Poisoner(device)
        self._results = Results(device)
        self._rehearsal = Rehearsal(hooks.triton.variants, hooks.compilers)
        self.table.rehearsal = ctypes.addressof(self._rehearsal.table)
        self._registered = contextlib.ExitStack()
        self._registered_for: str | None = None
        for forms in kernels.by_op.values():
            for kernel in forms.values():
                kernel.place_on(str(device.device))

    def add_gradients(self) -> None:
        self._gradients = Gradients(self._kernels)
        self.table.gradients = ctypes.addressof(self._gradients.table)

    def _domain(self, name: str) -> Domain:
        domain = Domain.from_buffer_copy(self._kernels.domains.get(name) or parse_domain({}, name))
        domain.dtypes = domain.dtypes or self._unnamed_dtypes(name)
        op, bits = catalogue().ops.get(name), catalogue().dtype_bit
        results = bits[torch.float16] | bits[torch.bfloat16] | bits[torch.float32]
        # Whoever names only the factors' dtypes does not mean that all results are in 8 bits.
        if op is not None and op.storage_only and not domain.dtypes & results:
            domain.dtypes |= results * bool(domain.dtypes)
        return domain

    def _unnamed_dtypes(self, name: str) -> int:
        """0 stands for all but the storage dtypes, which a kernel has to ask for."""
        op = catalogue().ops.get(name)
        if op is not None:
            is_torch = self._own_ops and self._device.type in ("cpu", "cuda")
            asked = is_torch or (op.storage_only and name not in self._kernels.dispatched)
            if not asked:
                return 0
            return op.dtypes & sum(catalogue().dtype_bit.values())
        return sum(catalogue().dtype_bit.values())  # a fused op has only its example's dtypes

    def _answer(
        self,
        call: int,
        op: str,
        form: Form,
        seed: int,
        stream: int,
        owed: list[bool] | None,
        inputs: list[Any],
        outs: list[Any],
        attrs: dict[str, Any],
        timed: bool = False,
    ) -> Status:
        device, hooks = self._device, self._hooks
        kernel = self._kernels.by_op[op][form]
        if self._kernels.kernels_for is not None and op != self._registered_for:
            hooks.clock.stopped_for(self._register)(op)
        device.enter(stream)
        with device.building():
            values, tensors = self._operands(inputs + outs)
        count = len(inputs)
        invoke = self._bound(call, kernel, values[:count], values[count:], attrs, owed is not None)
        if self._rehearsal.is_on:
            hooks.begin(seed)
            self._rehearsal.call(invoke)
            return Status.UNSUPPORTED
        if timed:
            # As a user's program runs it: nothing is poisoned, and Triton tunes itself.
            hooks.begin(None)
        if self._own_ops or timed:
            try:
                returned = invoke()
            except Exception as error:
                if self._own_ops and _is_a_limit(kernel.op.torch_path, error):
                    error = NotImplementedError(str(error))
                return self._refusal(call, error, owed is not None)
            origin = None if timed else origin_on_device(kernel.op, device)
        else:
            before = [(device.address(x), x.shape, x.stride(), x.dtype) for x in tensors]
            dispatched = op in self._kernels.dispatched
            if dispatched:
                self._library.opcert_py_note(call, NoteKind.DISPATCHED, b"")
            hooks.begin(seed)
            self._poisoner.begin(call)
            watcher = Watcher(kernel.op, device, dispatcher(), dispatched)
            observers = (self._poisoner, watcher)
            try:
                returned = dispatcher().observed(observers, device.dispatch_key, invoke)
            except BaseException as error:
                return self._refusal(call, error, owed is not None)
            finally:
                if overrun := self._poisoner.end():
                    self._library.opcert_py_reject(call, b"stray_write", encode(overrun))
                hooks.end()
            origin = watcher.origin(hooks.triton.launched)
            if origin == NoteKind.UNKNOWN_ORIGIN:
                origin = self._kernels.origin()
            after = [(device.address(x), x.shape, x.stride(), x.dtype) for x in tensors]
            if after != before:
                check_metadata(kernel, values, count, zip(tensors, before, after, strict=True))
        if owed is not None:
            if origin is not None:
                self._library.opcert_py_note(call, origin, b"")
            self._results.deliver(call, returned, owed, tensors)
            if not self._own_ops and any(owed) and not device.reuses_results():
                self._results.check_fresh(returned, tensors)
        return Status.OK

    def _register(self, op: str) -> None:
        """Has the library register this op's kernels, in place of the last one's."""
        name, kernels_for = op.removesuffix(".grad"), self._kernels.kernels_for

        def exchange() -> None:
            self._registered.close()
            if kernels_for is not None and name in self._kernels.dispatched:
                self._registered.enter_context(kernels_for(name))

        self._registered_for = None
        guarded(f"kernels_for({name!r}) failed", exchange)
        self._registered_for = op
        for operator in operators():
            operator.forget_kernels()

    def _operands(self, described: list[Any]) -> tuple[list[Any], list[Any]]:
        """Every operand's value, and the distinct tensors. Equal views are one object."""
        device = self._device
        values, tensors = [], []
        storages: dict[tuple[int, int], tuple[Any, list[Any], Any]] = {}
        for operand in described:
            if type(operand) is not list:
                values.append(plain_operand(operand))
                continue
            base, size, dtype, offset, shape, strides = operand
            known = storages.get((base, size))
            if known is not None and known[1] == operand:
                values.append(known[2])
                continue
            storage = device.storage(base, size) if known is None else known[0]
            tensor = device.view(storage, dtype, offset, shape, strides)
            storages.setdefault((base, size), (storage, operand, tensor))
            values.append(tensor)
            tensors.append(tensor)
        return values, tensors


def _is_a_limit(torch_path: str, error: Exception) -> bool:
    """Each device takes only some shapes and layouts of a function that PyTorch keeps private."""
    if not torch_path.startswith("torch._") or type(error) not in (RuntimeError, ValueError):
        return False
    text = str(error)
    failures = ("INTERNAL ASSERT", "CUDA error", "can't allocate memory")
    # cuBLAS has no kernel for the call, or no name for a dtype of ROCm's.
    limits = ("NOT_SUPPORTED", "`cublasLtMatmulAlgoGetHeuristic", "Cannot convert ScalarType")
    return any(one in text for one in limits) or not any(one in text for one in failures)
