"""PyTorch's attention, on cuDNN alone."""

from typing import Any

import torch
from attention import FUSED, attend
from torch.nn.attention import SDPBackend

DOMAIN = FUSED


def scaled_dot_product_attention(*inputs: Any, **options: Any) -> torch.Tensor:
    return attend(SDPBackend.CUDNN_ATTENTION, *inputs, **options)
