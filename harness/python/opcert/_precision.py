"""The shortcuts that PyTorch takes on a GPU unless told not to, and that are no kernel's fault."""

import contextlib
from collections.abc import Iterator
from typing import Any

import torch

from ._patches import Patches

_SHORTCUTS = (
    (torch.backends.cudnn, "allow_tf32"),
    (torch.backends.cuda.matmul, "allow_fp16_reduced_precision_reduction"),
    (torch.backends.cuda.matmul, "allow_bf16_reduced_precision_reduction"),
)


def _allowed() -> Iterator[tuple[Any, str]]:
    for owner, name in _SHORTCUTS:
        # PyTorch refuses to say once the user has chosen a precision for each op.
        with contextlib.suppress(RuntimeError):
            if getattr(owner, name):
                yield owner, name


def forbid_shortcuts(patches: Patches) -> None:
    """A kernel, or its file, may allow them again."""
    for owner, name in _allowed():
        setattr(owner, name, False)
        patches.callback(setattr, owner, name, True)


def shortcuts_text() -> str:
    """For the backend's version."""
    allowed = [name for _, name in _allowed()]
    return f" with {', '.join(allowed)}" if allowed else " without TF32 convolutions or 16-bit sums"
