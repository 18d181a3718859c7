"""Keeps Triton's compiler off the clock, and its autotuner from benchmarking."""

import contextlib
import functools
import sys
from collections.abc import Callable, Iterator
from typing import Any

from ._clock import Clock
from ._ops import Function
from ._patches import Patches


def preload() -> None:
    """Does once, before workers are forked, what costs each process a second or more."""
    with contextlib.suppress(Exception):
        import triton.language  # noqa: F401
        from triton.runtime.cache import triton_key

        triton_key()


def _family(base: Any) -> Iterator[Any]:
    yield base
    for child in base.__subclasses__():
        yield from _family(child)


class TritonHooks:
    def __init__(self, patches: Patches, clock: Clock, note: Callable[[str], None]) -> None:
        self.seed: int | None = None  # of the call that is under way
        self.launched = False
        self._patches = patches
        self._clock = clock
        self._note = note
        self._installed = False

    def begin(self, seed: int | None) -> None:
        if not self._installed and "triton" in sys.modules:
            self._install()
        self.seed, self.launched = seed, False

    def on_import(self) -> None:
        """Outside a call it is too early: libraries have yet to derive their own autotuners."""
        if self.seed is not None and not self._installed:
            self._install()

    def _install(self) -> None:
        from triton.compiler import CompiledKernel
        from triton.runtime import Autotuner, JITFunction

        self._installed = True
        self._patches.wrap(JITFunction, "run", self._off_the_clock)
        self._patches.wrap(CompiledKernel, "__getitem__", self._off_the_clock)
        if interpreter := sys.modules.get("triton.runtime.interpreter"):
            self._patches.wrap(interpreter.InterpretedFunction, "run", self._counting)
        for tuner in set(_family(Autotuner)):
            if "run" in vars(tuner):
                self._patches.wrap(tuner, "run", self._choosing)

    def _counting(self, run: Function) -> Function:
        @functools.wraps(run)
        def counting(*arguments: Any, **keywords: Any) -> Any:
            self.launched = True
            return run(*arguments, **keywords)

        return counting

    # A launch does not wait for its kernel, so one that hangs is still timed.
    def _off_the_clock(self, run: Function) -> Function:
        return self._counting(self._clock.stopped_for(run))

    def _choosing(self, run: Function) -> Function:
        @functools.wraps(run)
        def choose(tuner: Any, *arguments: Any, **keywords: Any) -> Any:
            from triton.runtime.errors import OutOfResources

            configs = tuner.configs
            if self.seed is None or len(configs) < 2:
                return run(tuner, *arguments, **keywords)
            tuner.nargs = dict(zip(tuner.arg_names, arguments, strict=False))
            allowed = list(tuner.prune_configs(keywords))
            first = self.seed % len(allowed)
            # The autotuner itself passes over those that the GPU has no room for.
            in_turn = [*allowed[first:], *allowed[:first]]
            for config in in_turn:
                tuner.configs = [config]
                try:
                    self._note(f"triton:{tuner.base_fn.__name__}({config.all_kwargs()})")
                    return run(tuner, *arguments, **keywords)
                except OutOfResources:
                    if config is in_turn[-1]:
                        raise
                finally:
                    tuner.configs = configs
            return None

        return choose
