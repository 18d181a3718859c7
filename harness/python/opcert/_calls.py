"""What every Python backend does with the harness's calls, whatever its arrays are."""

import ctypes
import json
import os
import sys
import traceback
from collections.abc import Callable, Iterator
from typing import Any

from . import _native
from ._binding import Kernel, Unsupported
from ._clock import Clock
from ._kernels import Kernels, OwnOp
from ._native import Form, MemoryKind, NoteKind, SetupError, Status, encode, library

_NO_FILES = ctypes.create_string_buffer(1)


class Fault(Exception):
    """A finding that only the Python side can see."""

    def __init__(self, kind: str, message: str) -> None:
        super().__init__(message)
        self.kind = kind


class CurrentCall:
    """For hooks into other libraries, which speak to the harness during a call."""

    def __init__(self) -> None:
        self.call: int | None = None
        self.clock = Clock(self._pause)

    def leave(self) -> None:
        self.call = None

    def note(self, kind: NoteKind, text: str) -> None:
        if self.call is not None:
            library().opcert_py_note(self.call, kind, encode(text))

    def _pause(self, paused: bool) -> None:
        if self.call is not None:
            library().opcert_py_pause(self.call, paused)


class PythonBackend:
    def __init__(
        self,
        name: str,
        kernels: Kernels,
        current: CurrentCall,
        version: str,
        place: str,
        memory_kind: MemoryKind,
    ) -> None:
        self.in_worker = True  # no terminal reaches it, so a KeyboardInterrupt is a kernel's own
        self.interrupt: KeyboardInterrupt | None = None
        self.shortfall: Callable[[OwnOp], str] = _shortfall  # asked after calls on random data
        self._kernels = kernels
        self._current = current
        self._library = library()
        self._parse = json.JSONDecoder().raw_decode
        if kernels.helpers:
            place += f"; taken for helpers, by their signatures: {', '.join(kernels.helpers)}"
        if kernels.remark:
            place += f"; {kernels.remark}"
        self._text = ctypes.create_string_buffer(1)
        own = [self._table_of(name, op) for name, op in kernels.own.items()]
        self._own_tables = (_native.OpTable * len(own))(*own)
        self.table = _native.Table(
            name=encode(name),
            version=encode(f"with {version}"),
            device=encode(place),
            memory_kind=memory_kind,
            supports=_native.Supports(self._supports),
            run=_native.Run(self._run),
            ops=ctypes.addressof(self._own_tables),
            new_files=_native.NewFiles(lambda: ctypes.addressof(_NO_FILES)),
            op_count=len(own),
            has_only_own_ops=kernels.has_only_own_ops,
        )

    def stop(self, interrupt: KeyboardInterrupt) -> None:
        """Makes every later call end the run."""
        self.interrupt = interrupt

    def add_gradients(self) -> None:
        raise SetupError("--grad is for kernels on PyTorch's tensors")

    def _domain(self, name: str) -> _native.Domain:
        raise NotImplementedError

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
        """`owed` says which results are to be returned, and is None for an invalid call."""
        raise NotImplementedError

    def _table_of(self, name: str, op: OwnOp) -> _native.OpTable:
        def shortfall() -> int:
            self._text = ctypes.create_string_buffer(encode(self.shortfall(op)))
            return ctypes.addressof(self._text)

        has_plan = name not in self._kernels.unplanned
        return _native.OpTable(
            encode(name), ctypes.pointer(op.table), has_plan, _native.Shortfall(shortfall)
        )

    def _supports(self, op: bytes, domain: Any) -> bool:
        name = op.decode()
        if name not in self._kernels.by_op:
            return False
        domain[0] = self._domain(name)
        domain[0].forms = sum(1 << form for form in self._kernels.by_op[name])
        return True

    # Nothing may be raised from here: ctypes would print it and return an arbitrary status.
    def _run(self, call: int, message: bytes) -> int:
        self._current.call = call
        try:
            if self.interrupt is not None:
                raise self.interrupt
            return self._answer(call, *self._parse(message.decode())[0])
        except Unsupported as error:
            return self._status(call, Status.UNSUPPORTED, str(error))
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
            self._current.leave()

    def _status(self, call: int, status: Status, message: str) -> Status:
        self._library.opcert_py_message(call, encode(message))
        return status

    def _bound(
        self,
        call: int,
        kernel: Kernel,
        inputs: list[Any],
        outs: list[Any],
        attrs: dict[str, Any],
        valid: bool,
    ) -> Callable[[], Any]:
        """The kernel with its arguments. Raises Unsupported if it has no parameters for them."""
        keywords = kernel.op.arguments(inputs, attrs)
        try:
            binding = kernel.binding(tuple(keywords))
        except SetupError as error:
            if valid:
                raise
            raise Unsupported(str(error)) from None
        arguments = kernel.arrange(binding, keywords, outs)
        if binding.spelling:
            self._library.opcert_py_note(call, NoteKind.SPELLING, binding.spelling)
        return lambda: kernel.function(*arguments, **keywords)

    def _refusal(self, call: int, error: BaseException, valid: bool) -> Status:
        if isinstance(error, KeyboardInterrupt) and not self.in_worker:
            raise error
        if not valid:
            return Status.REFUSED
        if isinstance(error, Fault | SetupError):
            raise error
        if isinstance(error, NotImplementedError):
            return self._status(call, Status.UNSUPPORTED, _text(error).partition("\n")[0][:200])
        lacks_memory = isinstance(error, MemoryError) or type(error).__name__ == "OutOfMemoryError"
        if lacks_memory or "can't allocate memory" in _text(error):
            self._library.opcert_py_no_room(call, b"the kernel ran out of memory")
        return self._status(call, Status.REFUSED, _describe(error))


def owed_results(returned: Any, owed: list[bool]) -> Iterator[tuple[int, Any, str]]:
    """Each one's index, value and name. Raises Fault unless there is one for each that is owed."""
    count = owed.count(True)
    if count == 0:
        return
    if len(owed) == 1:
        yield 0, returned, "the result"
        return
    several = isinstance(returned, tuple | list)
    if several and len(returned) == len(owed):  # with the operands that it updated
        returned = [one for one, is_owed in zip(returned, owed, strict=True) if is_owed]
    elif count == 1 and not several:
        returned = [returned]
    elif not several or len(returned) != count:
        raise Fault("wrong_shape", f"returned {kind_of(returned)}, not {count} tensors")
    indices = (index for index, is_owed in enumerate(owed) if is_owed)
    for index, result in zip(indices, returned, strict=True):
        yield index, result, f"result {index}"


def kind_of(value: object) -> str:
    if value is None:
        return "None"
    if isinstance(value, tuple | list):
        return f"a {'tuple' if isinstance(value, tuple) else 'list'} of {len(value)}"
    kind = type(value)
    return f"a {kind.__module__}.{kind.__qualname__}".replace("builtins.", "")


def plain_operand(operand: Any) -> Any:
    """One that is no tensor, as the harness describes it."""
    return complex(operand["re"], operand["im"]) if type(operand) is dict else operand


def check_metadata(kernel: Kernel, values: list[Any], input_count: int, states: Any) -> None:
    """`states` has each tensor with its (address, shape, strides, dtype) before and after."""
    targets = values[:1] if kernel.form == Form.INPLACE else values[input_count:]
    for tensor, before, after in states:
        if (change := _metadata_change(before, after)) is None:
            continue
        resized, words = change
        if any(tensor is target for target in targets):
            name = "its input" if kernel.form == Form.INPLACE else "out"
            kind = "wrong_shape" if resized else "unwritten_output"
            raise Fault(kind, words.format(name) + ", where it should write through the view")
        position = next(at for at, value in enumerate(values) if value is tensor)
        raise Fault("input_modified", words.format(f"input {position}"))


def _metadata_change(before: tuple[Any, ...], after: tuple[Any, ...]) -> tuple[bool, str] | None:
    """Whether the shape changed, and the change in words; None if no element has moved."""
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


def _shortfall(op: OwnOp) -> str:
    if op.error is not None:
        return f"opcert itself failed: {op.error!r}"
    return op.ledger.shortfall() or ""


def _text(error: BaseException) -> str:
    try:
        return str(error).strip()
    except Exception:
        return ""


def _describe(error: BaseException) -> str:
    """The exception, and the last line of the user's code that it passed."""
    text = _text(error)
    words = f"{type(error).__name__}: {text}" if text else type(error).__name__
    packages = (sys.modules.get(name) for name in ("opcert", "torch", "numpy", "jax", "cupy"))
    ours = tuple(folder + os.sep for one in packages for folder in getattr(one, "__path__", ()))
    places = [
        f"{os.path.basename(frame.f_code.co_filename)}:{line}"
        for frame, line in traceback.walk_tb(error.__traceback__)
        if not frame.f_code.co_filename.startswith(ours)
    ]
    return f"{words} (at {places[-1]})" if places else words
