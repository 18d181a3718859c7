"""Values for inputs that a reference uses in a special way."""

from typing import Any

import torch

from .._bounds.uses import Run, Uses, Values


def _bytes_of(tensor: Any) -> Any:
    return tensor.contiguous().view(-1).view(torch.uint8)


class PackedFloats:
    """The bytes of an integer input that the reference reads as floats."""

    def __init__(self, run: Run, values: Values, name: str, period: int) -> None:
        """Each byte spells its place in the `period`, a digit in each run."""
        like, self._period = values[name], period
        spelled: dict[tuple[int, Any, Any], Any] = {}
        for shift in range(0, max(period - 1, 1).bit_length(), 8):
            digits = (torch.arange(period) >> shift).to(torch.uint8).repeat(like.nbytes // period)
            uses = Uses(run, {**values, name: digits.view(like.dtype).view(like.shape)})
            for at, view in enumerate(uses.as_floats.get(name, ())):
                key = at, view.dtype, view.shape
                spelled[key] = spelled.get(key, 0) + (_bytes_of(view).long() << shift)
        self._places = []
        for (_, dtype, _), found in spelled.items():
            places = found.view(-1, dtype.itemsize).unique(dim=0)
            # Else the reference has computed them.
            if (places.diff() == 1).all() and (places < period).all():
                self._places.append((dtype, places.flatten()))

    def filled(self, integers: Any, source: Any) -> Any:
        """Each integer moves above the floats in its low bytes."""
        taken = {place for _, places in self._places for place in places[:8].tolist()}
        free = next((at for at in range(integers.itemsize) if at not in taken), 0)
        packed = integers << 8 * free
        items = _bytes_of(packed).view(-1, self._period)
        for dtype, places in self._places:
            floats = torch.randn(len(items), len(places) // dtype.itemsize, generator=source)
            items[:, places] = floats.to(dtype).view(torch.uint8)
        return packed


def without_ties(scores: Any) -> Any:
    """Of 16-bit floats. Each moves up by the fewest steps that make it differ from its row."""
    bits = scores.view(torch.int16).long()
    steps, order = torch.where(bits < 0, -(bits & 0x7FFF), bits).sort()
    places = torch.arange(steps.shape[-1])
    steps = steps.scatter(-1, order, (steps - places).cummax(-1)[0] + places)
    return torch.where(steps < 0, -steps - 0x8000, steps).short().view(scores.dtype)
