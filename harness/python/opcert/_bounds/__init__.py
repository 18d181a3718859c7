"""The limits of a right kernel's results, worked out from a PyTorch reference op by op.

`Tracer` runs the reference. Beside each computed tensor it keeps an estimate (`model.py`), which
each op's rule carries on. `limits_of` turns a result's estimate into what the judge needs.
"""

from .limits import Limits, Typical, limits_of
from .model import LARGEST_FACTOR, ErrorModel, NoRule, RandomOp, Undecided
from .plain import PlainRun, TooMuchWork
from .tracer import Tracer

__all__ = [
    "LARGEST_FACTOR",
    "ErrorModel",
    "Limits",
    "NoRule",
    "PlainRun",
    "RandomOp",
    "TooMuchWork",
    "Tracer",
    "Typical",
    "Undecided",
    "limits_of",
]
