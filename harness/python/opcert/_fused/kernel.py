"""The caller's kernel as one function, whose results include the gradients."""

import dis
from collections.abc import Sequence
from typing import Any

import torch

from .._bounds import TooMuchWork, widened
from .._dispatcher import dispatcher
from .definition import Definition
from .example import Call
from .reference import gradients, returned_tensors
from .settings import own_settings

_LIBRARIES = ("numpy", "opcert", "torch", "triton")


def _shares_memory(tensor: Any, others: Sequence[Any]) -> bool:
    storage = tensor.untyped_storage()._cdata
    return any(storage == other.untyped_storage()._cdata for other in others)


def _is_a_check(error: Exception) -> bool:
    """Whether the kernel's own code raised it about its arguments, and no library by accident."""
    place = error.__traceback__
    if place is None or not isinstance(error, ValueError | AssertionError):
        return False
    while place.tb_next is not None:
        place = place.tb_next
    frame = place.tb_frame
    if frame.f_globals.get("__name__", "").partition(".")[0] in _LIBRARIES:
        return False
    return dis.opname[frame.f_code.co_code[place.tb_lasti]] == "RAISE_VARARGS"


def whole_results(op: Definition, call: Call, tensors: Sequence[Any]) -> Any:
    """Raises NotImplementedError for a call that the kernel need not take, and does not."""
    if op.property:
        op.property.run(call, tensors)
        return torch.tensor(True, device=tensors[0].device)
    try:
        return _results(op, call, tensors)
    except NotImplementedError:
        raise
    except Exception as error:
        if op.is_optional(call) or (_is_a_check(error) and op.is_past_a_limit(call)):
            raise NotImplementedError(f"unlike the example, and refused: {error!r}") from error
        if _reference_refuses(op, call, tensors):
            raise NotImplementedError("the reference has no result for it either") from error
        raise


def _reference_refuses(op: Definition, call: Call, tensors: Sequence[Any]) -> bool:
    try:
        own = [one.detach().cpu() for one in tensors[: len(call.shapes)]]
    except RuntimeError:
        return False  # the device is lost
    try:
        with own_settings():
            if op.outlines.of(call, own) is None:
                return True
            # As a mean of no rows.
            is_empty = any(0 in shape for shape in call.shapes)
            results = op.prober.results(call, own) if is_empty else None
            return bool(results and results[0].numel() > 0 and widened(results[0]).isnan().all())
    except TooMuchWork:
        return False


def _reference_returns_views(op: Definition, call: Call, tensors: Sequence[Any]) -> bool:
    """It may do so in some calls only, as for a state after no steps."""
    try:
        with own_settings():
            return op.reference.returns_views(call, [one.detach().cpu() for one in tensors])
    except Exception:
        return True  # the call is not judged


def _results(op: Definition, call: Call, tensors: Sequence[Any]) -> Any:
    own = [
        tensor.detach().requires_grad_() if wanted else tensor
        for tensor, wanted in zip(tensors, call.wanted, strict=False)
    ]
    with torch.enable_grad():
        returned = returned_tensors(op.example.call_kernel(own, call.numbers))
    updated = [own[at] for at in op.reference.updated]
    results = [one for one in returned if not any(one is other for other in updated)]
    shapes = tuple(tuple(one.shape) if isinstance(one, torch.Tensor) else None for one in results)
    outline = None if op.shapes_need_values else op.outlines.known(call)
    fits = outline is None or shapes == outline.shapes[: op.study.returned_count]
    if not fits and op.is_optional(call):
        raise NotImplementedError("unlike the example, and the result has another shape")
    if None not in shapes and len(results) == op.study.returned_count:
        is_view = [_shares_memory(one, tensors) for one in results]
        if any(is_view) and dispatcher().unobserved(_reference_returns_views)(op, call, own):
            results = [x.clone() if view else x for x, view in zip(results, is_view, strict=True)]
        results += _gradients(op, call, own, results, tensors[len(own) :])
        results = [one.detach() if one.requires_grad else one for one in results]
    return results[0] if len(results) == 1 else tuple(results) or None


def _gradients(
    op: Definition, call: Call, own: list[Any], results: list[Any], incoming: Sequence[Any]
) -> list[Any]:
    outputs = [results[at] for at in op.reference.differentiable]
    if outputs and call.wanted == op.usual.wanted and not any(one.requires_grad for one in outputs):
        raise RuntimeError("the result is not differentiable")
    # A result of the wrong shape is the finding, and not what autograd makes of it.
    if [one.shape for one in outputs] != [one.shape for one in incoming]:
        outputs, incoming = [], []
    found: list[Any] = []
    for gradient in gradients(outputs, incoming, [own[at] for at in op.leaves if call.wanted[at]]):
        # Autograd lets a backward hand on the incoming gradient, or one tensor twice.
        is_shared = _shares_memory(gradient, [*own, *incoming, *results, *found])
        found.append(gradient.clone() if is_shared else gradient)
    return found
