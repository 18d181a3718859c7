"""Stands in for the few names of CuPy that opcert uses, in host memory."""

import contextlib
import ctypes
import sys
from types import SimpleNamespace

import numpy as np
from opcert import _frameworks, _native

__version__ = "mock"
allocators = []
streams = []


class ndarray(np.ndarray):
    def __new__(cls, shape, dtype, memptr, strides=None):
        return super().__new__(cls, shape, dtype, memptr.memory, memptr.offset, strides)

    @property
    def data(self):
        return SimpleNamespace(ptr=self.ctypes.data)

    def get(self):
        return np.array(self)


def pointer(memory, offset=0):
    return SimpleNamespace(memory=memory, offset=offset)


def empty(shape, dtype):
    size = int(np.prod(shape)) * np.dtype(dtype).itemsize
    return ndarray(shape, dtype, allocators[-1](size))


def asarray(array):
    return array


def is_available():
    return True


@contextlib.contextmanager
def pushed(stack, item):
    stack.append(item)
    try:
        yield
    finally:
        stack.pop()


allocators.append(lambda size: pointer(ctypes.create_string_buffer(size + 1)))
cuda = SimpleNamespace(
    Device=lambda: SimpleNamespace(id=0, synchronize=lambda: None),
    runtime=SimpleNamespace(getDeviceProperties=lambda _: {"name": b"a mock"}),
    UnownedMemory=lambda base, size, _owner, _device: (ctypes.c_char * size).from_address(base),
    MemoryPointer=pointer,
    ExternalStream=lambda stream: pushed(streams, stream),
    get_current_stream=lambda: SimpleNamespace(synchronize=lambda: None),
    get_allocator=lambda: allocators[-1],
    using_allocator=lambda allocator: pushed(allocators, allocator),
)

sys.modules["cupy"] = sys.modules[__name__]
_frameworks.CuPy.memory_kind = _native.MemoryKind.HOST
