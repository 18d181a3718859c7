"""opcert.check: tests one function in the caller's process, or in copies of it."""

import contextlib
import json
import math
import os
import time
import warnings
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Any

from ._array_backend import ArrayBackend
from ._binding import Kernel
from ._calls import PythonBackend
from ._domain import parse_domain
from ._frameworks import NumPy, framework_of
from ._isolation import isolated
from ._kernels import SUFFIXES, Kernels
from ._native import Form, Request, SetupError, encode, library, unknown_name
from ._ops import Function, catalogue
from ._patches import Patches
from ._pytest import overrides

if TYPE_CHECKING:  # these need PyTorch
    from ._fused import FusedOp


class Finding(AssertionError):
    """A fault of the kernel. Its text has the smallest call that shows it."""

    def __init__(self, text: str, kind: str = "", diagnosis: str = "", case: str = "") -> None:
        super().__init__(text)
        self.kind = kind
        self.diagnosis = diagnosis
        self.case = case  # the text of a case file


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
    framework: str | None = None,
) -> Passed:
    """Raises Finding, an AssertionError, if `function` is wrong; SetupError if it cannot be tested.

    Either `op` names what it is, as a backend's file would: "round", "round_out" or "round_". Or
    `reference` computes the same with PyTorch, and `inputs` are the arguments of one example call.
    Gradients are then checked if an input has `requires_grad` and the function's result is
    differentiable; `grad=True` demands them, of a module's parameters too. A dict of `inputs`
    declares them instead, with `dims` and `constraints`. Where there is no single answer,
    `holds(result, *arguments)` stands in for the reference.

    With `isolate`, the calls are made in copies of this process, so a crash or a hang is a Finding.
    `framework` is "numpy", "jax" or "cupy" for a function on those arrays, unless the example has
    such arrays, or the function's file says FRAMEWORK.
    """
    __tracebackhide__ = True
    profile, seed = overrides.get("profile", profile), overrides.get("seed", seed)
    seconds = overrides.get("seconds", seconds)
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

    if isolate and (framework_of(function, framework, inputs) or NumPy).name != "numpy":
        raise SetupError(
            "isolate=True copies this process, and JAX and CuPy do not work in a copy: put the "
            "function in a file for `opcert run`"
        )

    began, fused, kernels, arrays = time.monotonic(), None, Kernels(), None
    settings: list[contextlib.AbstractContextManager[Any]] = [warnings.catch_warnings()]
    if inputs is not None:
        from ._fused import threads_for, with_autograd
        from ._own_op import Op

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
            framework=framework,
        ).define(profile, seed, device=device, isolate=isolate)
        kernel, device = fused.kernel, device or fused.device
        kernels.add_own(kernel.op.name, fused, limits)
        kernels.has_only_own_ops = True
        settings += [threads_for(inputs), *[with_autograd()] * bool(fused.gradient_names)]
    elif any(one is not None for one in (grad, dims, constraints)):
        raise SetupError("each of grad=, dims= and constraints= needs reference= and inputs=")
    else:
        arrays = framework_of(function, framework)
        home = "torch" if arrays is None else arrays.name
        kernel = _kernel_named(str(op), function, home)
        declared = {**(domain or {}), **({} if dtypes is None else {"dtypes": dtypes})}
        kernels.domains[kernel.op.name] = parse_domain(declared, "domain", home)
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
    with contextlib.ExitStack() as stack:
        for one in settings:
            stack.enter_context(one)
        warnings.simplefilter("ignore")
        answer = (_run_isolated if isolate else _run_here)(
            lambda patches: _backend(kernels, arrays, device, patches, seconds or math.inf),
            request,
            fused,
        )
    if fused is not None and fused.error is not None:
        raise fused.error
    result: dict[str, Any] = json.loads(answer.decode(errors="replace"))
    if "error" in result:
        raise SetupError(result["error"])
    if "kind" in result:
        text = result["text"] + (fused.remarks_on(result) if fused else "")
        raise Finding(text.rstrip(), result["kind"], result["diagnosis"], result["file"])
    passed = Passed(result["passed"], result["unsupported"], result["ran"], "", result["known"])
    return passed if fused is None else _with_ledger(passed, fused)


def _with_ledger(passed: Passed, fused: "FusedOp") -> Passed:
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


def _kernel_named(name: str, function: Function, framework: str) -> Kernel:
    known = {}
    for op in catalogue(framework).ops.values():
        for form in op.forms:
            known[op.name + SUFFIXES[form]] = (op, form, False)
        if op.is_method_of_out:
            known[op.name + "_"] = (op, Form.OUT, True)
        known.setdefault(op.name, (op, op.forms[0], False))
    if name not in known:
        raise SetupError(unknown_name("op", name, known))
    op, form, out_first = known[name]
    return Kernel(op, form, function, getattr(function, "__name__", name), out_first)


def _backend(
    kernels: Kernels, arrays: NumPy | None, device: Any, patches: Patches, seconds: float
) -> PythonBackend:
    if arrays is not None:
        return ArrayBackend("opcert.check", arrays, kernels, patches)
    from ._backend import Backend, Hooks
    from ._devices import open_device

    opened = open_device(device)
    patches.enter_context(opened.borrowed())
    return Backend("opcert.check", opened, kernels, Hooks(patches, seconds))


def _run_here(
    new: Callable[[Patches], PythonBackend], request: Request, fused: "FusedOp | None"
) -> bytes:
    with Patches() as patches:
        backend = new(patches)
        backend.in_worker = False
        backend.shortfall = lambda _: ""  # the whole ledger is looked at in the end
        if fused is not None:
            fused.on_interrupt = backend.stop
        answer: bytes = library().opcert_py_check(backend.table, request)
    if backend.interrupt is not None:
        raise backend.interrupt
    return answer


def _run_isolated(
    new: Callable[[Patches], PythonBackend], request: Request, fused: "FusedOp | None"
) -> bytes:
    def make(after_batch: Callable[[], str]) -> PythonBackend:
        backend = new(kept)
        backend.shortfall = lambda _: after_batch()
        return backend

    kept = Patches()  # for as long as the copy lives
    with isolated(request, fused, make):
        answer: bytes = library().opcert_py_check(None, request)
    return answer
