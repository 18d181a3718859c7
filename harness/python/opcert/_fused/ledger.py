"""Counts what was judged and what was not, and how near the results came to their limits."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from typing import Any

import torch

from .._bounds import Limits, widened

_UNSPECIFIED = "the result depends on the order of operations, on rounding, or on f32's range"
# Of each result, over all calls.
_LEAST_JUDGED_SHARE = 0.2
# Of the calls, or else one call on random data.
_LEAST_TELLING_SHARE = 0.1
# A problem has nothing but a few calls on random data, and one of them must show such an error.
NOTICED_SHARE = 0.05


class Ledger:
    def __init__(self) -> None:
        self.unjudged: Counter[str] = Counter()  # calls, by reason
        self.worst = 0.0  # the largest error, as a share of its limit
        self.varied: set[Any] = set()  # see variety.py
        self.has_admitted_far_off = False  # a result that may be inexact or wrong
        self._calls = 0
        self._shares: defaultdict[str, list[float]] = defaultdict(list)  # judged, by result
        self._telling = 0
        self._has_telling_sample = False
        self._widths: defaultdict[Any, list[float]] = defaultdict(list)
        self._property_refuses: bool | None = None  # a spoiled result; None without a property
        self._is_sharp: bool | None = None  # whether any would; None for other ops

    def note_sharpness(self, is_sharp: bool) -> None:
        self._is_sharp = self._is_sharp or is_sharp

    def held(self, why_unjudged: str | None, has_refused: bool) -> None:
        """For a call that a property judges."""
        self._property_refuses, self._has_telling_sample = has_refused, True
        if why_unjudged is None:
            self._shares["the result"].append(1.0)
        else:
            self.refused(why_unjudged, ["the result"])

    def refused(self, reason: str, names: Sequence[str]) -> None:
        self._calls += 1
        self.unjudged[reason] += 1
        for name in names:
            self._shares[name].append(0.0)

    def add(
        self,
        names: Sequence[str],
        limits: Sequence[Limits],
        results: Sequence[Any],
        is_sample: bool,
    ) -> None:
        """For results that have passed."""
        shares, telling = [], False
        for name, own, got in zip(names, limits, results, strict=True):
            if got.numel() == 0:
                continue
            judged = ~own.unspecified
            if own.typical is not None:
                judged |= own.typical.size > 0
            shares.append(int(judged.sum()) / got.numel())
            self._shares[name].append(shares[-1])
            telling |= shares[-1] > 0 if own.reach is None else self._measure(own, got, is_sample)
        if not shares:
            return
        self._calls += 1
        self._telling += telling
        self._has_telling_sample |= telling and is_sample
        if not any(shares):
            self.unjudged[_UNSPECIFIED] += 1

    def _measure(self, limits: Limits, got: Any, is_sample: bool) -> bool:
        """Whether a result that is a quarter off would have been noticed."""
        if got.itemsize == 1 or not (got.is_floating_point() or got.is_complex()):
            return bool((widened(limits.low) == widened(limits.high)).any())
        parts = torch.view_as_real(got) if got.is_complex() else got
        shares = (parts.double() - limits.exact).abs_().div_(limits.reach).nan_to_num_(0, 0, 0)
        # More than 1 was admitted for another reason, such as being PyTorch's own result.
        self.worst = max(self.worst, float(shares.masked_fill_(shares > 1, 0).max()))
        reach, size = limits.reach, limits.exact.abs()
        if limits.typical is not None:
            known = limits.typical.size > 0
            reach = torch.fmin(reach, (4 * limits.typical.size).masked_fill_(~known, torch.inf))
        if is_sample and (width := float((limits.reach / size).nanmedian())) < torch.inf:
            self._widths[got.dtype].append(width)
        return bool((4 * reach < size).any())

    def judged_share(self) -> float:
        """Of the elements of a call's results, on average."""
        shares = [share for own in self._shares.values() for share in own]
        return sum(shares) / len(shares) if shares else 0.0

    def shortfall(self) -> str | None:
        """Why a pass would say too little."""
        if self.has_admitted_far_off:
            return (
                "the answer is several percent off, which PyTorch is not, but in this problem "
                "rounding could explain that"
            )
        reason = next((reason for reason, _ in self.unjudged.most_common(1)), _UNSPECIFIED)
        for name, shares in self._shares.items():
            if (share := sum(shares) / len(shares)) < _LEAST_JUDGED_SHARE:
                return f"only {share:.0%} of {name} could be judged: {reason}"
        if self._property_refuses is False:
            return "the property also holds for results of zeros, shifted ones and scaled ones"
        if not self._shares:
            return "no call had a result with elements"
        if not self._has_telling_sample and self._telling < _LEAST_TELLING_SHARE * self._calls:
            return "the reference loses so many digits that its limits admit a result 25% off"
        if self._is_sharp is False:
            return f"rounding errors grow so much that a result {NOTICED_SHARE:.0%} off would pass"
        return None

    def tolerance(self) -> str:
        if self._property_refuses is not None:
            return "none: a property judges"
        return "limits: what a right kernel can lose at each op of the reference" + "".join(
            f"; for {str(dtype).removeprefix('torch.')} typically "
            f"{sorted(widths)[len(widths) // 2]:.2g} of an element"
            for dtype, widths in self._widths.items()
        )
