"""Keeps PyTorch's compilers off the clock, and has torch.compile compile every call."""

import functools
import sys
from types import ModuleType
from typing import Any

from ._clock import Clock
from ._imports import ImportWatch
from ._ops import Function
from ._patches import Patches
from ._triton import TritonHooks

_DYNAMO = "torch._dynamo.convert_frame"
_EXTENSIONS = "torch.utils.cpp_extension"
# Importing these, just in case, would take seconds; and so does a kernel's first use of them.
_PACKAGES = ("torch._dynamo", "torch._inductor", _EXTENSIONS, "triton")


class Compilers:
    def __init__(self, patches: Patches, clock: Clock, triton: TritonHooks) -> None:
        self.has_compiled = False  # torch.compile has
        self._patches = patches
        self._clock = clock
        self._triton = triton
        for name in (_DYNAMO, _EXTENSIONS):
            if name in sys.modules:
                self._adapt(name, sys.modules[name])
        ImportWatch(patches, _PACKAGES, self._importing)

    def _importing(self, name: str, execute: Function) -> Function:
        def importing(module: ModuleType) -> None:
            execute(module)
            self._adapt(name, module)

        return self._clock.stopped_for(importing)

    def _adapt(self, name: str, module: ModuleType) -> None:
        def wrap(function: str, wrapper_of: Function) -> None:
            if hasattr(module, function):
                self._patches.wrap(module, function, wrapper_of)

        if name == _DYNAMO:
            wrap("_compile", self._compiling)
            # After eight variants Dynamo would run the plain function, or refuse under fullgraph.
            wrap("exceeds_recompile_limit", lambda _: lambda *_arguments, **_keywords: (False, ""))
        elif name == _EXTENSIONS:
            wrap("_jit_compile", self._clock.stopped_for)
        elif name == "triton":
            self._triton.on_import()

    def _compiling(self, compile_frame: Function) -> Function:
        @functools.wraps(compile_frame)
        def compiling(*arguments: Any, **keywords: Any) -> Any:
            self.has_compiled = True
            return compile_frame(*arguments, **keywords)

        return self._clock.stopped_for(compiling)
