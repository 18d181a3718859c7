"""Following a reference makes and frees many large tensors. With fresh pages from the system for
each, that takes most of the time."""

import contextlib
import ctypes
from collections.abc import Iterator

# Options of glibc's mallopt, and their values in a worker.
_TRIM_THRESHOLD, _MMAP_MAX = -1, -4
_USUAL = {_TRIM_THRESHOLD: 64 << 20, _MMAP_MAX: 65536}
_KEEPING = {_TRIM_THRESHOLD: -1, _MMAP_MAX: 0}


@contextlib.contextmanager
def reusing_memory() -> Iterator[None]:
    """What was freed goes back to the system at the end."""
    libc = ctypes.CDLL(None)
    if not hasattr(libc, "malloc_trim"):
        yield
        return
    for option, value in _KEEPING.items():
        libc.mallopt(option, value)
    try:
        yield
    finally:
        for option, value in _USUAL.items():
            libc.mallopt(option, value)
        libc.malloc_trim(ctypes.c_size_t(_USUAL[_TRIM_THRESHOLD]))
