"""Calls the caller's reference: plainly, for its shapes and refusals, or traced, for its limits."""

import functools
import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import torch

from .._bounds import (
    FP8,
    LARGEST_FACTOR,
    ErrorModel,
    Facts,
    FastStep,
    Limits,
    PlainRun,
    Undecided,
    followed,
    traced_limits,
    widened,
    width_if_admitted,
)
from .example import Call, Example, Shape

# Following a backward pass takes about this many times the work of the forward one.
_BACKWARD_WORK = 2.5
_MOST_STEPS = 64  # that are tried as the cause of an inaccurate result


@dataclass(frozen=True)
class Outline:
    """The forward results of a call."""

    shapes: tuple[Shape, ...]
    dtypes: tuple[Any, ...]
    work: int


def returned_tensors(returned: Any) -> list[Any]:
    """In order, whatever holds them. Anything else but None is kept, for the caller to refuse."""
    if isinstance(returned, dict):
        returned = list(returned.values())
    if isinstance(returned, list | tuple):
        return [one for item in returned for one in returned_tensors(item)]
    return [] if returned is None else [returned]


def gradients(results: Sequence[Any], incoming: Sequence[Any], leaves: Sequence[Any]) -> list[Any]:
    """Zeros where none arrives."""
    pairs = [pair for pair in zip(results, incoming, strict=True) if pair[0].requires_grad]
    found = [None] * len(leaves)
    if pairs and leaves:
        outputs, given = zip(*pairs, strict=True)
        # In this thread, whose CUDA context the guard bands need.
        with torch.autograd.set_multithreading_enabled(False):
            found = torch.autograd.grad(outputs, leaves, given, allow_unused=True)
    return [
        torch.zeros_like(x) if own is None else own for x, own in zip(leaves, found, strict=True)
    ]


def _are_moderate(tensors: Sequence[Any]) -> bool:
    """Finite, and too small to overflow in any order of a few factors."""
    floats = [widened(one) for one in tensors if one.is_floating_point() or one.is_complex()]
    return all((one.abs().double() <= LARGEST_FACTOR).all() for one in floats)


def _with_spread(results: list[Limits], inputs: Sequence[Any]) -> list[Limits]:
    """In another order of operations, a NaN may reach more of the item of the batch that has it."""
    if _are_moderate(inputs):
        return results
    spread = []
    for one in results:
        value, batch_rank = widened(one.value), int(inputs[0].dim() > 1)
        if value.numel() > 0 and value.dim() > batch_rank and value.is_floating_point():
            is_lost = (value.isnan() | one.unspecified).flatten(batch_rank).any(-1)
            is_lost = is_lost.view(-1, *[1] * (value.dim() - 1))
            spread.append(replace(one, may_spread=is_lost & value.isfinite()))
        else:
            spread.append(one)
    return spread


def _with_infinities_lost(results: list[Limits], inputs: Sequence[Any]) -> list[Limits]:
    """Of an infinite a, a + t(b - a) is NaN where (1 - t)a + tb is infinite."""
    if not any(widened(one).isinf().any() for one in inputs):
        return results
    return [
        replace(one, may_be_nan=widened(one.value).isinf())
        if one.value.is_floating_point()
        else one
        for one in results
    ]


def _with_open_orders(
    forward: list[Limits],
    backward: list[Limits],
    inputs: Sequence[Any],
    incoming: Sequence[Any],
    facts: Facts,
) -> list[Limits]:
    """Allows for a 0 times infinity that the reference's own order of operations does not meet."""
    # A kernel may answer an empty call with 0 times a sum of its operands, which can overflow.
    # And where it divides by a softmax's total last, a row without scores gives 0 / 0.
    is_empty = any(one.numel() == 0 for one in inputs)
    if is_empty and (facts.normalises or not _are_moderate(inputs)):
        forward = [replace(one, may_overflow=True) for one in forward]
    if not backward:
        return forward
    # Before a softmax, a huge value is a mask; elsewhere it is a factor like any other.
    finite = [widened(one).nan_to_num(0, 0, 0) for one in inputs if not facts.has_softmax]
    is_open = not _are_moderate([*incoming, *finite]) or any(
        one.may_overflow or one.unspecified.any() or not widened(one.value).isfinite().all()
        for one in forward
    )
    # How far a NaN spreads in a backward pass depends on what the kernel saved.
    return forward + [
        replace(one, unspecified=one.unspecified | widened(one.value).isnan(), may_overflow=is_open)
        for one in backward
    ]


class Reference:
    """A call's results are what it returns, the inputs that it overwrites, and the gradients."""

    def __init__(self, example: Example) -> None:
        self.example = example
        self.updated: list[int] = []  # operands
        self.differentiable: list[int] = []  # returned results; none if gradients are not checked
        self.result_dtypes: list[Any] = []  # of the example
        self.quantises = False
        self.spent = 0  # the work of all plain runs

    def forward(self, call: Call, tensors: Sequence[Any]) -> list[Any]:
        """`tensors` become the reference's own."""
        for tensor, wanted in zip(tensors, call.wanted, strict=True):
            tensor.requires_grad_(wanted)
        returned = returned_tensors(self.example.call_reference(tensors, call.numbers))
        for one in returned:
            if not isinstance(one, torch.Tensor):
                raise TypeError(f"it returns a {type(one).__name__}, which is no tensor")
        updated = [tensors[at] for at in self.updated]
        return [one for one in returned if not any(one is other for other in updated)] + updated

    def plainly(
        self, call: Call, tensors: Sequence[Any], most_work: float = math.inf
    ) -> tuple[list[Any], PlainRun]:
        """The forward results. Raises what the reference does, or TooMuchWork."""
        run, own = PlainRun(most_work), self._own(tensors)
        try:
            with torch.enable_grad(), run.running():
                results = self.forward(call, own)
        finally:
            self.spent += run.work
        run.read.update(one.untyped_storage()._cdata for one in results)
        run.read = {at for at, x in enumerate(own) if x.untyped_storage()._cdata in run.read}
        return [result.detach() for result in results], run

    def with_gradients(
        self, call: Call, tensors: Sequence[Any], most_work: float
    ) -> tuple[list[Any], int]:
        """As `plainly`, for fixed incoming gradients; and the number of its forward ops."""
        run, own = PlainRun(most_work), self._own(tensors)
        with torch.enable_grad(), run.running():
            results, ops = self.forward(call, own), run.ops
            outputs = [results[at] for at in self.differentiable]
            incoming = [torch.arange(x.numel()).cos().view(x.shape).to(x.dtype) for x in outputs]
            results += gradients(outputs, incoming, [x for x in own if x.requires_grad and outputs])
        return [result.detach() for result in results], ops

    def returns_views(self, call: Call, tensors: Sequence[Any]) -> bool:
        """Of the inputs that it does not overwrite."""
        own = self._own(tensors)
        kept = {x.untyped_storage()._cdata for at, x in enumerate(own) if at not in self.updated}
        with torch.enable_grad(), PlainRun().running():
            return any(one.untyped_storage()._cdata in kept for one in self.forward(call, own))

    def outline(self, call: Call, tensors: Sequence[Any], most_work: float = math.inf) -> Outline:
        scale = 1 + _BACKWARD_WORK * bool(self.differentiable)
        results, run = self.plainly(call, tensors, most_work / scale)
        shapes = tuple(tuple(result.shape) for result in results)
        return Outline(shapes, tuple(one.dtype for one in results), int(run.work * scale))

    def limits(
        self, call: Call, tensors: Sequence[Any], fast: bool, seed: int | None
    ) -> list[Limits]:
        """`tensors` are the operands and the incoming gradients. A seed adds typical errors."""
        whole = functools.partial(self._whole, call, tensors)
        found, facts = followed(
            whole, self._model(call, fast, seed), self._model(call, False, None)
        )
        count = len(found) - sum(call.wanted) * bool(self.differentiable)
        incoming = tensors[len(call.shapes) :]
        forward = _with_spread(found[:count], tensors) if facts.mixes else found[:count]
        if not facts.normalises and not facts.only_moves:
            forward = _with_infinities_lost(forward, tensors)
        return _with_open_orders(forward, found[count:], tensors, incoming, facts)

    def inexact_step(
        self, call: Call, tensors: Sequence[Any], got: Sequence[Any], seed: int | None
    ) -> str | None:
        """The one step at which `fast` admits these results, and least else."""

        def width_with(step: str | None) -> tuple[float, list[str]]:
            tracer = FastStep(self._model(call, False, seed), step)
            found = traced_limits(functools.partial(self._whole, call, tensors), tracer)
            return sum(map(width_if_admitted, found, got)), list(tracer.steps)

        try:
            widths = {step: width_with(step)[0] for step in width_with(None)[1][:_MOST_STEPS]}
        except Undecided:
            return None
        best = min(widths, key=widths.__getitem__, default=None)
        return best if best is not None and widths[best] < math.inf else None

    def _model(self, call: Call, fast: bool, seed: int | None) -> ErrorModel:
        """A kernel may widen fp8 to the 16-bit type of its result."""
        dtypes = self.example.dtypes(call)
        has_fp8 = any(dtype in FP8 for dtype in dtypes)
        model = ErrorModel(dtypes + self.result_dtypes * has_fp8, fast, seed)
        model.may_skip_nan = self.quantises
        return model

    def _whole(self, call: Call, tensors: Sequence[Any], run: PlainRun) -> list[Any]:
        count = len(call.shapes)
        own = self._own(tensors[:count])
        with torch.enable_grad(), run.running():
            results = self.forward(call, own)
            if self.differentiable:
                leaves = [x for x, wanted in zip(own, call.wanted, strict=True) if wanted]
                outputs = [results[at] for at in self.differentiable]
                results += gradients(outputs, tensors[count:], leaves)
        return results

    @staticmethod
    def _own(tensors: Sequence[Any]) -> list[Any]:
        return [one.detach().clone(memory_format=torch.contiguous_format) for one in tensors]
