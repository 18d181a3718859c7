"""Judges a kernel that has no single answer by a property of its results."""

import functools
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import torch
from torch.utils._pytree import tree_map_only

from .._bounds import LARGEST_FACTOR, widened
from .._calls import Fault
from .._dispatcher import dispatcher
from .._ops import Function
from .example import Call, Example
from .reference import returned_tensors

UNUSUAL = "an input is not finite, or is huge"
_MOST_SHOWN = 16  # elements of a result


def no_reference(*_: Any, **__: Any) -> Any:
    """It takes any call. Its result says that the property holds."""
    return torch.tensor(True)


def _spoilers() -> Iterator[Callable[[Any], Any]]:
    """None makes an index that is out of range, which would cost a GPU its context."""
    yield torch.zeros_like
    yield lambda x: widened(x).flatten().roll(1).view(x.shape).to(x.dtype)
    yield lambda x: (1 - 3 * widened(x)).to(x.dtype) if x.is_floating_point() else x


class Property:
    def __init__(self, holds: Function, example: Example, has_unused: Sequence[bool]) -> None:
        """`has_unused` says which operands have poison in a part that no result depends on."""
        self._holds, self._example, self._has_unused = holds, example, has_unused
        self.has_refused = False  # a result that was spoiled on purpose

    def applies(self, tensors: Sequence[Any]) -> bool:
        """No one can say what a right kernel makes of the other inputs."""
        return all(
            bool((size.nan_to_num(0) if has_unused else size).le(LARGEST_FACTOR).all())
            for one, has_unused in zip(tensors, self._has_unused, strict=True)
            if one.is_floating_point() or one.is_complex()
            for size in [widened(one).abs().double()]
        )

    def run(self, call: Call, tensors: Sequence[Any]) -> None:
        """Calls the kernel. Raises Fault if its result lacks the property."""
        unobserved = dispatcher().unobserved
        try:
            result = self._example.call_kernel(tensors, call.numbers)
        except Exception as error:
            if unobserved(self.applies)(tensors):
                raise
            raise NotImplementedError(f"{UNUSUAL}: {error!r}") from error
        unobserved(self._judge)(result, call, tensors)

    def _judge(self, result: Any, call: Call, tensors: Sequence[Any]) -> None:
        if not self.applies(tensors):
            return
        if complaint := self._complaint(result, call, tensors):
            shown = ", ".join(map(_brief, returned_tensors(result))) or "None"
            raise Fault("wrong_value", f"{complaint}\nthe kernel returned {shown}")
        self.has_refused = self.has_refused or any(
            self._complaint(tree_map_only(torch.Tensor, spoil, result), call, tensors)
            for spoil in _spoilers()
        )

    def _complaint(self, result: Any, call: Call, tensors: Sequence[Any]) -> str | None:
        try:
            holds = functools.partial(self._holds, result)
            verdict = self._example.call_alike(holds, tensors, call.numbers)
            if verdict is None or bool(torch.as_tensor(verdict).all()):
                return None
        except NotImplementedError:
            raise
        except AssertionError as error:
            return "the property does not hold" + f": {error}" * bool(error.args)
        except Exception as error:
            # A wrong result can do that, as an index that is out of range does.
            return f"the property raised {type(error).__name__}: {error}"
        return "the property does not hold"


def _brief(value: Any) -> str:
    if not isinstance(value, torch.Tensor):
        return repr(value)[:100]
    first = [f"{one:g}" for one in widened(value.detach()).flatten()[:_MOST_SHOWN].tolist()]
    return f"{list(value.shape)} [{', '.join(first + ['...'] * (value.numel() > _MOST_SHOWN))}]"
