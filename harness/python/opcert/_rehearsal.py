"""Learns which variants a call needs, by making it in a process whose results nobody reads.

There no Triton kernel is launched. A call ends at the first variant that the cache lacks, and is
made again once that has been compiled.
"""

import contextlib
import ctypes
import sys
from collections.abc import Callable
from typing import Any, NoReturn

import torch

from . import _native
from ._compile_order import CompileOrder, Wanted
from ._compile_pool import CompilePool
from ._compilers import Compilers
from ._triton import skipped_errors
from ._variants import Variant, Variants

# Sizes that a skipped kernel should have worked out are garbage, and workers need the device too.
_SHARE_OF_DEVICE_MEMORY = 0.05
_COMPILED, _SKIPPED, _FAILED = "compiled", "skipped", "failed"


class _Ended(BaseException):
    """Of no type that a library would catch."""


def _end() -> NoReturn:
    raise _Ended


def _no_launch(*_arguments: Any, **_keywords: Any) -> None:
    pass


class Rehearsal:
    """Does nothing to a process until the harness has it begin one."""

    def __init__(self, variants: Variants, compilers: Compilers) -> None:
        self.is_on = False
        self._variants = variants
        self._compilers = compilers
        self._order = CompileOrder()
        self._pool = CompilePool(self._order, self._compile)
        self._op = self._ticket = 0
        self._keeps_place = self._waits = False
        self._wanted: dict[int, Wanted] = {}
        self._tickets: dict[int, list[int]] = {}  # by the variant that they wait for
        self._ended: dict[int, str | None] = {}
        self._woken = (ctypes.c_int64 * 0)()
        self.table = _native.Rehearsal(
            _native.WatchMisses(self._watch_misses),
            _native.BeginRehearsal(self._begin),
            _native.EndRehearsal(lambda: self._waits),
            _native.AwaitVariants(self._await_variants),
        )

    def call(self, invoke: Callable[[], Any]) -> None:
        with contextlib.suppress(BaseException):
            if not self._waits:
                invoke()

    def _watch_misses(self, flag: int) -> None:
        self._variants.on_miss = lambda: setattr(ctypes.c_bool.from_address(flag), "value", True)

    def _begin(self, op: int, ticket: int, keeps_place: int) -> None:
        if not self.is_on:
            self._take_over()
        self._op, self._ticket, self._waits = op, ticket, False
        self._keeps_place = bool(keeps_place)

    def _take_over(self) -> None:
        import triton

        self.is_on = True
        self._variants.obtain, self._variants.on_miss = self._obtain, _end
        self._compilers.before_building = _end  # workers would only have to wait for it
        driver = triton.runtime.driver.active
        room = driver.utils.get_device_properties(driver.get_current_device())["max_shared_mem"]

        def load(kernel: Any) -> None:
            if kernel.metadata.shared > room:
                raise triton.OutOfResources(kernel.metadata.shared, room, "shared memory")
            # Without its code, since a large process is slow to fork.
            vars(kernel).update(run=_no_launch, _run=_no_launch, asm={}, kernel=None)

        triton.compiler.CompiledKernel._init_handles = load
        if torch.cuda.is_initialized():
            torch.cuda.set_per_process_memory_fraction(_SHARE_OF_DEVICE_MEMORY)

    def _obtain(self, variant: Variant) -> Any:
        key = variant.key
        if self._ended.get(key) == _SKIPPED:  # so an autotuner goes on to its next config
            raise sys.modules["triton"].OutOfResources(1, 0, "a config")
        if key not in self._wanted:
            with contextlib.suppress(_Ended):
                return variant.compile()
            if key in self._ended:
                _end()
            self._wanted[key] = self._order.add(variant, self._op)
        wanted = self._wanted[key]
        if self._keeps_place and (wanted.rank is None or self._ticket < wanted.rank):
            wanted.rank = self._ticket
        if not self._waits:
            wanted.cases += 1
            self._tickets.setdefault(key, []).append(self._ticket)
        self._waits = True
        _end()

    def _compile(self, variant: Variant) -> str:
        self._variants.on_miss = lambda: None
        try:
            with variant.claimed():
                kernel = variant.compile()
                # Up to Triton 3.6 this runs a C compiler, and its result is cached too.
                driver = sys.modules["triton"].runtime.driver.active
                driver.launcher_cls(variant.source, kernel.metadata)
        except skipped_errors():
            return _SKIPPED
        except Exception:
            return _FAILED
        return _COMPILED

    def _await_variants(self, processes: int, seconds: float, tickets: Any) -> int:
        try:
            ended = self._pool.advance(processes, seconds)
        except OSError:
            return -1
        self._ended.update(ended)
        for key in ended:
            del self._wanted[key]
        woken = [ticket for key in ended for ticket in self._tickets.pop(key, ())]
        self._woken = (ctypes.c_int64 * len(woken))(*woken)
        tickets[0] = ctypes.addressof(self._woken)
        return len(woken)
