"""An op that the catalogue lacks, made from one example call and a reference in PyTorch."""

from .definition import Options
from .op import FusedOp
from .settings import default_device, own_settings, threads_for, with_autograd

__all__ = ["FusedOp", "Options", "default_device", "own_settings", "threads_for", "with_autograd"]
