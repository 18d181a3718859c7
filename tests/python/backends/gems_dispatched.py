"""FlagGems, which must be installed, through PyTorch's dispatcher."""

import flag_gems

DISPATCH = True


def setup() -> None:
    flag_gems.enable()
