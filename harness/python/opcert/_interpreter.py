"""Changes to Triton's interpreter, so that it gives a GPU's results, and sooner."""

import dataclasses
import math
from types import ModuleType
from typing import Any

import torch

from ._ops import Function
from ._patches import Patches

# A program takes a few milliseconds, so such a launch takes a twentieth of the time.
_PROGRAMS_PER_SECOND = 20
_FEW_PROGRAMS = 300


def _rounded(values: Any) -> Any:
    """The bits of the nearest bf16."""
    return torch.tensor(values).float().bfloat16().view(torch.uint16).numpy()


def _widened(bits: Any) -> Any:
    return torch.tensor(bits).view(torch.bfloat16).float().numpy()


def mend_bf16(patches: Patches, interpreter: ModuleType) -> None:
    """It keeps bf16 as 16-bit integers, adds and multiplies those, and truncates when it casts."""
    tl, handle = interpreter.tl, interpreter.TensorHandle

    def is_narrow(value: Any) -> bool:
        return isinstance(value, handle) and value.dtype.scalar == tl.bfloat16

    def wide(value: Any) -> Any:
        return handle(_widened(value.data), tl.float32) if is_narrow(value) else value

    def casting(cast: Function) -> Function:
        def call(builder: Any, source: Any, dtype: Any) -> Any:
            if dtype.scalar == tl.bfloat16:
                return handle(_rounded(wide(source).data), tl.bfloat16)
            return cast(builder, wide(source), dtype)

        return call

    def computing(compute: Function) -> Function:
        def call(*arguments: Any) -> Any:
            result = compute(*map(wide, arguments))
            if any(map(is_narrow, arguments)) and result.data.dtype.kind == "f":
                return handle(_rounded(result.data), tl.bfloat16)
            return result

        return call

    def multiplying(dot: Function) -> Function:
        return lambda *arguments: dot(*map(wide, arguments))

    def summing(add_up: Function) -> Function:
        def call(reduction: Any, terms: Any) -> Any:
            if not is_narrow(terms.handle):
                return add_up(reduction, terms)
            total = _widened(terms.handle.data).sum(reduction.axis, keepdims=reduction.keep_dims)
            return reduction.to_tensor(_rounded(total), terms.dtype)

        return call

    patches.wrap(interpreter.InterpreterBuilder, "cast_impl", casting)
    for name in ("unary_op", "binary_op", "ternary_op"):
        patches.wrap(interpreter.InterpreterBuilder, name, computing)
    patches.wrap(interpreter.InterpreterBuilder, "create_dot", multiplying)
    patches.wrap(interpreter.ReduceOps, interpreter.ReduceOps.sum.__name__, summing)


def spare_idle_work(patches: Patches, interpreter: ModuleType) -> None:
    """Half of its time goes into work that changes nothing."""
    builder = interpreter.interpreter_builder
    # It works out whether each integer op overflows, and asserts that only when debugging.
    if not builder.options.debug:
        patches.set(
            builder, "options", dataclasses.replace(builder.options, sanitize_overflow=False)
        )

    # Each call of a helper, such as tl.sum, adapts the whole language again.
    adapted: set[int] = set()  # the modules of the launch that is under way

    def launching(launch: Function) -> Function:
        def call(*arguments: Any, **keywords: Any) -> Any:
            adapted.clear()
            return launch(*arguments, **keywords)

        return call

    def adapting(adapt: Function) -> Function:
        def call(function: Any) -> Any:
            if id(function.__globals__) in adapted:
                return None
            adapted.add(id(function.__globals__))
            return adapt(function)

        return call

    patches.wrap(interpreter.GridExecutor, "__call__", launching)
    patches.wrap(interpreter, "_patch_lang", adapting)


class LaunchLimit:
    """Under a time limit, one launch of thousands of programs would leave no time for the rest."""

    def __init__(self, seconds: float) -> None:
        self._most = max(_PROGRAMS_PER_SECOND * seconds, _FEW_PROGRAMS)
        self._calls = 0

    def begin_call(self) -> None:
        self._calls += 1

    def hook(self, patches: Patches, interpreter: ModuleType) -> None:
        def limiting(set_grid: Function) -> Function:
            def call(builder: Any, *grid: int) -> Any:
                programs = math.prod(grid)
                # The first call is the example, and those like it have to run.
                if self._calls <= 1:
                    self._most = max(self._most, 2 * programs)
                if programs > self._most:
                    raise NotImplementedError("too slow in Triton's interpreter for the time limit")
                return set_grid(builder, *grid)

            return call

        patches.wrap(interpreter.InterpreterBuilder, "set_grid_dim", limiting)
