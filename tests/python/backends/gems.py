"""FlagGems, which must be installed, in every op that it shares with the catalogue.

While an op is tested, only that op's kernels are registered. So a finding is the named op's own,
and no `copy_` or `fill_` that it calls can be the cause.
"""

import flag_gems

# The ATen operators behind an op, where they do not just have its name.
OPERATORS = {
    "softmax": ["_softmax"],
    "log_softmax": ["_log_softmax"],
    "layer_norm": ["native_layer_norm"],
    "group_norm": ["native_group_norm"],
    "batch_norm": ["native_batch_norm", "_batch_norm_impl_index"],
    "nll_loss": ["nll_loss_forward", "nll_loss2d_forward", "nll_loss_nd_forward"],
    "max_pool2d": ["max_pool2d_with_indices"],
    "max_pool3d": ["max_pool3d_with_indices"],
    "adaptive_avg_pool2d": ["_adaptive_avg_pool2d"],
    "interpolate": [
        "upsample_nearest1d",
        "upsample_nearest2d",
        "upsample_nearest3d",
        "upsample_linear1d",
        "upsample_bilinear2d",
        "upsample_bicubic2d",
        "upsample_trilinear3d",
    ],
    "scaled_dot_product_attention": [
        "_scaled_dot_product_flash_attention",
        "_scaled_dot_product_efficient_attention",
        "_scaled_dot_product_cudnn_attention",
        "_scaled_dot_product_attention_math",
    ],
}
NAMED_ALIKE = """
    copy round abs neg sign floor ceil trunc frac reciprocal square sqrt rsqrt log log2 log10 exp
    expm1 sinh cosh tanh exp2 log1p sin cos tan asin acos atanh atan asinh acosh erf erfc isnan
    isinf isfinite logical_not bitwise_not nan_to_num relu leaky_relu elu sigmoid silu gelu softplus
    hardtanh hardsigmoid hardswish mish selu add sub mul div remainder fmod pow atan2 maximum
    minimum copysign eq ne lt le gt ge logical_and logical_or logical_xor bitwise_and bitwise_or
    bitwise_xor where clamp lerp addcmul masked_fill cat stack hstack vstack roll sum prod mean var
    std amax amin argmax argmin max min all any logsumexp cumsum cumprod rms_norm mm bmm addmm
    baddbmm linear _scaled_mm flip tril triu tile pad fill arange index_select gather scatter
    scatter_add scatter_reduce index_add embedding index index_put masked_scatter nonzero sort
    argsort topk mse_loss glu conv1d conv2d conv3d conv_transpose1d conv_transpose2d avg_pool1d
    avg_pool2d avg_pool3d adaptive_avg_pool1d grid_sample
"""

DISPATCH = [*NAMED_ALIKE.split(), *OPERATORS]


def kernels_for(op: str) -> flag_gems.use_gems:
    operators = OPERATORS.get(op, [op, op + "_"])
    functions = [
        function.__name__
        for overload, function, *_ in flag_gems._FULL_CONFIG
        if overload.partition(".")[0] in operators
    ]
    if not functions:
        raise LookupError(f"this FlagGems has no {op}")
    # FlagGems adds these to the plain functions itself, and warns if they come twice.
    return flag_gems.use_gems(include=sorted(set(functions) - {"softmax_out", "log_softmax_out"}))
