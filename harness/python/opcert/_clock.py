"""Stops the timeout's clock while a kernel compiles."""

import functools
from collections.abc import Callable
from typing import Any

from ._ops import Function


class Clock:
    def __init__(self, pause: Callable[[bool], None]) -> None:
        self._pause = pause
        self._depth = 0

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
