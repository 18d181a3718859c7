"""opcert.check: tests one function in the caller's process, or in copies of it."""

import contextlib
import json
import os
import time
import warnings
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

from ._backend import Backend, Hooks
from ._binding import Kernel
from ._devices import open_device
from ._domain import parse_domain
from ._fused import FusedOp, threads_for
from ._isolation import isolated
from ._kernels import SUFFIXES, Kernels
from ._native import Form, Request, SetupError, encode, library, unknown_name
from ._ops import Function, catalogue
from ._own_op import Op
from ._patches import Patches


class Finding(AssertionError):
    """A fault of the kernel. Its text has the smallest call that shows it."""

    def __init__(self, text: str, kind: str = "", diagnosis: str = "") -> None:
        super().__init__(text)
        self.kind = kind
        self.diagnosis = diagnosis


@dataclass(frozen=True)
class Passed:
    cases: int
    unsupported: int
    ran: str  # "native", "fallback" or "unknown"
    tolerance: str  # of a fused op; the catalogue's ops have their own rules
    known: int = 0  # cases that failed as a known failure says
    # The rest are of a fused op.
    unjudged: Mapping[str, int] = field(default_factory=dict)  # calls not in `cases`, by reason
    judged: float = 1.0  # the share of a result's elements that had limits, on average
    worst: float = 0.0  # the largest error, as a share of its limit
    gradients: tuple[str, ...] = ()  # the inputs whose gradients were checked
    never_varied: tuple[str, ...] = ()


def check(
    function: Function,
    op: str | None = None,
    *,
    reference: Function | None = None,
    holds: Function | None = None,
    inputs: Sequence[Any] | Mapping[str, Any] | None = None,
    dims: Mapping[str, Any] | None = None,
    constraints: Sequence[str] | None = None,
    device: Any = None,
    dtypes: Iterable[Any] | None = None,
    domain: Mapping[str, Any] | None = None,
    vary_shapes: bool = True,
    grad: bool | None = None,
    profile: str = "quick",
    accuracy: str = "strict",
    fail_on: str = "pedantic",
    seed: int = 1,
    known: str | os.PathLike[str] | None = None,
    seconds: float | None = None,
    isolate: bool = False,
) -> Passed:
    """Raises Finding, an AssertionError, if `function` is wrong; SetupError if it cannot be tested.

    Either `op` names what it is, as a backend's file would: "round", "round_out" or "round_". Or
    `reference` computes the same with PyTorch, and `inputs` are the arguments of one example call.
    Gradients are then checked if an input has `requires_grad` and the function's result is
    differentiable; `grad=True` demands them, of a module's parameters too. A dict of `inputs`
    declares them instead, with `dims` and `constraints`. Where there is no single answer,
    `holds(result, *arguments)` stands in for the reference.

    With `isolate`, the calls are made in copies of this process, so a crash or a hang is a Finding.
    """
    __tracebackhide__ = True
    if not callable(function):
        raise SetupError(f"the function to check is a {type(function).__name__}")
    if sum(one is not None for one in (op, reference, holds)) != 1 or (op is None) == (
        inputs is None
    ):
        raise SetupError(
            "give either the name of an op, or both reference= and inputs=, or holds= and inputs="
        )
    if accuracy not in ("strict", "fast"):
        raise SetupError(unknown_name("accuracy", accuracy, ["strict", "fast"]))
    if seconds is not None and not (isinstance(seconds, int | float) and seconds > 0):
        raise SetupError(f"seconds must be a number above 0, not {seconds!r}")

    began, fused, kernels = time.monotonic(), None, Kernels()
    if inputs is not None:
        fused, limits = Op(
            function,
            reference=reference,
            holds=holds,
            inputs=inputs,
            dims=dims,
            constraints=constraints,
            dtypes=dtypes,
            domain=domain,
            vary_shapes=vary_shapes,
            grad=grad,
        ).define(profile, seed, device=device)
        kernel, device = fused.kernel, device or fused.device
        kernels.add_own(kernel.op.name, fused, limits)
        kernels.has_only_own_ops = True
    elif any(one is not None for one in (grad, dims, constraints)):
        raise SetupError("each of grad=, dims= and constraints= needs reference= and inputs=")
    else:
        kernel = _kernel_named(str(op), function)
        declared = {**(domain or {}), **({} if dtypes is None else {"dtypes": dtypes})}
        kernels.domains[kernel.op.name] = parse_domain(declared, "domain")
        kernels.add(kernel)

    request = Request(
        op=encode(kernel.op.name),
        profile=encode(profile),
        fail_on=encode(fail_on),
        fast=accuracy == "fast",
        seed=seed,
        seconds=max(seconds - (time.monotonic() - began), 1e-3) if seconds else 0,
        known=None if known is None else os.fsencode(known),
    )
    with threads_for(inputs) if fused else contextlib.nullcontext(), warnings.catch_warnings():
        warnings.simplefilter("ignore")
        answer = (_run_isolated if isolate else _run_here)(kernels, device, request, fused)
    if fused is not None and fused.error is not None:
        raise fused.error
    result: dict[str, Any] = json.loads(answer.decode(errors="replace"))
    if "error" in result:
        raise SetupError(result["error"])
    if "kind" in result:
        text = result["text"] + (fused.remarks_on(result) if fused else "")
        raise Finding(text.rstrip(), result["kind"], result["diagnosis"])
    passed = Passed(result["passed"], result["unsupported"], result["ran"], "", result["known"])
    return passed if fused is None else _with_ledger(passed, fused)


def _with_ledger(passed: Passed, fused: FusedOp) -> Passed:
    ledger = fused.ledger
    if shortfall := ledger.shortfall():
        raise SetupError(f"too little can be judged: {shortfall}")
    return replace(
        passed,
        cases=max(passed.cases - ledger.unjudged.total(), 0),
        tolerance=ledger.tolerance(),
        unjudged=dict(ledger.unjudged),
        judged=ledger.judged_share(),
        worst=ledger.worst,
        gradients=fused.gradient_names,
        never_varied=fused.never_varied,
    )


def _kernel_named(name: str, function: Function) -> Kernel:
    known = {}
    for op in catalogue().ops.values():
        for form in op.forms:
            known[op.name + SUFFIXES[form]] = (op, form, False)
        if op.is_method_of_out:
            known[op.name + "_"] = (op, Form.OUT, True)
        known.setdefault(op.name, (op, op.forms[0], False))
    if name not in known:
        raise SetupError(unknown_name("op", name, known))
    op, form, out_first = known[name]
    return Kernel(op, form, function, getattr(function, "__name__", name), out_first)


def _run_here(kernels: Kernels, device: Any, request: Request, fused: FusedOp | None) -> bytes:
    opened = open_device(device)
    with Patches() as patches, opened.borrowed():
        backend = Backend("opcert.check", opened, kernels, Hooks(patches))
        backend.in_worker = False
        backend.shortfall = lambda _: ""  # the whole ledger is looked at in the end
        if fused is not None:
            fused.on_interrupt = backend.stop
        answer: bytes = library().opcert_py_check(backend.table, request)
    if backend.interrupt is not None:
        raise backend.interrupt
    return answer


def _run_isolated(kernels: Kernels, device: Any, request: Request, fused: FusedOp | None) -> bytes:
    def make(after_batch: Callable[[], str]) -> Backend:
        backend = Backend("opcert.check", open_device(device), kernels, Hooks(Patches()))
        backend.shortfall = lambda _: after_batch()
        return backend

    with isolated(request, fused, make):
        answer: bytes = library().opcert_py_check(None, request)
    return answer
