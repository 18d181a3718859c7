"""What a plain run of a reference shows of the meaning of its inputs."""

import contextlib
import weakref
from collections.abc import Callable
from typing import Any

import torch
from torch.utils._python_dispatch import TorchDispatchMode

from .step import schema_of, tensors_in

# By name.
Values = dict[str, Any]
Run = Callable[[Values], Any]


class Uses(TorchDispatchMode):  # type: ignore[misc]
    """Follows each input through the ops of which it is the only tensor, until the run ends."""

    def __init__(self, run: Run, values: Values) -> None:
        super().__init__()
        self.ranked: set[str] = set()
        self.compared: dict[str, set[int]] = {}  # the numbers that it was tested to equal
        self.as_floats: dict[str, list[Any]] = {}  # the views of an integer's bits
        self._sources: weakref.WeakKeyDictionary[Any, str] = weakref.WeakKeyDictionary()
        for name, value in values.items():
            if isinstance(value, torch.Tensor):
                self._sources[value.untyped_storage()] = name
        with contextlib.suppress(Exception), self:
            run(values)

    @classmethod
    def _should_skip_dynamo(cls) -> bool:
        return False

    def __torch_dispatch__(self, op: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        result, kind, operands = op(*args, **(kwargs or {})), schema_of(op).name, tensors_in(args)
        name = self._sources.get(operands[0].untyped_storage()) if len(operands) == 1 else None
        if name is None:
            return result
        if kind in ("topk", "sort"):
            self.ranked.add(name)
        elif kind == "eq" and type(args[1]) is int:
            self.compared.setdefault(name, set()).add(args[1])
        elif kind == "view" and result.is_floating_point() and not args[0].is_floating_point():
            self.as_floats.setdefault(name, []).append(result)
        elif isinstance(result, torch.Tensor):
            self._sources[result.untyped_storage()] = name
        return result
