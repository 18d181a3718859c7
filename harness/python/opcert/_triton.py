"""Keeps Triton's compiler off the clock, and has each case try one of an autotuner's configs."""

import contextlib
import functools
import importlib
import math
import os
import sys
from collections.abc import Callable, Iterator
from types import ModuleType
from typing import Any

from ._clock import Clock
from ._dispatcher import dispatcher
from ._interpreter import LaunchLimit, mend_bf16, spare_idle_work
from ._native import NoteKind
from ._ops import Function
from ._patches import Patches
from ._variants import Variants

_IMPORTED_BY_A_FIRST_CALL = (
    "torch.fx.experimental.symbolic_shapes",  # with SymPy, for broadcasting and promotion in Python
    "triton.experimental.gluon.nvidia.hopper",
    "triton.compiler.code_generator",
)


def preload() -> None:
    """Does once, before workers are forked, what costs each process a second or more."""
    importlib.import_module("triton.language")
    for name in ("triton.runtime.cache", "triton.compiler.compiler"):
        if hash_of_triton := getattr(importlib.import_module(name), "triton_key", None):
            hash_of_triton()
    if not os.environ.get("TRITON_INTERPRET"):
        for name in _IMPORTED_BY_A_FIRST_CALL:
            with contextlib.suppress(ImportError):
                importlib.import_module(name)


def _family(base: Any) -> Iterator[Any]:
    yield base
    for child in base.__subclasses__():
        yield from _family(child)


def skipped_errors() -> tuple[type[Exception], ...]:
    """Those for which the autotuner passes over a config."""
    from triton.compiler.errors import CompileTimeAssertionFailure
    from triton.runtime import errors

    # Triton 3.2 has no PTXASError, and its autotuner gives up where ptxas does.
    names = ("OutOfResources", "PTXASError")
    return CompileTimeAssertionFailure, *(vars(errors)[one] for one in names if one in vars(errors))


class TritonHooks:
    def __init__(
        self, patches: Patches, clock: Clock, note: Callable[[NoteKind, str], None], seconds: float
    ) -> None:
        self.seed: int | None = None  # of the call that is under way
        self.launched = False
        self.variants = Variants()
        self._patches = patches
        self._clock = clock
        self._note = note
        self._limit = LaunchLimit(seconds)
        self._own_run: Function | None = None  # Autotuner.run
        self._tuner_classes: set[type] = set()
        self._tuned: set[int] = set()

    def begin(self, seed: int | None) -> None:
        self.seed, self.launched = seed, False
        self._limit.begin_call()
        self._tuned.clear()
        self._hook_autotuners()

    def adapt(self, triton: ModuleType) -> None:
        # A launch does not wait for its kernel, so one that hangs is still timed.
        def off_the_clock(run: Function) -> Function:
            return self._launching(self._clock.stopped_for(run))

        self._patches.wrap(triton.runtime.JITFunction, "run", off_the_clock)
        self._patches.wrap(triton.compiler.CompiledKernel, "__getitem__", off_the_clock)
        for name in ("prune_configs", "_bench"):
            self._patches.name_in(triton.runtime.Autotuner, name)
        self._own_run = triton.runtime.Autotuner.run
        self.variants.adapt(self._patches, triton)
        # Outside a call it is too early: libraries have yet to derive their own autotuners.
        if self.seed is not None:
            self._hook_autotuners()

    def adapt_interpreter(self, interpreter: ModuleType) -> None:
        self._patches.wrap(interpreter.GridExecutor, "__call__", self._launching)
        mend_bf16(self._patches, interpreter)
        spare_idle_work(self._patches, interpreter)
        self._limit.hook(self._patches, interpreter)

    def _hook_autotuners(self) -> None:
        if self._own_run is None:
            return
        for kind in _family(sys.modules["triton"].runtime.Autotuner):
            if kind not in self._tuner_classes and "run" in vars(kind):
                self._tuner_classes.add(kind)
                self._patches.wrap(kind, "run", self._choosing)

    def _launching(self, run: Function) -> Function:
        @functools.wraps(run)
        def launching(*arguments: Any, **keywords: Any) -> Any:
            self.launched = True
            return run(*arguments, **keywords)

        return dispatcher().unobserved(launching)

    def _choosing(self, run: Function) -> Function:
        @functools.wraps(run)
        def choose(tuner: Any, /, *arguments: Any, **keywords: Any) -> Any:
            if self.seed is None or len(tuner.configs) < 2:
                return run(tuner, *arguments, **keywords)
            tuner.nargs = dict(zip(tuner.arg_names, arguments, strict=False))
            allowed = list(tuner.prune_configs(keywords))
            rest, first = divmod(self.seed, len(allowed))
            in_turn = [*allowed[first:], *allowed[:first]]
            # A program's first launch is tuned and its later ones are not, and either can be wrong.
            if rest % 2 == 0 and id(tuner) not in self._tuned:
                self._tuned.add(id(tuner))
                return self._launch_first(tuner, in_turn, arguments, keywords)
            return self._launch_later(tuner, in_turn, lambda: run(tuner, *arguments, **keywords))

        # The copies that restore an argument are the autotuner's, and no fallback.
        return dispatcher().unobserved(choose)

    def _launch_first(
        self, tuner: Any, configs: list[Any], arguments: Any, keywords: dict[str, Any]
    ) -> Any:
        """Triton's own sequence, with a benchmark that runs the first config that compiles, once.

        A subclass's `run` is left out, since it may save these timings.
        """
        tried, has_run = 0, False

        def benchmark(launch: Callable[[], None], *_arguments: Any, **_keywords: Any) -> Any:
            nonlocal tried, has_run
            if has_run:
                return [math.inf] * 3
            tried += 1
            launch()
            has_run = True
            return [0.0] * 3

        assert self._own_run is not None
        with Patches() as patches:
            patches.set(tuner, "cache", {})
            patches.set(tuner, "cache_results", False)
            patches.set(tuner, "prune_configs", lambda _: configs)
            patches.set(tuner, "do_bench", benchmark)
            # What Triton 3.0 and 3.1 use instead.
            patches.set(sys.modules["triton.runtime.autotuner"], "do_bench", benchmark)
            patches.set(tuner, "use_cuda_graph", False)
            try:
                return self._own_run(tuner, *arguments, **keywords)
            finally:
                self._note_config(NoteKind.TRITON_TUNING, tuner, configs[max(tried - 1, 0)])

    def _launch_later(self, tuner: Any, configs: list[Any], launch: Callable[[], Any]) -> Any:
        """As once the autotuner has chosen the first config that compiles."""
        config = configs[0]
        try:
            for config in configs:
                with Patches() as patches:
                    patches.set(tuner, "configs", [config])
                    try:
                        return launch()
                    except skipped_errors():
                        if config is configs[-1]:
                            raise
        finally:
            self._note_config(NoteKind.TRITON_CONFIG, tuner, config)
        return None

    def _note_config(self, kind: NoteKind, tuner: Any, config: Any) -> None:
        self._note(kind, f"{tuner.base_fn.__name__}({config.all_kwargs()})")
