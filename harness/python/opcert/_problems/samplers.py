"""Judges an answer whose reference returns what torch.multinomial draws.

The weights that the reference draws from say which indices an answer may give, and how often.
"""

import math
from collections.abc import Sequence
from typing import Any

import torch
from torch.overrides import TorchFunctionMode

from .._calls import Fault
from .._dispatcher import dispatcher
from .._fused.reference import returned_tensors
from .._ops import Function
from .cost import OnDevice

_FIRST_TAG = 1 << 30
_DRAWS = {"cpu": 128, "cuda": 4096}  # for each call, over all rows
_FALSE_ALARMS = 1e-9  # the most, for each call
# An index at a threshold is admitted if the threshold reaches it when moved by this share.
_THRESHOLD_SLACK = 1e-4


class _Tagging(TorchFunctionMode):  # type: ignore[misc]
    """In place of a draw, gives a tag that stands for its weights."""

    def __init__(self) -> None:
        super().__init__()
        self.weights: list[Any] = []

    def __torch_function__(
        self, function: Any, types: Any, args: Any = (), kwargs: Any = None
    ) -> Any:
        is_draw = function in (torch.multinomial, torch.Tensor.multinomial)
        if not is_draw or (kwargs or {}).get("num_samples", args[1:] and args[1]) != 1:
            return function(*args, **(kwargs or {}))
        first = _FIRST_TAG + len(self.weights)
        self.weights += args[0].reshape(-1, args[0].shape[-1]).double()
        tags = torch.arange(first, _FIRST_TAG + len(self.weights))
        return tags.view(*args[0].shape[:-1], 1)


def without_chance(reference: Function) -> Function:
    def call(*values: Any) -> Any:
        with _Tagging():
            return reference(*values)

    return call


def _chances(reference: Function, values: Sequence[Any]) -> tuple[Any, list[Any]]:
    """The reference's result, and for each of its elements the chance of each index."""
    own = [one.clone() if isinstance(one, torch.Tensor) else one for one in values]
    with OnDevice("cpu"), _Tagging() as tagging:
        (result,) = returned_tensors(reference(*own))
    rows = []
    for value in result.flatten().tolist():
        if value >= _FIRST_TAG:
            rows.append(tagging.weights[value - _FIRST_TAG])
        else:
            rows.append((torch.arange(value + 1) == value).double())
    return result, [row / row.sum() for row in rows]


def _at(row: Any, indices: Any) -> Any:
    """0 outside the row."""
    inside = (indices >= 0) & (indices < len(row))
    return row[indices * inside] * inside


def _reachable(reference: Function, values: Sequence[Any], element: int, index: Any) -> bool:
    for at, value in enumerate(values):
        if not (isinstance(value, float) or torch.as_tensor(value).is_floating_point()):
            continue
        for gain in (1 - _THRESHOLD_SLACK, 1 + _THRESHOLD_SLACK):
            moved = [*values[:at], value * gain, *values[at + 1 :]]
            if _at(_chances(reference, moved)[1][element], index) > 0:
                return True
    return False


def _check_frequencies(rows: list[Any], draws: Any) -> None:
    """A right draw lies anywhere on its row's chances, laid end to end from the largest."""
    source, places = torch.Generator().manual_seed(0), []
    for row, indices in zip(rows, draws.T, strict=True):
        ordered, order = row.sort(descending=True, stable=True)
        before = torch.empty_like(row).index_put_((order,), ordered.cumsum(0) - ordered)
        within = torch.rand(len(indices), generator=source, dtype=torch.float64)
        places.append(_at(before, indices) + _at(row, indices) * within)
    found = torch.cat(places).sort().values
    gap = float((found - (torch.arange(len(found)) + 0.5) / len(found)).abs().max())
    # The Dvoretzky-Kiefer-Wolfowitz inequality.
    limit = math.sqrt(math.log(2 / _FALSE_ALARMS) / (2 * len(found)))
    if gap > limit:
        raise Fault(
            "wrong_value",
            f"the distribution of {len(found)} draws is {gap:.2f} from the reference's; "
            f"chance explains {limit:.2f}",
        )


class Sampler:
    """As a kernel and as its reference, it gives True. A wrong draw raises Fault."""

    def __init__(self, kernel: Function, reference: Function, device: Any) -> None:
        self._kernel, self._reference, self._device = kernel, reference, device

    @staticmethod
    def expected(*_values: Any) -> Any:
        return torch.ones((), dtype=torch.bool)

    def __call__(self, *values: Any) -> Any:
        aside = dispatcher().unobserved
        own = aside(self._on_cpu)(values)
        like, rows = aside(_chances)(self._reference, own)
        count = math.ceil(_DRAWS[self._device.type] / len(rows))
        draws = [aside(self._copied)(self._kernel(*values), like) for _ in range(count)]
        return aside(self._judge)(own, rows, draws)

    @staticmethod
    def _on_cpu(values: Sequence[Any]) -> list[Any]:
        return [x.to("cpu", copy=True) if isinstance(x, torch.Tensor) else x for x in values]

    @staticmethod
    def _copied(returned: Any, like: Any) -> Any:
        results = returned_tensors(returned)
        if len(results) != 1 or getattr(results[0], "shape", None) != like.shape:
            raise Fault("wrong_shape", f"it did not return one tensor of {list(like.shape)}")
        if results[0].dtype != like.dtype:
            raise Fault("wrong_dtype", f"its result is of {results[0].dtype}, not {like.dtype}")
        return results[0].to("cpu", torch.int64, copy=True).flatten()

    def _judge(self, values: Sequence[Any], rows: list[Any], results: list[Any]) -> Any:
        draws = torch.stack(results)
        for element, (row, indices) in enumerate(zip(rows, draws.T, strict=True)):
            for index in indices[_at(row, indices) == 0].unique():
                if not _reachable(self._reference, values, element, index):
                    text = f"element {element} is {int(index)}, which the reference never draws"
                    raise Fault("wrong_value", text)
        _check_frequencies(rows, draws)
        return self.expected().to(self._device)
