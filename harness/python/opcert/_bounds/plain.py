"""Runs a reference on the CPU as it is written, and counts its work."""

import contextlib
import functools
import math
from collections.abc import Iterator
from typing import Any

import torch
from torch.nn import functional
from torch.nn.attention import SDPBackend, sdpa_kernel
from torch.overrides import TorchFunctionMode
from torch.utils._python_dispatch import TorchDispatchMode, _disable_current_modes

from .model import LARGEST, NARROW, NoRule, RandomOp, all_below
from .step import Schema, map_tensors, schema_of, tensors_in

# Work is counted in elements of results. Following an op at all takes as long as this many.
WORK_OF_AN_OP = 8000
_PRODUCTS_PER_ELEMENT = 40
_PRODUCTS = {"mm": 0, "bmm": 0, "addmm": 1, "baddbmm": 1}  # the position of the first factor
# On the CPU, PyTorch takes far longer for these in 16 bits than in f32.
_SLOW_WHEN_NARROW = {*_PRODUCTS, "convolution", "convolution_backward"}
# PyTorch divides by extents in functions with such names, and the process dies of a zero.
_DIVIDING = ("attention", "conv", "pool", "norm", "shuffle", "fold", "interpolate", "upsample")
COMPOSITE = torch._C.DispatchKey.CompositeImplicitAutograd
_SCALED_BLOCK = 128
_PART_ELEMENTS = 1 << 17
_READERS = ("numpy", "__array__", "data_ptr", "__dlpack__")


class TooMuchWork(Exception):
    """The call is too large to judge."""


def _is_device(value: Any) -> bool:
    if isinstance(value, str):
        return value.partition(":")[0] in ("cuda", torch._C._get_privateuse1_backend_name())
    return isinstance(value, torch.device) and value.type not in ("cpu", "meta")


def _on_cpu(tensor: Any) -> Any:
    return tensor if tensor.is_cpu else tensor.cpu()


@contextlib.contextmanager
def _without_onednn() -> Iterator[None]:
    """PyTorch's own `flags` would set other options too."""
    was_enabled, torch.backends.mkldnn.enabled = torch.backends.mkldnn.enabled, False
    try:
        yield
    finally:
        torch.backends.mkldnn.enabled = was_enabled


def _norm(function: Any, x: Any, shape: Any, /, *args: Any, **kwargs: Any) -> Any:
    """In two steps, since the normalised value may be rounded before the weight."""
    names = ("weight", "bias", "eps") if function is functional.layer_norm else ("weight", "eps")
    given = {**dict(zip(names, args, strict=False)), **kwargs}
    weight, bias = given.pop("weight", None), given.pop("bias", None)
    if weight is None or x.dtype not in NARROW or tuple(weight.shape) != tuple(shape):
        return function(x, shape, *args, **kwargs)
    scaled = function(x, shape, **given).float() * weight.float()
    return (scaled if bias is None else scaled + bias.float().view(shape)).to(x.dtype)


def _scaled_product(
    input: Any,
    mat2: Any,
    scale_a: Any,
    scale_b: Any,
    bias: Any = None,
    scale_result: Any = None,
    out_dtype: Any = None,
    use_fast_accum: bool = False,
) -> Any:
    """`torch._scaled_mm`, of which the CPU has only some forms."""
    scales = [one.reshape(1, 1) if one.numel() == 1 else one for one in (scale_a, scale_b)]
    if scale_result is not None or any(one.dim() != 2 or one.itemsize == 1 for one in scales):
        raise NoRule("torch._scaled_mm with swizzled scales, or one for its result")

    def dequantised(factor: Any, scale: Any) -> Any:
        for dim, size in enumerate(factor.shape):
            if scale.shape[dim] not in (1, size):
                scale = scale.repeat_interleave(_SCALED_BLOCK, dim).split(size, dim)[0]
        return factor.float() * scale

    if scales[0].shape[1] == scales[1].shape[0] == 1:
        product = input.float() @ mat2.float() * scales[0] * scales[1]
    else:
        product = dequantised(input, scales[0]) @ dequantised(mat2, scales[1])
    return (product if bias is None else product + bias.float()).to(out_dtype or input.dtype)


def _require_indices_in_range(input: Any, indices: Any, dim: int | None = None, **_: Any) -> None:
    """For `take_along_dim`, which wraps them round, though that is undefined."""
    size = input.numel() if dim is None else input.shape[dim]
    with _disable_current_modes():
        if ((indices < -size) | (indices >= size)).any():
            raise IndexError("an index of take_along_dim is out of range")


class _Calls(TorchFunctionMode):  # type: ignore[misc]
    """What has to be seen before PyTorch takes a call apart, or looks for its device."""

    def __init__(self, run: "PlainRun") -> None:
        super().__init__()
        self._run = run

    def __torch_function__(
        self, function: Any, types: Any, args: Any = (), kwargs: Any = None
    ) -> Any:
        name, kwargs = getattr(function, "__name__", ""), kwargs or {}
        if name == "__get__":
            return function(*args, **kwargs)
        if name == "cuda":
            return _on_cpu(args[0])
        if name in _READERS:
            raise NoRule(f"Tensor.{name}, which takes values out of PyTorch")
        if name == "tolist":
            self._run.on_list(args[0])
        if name == "to":
            args = tuple("cpu" if _is_device(one) else one for one in args)
        if _is_device(kwargs.get("device")):
            kwargs = {**kwargs, "device": "cpu"}
        tensors = tensors_in([*args, *kwargs.values()])
        if not all(one.is_cpu for one in tensors):
            args, kwargs = map_tensors(_on_cpu, (args, kwargs))
        if any(0 in one.shape[1:] for one in tensors) and any(part in name for part in _DIVIDING):
            raise ValueError(f"{name} is not called with an extent of 0")
        if name == "take_along_dim":
            _require_indices_in_range(*args, **kwargs)
        if name == "einsum" and any(1 in one.shape for one in tensors):
            self._run.on_factors(tensors)
        if name == "_scaled_mm":
            return _scaled_product(*args, **kwargs)
        if name == "lstm":
            # oneDNN would make it one op.
            with _without_onednn():
                return function(*args, **kwargs)
        if self._run.splits_norms and function in (functional.layer_norm, functional.rms_norm):
            self._run.is_as_written = False
            return _norm(function, *args, **kwargs)
        return function(*args, **kwargs)


def is_large_matrix(tensor: Any) -> bool:
    """And of values that f32 holds."""
    is_held = tensor.dtype in (*NARROW, torch.float32)
    return is_held and tensor.dim() == 2 and tensor.numel() > 2 * _PART_ELEMENTS


def column_parts(matrix: Any, *results: Any) -> Iterator[tuple[Any, ...]]:
    """Each stays in the processor's cache when it is widened. It comes with its columns of the
    `results`: small tensors that outlived a part would keep the heap from reusing its memory."""
    width = max(_PART_ELEMENTS // len(matrix), 16)
    return zip(*(one.split(width, -1) for one in (matrix, *results)), strict=True)


def _by_way_of_f32(op: Any, args: Any, kwargs: Any) -> Any:
    narrow = next(one.dtype for one in tensors_in(args) if one.dtype in NARROW)
    if op is torch.ops.aten.mm.default and is_large_matrix(args[1]):
        first, product = args[0].float(), args[0].new_empty(len(args[0]), args[1].shape[1])
        for part, columns in column_parts(args[1], product):
            columns.copy_(first @ part.float())
        return product
    wide = map_tensors(lambda one: one.float() if one.dtype == narrow else one, (args, kwargs))
    result = op(*wide[0], **wide[1])
    if schema_of(op).written:
        return args[0].copy_(wide[0][0])
    return map_tensors(lambda one: one.to(narrow) if one.dtype == torch.float32 else one, result)


def run_natively(op: Any, schema: Schema, args: Any, kwargs: Any) -> Any:
    """Also where PyTorch has no kernel for a 16-bit type on the CPU."""
    is_transposed = schema.name == "convolution" and args[schema.positions["transposed"]]
    if (is_transposed or schema.name == "convolution_backward") and torch.backends.mkldnn.enabled:
        # oneDNN's kernel for these corrupts the heap at some sizes.
        with _without_onednn():
            return run_natively(op, schema, args, kwargs)
    if schema.name in _SLOW_WHEN_NARROW and not kwargs.keys() & {"out"}:
        dtypes = {one.dtype for one in tensors_in(args)}
        is_narrow = len(dtypes) == 1 and dtypes.pop() in NARROW
        # How far a NaN or an infinity spreads is the kernel's own.
        if is_narrow and all(all_below(one, LARGEST) for one in tensors_in(args)):
            return _by_way_of_f32(op, args, kwargs)
    try:
        result = op(*args, **kwargs)
    except RuntimeError as error:
        names_type = "Half" in str(error) or "BFloat16" in str(error)
        lacking = "not implemented" in str(error).lower() or "unsupported" in str(error).lower()
        if not (names_type and lacking and any(one.dtype in NARROW for one in tensors_in(args))):
            raise
        return _by_way_of_f32(op, args, kwargs)
    # Whatever the memory held would make two runs differ.
    return result.zero_() if "empty" in schema.name else result


def _size_ahead(schema: Schema, args: Any) -> int:
    """The work of those ops that can be far larger than their operands; else 0."""
    if schema.is_pointwise:
        shapes = [one.shape[::-1] for one in args if isinstance(one, torch.Tensor)]
        rank = max(map(len, shapes), default=0)
        return math.prod(max(one[at] for one in shapes if at < len(one)) for at in range(rank))
    if schema.name in _PRODUCTS:
        first, second = args[_PRODUCTS[schema.name] :][:2]
        size = math.prod(first.shape[:-1]) * second.shape[-1]
        return int(size * (1 + first.shape[-1] / _PRODUCTS_PER_ELEMENT) + second.numel())
    at = schema.positions.get("size", len(args))
    return math.prod(args[at]) if at < len(args) and isinstance(args[at], list) else 0


class PlainRun(TorchDispatchMode):  # type: ignore[misc]
    """Raises TooMuchWork before it would pass `most_work`."""

    splits_norms = False

    def __init__(self, most_work: float = math.inf) -> None:
        super().__init__()
        self.work = 0
        self.ops = 0
        self.is_as_written = True  # so its results have the bits that PyTorch gives
        self.read: set[int] = set()  # the storages whose values were used
        self._most_work = most_work

    @classmethod
    def _should_skip_dynamo(cls) -> bool:
        """Or PyTorch would import its compiler, which takes seconds."""
        return False

    @contextlib.contextmanager
    def running(self) -> Iterator[None]:
        # As a formula, attention is made of ops that have rules.
        with sdpa_kernel(SDPBackend.MATH), _Calls(self), self:
            yield

    def __torch_dispatch__(self, op: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        schema, kwargs = schema_of(op), kwargs or {}
        if schema.is_view and not is_composite(op):
            return op(*args, **kwargs)
        if schema.is_random:
            raise RandomOp(str(op))
        ahead = _size_ahead(schema, args)
        self._count(WORK_OF_AN_OP + ahead)
        self.ops += 1
        result = self._perform(op, schema, args, kwargs)
        if ahead == 0:
            sizes = [one.numel() for one in tensors_in([args[:1], result])]
            if schema.name.startswith("convolution"):
                weight = args[1 + schema.name.endswith("backward")]
                sizes.append(max(sizes) * math.prod(weight.shape[1:]) // 10)
            self._count(max(sizes, default=0))
        return result

    def _perform(self, op: Any, schema: Schema, args: Any, kwargs: Any) -> Any:
        self.read.update(one.untyped_storage()._cdata for one in tensors_in(args))
        return run_natively(op, schema, args, kwargs)

    def on_list(self, tensor: Any) -> None:
        self.read.add(tensor.untyped_storage()._cdata)

    def on_factors(self, tensors: list[Any]) -> None:
        """Of a matrix product that PyTorch may make a plain multiplication, as it has one term."""

    def _count(self, work: int) -> None:
        self.work += work
        if self.work > self._most_work:
            raise TooMuchWork("the call is too large")


@functools.cache
def is_composite(op: Any) -> bool:
    """Autograd takes these apart, so they arrive only from below it. They may or may not copy."""
    return bool(torch._C._dispatch_has_kernel_for_dispatch_key(op.name(), COMPOSITE))
