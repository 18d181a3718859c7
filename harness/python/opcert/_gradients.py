"""For `opcert run --grad`: the kernel and the reference of each op NAME.grad."""

import ctypes
import functools
import json
import math
from collections.abc import Callable
from typing import Any

import torch

from . import _native
from ._binding import Kernel, Unsupported
from ._bounds import ErrorModel, PlainRun, Tracer, limits_of
from ._fused.kernel import _shares_memory
from ._fused.op import fill_expected
from ._fused.reference import gradients, returned_tensors
from ._fused.settings import own_settings
from ._fused.study import refusal_text
from ._kernels import Kernels, torch_kernels
from ._native import Form, encode
from ._ops import Op, Param, catalogue

SUFFIX = ".grad"
_FLAG = ".requires_grad"


def _gradient_op(op: Op) -> Op:
    more = [Param("grad_output", "tensor", keyword_only=True)]
    more += [Param(one.name + _FLAG, "attr", True, False) for one in op.params if one.is_input]
    return Op(op.name + SUFFIX, op.torch_path, [Form.NEW], [*op.params, *more])


def _backward(kernel: Kernel, arguments: dict[str, Any]) -> list[Any]:
    """The gradients of the inputs that want one."""
    named = {name: value for name, value in arguments.items() if not name.endswith(_FLAG)}
    incoming, leaves = named.pop("grad_output"), []

    def leaf(value: Any) -> Any:
        if isinstance(value, list):
            return [leaf(one) for one in value]
        if not isinstance(value, torch.Tensor) or not value.is_floating_point():
            return value
        leaves.append(value.detach().requires_grad_())
        return leaves[-1]

    for param in kernel.op.params:
        if param.is_input and named.get(param.name) is None:
            named.pop(param.name, None)
        elif param.is_value and arguments.get(param.name + _FLAG, True):
            named[param.name] = leaf(named[param.name])
    try:
        positional = kernel.arrange(kernel.binding(tuple(named)), named, [])
    except Unsupported as error:
        raise NotImplementedError(str(error)) from None
    with torch.enable_grad():
        result = returned_tensors(kernel.function(*positional, **named))[0]
        if not result.requires_grad and result.numel() > 0:
            raise RuntimeError("the result is not differentiable")
        return gradients([result], [incoming], leaves)


def _gradient_kernel(kernel: Kernel) -> Kernel:
    op = _gradient_op(kernel.op)
    names = [one.name for one in op.params if not one.keyword_only]

    def run(*values: Any, **keywords: Any) -> Any:
        found: list[Any] = []
        for one in _backward(kernel, {**dict(zip(names, values, strict=False)), **keywords}):
            # Autograd lets a backward hand on the incoming gradient, or one tensor twice.
            is_shared = _shares_memory(one, [keywords["grad_output"], *found])
            found.append(one.clone() if is_shared else one)
        return found[0] if len(found) == 1 else tuple(found)

    return Kernel(op, Form.NEW, run, op.name)


@functools.cache
def _own_kernel(name: str) -> Kernel:
    return torch_kernels([catalogue().ops[name]]).by_op[name][Form.NEW]


def _tensor(described: Any, address: int | None) -> Any:
    """Without an address, any values that an op takes."""
    if not isinstance(described, list):
        return described
    tensor = torch.zeros(described[1], dtype=catalogue().dtypes[described[0]], device="cpu")
    if address:
        ctypes.memmove(tensor.data_ptr(), address, tensor.nbytes)
    elif tensor.is_floating_point():
        tensor.fill_(0.5)
    return tensor.view(torch.uint8) != 0 if tensor.dtype == torch.bool else tensor


def _reference(call: bytes, data: Any = None) -> tuple[Callable[[], list[Any]], list[Any]]:
    """A function that gives the gradients, and the dtypes of the call's tensors."""
    name, inputs, attrs = json.loads(call)
    kernel = _own_kernel(name.removesuffix(SUFFIX))
    defaults = {one.name: one.default for one in kernel.op.params if not one.required}
    given = {key: value for key, value in attrs.items() if defaults.get(key, math.nan) != value}
    values = [_tensor(one, data and data[at]) for at, one in enumerate(inputs)]
    arguments = _gradient_op(kernel.op).arguments(values, given)
    dtypes = [one.dtype for one in values if isinstance(one, torch.Tensor)]
    return functools.partial(_backward, kernel, arguments), dtypes


class Gradients:
    """Answers the harness as api.h asks. The reference is PyTorch's own backward."""

    def __init__(self, kernels: Kernels) -> None:
        """Adds the op NAME.grad for each of their ops that returns its result."""
        for name, forms in list(kernels.by_op.items()):
            if Form.NEW in forms and name not in kernels.own:
                kernels.add(_gradient_kernel(forms[Form.NEW]))
                if name in kernels.domains:
                    kernels.domains[name + SUFFIX] = kernels.domains[name]
                if name in kernels.dispatched:
                    kernels.dispatched.add(name + SUFFIX)
        self._unjudged: dict[bytes, str] = {}
        self._held: Any = None  # the memory that the last answer points to
        self.table = _native.Gradients(
            _native.IsDifferentiable(self._is_differentiable),
            _native.ExpectGradient(self._expect),
            _native.WhyUnjudged(self._why_unjudged),
        )

    @staticmethod
    def _is_differentiable(call: bytes) -> bool:
        try:
            with own_settings(), PlainRun().running():
                _reference(call)[0]()
        except Exception:
            return False
        return True

    @own_settings()
    def _expect(self, call: bytes, data: Any, fast: int, result: int, answer: Any) -> bool:
        try:
            backward, dtypes = _reference(call, data)
            tracer = Tracer(ErrorModel(dtypes, bool(fast)))
            with tracer.running():
                found = backward()[result]
            native = None
            if tracer.model.narrow is not None and not tracer.is_as_written:
                with PlainRun().running():
                    native = backward()[result].contiguous()
            limits = limits_of(tracer, found, native)
            self._held = fill_expected(answer[0], limits)
        except Exception as error:
            self._unjudged[call] = refusal_text(error)
            return False
        if limits.unspecified.all():
            self._unjudged[call] = "the gradient depends on rounding"
        return True

    def _why_unjudged(self, call: bytes) -> int:
        self._held = ctypes.create_string_buffer(encode(self._unjudged.pop(call, "")))
        return ctypes.addressof(self._held)
