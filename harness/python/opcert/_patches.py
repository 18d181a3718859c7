"""Replacing attributes of other libraries, and putting them back."""

from collections.abc import Callable
from contextlib import ExitStack
from typing import Any


class Patches(ExitStack):
    def wrap(self, owner: Any, name: str, wrapper_of: Callable[[Any], Any]) -> None:
        original = getattr(owner, name)
        if name in vars(owner):
            self.callback(setattr, owner, name, vars(owner)[name])
        else:
            self.callback(delattr, owner, name)
        setattr(owner, name, wrapper_of(original))
