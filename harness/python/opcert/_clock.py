"""Stops the timeout's clock while a kernel compiles."""

import functools
import sys
from collections.abc import Callable
from typing import Any

from ._ops import Function
from ._patches import Patches

# PyTorch's compilers, by module: the function that does the work.
_COMPILERS = {
    "torch._dynamo.convert_frame": "_compile",
    "torch.utils.cpp_extension": "_jit_compile",
}


class Clock:
    def __init__(self, patches: Patches, pause: Callable[[bool], None]) -> None:
        self._patches = patches
        self._pause = pause
        self._depth = 0
        self._unseen = dict(_COMPILERS)
        self._modules = 0

    def begin(self) -> None:
        """Before each call. Importing the compilers here, just in case, would take seconds."""
        if self._modules == len(sys.modules):
            return
        self._modules = len(sys.modules)
        for name in self._unseen.keys() & sys.modules.keys():
            function = self._unseen.pop(name)
            if hasattr(sys.modules[name], function):
                self._patches.wrap(sys.modules[name], function, self.stopped_for)

    def stopped_for(self, work: Function) -> Function:
        @functools.wraps(work)
        def off_the_clock(*arguments: Any, **keywords: Any) -> Any:
            self._depth += 1
            self._pause(True)
            try:
                return work(*arguments, **keywords)
            finally:
                self._depth -= 1
                self._pause(self._depth > 0)

        return off_the_clock
