"""Answers the harness's calls with Python kernels."""

import ctypes
import json
import os
import traceback
from collections.abc import Callable
from typing import Any

import torch

from . import _native
from ._binding import Kernel, Unsupported
from ._clock import Clock
from ._compilers import Compilers
from ._devices import Device
from ._dispatcher import dispatcher
from ._domain import parse_domain
from ._kernels import Kernels, OwnOp
from ._native import Form, NoteKind, SetupError, Status, encode, library
from ._ops import catalogue
from ._origin import Watcher, origin_on_device
from ._patches import Patches
from ._poison import Poisoner
from ._results import Fault, Results, metadata_change
from ._triton import TritonHooks

_NO_FILES = ctypes.create_string_buffer(1)


class Hooks:
    """All that is patched into PyTorch and Triton. Made before the user's code is imported."""

    def __init__(self, patches: Patches) -> None:
        self.call: int | None = None
        self._patches = patches
        dispatcher().hook(patches)
        self.clock = Clock(self._pause)
        self.triton = TritonHooks(patches, self.clock, self._note)
        self._compilers = Compilers(patches, self.clock, self.triton)

    def begin(self, seed: int | None) -> None:
        self._compilers.adapt_imported()
        self.triton.begin(seed)

    def end(self) -> None:
        """Raises SetupError if a hook was missing in something that has been imported."""
        if self._patches.failure is not None:
            raise self._patches.failure

    def _pause(self, paused: bool) -> None:
        if self.call is not None:
            library().opcert_py_pause(self.call, paused)

    def _note(self, kind: NoteKind, text: str) -> None:
        if self.call is not None:
            library().opcert_py_note(self.call, kind, encode(text))


class Backend:
    def __init__(
        self, name: str, device: Device, kernels: Kernels, hooks: Hooks, *, own_ops: bool = False
    ) -> None:
        """`own_ops` says that PyTorch's functions are the device's own, and no fallback."""
        self.in_worker = True  # no terminal reaches it, so a KeyboardInterrupt is a kernel's own
        self.interrupt: KeyboardInterrupt | None = None
        self.shortfall: Callable[[OwnOp], str] = _shortfall  # asked after calls on random data
        self._device = device
        self._kernels = kernels
        self._hooks = hooks
        self._own_ops = own_ops
        self._poisoner = Poisoner(device)
        self._results = Results(device)
        self._library = library()
        self._parse = json.JSONDecoder().raw_decode
        place = device.describe()
        if kernels.helpers:
            place += f"; taken for helpers, by their signatures: {', '.join(kernels.helpers)}"
        if kernels.remark:
            place += f"; {kernels.remark}"
        self._text = ctypes.create_string_buffer(1)
        own = [self._table_of(name, op) for name, op in kernels.own.items()]
        self._own_tables = (_native.OpTable * len(own))(*own)
        self.table = _native.Table(
            name=encode(name),
            version=encode(f"with PyTorch {torch.__version__}"),
            device=encode(place),
            memory_kind=device.memory_kind,
            memory=None if device.memory is None else ctypes.pointer(device.memory),
            supports=_native.Supports(self._supports),
            run=_native.Run(self._run),
            ops=ctypes.addressof(self._own_tables),
            new_files=_native.NewFiles(lambda: ctypes.addressof(_NO_FILES)),
            op_count=len(own),
            has_only_own_ops=kernels.has_only_own_ops,
        )

    def _table_of(self, name: str, op: OwnOp) -> _native.OpTable:
        def shortfall() -> int:
            self._text = ctypes.create_string_buffer(encode(self.shortfall(op)))
            return ctypes.addressof(self._text)

        has_plan = name not in self._kernels.unplanned
        return _native.OpTable(
            encode(name), ctypes.pointer(op.table), has_plan, _native.Shortfall(shortfall)
        )

    def stop(self, interrupt: KeyboardInterrupt) -> None:
        """Makes every later call end the run."""
        self.interrupt = interrupt

    def _supports(self, op: bytes, domain: Any) -> bool:
        name = op.decode()
        if name not in self._kernels.by_op:
            return False
        domain[0] = self._kernels.domains.get(name) or parse_domain({}, name)
        domain[0].forms = sum(1 << form for form in self._kernels.by_op[name])
        if not domain[0].dtypes:
            domain[0].dtypes = self._unnamed_dtypes(name)
        return True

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

    # Nothing may be raised from here: ctypes would print it and return an arbitrary status.
    def _run(self, call: int, message: bytes) -> int:
        self._hooks.call = call
        try:
            if self.interrupt is not None:
                raise self.interrupt
            return self._answer(call, *self._parse(message.decode())[0])
        except Fault as fault:
            self._library.opcert_py_reject(call, fault.kind.encode(), encode(str(fault)))
            return Status.OK
        except SetupError as error:
            return self._status(call, Status.SETUP_ERROR, str(error))
        except KeyboardInterrupt as interrupt:
            self.interrupt = interrupt
            return self._status(call, Status.SETUP_ERROR, "interrupted")
        except BaseException as error:
            return self._status(call, Status.FAILED, _describe(error))
        finally:
            self._hooks.call = self._hooks.triton.seed = None

    def _status(self, call: int, status: Status, message: str) -> Status:
        self._library.opcert_py_message(call, encode(message))
        return status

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
        device.enter(stream)
        with device.building():
            values, tensors = self._operands(inputs + outs)
        keywords = kernel.op.arguments(values[: len(inputs)], attrs)
        try:
            binding = kernel.binding(tuple(keywords))
        except Unsupported as error:
            return self._status(call, Status.UNSUPPORTED, str(error))
        except SetupError:
            if owed is None:
                return Status.REFUSED
            raise
        arguments = kernel.arrange(binding, keywords, values[len(inputs) :])
        if binding.spelling:
            self._library.opcert_py_note(call, NoteKind.SPELLING, binding.spelling)

        def invoke() -> Any:
            return kernel.function(*arguments, **keywords)

        if timed:
            # As a user's program runs it: nothing is poisoned, and Triton tunes itself.
            hooks.begin(None)
        if self._own_ops or timed:
            try:
                returned = invoke()
            except Exception as error:
                # Each device takes only some shapes and layouts of a function that is private.
                partial = self._own_ops and kernel.op.torch_path.startswith("torch._")
                return self._refusal(call, error, owed is not None, partial)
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
                _check_metadata(
                    kernel, values, len(inputs), zip(tensors, before, after, strict=True)
                )
        if owed is not None:
            if origin is not None:
                self._library.opcert_py_note(call, origin, b"")
            self._results.deliver(call, returned, owed, tensors)
            if not self._own_ops and any(owed) and not device.reuses_results():
                self._results.check_fresh(returned, tensors)
        return Status.OK

    def _operands(self, described: list[Any]) -> tuple[list[Any], list[Any]]:
        """Every operand's value, and the distinct tensors. Equal views are one object."""
        device = self._device
        values, tensors = [], []
        storages: dict[tuple[int, int], tuple[Any, list[Any], Any]] = {}
        for operand in described:
            if type(operand) is not list:
                is_complex = type(operand) is dict
                values.append(complex(operand["re"], operand["im"]) if is_complex else operand)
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

    def _refusal(
        self, call: int, error: BaseException, valid: bool, partial: bool = False
    ) -> Status:
        if isinstance(error, KeyboardInterrupt) and not self.in_worker:
            raise error
        if not valid:
            return Status.REFUSED
        if isinstance(error, Fault | SetupError):
            raise error
        lacks_memory = isinstance(error, MemoryError | torch.cuda.OutOfMemoryError)
        if lacks_memory or "can't allocate memory" in _text(error):
            self._library.opcert_py_no_room(call, b"the kernel ran out of memory")
        elif isinstance(error, NotImplementedError) or (partial and _is_complaint(error)):
            return self._status(call, Status.UNSUPPORTED, _text(error).partition("\n")[0][:200])
        return self._status(call, Status.REFUSED, _describe(error))


def _shortfall(op: OwnOp) -> str:
    if op.error is not None:
        return f"opcert itself failed: {op.error!r}"
    return op.ledger.shortfall() or ""


def _check_metadata(kernel: Kernel, values: list[Any], input_count: int, states: Any) -> None:
    targets = values[:1] if kernel.form == Form.INPLACE else values[input_count:]
    for tensor, before, after in states:
        if (change := metadata_change(before, after)) is None:
            continue
        resized, words = change
        if any(tensor is target for target in targets):
            name = "its input" if kernel.form == Form.INPLACE else "out"
            kind = "wrong_shape" if resized else "unwritten_output"
            raise Fault(kind, words.format(name) + ", where it should write through the view")
        position = next(at for at, value in enumerate(values) if value is tensor)
        raise Fault("input_modified", words.format(f"input {position}"))


def _is_complaint(error: BaseException) -> bool:
    """Whether PyTorch turned the arguments down, as against failing on them."""
    text = _text(error)
    failed = "INTERNAL ASSERT" in text or ("CUDA error" in text and "NOT_SUPPORTED" not in text)
    return type(error) in (RuntimeError, ValueError) and not failed


def _text(error: BaseException) -> str:
    try:
        return str(error).strip()
    except Exception:
        return ""


def _describe(error: BaseException) -> str:
    """The exception, and the last line of the user's code that it passed."""
    text = _text(error)
    words = f"{type(error).__name__}: {text}" if text else type(error).__name__
    ours = (os.path.dirname(__file__) + os.sep, os.path.dirname(torch.__file__) + os.sep)
    places = [
        f"{os.path.basename(frame.f_code.co_filename)}:{line}"
        for frame, line in traceback.walk_tb(error.__traceback__)
        if not frame.f_code.co_filename.startswith(ours)
    ]
    return f"{words} (at {places[-1]})" if places else words
