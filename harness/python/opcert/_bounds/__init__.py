"""The limits of a right kernel's results, worked out from a PyTorch reference op by op.

`Tracer` runs the reference. Beside each computed tensor it keeps an estimate (`model.py`), which
each op's rule carries on. `limits_of` turns a result's estimate into what the judge needs.
"""

from .fast_step import FastStep, width_if_admitted
from .following import followed, traced_limits
from .limits import Limits, Typical, limits_of
from .model import (
    FP8,
    LARGEST_FACTOR,
    ErrorModel,
    NoRule,
    RandomOp,
    Undecided,
    computed_as,
    widened,
)
from .plain import WORK_OF_AN_OP, PlainRun, TooMuchWork
from .step import Facts
from .tracer import Tracer

__all__ = [
    "FP8",
    "LARGEST_FACTOR",
    "WORK_OF_AN_OP",
    "ErrorModel",
    "Facts",
    "FastStep",
    "Limits",
    "NoRule",
    "PlainRun",
    "RandomOp",
    "TooMuchWork",
    "Tracer",
    "Typical",
    "Undecided",
    "computed_as",
    "followed",
    "limits_of",
    "traced_limits",
    "widened",
    "width_if_admitted",
]
