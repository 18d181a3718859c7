"""A variant is one compilation of a Triton kernel: for some dtypes, constants and alignments.

Processes of a run pass variants on through Triton's own cache on disk, and in no other way.
"""

import contextlib
import fcntl
import functools
import hashlib
import importlib
import tempfile
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from types import ModuleType
from typing import IO, Any

from ._ops import Function
from ._patches import Patches


@functools.cache
def lock_file() -> IO[bytes]:
    """Processes that are forked after the first call share it. Each variant has a byte in it."""
    return tempfile.TemporaryFile()


@dataclass(frozen=True)
class Variant:
    source: Any
    key: int
    compile: Callable[[], Any]  # or take from the cache

    @contextlib.contextmanager
    def claimed(self) -> Iterator[None]:
        """Waits while another process compiles it. A process that dies gives up its claims."""
        # Without a lock, it is only compiled twice.
        with contextlib.suppress(OSError):
            fcntl.lockf(lock_file(), fcntl.LOCK_EX, 1, self.key)
        try:
            yield
        finally:
            with contextlib.suppress(OSError):
                fcntl.lockf(lock_file(), fcntl.LOCK_UN, 1, self.key)


def _compile_once(variant: Variant) -> Any:
    with variant.claimed():
        return variant.compile()


class Variants:
    """Sees each variant that a process needs for the first time."""

    def __init__(self) -> None:
        self.obtain: Callable[[Variant], Any] = _compile_once
        self.on_miss: Callable[[], None] = lambda: None  # the cache lacks it
        self._depth = 0

    def adapt(self, patches: Patches, triton: ModuleType) -> None:
        patches.wrap(triton.compiler, "compile", self._obtaining)
        for backend in importlib.import_module("triton.backends").backends.values():
            patches.wrap(backend.compiler, "add_stages", self._missing)

    def _obtaining(self, compile_source: Function) -> Function:
        @functools.wraps(compile_source)
        def obtaining(src: Any, *arguments: Any, **keywords: Any) -> Any:
            compile_it = functools.partial(compile_source, src, *arguments, **keywords)
            if not hasattr(src, "hash"):  # a file's name
                return compile_it()
            digest = hashlib.sha256(f"{src.hash()}{arguments}{keywords}".encode()).digest()
            self._depth += 1
            try:
                return self.obtain(Variant(src, int.from_bytes(digest[:7], "big"), compile_it))
            finally:
                self._depth -= 1

        return obtaining

    def _missing(self, add_stages: Function) -> Function:
        @functools.wraps(add_stages)
        def missing(*arguments: Any, **keywords: Any) -> Any:
            if self._depth:  # not for Inductor, which calls the compiler by another name
                self.on_miss()
            return add_stages(*arguments, **keywords)

        return missing
