"""Whether a call's limits say anything of an answer that has met them."""

from collections.abc import Sequence
from typing import Any

from .._bounds.limits import Limits, Typical
from .._fused.ledger import NOTICED_SHARE


def _notices_gain(limits: Limits, typical: Typical) -> bool:
    """The scores' limits are those of harness/judge/typical.cpp."""
    off, known = limits.exact.abs() * NOTICED_SHARE, typical.size > 0
    scores, chance = off[known] / typical.size[known], max(typical.samples, 1) ** -0.5
    spread, bias = scores.square().mean().sqrt(), scores.mean()
    return bool((limits.reach < off).any() or spread > 1.5 + 4 * chance or bias > 0.3 + 5 * chance)


def is_sharp(results: Sequence[Limits]) -> bool:
    """Whether computed results that are a few percent too large fail, on random data.

    Indices and zeros beside them would stay as they are, and so say nothing.
    """
    noticed = [_notices_gain(x, x.typical) for x in results if x.typical and x.exact.any()]
    return any(noticed) or not noticed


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
