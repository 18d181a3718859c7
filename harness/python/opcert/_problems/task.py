"""What each format's reader makes of a problem and its answer."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Protocol

from .._ops import Function

# From a seed, the arguments of a call: tensors on the CPU, and then plain numbers. Only floating
# values depend on the seed.
Draw = Callable[[int], list[Any]]


@dataclass(frozen=True)
class Task:
    names: list[str]  # of the arguments
    kernel: Function
    reference: Function
    draws: list[Draw]  # the first is as the problem itself would make it
    judged: str  # "at the declared size"; details follow a colon
    is_reduced: bool = False  # so its calls are not ones that the problem declares
    is_slow: bool = False  # its calls are far larger than their operands, so no timeout holds


@dataclass(frozen=True)
class Source:
    """Of an answer."""

    text: str  # of all its files
    is_compiled: bool = False  # its entry point is no Python
    is_cuda: bool = False


class Problem(Protocol):
    """It is read once, in a process that must not start CUDA or any thread."""

    def read_answer(self, path: str) -> Source:
        """Raises SetupError if it is of another form."""

    def measure(self, is_interpreted: bool, reduced: bool, profile: str) -> None:
        """Chooses the sizes."""

    def task(self, device: Any, profile: str, small: bool) -> Task:
        """Loads the answer. A `small` task is the example for calls beyond the problem."""
