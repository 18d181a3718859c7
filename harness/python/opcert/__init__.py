"""Tests tensor kernels that are written behind a PyTorch signature.

opcert.check(my_round, "round")
opcert.check(my_fused_op, reference=torch_version, inputs=[x, weight])
with opcert.record("model.json"): model(x)
"""

import importlib
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from ._check import Finding, Passed, check
    from ._declare import (
        choice,
        dim,
        extent,
        indices,
        lengths,
        longest,
        mask,
        number,
        offsets,
        past,
        sizes,
        tensor,
    )
    from ._native import SetupError
    from ._own_op import Op
    from ._record import Recording, record

__all__ = ["Finding", "Op", "Passed", "Recording", "SetupError", "check", "record"]
__all__ += ["choice", "dim", "extent", "indices", "lengths", "longest"]
__all__ += ["mask", "number", "offsets", "past", "sizes", "tensor"]

_HOMES = {"Op": "._own_op", "SetupError": "._native", "Recording": "._record", "record": "._record"}


# On first use, so that the `opcert` command starts without PyTorch.
def __getattr__(name: str) -> Any:
    if name not in __all__:
        raise AttributeError(f"module 'opcert' has no attribute {name!r}")
    if hasattr(declare := importlib.import_module("._declare", __name__), name):
        return getattr(declare, name)
    return getattr(importlib.import_module(_HOMES.get(name, "._check"), __name__), name)
