"""For the files attention_*.py, each of which holds PyTorch's attention to one of its kernels."""

import warnings
from typing import Any

import torch
from torch.nn.attention import SDPBackend, sdpa_kernel

# Calls outside these limits would reach no fused kernel, or make it fault.
FUSED = {
    "dtypes": ["f16", "bf16"],
    "ranks": [4],
    "layouts": "unit_inner",
    "alignment": 16,
    "inner_multiple": 8,
    "empty": False,
    "invalid_calls": False,
}


def attend(kernel: SDPBackend, *inputs: Any, **options: Any) -> torch.Tensor:
    """A call that the kernel does not take is unsupported."""
    with sdpa_kernel(kernel), warnings.catch_warnings():
        warnings.simplefilter("ignore")  # one for each kernel that is passed over
        try:
            return torch.nn.functional.scaled_dot_product_attention(*inputs, **options)
        except RuntimeError as error:
            if str(error).startswith(("No available kernel", "No viable backend")):
                raise NotImplementedError(str(error)) from None
            raise
