"""PyTorch's attention, as a formula of its other ops."""

from typing import Any

import torch
from attention import attend
from torch.nn.attention import SDPBackend


def scaled_dot_product_attention(*inputs: Any, **options: Any) -> torch.Tensor:
    return attend(SDPBackend.MATH, *inputs, **options)
