"""Tensors on the harness's memory, for each kind of device."""

import ctypes
import functools
import itertools
import sys
import traceback
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from typing import Any

import torch

from . import _native
from ._native import MemoryKind, SetupError, Status, library
from ._ops import catalogue


class Device:
    """The CPU, and what all devices share."""

    memory_kind = MemoryKind.HOST
    memory: _native.Memory | None = None

    def __init__(self, device: Any) -> None:
        self.device = device
        self.type: str = device.type
        self.dispatch_key: str = torch._C._dispatch_key_for_device(device.type)
        self.dtypes = catalogue().dtypes
        self._library = library()
        # Operands are made in half the time without autograd's layers, and are the same tensors.
        self.building = torch._C._AutoDispatchBelowADInplaceOrView

    def describe(self) -> str:
        return "the CPU"

    def enter(self, stream: int) -> None:
        """Before each call."""

    def borrowed(self) -> AbstractContextManager[Any]:
        """Undoes at its end what `enter` has changed."""
        return nullcontext()

    def storage(self, base: int, size: int) -> Any:
        return torch._C._construct_storage_from_data_pointer(base, self.device, size)

    def view(self, storage: Any, dtype: int, offset: int, shape: Any, strides: Any) -> Any:
        return self._blanks[dtype].new().set_(storage, offset, shape, strides)

    @functools.cached_property
    def _blanks(self) -> list[Any]:
        """`new` on one of these takes half the time of torch.empty."""
        return [torch.empty(0, dtype=dtype, device=self.device) for dtype in self.dtypes]

    def identity(self, tensor: Any) -> int:
        """The same for all views of one storage."""
        return int(tensor.untyped_storage().data_ptr())

    def address(self, tensor: Any) -> object:
        return tensor.data_ptr()

    def holds(self, tensor: Any) -> bool:
        return bool(tensor.is_cpu)

    def locate(self, result: Any) -> tuple[int, int, int]:
        """Where the harness can read a result: base, bytes of storage and offset."""
        return result.data_ptr(), 0, 0

    def can_guard(self) -> bool:
        """Whether a new tensor may be moved to memory with a guard band."""
        return True

    def reuses_results(self) -> bool:
        """Whether a right kernel may return the memory of an earlier result."""
        return False

    def fill(self, storage: Any, begin: int, size: int, word: int) -> None:
        self._library.opcert_py_poison(storage.data_ptr() + begin, size, word)

    def changed(self, storage: Any, begin: int, size: int, word: int) -> int:
        """How many of these bytes are no longer as `fill` left them."""
        return int(self._library.opcert_py_changed(storage.data_ptr() + begin, size, word))


class CudaDevice(Device):
    """Poison goes through the driver, since a library under test may replace PyTorch's fill."""

    memory_kind = MemoryKind.CUDA

    def __init__(self, device: Any) -> None:
        if not torch.cuda.is_available():
            raise SetupError(f"PyTorch {torch.__version__} finds no CUDA device here")
        if device.index is not None and device.index >= torch.cuda.device_count():
            raise SetupError(f"there is no {device}: PyTorch finds {torch.cuda.device_count()}")
        index = torch.cuda.current_device() if device.index is None else device.index
        super().__init__(torch.device("cuda", index))
        # The harness takes the device whose context is current.
        torch.cuda.set_device(index)
        torch.cuda.synchronize()
        self._streams: dict[int, Any] = {}
        self._filled_on: set[int] = set()  # streams
        self._driver = ctypes.CDLL("libcuda.so.1")

    def describe(self) -> str:
        return str(torch.cuda.get_device_name(self.device))

    def enter(self, stream: int) -> None:
        # Asking takes less time than setting.
        if stream and torch._C._cuda_getCurrentRawStream(torch._C._cuda_getDevice()) == stream:
            return
        if stream not in self._streams:
            self._streams[stream] = torch.cuda.ExternalStream(stream, self.device)
        torch.cuda.set_stream(self._streams[stream])

    @contextmanager
    def borrowed(self) -> Iterator[None]:
        before = torch.cuda.current_stream(self.device)
        try:
            yield
        finally:
            torch.cuda.set_stream(before)

    def holds(self, tensor: Any) -> bool:
        return bool(tensor.device == self.device)

    def can_guard(self) -> bool:
        # A band that a graph fills is not filled until the graph runs.
        if torch.cuda.is_current_stream_capturing():
            return False
        # torch.compile warms its graphs up on a stream of their own, and lets nobody hold tensors.
        graphs = self._compiled_graphs()
        return graphs is None or graphs.stream.cuda_stream != self._stream().value

    def reuses_results(self) -> bool:
        # The CUDA graphs of torch.compile do so by design.
        return self._compiled_graphs() is not None

    def _compiled_graphs(self) -> Any:
        trees = sys.modules.get("torch._inductor.cudagraph_trees")
        try:
            return None if trees is None else trees.get_manager(self.device.index, False)
        except AssertionError:  # this thread cannot have any
            return None

    def fill(self, storage: Any, begin: int, size: int, word: int) -> None:
        target, stream = ctypes.c_uint64(storage.data_ptr() + begin), self._stream()
        self._filled_on.add(stream.value or 0)
        # Only bytes can begin or end at an odd address, and their words are one byte twice.
        if word >> 8 == word & 0xFF:
            self._driver.cuMemsetD8Async(target, word & 0xFF, ctypes.c_size_t(size), stream)
        else:
            self._driver.cuMemsetD16Async(target, word, ctypes.c_size_t(size // 2), stream)

    def changed(self, storage: Any, begin: int, size: int, word: int) -> int:
        copy = ctypes.create_string_buffer(size)
        source = ctypes.c_uint64(storage.data_ptr() + begin)
        stream = self._stream()
        for other in self._filled_on - {stream.value or 0}:
            self._driver.cuStreamSynchronize(ctypes.c_void_p(other))
        self._filled_on.clear()
        failed = self._driver.cuMemcpyDtoHAsync_v2(copy, source, ctypes.c_size_t(size), stream)
        # After a fault on the device, the harness's own wait says what happened.
        if self._driver.cuStreamSynchronize(stream):
            return 0
        if failed:
            raise SetupError(f"a guard band cannot be read: error {failed} of CUDA's driver")
        return int(self._library.opcert_py_changed(copy, size, word))

    def _stream(self) -> ctypes.c_void_p:
        return ctypes.c_void_p(torch._C._cuda_getCurrentRawStream(self.device.index))


def _reporting(transfer: Callable[..., None]) -> Callable[..., int]:
    @functools.wraps(transfer)
    def call(*arguments: Any) -> int:
        try:
            transfer(*arguments)
        except Exception:
            traceback.print_exc(limit=-3)
            return Status.FAILED
        return Status.OK

    return call


class OtherDevice(Device):
    """A device whose memory only PyTorch can reach. Storages are byte tensors, known by handles."""

    memory_kind = MemoryKind.OWN

    def __init__(self, device: Any) -> None:
        super().__init__(device)
        self.building = nullcontext  # these are views, which autograd has to know
        self._buffers: dict[int, Any] = {}
        self._handles = itertools.count(2)
        self.memory = _native.Memory(
            ctypes.sizeof(_native.Memory),
            _native.Allocate(self._allocate),
            _native.Free(lambda _, handle: self._buffers.pop(handle, None)),
            _native.Transfer(self._write),
            _native.Transfer(self._read),
            _native.Synchronize(self._synchronize),
        )
        try:
            torch.empty(16, dtype=torch.uint8, device=device)
        except Exception as error:
            reason = str(error).partition("\n")[0].partition(". ")[0]
            raise SetupError(
                f"PyTorch cannot allocate on {device}; if it needs an extension, name that with "
                f"--import. {type(error).__name__}: {reason}"
            ) from None

    def describe(self) -> str:
        name = getattr(getattr(torch, self.type, None), "get_device_name", None)
        return str(name(self.device.index or 0) if callable(name) else self.device)

    def storage(self, base: int, size: int) -> Any:
        return self._buffers[base]

    def view(self, storage: Any, dtype: int, offset: int, shape: Any, strides: Any) -> Any:
        return storage.view(self.dtypes[dtype]).as_strided(shape, strides, offset)

    def identity(self, tensor: Any) -> int:
        return int(tensor.untyped_storage()._cdata)

    def address(self, tensor: Any) -> object:
        return self.identity(tensor), tensor.storage_offset()

    def holds(self, tensor: Any) -> bool:
        return bool(tensor.device.type == self.type)

    def locate(self, result: Any) -> tuple[int, int, int]:
        for handle, buffer in self._buffers.items():
            if handle != 1 and self.identity(buffer) == self.identity(result):
                return handle, buffer.numel(), result.storage_offset()
        # As plain bytes, so that the device's strided copy is not part of every op's test.
        reach = sum((n - 1) * step for n, step in zip(result.shape, result.stride(), strict=True))
        span = result.as_strided([reach + 1 if result.numel() else 0], [1]).view(torch.uint8)
        self._buffers[1] = span
        return 1, span.numel(), 0

    def can_guard(self) -> bool:
        return False

    def reuses_results(self) -> bool:
        return True  # for all that its addresses tell

    def fill(self, storage: Any, begin: int, size: int, word: int) -> None:
        image = torch.empty(size, dtype=torch.uint8, device="cpu")
        super().fill(image.untyped_storage(), 0, size, word)
        target = torch.empty(0, dtype=torch.uint8, device=self.device)
        target.set_(storage, begin, [size], [1]).copy_(image)

    def _allocate(self, _: object, size: int) -> int | None:
        handle = next(self._handles)
        try:
            # A byte tensor can be viewed as another dtype only if that divides its length.
            self._buffers[handle] = torch.empty(
                size + -size % 16, dtype=torch.uint8, device=self.device
            )
        except Exception as error:
            print(error, file=sys.stderr)
            return None
        return handle

    @_reporting
    def _write(self, _: object, handle: int, source: int, size: int) -> None:
        image = torch.empty(self._buffers[handle].numel(), dtype=torch.uint8, device="cpu")
        ctypes.memmove(image.data_ptr(), source, size)
        self._buffers[handle].copy_(image)

    @_reporting
    def _read(self, _: object, handle: int, target: int, size: int) -> None:
        image = self._buffers[handle].cpu()
        ctypes.memmove(target, image.data_ptr(), min(size, image.numel()))

    @_reporting
    def _synchronize(self, _: object) -> None:
        wait = getattr(getattr(torch, self.type, None), "synchronize", None)
        if callable(wait):
            wait()


def device_named(name: object) -> Any:
    """None stands for CUDA where there is a GPU, and else the CPU."""
    if name is None:
        name = "cuda" if torch.cuda.is_available() else "cpu"
    try:
        device = torch.device(name)
    except (RuntimeError, TypeError):
        raise SetupError(
            f"PyTorch knows no device {name!r}; if it needs an extension, name that with --import"
        ) from None
    if device.type == "meta":
        raise SetupError("the meta device holds no values to test")
    return device


def open_device(name: object) -> Device:
    device = device_named(name)
    if device.type == "cpu":
        return Device(torch.device("cpu"))
    # PyTorch for ROCm calls its devices cuda too.
    is_cuda = device.type == "cuda" and not torch.version.hip
    return CudaDevice(device) if is_cuda else OtherDevice(device)
