"""What a call would take, counted on tensors without memory; and what can be afforded."""

import contextlib
import math
import re
from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import torch
from torch.overrides import TorchFunctionMode
from torch.utils._python_dispatch import TorchDispatchMode

from .._bounds import WORK_OF_AN_OP
from .._bounds.plain import _PRODUCTS
from .._bounds.step import schema_of, tensors_in

# Following a reference takes about a second for each 3 million of work, on one core.
MOST_WHOLE_WORK = 1e7  # of a call that is judged whole
MOST_ROWS_WORK = 8e7  # of a sample of rows, or of a call that cannot be made smaller
REDUCED_WORK = 6e5  # what sizes are reduced to
SLOW_WORK = 3e8  # above it, one row is enough
MOST_REDUCED_WORK = 8e8  # if weights and fixed sizes keep it above that
MOST_OPERAND_ELEMENTS = 1 << 22  # so that a finding fits in a case file
# Triton's interpreter takes milliseconds for each block.
MOST_INTERPRETED_ELEMENTS = 1 << 21
_MOST_CPU_PRODUCTS = 1e11
_PRODUCTS_PER_ELEMENT = 40
_RECURRENT = (torch.lstm, torch.gru, torch.rnn_tanh, torch.rnn_relu)


@dataclass
class Cost:
    elements: int = 0  # of all ops' results, or of their operands where those are larger
    products: int = 0
    largest: int = 0  # the bytes of one result
    fewest_samples: float = math.inf  # from which a norm over the batch takes its statistics

    @property
    def work(self) -> float:
        return self.elements + self.products / _PRODUCTS_PER_ELEMENT

    def obstacle(self, held_bytes: int, device: Any, is_interpreted: bool) -> str | None:
        """Why an answer cannot be asked to make the call. Inputs and weights are `held_bytes`."""
        if is_interpreted and self.work > MOST_INTERPRETED_ELEMENTS:
            return "it is too slow in Triton's interpreter"
        if device.type == "cpu" and self.products > _MOST_CPU_PRODUCTS:
            return "it is too slow on the CPU"
        # An answer may hold an operand, a result and one more.
        needed = held_bytes + 3 * self.largest
        return f"it needs {needed / 2**30:.0f} GiB" if needed > 0.8 * free_bytes(device) else None


def free_bytes(device: Any) -> float:
    if device.type == "cuda":
        return float(torch.cuda.mem_get_info(device)[0])
    available = re.search(r"MemAvailable: *(\d+)", Path("/proc/meminfo").read_text())
    limit = math.inf
    with contextlib.suppress(OSError, ValueError):
        limit = int(Path("/sys/fs/cgroup/memory.max").read_text())
    return min(limit, int(available[1]) * 1024 if available else 0)


class _Counter(TorchDispatchMode):  # type: ignore[misc]
    def __init__(self, cost: Cost) -> None:
        super().__init__()
        self._cost = cost

    @classmethod
    def _should_skip_dynamo(cls) -> bool:
        return False

    def __torch_dispatch__(self, op: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        result, schema, cost = op(*args, **(kwargs or {})), schema_of(op), self._cost
        results = tensors_in(result)
        if schema.is_view or not results:
            return result
        operands = tensors_in(args)
        if any(one.dtype == torch.int64 for one in operands):
            operands = []  # a look-up reads only what it gives
        cost.elements += max(one.numel() for one in [*operands, *results])
        cost.largest = max(cost.largest, *(one.nbytes for one in results))
        if schema.name in _PRODUCTS:
            cost.products += result.numel() * args[_PRODUCTS[schema.name]].shape[-1]
        elif schema.name == "convolution":
            places = args[0] if args[6] else result
            cost.products += places.numel() * math.prod(args[1].shape[1:])
        elif schema.name == "native_batch_norm":
            cost.fewest_samples = min(cost.fewest_samples, args[0].numel() / args[0].shape[1])
        return result


class _Recurrences(TorchFunctionMode):  # type: ignore[misc]
    """Counts one step of a recurrent layer for all: PyTorch would take minutes over them."""

    def __init__(self, cost: Cost) -> None:
        super().__init__()
        self._cost = cost

    def __torch_function__(
        self, function: Any, types: Any, args: Any = (), kwargs: Any = None
    ) -> Any:
        if function not in _RECURRENT or not isinstance(args[3], bool):  # or it is packed
            return function(*args, **(kwargs or {}))
        cost, axis = self._cost, int(args[-1])
        before, steps = replace(cost), args[0].shape[axis]
        result, *states = function(args[0].narrow(axis, 0, 1), *args[1:])
        # Each weight and bias stands for a few ops.
        step = cost.elements - before.elements + 3 * len(args[2]) * WORK_OF_AN_OP
        cost.elements = before.elements + steps * step
        cost.products += (steps - 1) * (cost.products - before.products)
        return result.repeat_interleave(steps, axis), *states


class OnDevice(TorchFunctionMode):  # type: ignore[misc]
    """Takes code that names CUDA to another device."""

    def __init__(self, device: str) -> None:
        super().__init__()
        self._device = device

    def _moved(self, value: Any) -> Any:
        is_cuda = isinstance(value, str | torch.device) and str(value).startswith("cuda")
        return self._device if is_cuda else value

    def __torch_function__(
        self, function: Any, types: Any, args: Any = (), kwargs: Any = None
    ) -> Any:
        if function is torch.Tensor.cuda:
            return args[0]
        keywords = {key: self._moved(value) for key, value in (kwargs or {}).items()}
        return function(*map(self._moved, args), **keywords)


@contextlib.contextmanager
def without_memory() -> Iterator[None]:
    with torch.no_grad(), torch.device("meta"), OnDevice("meta"):
        yield


@contextlib.contextmanager
def counting() -> Iterator[Cost]:
    cost = Cost()
    with _Recurrences(cost), _Counter(cost):
        yield cost
