"""How many threads PyTorch gets while opcert follows a reference."""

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
