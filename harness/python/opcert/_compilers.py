"""Keeps compilers off the clock, and has torch.compile compile every call."""

import functools
import sys
from collections.abc import Callable
from types import ModuleType
from typing import Any

from ._clock import Clock
from ._dispatcher import dispatcher
from ._imports import ImportWatch
from ._ops import Function
from ._patches import Patches
from ._triton import TritonHooks

_EXTENSIONS = "torch.utils.cpp_extension"
# Importing these, just in case, would take seconds; and so does a kernel's first use of them.
_PACKAGES = ("torch._dynamo", "torch._inductor", _EXTENSIONS, "triton")


class Compilers:
    def __init__(self, patches: Patches, clock: Clock, triton: TritonHooks) -> None:
        self._patches = patches
        self.before_building: Callable[[], None] = lambda: None  # a graph or an extension
        self._clock = clock
        self._waiting: dict[str, Callable[[ModuleType], None]] = {
            "torch._dynamo": self._adapt_dynamo,
            _EXTENSIONS: self._adapt_extensions,
            "triton": triton.adapt,
            "triton.runtime.interpreter": triton.adapt_interpreter,
        }
        self.adapt_imported()
        ImportWatch(patches, _PACKAGES, self._importing)

    def adapt_imported(self) -> None:
        """Those that came before the watch on imports, or that another finder loaded."""
        for name in self._waiting.keys() & sys.modules.keys():
            if (module := sys.modules[name]) is not None:
                self._adapt(name, module)

    def _adapt(self, name: str, module: ModuleType) -> None:
        try:
            if adapt := self._waiting.pop(name, None):
                adapt(module)
        except AttributeError as error:
            self._patches.fail(str(error))

    def _importing(self, name: str, execute: Function) -> Function:
        def importing(module: ModuleType) -> None:
            execute(module)
            self._adapt(name, module)

        return self._aside(importing)

    def _aside(self, tool: Function) -> Function:
        """Neither the time that it takes nor the operators that it calls are the kernel's."""
        return self._clock.stopped_for(dispatcher().unobserved(tool))

    def _building(self, build: Function) -> Function:
        @functools.wraps(build)
        def building(*arguments: Any, **keywords: Any) -> Any:
            self.before_building()
            return build(*arguments, **keywords)

        return self._aside(building)

    def _adapt_extensions(self, extensions: ModuleType) -> None:
        self._patches.wrap(extensions, "_jit_compile", self._building)

    def _adapt_dynamo(self, dynamo: ModuleType) -> None:
        patches, frames = self._patches, dynamo.convert_frame
        patches.wrap(frames, "_compile", self._building)
        # After eight variants Dynamo would run the plain function, or refuse under fullgraph.
        limit = patches.name_in(frames, "exceeds_recompile_limit", "exceeds_cache_size_limit")
        patches.set(frames, limit, lambda *_arguments, **_keywords: (False, ""))
        dispatcher().hide_from_dynamo(patches, dynamo.eval_frame.skip_code, dynamo.disable)
