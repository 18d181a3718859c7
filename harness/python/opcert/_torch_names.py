"""Where PyTorch has other names than the catalogue for what is the same op, and its words."""

import re

# The stems of kernels that ATen names otherwise than their ops, by a pattern of the op's name.
OTHER_STEMS = {
    r"conv\w+d": (
        "convolution",
        "convolution_overrideable",
        "cudnn_convolution",
        "cudnn_convolution_transpose",
    ),
    r"(scaled_dot_product)_attention": (
        r"\1_flash_attention",
        r"\1_efficient_attention",
        r"\1_cudnn_attention",
        r"\1_fused_attention_overrideable",
        r"\1_attention_math",
    ),
    r"(max_pool\dd)": (r"\1_with_indices",),
    r"(batch_norm)": (r"\1_legit", r"\1_legit_no_training", r"cudnn_\1"),
    r"(nll_loss)": (r"\1_nd", r"\1_forward", r"\g<1>2d_forward"),
    r"(cross_entropy)": (r"\1_loss",),
    "grid_sample": ("grid_sampler", "grid_sampler_2d", "grid_sampler_3d"),
    "interpolate": tuple(
        f"upsample_{mode}d"
        for mode in (
            "linear1",
            "bilinear2",
            "bicubic2",
            "trilinear3",
            "nearest1",
            "nearest2",
            "nearest3",
        )
    ),
}

COPY = "copy_"
SUBSCRIPT = "index"
# Methods that give their tensor or a view of it if they can, and else a copy.
COPYING = re.compile(
    r"to|type(_as)?|contiguous|clone|reshape(_as)?|flatten|b?float(16)?|half|double|long|int|bool"
)
# Functions that take no more than a dtype and a shape from their tensor.
CREATING = re.compile(r"new_(empty|zeros|ones|full|tensor)|(empty|zeros|ones|full)_like")

# The words that one argument of its functions takes. A reference may hand them on.
VOCABULARIES = (
    ("mean", "sum", "none", "batchmean"),
    ("none", "tanh"),
    ("constant", "reflect", "replicate", "circular"),
    ("same", "valid"),
)
