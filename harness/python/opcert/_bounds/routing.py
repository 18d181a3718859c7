"""Follows a reference that branches or indexes by a ranking, as one that routes tokens does.

Where scores nearly tie, a right kernel may choose otherwise, and no interval says what follows. So
the reference makes the true choices, and the tokens in doubt are left unjudged. That is sound only
if a token's choice touches no other's result, which a second run with other choices has to show.
"""

import math
from typing import Any

import torch

from .model import Estimate, Undecided, high, low

_LEAST_TOKENS = 8
# Far above f64's own rounding, which depends on how tokens are grouped.
_SAME = 1e-9


def _next_tied(index: Any, dim: int, groups: Any) -> Any:
    """For each of `index`, the next place that has its group, or else the first."""
    ranked, places = groups.movedim(dim, -1).contiguous().sort(stable=True)
    after = torch.arange(1, ranked.shape[-1] + 1).expand(ranked.shape)
    is_last = after == torch.searchsorted(ranked, ranked, right=True)
    after = torch.where(is_last, torch.searchsorted(ranked, ranked), after)
    following = torch.empty_like(places).scatter_(-1, places, places.gather(-1, after))
    return following.movedim(-1, dim).gather(dim, index.long())


class Routing:
    """Makes every ranking of one run certain."""

    def __init__(self, first: "Routing | None" = None) -> None:
        """After a `first` run, ties of integers go another way, and so do some tokens."""
        self._is_second = first is not None
        self._doubts: list[Any] = []  # of each ranking of floats, by row
        self._moved = None if first is None else first._tokens_to_move()

    def settle(self, indices: Estimate, dim: int, groups: Any, of_floats: bool) -> Estimate:
        index = indices[0].clone(memory_format=torch.contiguous_format)
        if not of_floats:
            return (_next_tied(index, dim, groups).double() if self._is_second else index)[None]
        if dim != index.dim() - 1:
            raise Undecided("the reference indexes by values that rounding may change")
        self._doubts.append((low(indices) != high(indices)).any(-1).flatten())
        if self._moved is not None and index.numel() % len(self._moved) == 0:
            by_token = index.view(len(self._moved), -1)
            # All take the last one's choice, which fills an expert that has a capacity.
            by_token[self._moved] = by_token[~self._moved][-1]
        return index[None]

    def open_elements(self, second: "Routing", value: Any, other: Any) -> Any:
        """Of a result, from its true values in this run and in the second."""
        everywhere = torch.ones(value.shape, dtype=torch.bool)
        if value.shape != other.shape or value.numel() == 0:
            return everywhere
        scale = value.abs().nan_to_num(0, 0, 0).mean()
        differs = ~torch.isclose(value, other, _SAME, _SAME * float(scale), equal_nan=True)
        if second._moved is None:
            return everywhere & differs.any()
        count = len(second._moved)
        is_by_token = count in (math.prod(value.shape[: at + 1]) for at in range(value.dim()))
        if not is_by_token or differs.reshape(count, -1)[~second._moved].any():
            return everywhere
        return (everywhere.view(count, -1) & self._doubtful_tokens()[:, None]).view(value.shape)

    def _doubtful_tokens(self) -> Any:
        count = math.gcd(*map(len, self._doubts))
        return torch.cat([doubt.view(count, -1) for doubt in self._doubts], 1).any(1)

    def _tokens_to_move(self) -> Any:
        if not any(doubt.any() for doubt in self._doubts):
            return None
        moved = self._doubtful_tokens()
        moved[: len(moved) // 2] = True
        if len(moved) < _LEAST_TOKENS or moved.all():
            raise Undecided("the reference routes by scores that rounding may put in another order")
        return moved
