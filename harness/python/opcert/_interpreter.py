"""Makes Triton's interpreter compute in bf16 as a GPU does.

It keeps bf16 as 16-bit integers, adds and multiplies those, and truncates when it casts. Right
kernels would fail.
"""

from types import ModuleType
from typing import Any

import torch

from ._ops import Function
from ._patches import Patches


def _rounded(values: Any) -> Any:
    """The bits of the nearest bf16."""
    return torch.tensor(values).float().bfloat16().view(torch.uint16).numpy()


def _widened(bits: Any) -> Any:
    return torch.tensor(bits).view(torch.bfloat16).float().numpy()


def mend_bf16(patches: Patches, interpreter: ModuleType) -> None:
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
