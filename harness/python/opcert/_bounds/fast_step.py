"""Lets one step of a reference be as inexact as `fast` lets all, which may explain a result."""

import math
import os
import sys
from types import FrameType
from typing import Any

import torch

from .limits import Limits
from .model import ErrorModel, widened
from .shadows import in_backward
from .step import schema_of
from .tracer import Tracer

_OPCERT, _TORCH = (
    os.path.dirname(path) + os.sep for path in (os.path.dirname(__file__), torch.__file__)
)
# As in harness/judge/typical.cpp, without its room for chance.
_MOST_SPREAD = 1.5


def _place() -> str:
    """The reference's line that is running, if it is not one of PyTorch's functions itself."""
    frame: FrameType | None = sys._getframe()
    while frame is not None and frame.f_code.co_name != "call_reference":
        if not frame.f_code.co_filename.startswith((_OPCERT, _TORCH)):
            return f" at {os.path.basename(frame.f_code.co_filename)}:{frame.f_lineno}"
        frame = frame.f_back
    return ""


class FastStep(Tracer):
    def __init__(self, model: ErrorModel, chosen: str | None) -> None:
        super().__init__(model)
        self.steps: dict[str, None] = {}  # in order: "mul at norm.py:12"
        self._chosen = chosen
        self._is_inside = False

    def __torch_dispatch__(self, op: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        if self._is_inside or schema_of(op).is_view:
            return super().__torch_dispatch__(op, types, args, kwargs)
        node = torch._C._current_autograd_node() if in_backward() else None
        name = schema_of(op).name.strip("_").replace("to_copy", "the cast")
        step = name + (f" in {node.name()}" if node else _place())
        self.steps[step] = None
        self.model.fast, self._is_inside = step == self._chosen, True
        try:
            return super().__torch_dispatch__(op, types, args, kwargs)
        finally:
            self.model.fast = self._is_inside = False


def width_if_admitted(limits: Limits, got: Any) -> float:
    """How wide the limits are on average; infinite if `got` lies outside them."""
    if limits.reach is None or got.numel() == 0 or got.is_complex():
        return 0
    value, least, most = (widened(one).double() for one in (got, limits.low, limits.high))
    if (((value < least) | (value > most)) & ~limits.unspecified).any():
        return math.inf
    if limits.typical is not None:
        scores = ((value - limits.exact) / limits.typical.size)[limits.typical.size > 0]
        if scores.square().mean().sqrt() > _MOST_SPREAD:
            return math.inf
    return float((limits.reach / limits.exact.abs()).nan_to_num(0, 0, 0).clamp(max=1).mean())
