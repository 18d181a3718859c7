"""What one traced run of the example shows, and whether the reference can judge a kernel at all."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import torch

from .._bounds import ErrorModel, NoRule, PlainRun, RandomOp, Tracer, Undecided, limits_of
from .._native import MOST_RANK, SetupError
from .._ops import catalogue
from .contents import Contents, Kind, moments
from .example import Call, same_values
from .prober import Prober
from .reference import Reference, returned_tensors
from .settings import with_default_device

MOST_RESULTS = 16

_SPREADS = ((1, 0), (4, 1), (16, -1), (0.05, 0))  # a scale and a shift of the example's values


@dataclass(frozen=True)
class Study:
    work: int
    ops: int  # that are followed, once the others are taken apart
    traced_work: int
    unused: set[int]  # operands
    writes: bool  # it overwrites an input, or stores at indices
    returned_count: int
    has_softmax: bool
    taps: set[int]


def refusal_text(error: BaseException) -> str:
    """The first line of it."""
    text = str(error).strip().partition("\n")[0][:300]
    if isinstance(error, NoRule):
        return f"opcert has no rule for the error of {text}"
    return (
        text
        if isinstance(error, Undecided)
        else f"the reference raised {type(error).__name__}: {text}"
    )


def refused(error: BaseException, place: str) -> SetupError:
    if isinstance(error, RandomOp):
        return SetupError(
            f"the reference is random: it calls {error}. Has it dropout, outside eval mode?"
        )
    if isinstance(error, NoRule):
        return SetupError(f"the reference cannot judge a kernel: {refusal_text(error)}")
    return SetupError(f"the reference must run on the CPU, and does not on {place}: {error!r}")


def study(reference: Reference, call: Call) -> Study:
    """Also sets the inputs that the reference updates."""
    example = reference.example
    tensors = [one.clone(memory_format=torch.contiguous_format) for one in example.tensors(call)]
    storages = [tensor.untyped_storage()._cdata for tensor in tensors]
    tracer = Tracer(ErrorModel(example.dtypes(call)))
    try:
        try:
            with torch.enable_grad(), tracer.running():
                reference.forward(call, tensors)
            writes = tracer.facts.scatters
            reference.updated = [at for at, one in enumerate(storages) if one in tracer.written]
        except Undecided:
            # Other values may well be decided. PyTorch counts the writes to each tensor too.
            tensors = [one.clone() for one in example.tensors(call)]
            with torch.enable_grad(), PlainRun().running():
                reference.forward(call, tensors)
            writes = True
            reference.updated = [at for at, one in enumerate(tensors) if one._version > 0]
        results, run = reference.plainly(call, example.tensors(call))
        again, _ = reference.plainly(call, example.tensors(call))
    except Exception as error:
        raise refused(error, "the example") from error

    reference.quantises = tracer.facts.quantises
    reference.result_dtypes = [one.dtype for one in results]
    if not 0 < len(results) <= MOST_RESULTS:
        raise SetupError(f"the reference must return or overwrite 1 to {MOST_RESULTS} tensors")
    for result, other in zip(results, again, strict=False):
        if result.dtype not in catalogue().dtype_number or result.dim() > MOST_RANK:
            raise SetupError(
                f"opcert does not take a result of {result.dtype} and rank {result.dim()}"
            )
        if not same_values(result, other):
            raise SetupError(
                "the reference is random, or keeps state: two calls gave different results"
            )
    return Study(
        run.work,
        max(tracer.ops, run.ops),
        max(tracer.work, run.work),
        set(range(len(tensors))) - run.read,
        writes or bool(reference.updated),
        len(results) - len(reference.updated),
        tracer.facts.has_softmax,
        tracer.facts.taps,
    )


def gradient_call(
    reference: Reference,
    demanded: bool | None,
    contents: Sequence[Contents],
    is_differentiable: Callable[[], bool],
) -> Call:
    """The example with the gradients to check. Sets the reference's differentiable results."""
    example = reference.example
    call, operands = example.call, example.operands
    if demanded is False or (demanded is None and not any(call.wanted)):
        return call
    wanted = list(call.wanted)
    for at, operand in enumerate(operands if demanded else ()):
        is_data = contents[at].kind in (Kind.VALUES, Kind.POSITIVE, Kind.NEGATIVE, Kind.BOUNDED)
        is_data &= (
            operand.is_inexact and operand.tensor.itemsize > 1 and at not in reference.updated
        )
        is_implied = is_data and operand.twin is None and not any(call.wanted)
        wanted[at] = wanted[at] or is_implied or example.trainable(operand)
    call = call._replace(wanted=tuple(wanted))
    if demanded is None and not is_differentiable():
        return call
    tensors = [one.clone() for one in example.tensors(call)]
    try:
        with torch.enable_grad(), PlainRun().running():
            results = reference.forward(call, tensors)
    except Exception as error:
        raise refused(error, "the example with requires_grad") from error
    returned = results[: len(results) - len(reference.updated)]
    reference.differentiable = [at for at, one in enumerate(returned) if one.requires_grad]
    if demanded and not reference.differentiable:
        raise SetupError("grad=True, but no result of the reference is differentiable")
    return call


def kernel_is_differentiable(reference: Reference, default_device: Any) -> bool:
    example = reference.example
    tensors = [
        one.tensor.to(example.device, copy=True).requires_grad_(one.requires_grad)
        for one in example.operands
    ]
    try:
        with torch.enable_grad(), with_default_device(default_device):
            returned = returned_tensors(example.call_kernel(tensors, example.call.numbers))
    except Exception:
        return True  # the example will show the exception
    return any(getattr(one, "requires_grad", False) for one in returned)


def require_dependence(reference: Reference, prober: Prober, call: Call) -> None:
    """Against a result that is always the same, any kernel that returns it would pass."""
    example, tensors = reference.example, reference.example.tensors(call)
    usual = prober.results(call, tensors) or []

    def draw(seed: int, scale: float, shift: float) -> list[Any]:
        drawn = prober.tensors(call, seed)
        for at, contents in enumerate(prober.contents):
            if contents.kind == Kind.VALUES and drawn[at].itemsize > 1:
                drawn[at] = (drawn[at] + shift * moments(example.operands[at].tensor)[1]) * scale
        return drawn

    if any(one.numel() == 0 for one in usual):
        return

    def traced(given: Sequence[Any]) -> list[Any]:
        tracer = Tracer(ErrorModel(example.dtypes(call)))
        with torch.enable_grad(), tracer.running():
            results = reference.forward(call, [one.clone() for one in given])
        return [limits_of(tracer, result) for result in results]

    try:
        first = traced(tensors)
        # A result of integers, such as counts that are padded, may seldom change.
        for seed, spread in enumerate(_SPREADS * (1 if usual[0].is_floating_point() else 8), 1):
            if any(_differ(*pair) for pair in zip(first, traced(draw(seed, *spread)), strict=True)):
                return
    except Exception:
        return  # that depends on the values too
    raise SetupError(
        "the reference's result hardly depends on its inputs, so it cannot judge a kernel"
    )


def _differ(first: Any, second: Any) -> bool:
    if first.value.shape != second.value.shape or first.unspecified.all():
        return True
    if first.exact is None or second.exact is None:
        return not same_values(first.value, second.value)
    # By more than f64's own rounding, of which the limits give the scale.
    reach = (first.reach + second.reach).nan_to_num(0, 0, 0)
    return not bool(((first.exact - second.exact).abs() <= 1e-3 * reach).all())
