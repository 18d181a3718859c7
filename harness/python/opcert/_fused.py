"""An op that the catalogue lacks, judged by the caller's reference in f64 on the CPU."""

import ctypes
from collections.abc import Callable, Sequence
from typing import Any

import torch

from . import _native
from ._binding import Kernel
from ._native import MOST_RANK, Form, SetupError
from ._ops import Function, Op, Param, array_like, catalogue

_MOST_RESULTS = 8
_MOST_ELEMENTS = 1 << 17
# Another correct order of operations may err this many times as much as the reference does.
_SLACK = 4
_NUDGES = 2
# With larger inputs, whether an intermediate overflows f32 depends on how the op is written.
_LARGEST_INPUT = 2.0**40


def _is_inexact(tensor: Any) -> bool:
    return bool(tensor.is_floating_point() or tensor.is_complex())


def _widened(tensor: Any) -> Any:
    if not _is_inexact(tensor):
        return tensor.clone()
    return tensor.to(torch.complex128 if tensor.is_complex() else torch.float64, copy=True)


def _parts(tensor: Any) -> Any:
    """In f64, with the parts of a complex number side by side."""
    wide = _widened(tensor).contiguous()
    return torch.atleast_1d(wide).view(torch.float64)


def _finite(tensor: Any) -> Any:
    return torch.nan_to_num(tensor, nan=0.0, posinf=0.0, neginf=0.0)


class FusedOp:
    def __init__(
        self,
        function: Function,
        reference: Function,
        inputs: Sequence[Any],
        dtypes: int,
        vary_shapes: bool,
    ) -> None:
        """`dtypes` has a bit for each that the first tensor may have; 0 for the example's."""
        self._arguments = [inputs] if isinstance(inputs, torch.Tensor) else list(inputs)
        self._reference = reference
        examples = [one for one in self._arguments if isinstance(one, torch.Tensor)]
        self._check_examples(examples)
        self.device = examples[0].device
        self.most_elements = max(_MOST_ELEMENTS, *(example.numel() for example in examples))
        self.on_interrupt: Callable[[KeyboardInterrupt], None] = lambda _: None
        self._count = len(examples)
        self._inferred: dict[Any, list[_native.Array]] = {}
        self._relative: dict[Any, list[float]] = {}

        name = getattr(function, "__name__", "")
        name = name if name.isidentifier() else "function"
        op = Op(name, "", [Form.NEW], [Param(f"input{i}", "tensor") for i in range(self._count)])
        self.kernel = Kernel(op, Form.NEW, lambda *tensors: function(*self._merged(tensors)), name)
        arrays = [array_like(example) for example in examples]
        for array, example in zip(arrays, examples, strict=True):
            if not _is_inexact(example) and example.numel() > 0:
                array.least, array.most = int(example.min()), int(example.max())
        self.table = _native.Fused(
            (_native.Array * self._count)(*arrays),
            self._count,
            dtypes or 1 << arrays[0].dtype,
            vary_shapes,
            _native.Infer(self._guarded(self._infer)),
            _native.Expect(self._guarded(self._expect)),
        )

    def tolerance(self) -> str:
        text = (
            f"tolerance: {_SLACK} times the reference's own error in the storage dtype (the "
            "largest of a row, plus its sensitivity to the inputs), against the reference in f64"
        )
        for dtype, sizes in self._relative.items():
            median = sorted(sizes)[len(sizes) // 2]
            name = str(dtype).removeprefix("torch.")
            text += f"; for {name} typically {median:.2g} of a row's largest value"
        return text

    def _check_examples(self, examples: list[Any]) -> None:
        if not examples:
            raise SetupError("inputs must hold the arguments of one call, with at least one tensor")
        for example in examples:
            if example.dtype not in catalogue().dtype_number or example.dim() > MOST_RANK:
                raise SetupError(
                    f"an input of {example.dtype} and rank {example.dim()} is not known"
                )
        try:
            copies = [example.detach().cpu().clone() for example in examples]
            self._reference(*self._merged(copies))
            self._updated = [at for at, tensor in enumerate(copies) if tensor._version > 0]
            results = self._evaluate([example.detach().cpu().clone() for example in examples])
            self._evaluate([_widened(example.detach().cpu()) for example in examples])
        except Exception as error:
            raise SetupError(
                f"the reference must run on the CPU, on the example and on it in f64: {error!r}"
            ) from error
        if not 0 < len(results) <= _MOST_RESULTS:
            raise SetupError(f"the reference must return or overwrite 1 to {_MOST_RESULTS} tensors")

    def _merged(self, tensors: Sequence[Any]) -> list[Any]:
        rest = iter(tensors)
        return [next(rest) if isinstance(one, torch.Tensor) else one for one in self._arguments]

    def _evaluate(self, tensors: Sequence[Any]) -> list[Any]:
        """What the reference returns, and then the inputs that it overwrites."""
        returned = self._reference(*self._merged(tensors))
        updated = [tensors[at] for at in self._updated]
        results = returned if isinstance(returned, tuple | list) else [returned]
        fresh = [one for one in results if not any(one is other for other in [None, *updated])]
        return [result.detach() for result in fresh + updated]

    def _guarded(self, callback: Callable[..., int]) -> Callable[..., int]:
        def guarded(*arguments: Any) -> int:
            try:
                return callback(*arguments)
            except KeyboardInterrupt as interrupt:
                self.on_interrupt(interrupt)
            except Exception:  # the reference refuses this call
                pass
            return 0

        return guarded

    def _infer(self, inputs: Any, results: Any) -> int:
        key = tuple((one.dtype, tuple(one.shape[: one.rank])) for one in inputs[: self._count])
        if key not in self._inferred:
            self._inferred[key] = []
            dtypes = catalogue().dtypes
            # Past the domain, which is looked at later.
            if any(torch.Size(shape).numel() > 8 * self.most_elements for _, shape in key):
                return 0
            tensors = [
                torch.full(shape, example.least or dtypes[dtype].is_floating_point).to(
                    dtypes[dtype]
                )
                for (dtype, shape), example in zip(key, self.table.examples, strict=False)
            ]
            arrays = [array_like(one) for one in self._evaluate(tensors)]
            targets = [-1] * (len(arrays) - len(self._updated)) + self._updated
            for array, target in zip(arrays, targets, strict=True):
                array.updates = target
            self._inferred[key] = arrays
        for index, array in enumerate(self._inferred[key][:_MOST_RESULTS]):
            results[index] = array
        return min(len(self._inferred[key]), _MOST_RESULTS)

    def _expect(self, inputs: Any, index: int, *targets: int) -> int:
        tensors = []
        for array in inputs[: self._count]:
            dtype = catalogue().dtypes[array.dtype]
            tensor = torch.zeros(array.shape[: array.rank], dtype=dtype, device="cpu")
            ctypes.memmove(tensor.data_ptr(), array.data, tensor.nbytes)
            tensors.append(tensor.view(torch.uint8) != 0 if dtype == torch.bool else tensor)
        for target, tensor in zip(targets, self._bounds(tensors, index), strict=True):
            dense = tensor.contiguous()
            ctypes.memmove(target, dense.data_ptr(), dense.nbytes)
        return 1

    def _bounds(self, tensors: list[Any], index: int) -> tuple[Any, Any, Any, Any]:
        """One result's value, its least and greatest, and where nothing can be said."""
        exact = self._evaluate([_widened(tensor) for tensor in tensors])[index]
        stored = self._evaluate([tensor.clone() for tensor in tensors])[index]
        nudged = [self._evaluate(_nudged(tensors, seed))[index] for seed in range(_NUDGES)]
        value = exact.to(stored.dtype)
        if not _is_inexact(stored):
            return value, value, value, stored != value

        limits = torch.finfo(stored.dtype)
        largest = max(
            (
                float(_finite(_parts(one)).abs().max())
                for one in tensors
                if _is_inexact(one) and one.numel()
            ),
            default=0.0,
        )
        wide, own = _parts(exact), _parts(stored)
        error = _finite(own - wide).abs().amax(-1, keepdim=True)
        moved = torch.stack([_finite(_parts(one) - wide).abs() for one in nudged]).amax(0)
        error = error + moved.amax(-1, keepdim=True) + limits.eps * _finite(wide).abs()
        # Hardware flushes f32's subnormals in exp and division, and later factors scale that.
        flushed = min(limits.tiny, torch.finfo(torch.float32).tiny) * max(largest, 1.0) ** 2
        tolerance = _SLACK * (error + flushed + limits.tiny * limits.eps)
        typical = (tolerance.amax(-1) / wide.abs().amax(-1)).nanmedian()
        if typical.isfinite():
            self._relative.setdefault(stored.dtype, []).append(float(typical))

        # Where the reference overflows in the storage dtype alone, its error is not known.
        rounded = _parts(value)
        same_class = (own.isfinite() & rounded.isfinite()) | (own == rounded)
        unknown = ~(same_class | (own.isnan() & rounded.isnan())).all(-1, keepdim=True)
        unknown = unknown | (largest > _LARGEST_INPUT)
        ends = [(wide + sign * tolerance).view(_widened(stored).dtype) for sign in (-1, 1)]
        low, high = (end.to(stored.dtype) for end in ends)
        return value, low, high, unknown.expand(low.shape)


def _nudged(tensors: list[Any], seed: int) -> list[Any]:
    """In f64, with each element moved up or down by as much as rounding it to f32 could have."""
    random = torch.Generator().manual_seed(seed)
    nudged = []
    for tensor in tensors:
        wide = _widened(tensor)
        if _is_inexact(tensor):
            signs = torch.randint(2, tensor.shape, generator=random, dtype=torch.float64) - 0.5
            wide = wide * (1 + signs * min(torch.finfo(tensor.dtype).eps, 2.0**-23))
        nudged.append(wide)
    return nudged
