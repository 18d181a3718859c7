"""Replacing attributes of other libraries, and putting them back."""

from collections.abc import Callable
from contextlib import ExitStack
from typing import Any, NoReturn

from ._native import SetupError


class Patches(ExitStack):
    def __init__(self) -> None:
        super().__init__()
        # Hooks are also set during a kernel's call, where the kernel may catch the exception.
        self.failure: SetupError | None = None

    def name_in(self, owner: Any, *names: str) -> str:
        """The first that `owner` has, of the names that releases have given one thing."""
        for name in names:
            if hasattr(owner, name):
                return name
        self.fail(f"{owner.__name__} has no {' or '.join(names)}")

    def fail(self, lack: str) -> NoReturn:
        self.failure = SetupError(f"opcert does not support this PyTorch or Triton: {lack}")
        raise self.failure

    def wrap(self, owner: Any, name: str, wrapper_of: Callable[[Any], Any]) -> None:
        """Raises SetupError if there is nothing to wrap."""
        self.set(owner, name, wrapper_of(getattr(owner, self.name_in(owner, name))))

    def set(self, owner: Any, name: str, value: Any) -> None:
        if name in vars(owner):
            self.callback(setattr, owner, name, vars(owner)[name])
        else:
            self.callback(delattr, owner, name)
        setattr(owner, name, value)
