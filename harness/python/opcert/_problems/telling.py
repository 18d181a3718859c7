"""Whether a call's limits say anything of an answer that has met them."""

from typing import Any

from .._bounds import Limits
from .._fused.ledger import NOTICED_SHARE


def notices_errors(limits: Limits, share: float) -> bool:
    """Whether a result that is too large by this share fails, on random data.

    The scores' limits are those of harness/judge/typical.cpp.
    """
    if limits.typical is None:
        return True
    off, known = limits.exact.abs() * share, limits.typical.size > 0
    if (limits.reach < off).any() or not limits.exact.any():
        return True
    scores, chance = off[known] / limits.typical.size[known], max(limits.typical.samples, 1) ** -0.5
    return bool(
        scores.square().mean().sqrt() > 1.5 + 4 * chance or scores.mean() > 0.3 + 5 * chance
    )


def is_far_off(limits: Limits, got: Any) -> bool:
    """Whether most of a result errs by percents, and by far more than PyTorch's own."""
    if limits.typical is None or limits.native is None:
        return False
    known = (limits.typical.size > 0) & (limits.exact != 0)
    ours, theirs = (
        float((one.double()[known] / limits.exact[known] - 1).abs().median())
        for one in (got, limits.native)
    )
    return ours > max(NOTICED_SHARE / 2, 10 * theirs)


def is_padding(limits: Limits) -> bool:
    """Unjudged integers, beside certain ones that all have one value."""
    if limits.low is None or limits.value.is_floating_point() or limits.value.is_complex():
        return False
    others = limits.value[~limits.unspecified]
    return bool(limits.unspecified.any()) and len(others.unique()) < 2
