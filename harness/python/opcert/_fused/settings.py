"""PyTorch's settings while opcert follows a reference. The caller's own are for the kernel."""

import contextlib
from collections.abc import Iterator
from typing import Any

import torch
from torch.utils._pytree import tree_leaves

# Up to this size of the example, threads spend more time waiting for each other than they save.
_MOST_ELEMENTS_FOR_ONE = 1 << 22


@contextlib.contextmanager
def threads_for(inputs: Any) -> Iterator[None]:
    """The kernel's own calls still get the threads of their cases."""
    threads = torch.get_num_threads()
    elements = sum(one.numel() for one in tree_leaves(inputs) if isinstance(one, torch.Tensor))
    torch.set_num_threads(1 if elements <= _MOST_ELEMENTS_FOR_ONE else threads)
    try:
        yield
    finally:
        torch.set_num_threads(threads)


def default_device() -> Any:
    return torch.empty(0).device


def with_default_device(device: Any) -> contextlib.AbstractContextManager[Any]:
    """Setting one slows every op down."""
    own: contextlib.AbstractContextManager[Any] = device
    return contextlib.nullcontext() if default_device() == device else own


def with_autograd() -> contextlib.AbstractContextManager[Any]:
    """Inference mode would hide gradients, and which tensors were written to."""
    leaving: contextlib.AbstractContextManager[Any] = torch.inference_mode(False)
    return leaving if torch.is_inference_mode_enabled() else contextlib.nullcontext()


@contextlib.contextmanager
def own_settings() -> Iterator[None]:
    with with_default_device(torch.device("cpu")), with_autograd(), torch.no_grad():
        yield
