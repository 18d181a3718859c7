"""NumPy's, JAX's and CuPy's arrays on the harness's memory. None of this needs PyTorch."""

import contextlib
import ctypes
import functools
import importlib
import importlib.util
import sys
from collections.abc import Iterator
from contextlib import AbstractContextManager
from typing import Any

from ._binding import Unsupported
from ._calls import Fault
from ._clock import Clock
from ._native import Layouts, MemoryKind, SetupError, library, unknown_name
from ._ops import catalogue
from ._patches import Patches

_SET_HANDLER = 304  # the place of PyDataMem_SetHandler in NumPy's table of C functions
_CAPSULE_NAME = b"mem_handler"
_BAND_WORDS = 8192


def _imported(name: str) -> Any:
    try:
        return importlib.import_module(name)
    except ModuleNotFoundError as error:
        raise SetupError(
            f"{sys.executable} has no module named {error.name}; install it there, or set "
            "OPCERT_PYTHON to an interpreter that has it"
        ) from None


def _overrun(count: int) -> Fault:
    words = f"wrote {count} byte{'s' * (count != 1)} past the end of an array that it made"
    return Fault("stray_write", words)


class NumPy:
    """And what the others share with it."""

    name = "numpy"
    memory_kind = MemoryKind.HOST
    layouts = Layouts.ANY
    has_views = True  # so a kernel can write through its arguments

    def __init__(self) -> None:
        self.numpy = self.module = _imported("numpy")
        if self.numpy.__version__.startswith("1."):
            raise SetupError(f"opcert needs NumPy 2, not {self.numpy.__version__}")
        self.catalogue = catalogue(self.name)

    def version(self) -> str:
        return f"{type(self).__name__} {sys.modules[self.name].__version__}"

    def describe(self) -> str:
        return "the CPU"

    def hook(self, patches: Patches, clock: Clock) -> None:
        """Keeps a compiler off the clock."""

    def flushes_subnormals(self) -> bool:
        """Whatever a kernel asks for."""
        return False

    def dtypes(self) -> int:
        """Those that a kernel can be given, as a domain's bits."""
        return sum(self.catalogue.dtype_bit.values())

    def is_array(self, value: Any) -> bool:
        return isinstance(value, self.numpy.ndarray | self.numpy.generic)

    def operand(
        self, base: int, size: int, dtype: int, offset: int, shape: Any, strides: Any
    ) -> Any:
        kind = self.catalogue.dtypes[dtype]
        if kind is None:
            raise Unsupported(f"{type(self).__name__} lacks a dtype of this call")
        steps = [stride * kind.itemsize for stride in strides]
        if 0 in shape:
            return self.module.empty(shape, kind)
        return self._view(base, size, kind, offset * kind.itemsize, shape, steps)

    def _view(self, base: int, size: int, kind: Any, offset: int, shape: Any, steps: Any) -> Any:
        memory = (ctypes.c_char * size).from_address(base)
        return self.numpy.ndarray(shape, kind, memory, offset, steps)

    def readable(self, result: Any, wanted: Any) -> Any:
        """A result as an array whose strides are whole elements. `wanted` is its right dtype."""
        array = self.module.asarray(result)
        whole = all(step % array.itemsize == 0 for step in array.strides)
        return array if whole else array.copy()

    def address(self, array: Any) -> int:
        return int(array.__array_interface__["data"][0])

    def on_stream(self, stream: int) -> AbstractContextManager[Any]:
        return contextlib.nullcontext()

    def wait(self, returned: Any) -> None:
        """For work that the harness cannot wait for."""

    @contextlib.contextmanager
    def guarding(self, poison: int) -> Iterator[None]:
        """New arrays hold this 16-bit word. Raises Fault if a write went past the end of one."""
        set_handler, ours = self._allocator
        library().opcert_py_numpy_begin(poison)
        before = set_handler(ours)
        try:
            yield
        finally:
            set_handler(before)
            if count := library().opcert_py_numpy_end():
                raise _overrun(count)

    @functools.cached_property
    def _allocator(self) -> tuple[Any, Any]:
        thing, address, text = ctypes.py_object, ctypes.c_void_p, ctypes.c_char_p
        api = ctypes.pythonapi
        table_in = ctypes.PYFUNCTYPE(ctypes.POINTER(address), thing, text)
        capsule_of = ctypes.PYFUNCTYPE(thing, address, text, address)
        core = importlib.import_module("numpy._core._multiarray_umath")
        table = table_in(("PyCapsule_GetPointer", api))(core._ARRAY_API, None)
        handler = library().opcert_py_numpy_allocator()
        capsule = capsule_of(("PyCapsule_New", api))(handler, _CAPSULE_NAME, None)
        return ctypes.PYFUNCTYPE(thing, thing)(table[_SET_HANDLER]), capsule


class JAX(NumPy):
    """Its arrays have no strides and never change, so they are copies, on any of its devices."""

    name = "jax"
    layouts = Layouts.CONTIGUOUS
    has_views = False

    def __init__(self) -> None:
        self.jax = _imported("jax")
        super().__init__()

    def describe(self) -> str:
        device = self.jax.devices()[0]
        return "the CPU" if device.platform == "cpu" else str(device.device_kind)

    def hook(self, patches: Patches, clock: Clock) -> None:
        patches.wrap(_imported("jax._src.compiler"), "compile_or_get_cached", clock.stopped_for)

    def dtypes(self) -> int:
        bits = self.catalogue.dtype_bit
        return sum(bit for dtype, bit in bits.items() if self._narrowed(dtype) == dtype)

    def is_array(self, value: Any) -> bool:
        return isinstance(value, self.jax.Array)

    def operand(
        self, base: int, size: int, dtype: int, offset: int, shape: Any, strides: Any
    ) -> Any:
        view = super().operand(base, size, dtype, offset, shape, strides)
        copy = view.astype(self._narrowed(view.dtype), order="C")
        if copy.dtype != view.dtype and not (view.dtype.kind in "iu" and (copy == view).all()):
            raise Unsupported(f"{view.dtype} needs jax_enable_x64")
        if self.flushes_subnormals() and self.jax.numpy.issubdtype(copy.dtype, self.numpy.floating):
            size = self.numpy.abs(copy)
            if ((size > 0) & (size.astype("float64") < self._least_normal(copy.dtype))).any():
                raise Unsupported("XLA flushes subnormals on this device")
        return self.jax.device_put(copy)

    def readable(self, result: Any, wanted: Any) -> Any:
        array = self.numpy.asarray(result)
        is_narrowed = wanted is not None and wanted.kind in "iu"
        return (
            array.astype(wanted) if is_narrowed and array.dtype == self._narrowed(wanted) else array
        )

    def wait(self, returned: Any) -> None:
        self.jax.block_until_ready(returned)

    @contextlib.contextmanager
    def guarding(self, poison: int) -> Iterator[None]:
        yield

    def flushes_subnormals(self) -> bool:
        return bool(self.jax.default_backend() != "gpu")

    def _least_normal(self, dtype: Any) -> float:
        """Narrower types are computed in float32."""
        return float(self.numpy.finfo(dtype if dtype.itemsize == 8 else "float32").tiny)

    def _narrowed(self, dtype: Any) -> Any:
        """JAX has no 64-bit types unless a program asks for them."""
        return self.jax.dtypes.canonicalize_dtype(dtype)


class CuPy(NumPy):
    name = "cupy"
    memory_kind = MemoryKind.CUDA

    def __init__(self) -> None:
        super().__init__()
        self.module = _imported("cupy")
        self._cuda = self.module.cuda
        if not self.module.is_available():
            raise SetupError(f"{self.version()} finds no CUDA device here")
        # The harness takes the device whose context is current.
        self._device = self._cuda.Device()
        self._device.synchronize()

    def describe(self) -> str:
        return str(self._cuda.runtime.getDeviceProperties(self._device.id)["name"].decode())

    def flushes_subnormals(self) -> bool:
        return True  # it compiles everything with -ftz=true

    def dtypes(self) -> int:
        # Not those of ml_dtypes.
        return sum(bit for dtype, bit in self.catalogue.dtype_bit.items() if dtype.isbuiltin == 1)

    def is_array(self, value: Any) -> bool:
        return isinstance(value, self.module.ndarray)

    def _view(self, base: int, size: int, kind: Any, offset: int, shape: Any, steps: Any) -> Any:
        memory = self._cuda.UnownedMemory(base, size, None, self._device.id)
        start = self._cuda.MemoryPointer(memory, offset)
        return self.module.ndarray(tuple(shape), kind, start, tuple(steps))

    def address(self, array: Any) -> int:
        return int(array.data.ptr)

    def on_stream(self, stream: int) -> AbstractContextManager[Any]:
        external: AbstractContextManager[Any] = self._cuda.ExternalStream(stream)
        return external

    @contextlib.contextmanager
    def guarding(self, poison: int) -> Iterator[None]:
        bands: list[tuple[Any, int]] = []
        allocate = self._cuda.get_allocator()

        def guarded(size: int) -> Any:
            count = (size + 1) // 2
            memory = allocate(2 * (count + _BAND_WORDS))
            words = self.module.ndarray((count + _BAND_WORDS,), self.numpy.uint16, memory)
            bands.append((words[count:], (0xB1 + len(bands) % 7) * 0x0101))
            words[:count].fill(poison)
            words[count:].fill(bands[-1][1])
            # The kernel may go on to use the memory on another stream.
            self._cuda.get_current_stream().synchronize()
            return memory

        with self._cuda.using_allocator(guarded):
            yield
        if count := sum(int((band.get() != word).sum()) for band, word in bands):
            raise _overrun(2 * count)


_FRAMEWORKS = {one.name: one for one in (NumPy, JAX, CuPy)}


def framework_named(name: object) -> NumPy | None:
    """None for PyTorch."""
    if name == "torch":
        return None
    if not isinstance(name, str) or name not in _FRAMEWORKS:
        raise SetupError(unknown_name("framework", name, ["torch", *_FRAMEWORKS]))
    return _FRAMEWORKS[name]()


def framework_of(function: Any, name: str | None, example: Any = None) -> NumPy | None:
    """As named; else that of the example's arrays, or of the file that defines the function."""
    values = example if isinstance(example, list | tuple) else ()
    homes = [type(one).__module__.partition(".")[0] for one in values if getattr(one, "ndim", 0)]
    # An array beside tensors is an argument like any other.
    homes = [] if "torch" in homes else [one.removesuffix("lib") for one in homes]
    names = getattr(getattr(function, "__wrapped__", function), "__globals__", {})
    known = (one for one in (*homes, names.get("FRAMEWORK")) if one in list(_FRAMEWORKS))
    return framework_named(name or next(known, "torch"))
