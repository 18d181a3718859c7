"""PyTorch's attention, on its memory-efficient kernel alone."""

from typing import Any

import torch
from attention import FUSED, attend
from torch.nn.attention import SDPBackend

DOMAIN = FUSED | {"dtypes": ["f16", "bf16", "f32"]}


def scaled_dot_product_attention(*inputs: Any, **options: Any) -> torch.Tensor:
    return attend(SDPBackend.EFFICIENT_ATTENTION, *inputs, **options)
