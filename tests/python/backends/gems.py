"""FlagGems' own functions, where they have PyTorch's signatures. FlagGems must be installed."""

from flag_gems.ops import hstack, round, round_, round_out

__all__ = ["hstack", "round", "round_", "round_out"]
