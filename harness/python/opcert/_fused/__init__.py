"""An op that the catalogue lacks, made from one example call and a reference in PyTorch."""

from .definition import Options
from .op import FusedOp
from .threads import threads_for

__all__ = ["FusedOp", "Options", "threads_for"]
