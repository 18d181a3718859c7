"""FlagGems' reductions and row ops through PyTorch's dispatcher. FlagGems must be installed.

The rest of FlagGems stays off, so that a finding is the named op's own, and less is compiled.
"""

import flag_gems

FUNCTIONS = {
    "sum": ["sum", "sum_out", "sum_dim", "sum_dim_out"],
    "mean": ["mean", "mean_dim"],
    "amax": ["amax"],
    "argmax": ["argmax"],
    "cumsum": ["cumsum", "cumsum_out"],
    "softmax": ["softmax", "softmax_out"],
    "log_softmax": ["log_softmax", "log_softmax_out"],
    "layer_norm": ["native_layer_norm"],
    "rms_norm": ["rms_norm"],
}
DISPATCH = list(FUNCTIONS)


def setup() -> None:
    flag_gems.only_enable(include=[name for names in FUNCTIONS.values() for name in names])
