"""Whether a call's limits say anything of an answer that has met them."""

from .._bounds import Limits

_NOTICED_SHARE = 0.25  # of a result, by which it is off
_NOTICED_SCORE = 4  # in typical errors


def notices_errors(limits: Limits) -> bool:
    """For a call on random data."""
    if limits.typical is None:
        return True
    off, known = limits.exact.abs() * _NOTICED_SHARE, limits.typical.size > 0
    scores = off[known] / limits.typical.size[known]
    return bool((limits.reach < off).any() or scores.square().mean().sqrt() > _NOTICED_SCORE)


def is_padding(limits: Limits) -> bool:
    """Unjudged integers, beside certain ones that all have one value."""
    if limits.low is None or limits.value.is_floating_point() or limits.value.is_complex():
        return False
    others = limits.value[~limits.unspecified]
    return bool(limits.unspecified.any()) and len(others.unique()) < 2
