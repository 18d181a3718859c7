"""Judges a call that is too large to follow, if its rows do not depend on each other.

The answer gets the whole batch, made of copies of a few rows in no order. Each copy of a result's
row has the same limits, so the one that lies farthest from the reference stands for all.
"""

from collections.abc import Sequence
from typing import Any

import torch

from .._calls import Fault
from .._dispatcher import dispatcher
from .._fused.reference import returned_tensors
from .._ops import Function
from .cost import OnDevice

SAMPLE_ROWS = 2
_CHUNK_ELEMENTS = 1 << 22


def _plain_results(reference: Function, values: Sequence[Any]) -> list[Any]:
    own = [one.to("cpu", copy=True) if isinstance(one, torch.Tensor) else one for one in values]
    with torch.no_grad(), OnDevice("cpu"):
        return returned_tensors(reference(*own))


def has_independent_rows(reference: Function, values: Sequence[Any], batched: list[int]) -> bool:
    """`values` have the sample's rows in the places `batched`."""
    order = torch.tensor([1, 1, 0, 1, 0])
    mixed = [one[order] if at in batched else one for at, one in enumerate(values)]
    try:
        pairs = zip(
            _plain_results(reference, values), _plain_results(reference, mixed), strict=True
        )
        return all(
            len(few) == SAMPLE_ROWS
            and more.shape == few[order].shape
            # Loosely, and by the rows' own difference: a norm over the batch changes far more.
            and (more.double() - few.double()[order]).norm()
            <= 0.01 * (few.double()[0] - few.double()[1]).norm()
            for few, more in pairs
        )
    except Exception:
        return False


class WholeBatch:
    """A kernel of the sample, which calls the answer on `rows` rows."""

    def __init__(
        self, kernel: Function, reference: Function, batched: list[int], rows: int
    ) -> None:
        self._kernel, self._reference, self._batched, self._rows = kernel, reference, batched, rows
        # From call to call at the same addresses, as a benchmark's inputs are.
        self._inputs: dict[int, Any] = {}
        self._order = torch.empty(0)

    def __call__(self, *values: Any) -> list[Any]:
        aside = dispatcher().unobserved
        aside(self._fill)(values)
        returned = self._kernel(*(self._inputs.get(at, one) for at, one in enumerate(values)))
        worst: list[Any] = aside(self._worst)(values, returned_tensors(returned))
        return worst

    def _fill(self, values: Sequence[Any]) -> None:
        if not self._inputs:
            rows = self._rows
            order = torch.randint(SAMPLE_ROWS, (rows,), generator=torch.Generator().manual_seed(0))
            order[:SAMPLE_ROWS] = torch.arange(SAMPLE_ROWS)
            self._order = order.to(values[self._batched[0]].device)
            for at in self._batched:
                self._inputs[at] = values[at].new_empty(rows, *values[at].shape[1:])
        for at, whole in self._inputs.items():
            torch.index_select(values[at], 0, self._order, out=whole)

    def _distances(self, whole: Any, sample: Any) -> Any:
        """For each row, the largest relative difference from the sample's."""
        wide = torch.float64 if sample.itemsize == 8 else torch.float32
        sample = sample.to(whole.device, wide).reshape(SAMPLE_ROWS, -1)
        scale = sample.abs().nan_to_num(0, 0, 0)
        scale += scale.mean().clamp(min=1e-30)
        step, found = max(_CHUNK_ELEMENTS // sample.shape[1], 1), []
        for part, order in zip(whole.split(step), self._order.split(step), strict=True):
            got, expected = part.reshape(len(part), -1).to(wide), sample[order]
            differences = (got - expected).abs_().div_(scale[order]).amax(1)
            if differences.isnan().any():
                is_same = (got == expected) | (got.isnan() & expected.isnan())
                differences = ((got - expected).abs_() / scale[order]).masked_fill_(is_same, 0)
                differences = differences.nan_to_num_(torch.inf, torch.inf).amax(1)
            found.append(differences)
        return torch.cat(found)

    def _worst(self, values: Sequence[Any], results: list[Any]) -> list[Any]:
        expected, order = _plain_results(self._reference, values), self._order
        if len(results) != len(expected) or not all(type(x) is torch.Tensor for x in results):
            raise Fault("wrong_shape", f"it did not return {len(expected)} plain tensors")
        worst = []
        for whole, sample in zip(results, expected, strict=True):
            shape = [len(order), *sample.shape[1:]]
            if list(whole.shape) != shape or whole.device != order.device:
                found = f"{list(whole.shape)} on {whole.device}"
                raise Fault("wrong_shape", f"a result is {found}, not {shape} on {order.device}")
            distances = self._distances(whole, sample)
            places = [
                distances.masked_fill(order != row, -1).argmax() for row in range(SAMPLE_ROWS)
            ]
            worst.append(whole[torch.stack(places)])
        for at, whole in self._inputs.items():
            if self._distances(whole, values[at]).any():
                raise Fault("input_modified", f"it changed input {at} of the whole batch")
            # Work that does not wait for the next call's inputs must not find them there already.
            if whole.is_cuda and whole.is_floating_point():
                whole.fill_(torch.nan)
        return worst
