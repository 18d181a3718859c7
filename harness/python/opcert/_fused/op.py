"""Answers the harness's questions about the op, as api.h lists them."""

import ctypes
import hashlib
import math
import re
from collections import OrderedDict
from collections.abc import Callable, Sequence
from typing import Any

import torch

from .. import _native
from .._binding import Kernel
from .._bounds import Limits
from .._native import Form, ParamKind
from .._ops import Function, Op, Param, catalogue
from .contents import admits, draw
from .definition import Definition, Options
from .example import Call
from .kernel import whole_results
from .ledger import Ledger
from .reference import Outline
from .study import MOST_RESULTS, refusal_text

_KEPT_LIMITS = 6
_WORK_OF_A_CASE = 30000  # whatever its reference does

# The leeway of reference/expected.h.
_NAN_PAYLOAD, _ZERO_SIGN, _OVERFLOWED, _UNSPECIFIED = 1, 2, 12, 16


def _tensor_at(array: _native.Array) -> Any:
    dtype = catalogue().dtypes[array.dtype]
    tensor = torch.empty(array.shape[: array.rank], dtype=dtype, device="cpu")
    ctypes.memmove(tensor.data_ptr(), array.data, tensor.nbytes)
    return tensor.view(torch.uint8) != 0 if dtype == torch.bool else tensor


def fill_expected(expected: _native.Expected, limits: Limits) -> list[Any]:
    """Gives the tensors that it then points to."""
    leeway = limits.unspecified.to(torch.uint8).mul_(_UNSPECIFIED)
    leeway += _NAN_PAYLOAD + (0 if limits.keeps_zero_sign else _ZERO_SIGN)
    leeway |= _OVERFLOWED * limits.may_overflow
    if limits.native is not None and limits.native.dtype == torch.float16:
        # Where the reference itself overflows f16, another order gives NaN for an infinity.
        leeway |= (limits.value.isfinite() & ~limits.native.isfinite()).byte() * _OVERFLOWED
    typical = limits.typical
    is_real = limits.value.is_floating_point()
    fields = {
        "value": limits.value,
        "low": limits.low,
        "high": limits.high,
        "alternative": limits.native,
        "leeway": leeway,
        "exact": limits.exact if is_real else None,
        "typical": typical and typical.size,
    }
    held = []
    for name, tensor in fields.items():
        if tensor is not None:
            held.append(tensor.contiguous())
            setattr(expected, name, held[-1].data_ptr())
    expected.samples = typical.samples if typical else 0
    return held


class FusedOp:
    def __init__(
        self, kernel: Function, reference: Function, inputs: Any, options: Options
    ) -> None:
        self._op = op = Definition(kernel, reference, inputs, options)
        self.device, self.most_elements = op.example.device, op.most_elements
        self.gradient_names = tuple(op.example.operands[at].name for at in op.leaves)
        self.never_varied = op.never_varied()
        self.ledger = Ledger()
        self.on_interrupt: Callable[[KeyboardInterrupt], None] = lambda _: None
        self.error: Exception | None = None  # of opcert's own, in a callback
        self._options = options
        self._limits: OrderedDict[Any, list[Limits] | str] = OrderedDict()
        self._last_observed: Any = None
        self._samples: list[Call] | None = None
        self._held: list[Any] = []  # the memory that the last answer points to

        name = getattr(kernel, "__name__", type(kernel).__name__)
        name = name if name.isidentifier() else "function"
        params = [
            Param(one.name.decode(), "tensor" if one.kind <= ParamKind.INDICES else "attr")
            for one in op.params
        ]
        self.kernel = Kernel(Op(name, "", [Form.NEW], params), Form.NEW, self._run_kernel, name)
        self.table = _native.Fused(
            (_native.FusedParam * len(params))(*op.params),
            len(params),
            MOST_RESULTS + len(op.leaves),
            sum(1 << catalogue().dtype_number[dtype] for dtype in op.dtypes),
            sum(1 << len(op.usual.shapes[0]) + rank - 1 for rank in op.signature.batch_ranks),
            max(options.budget.calls_per_class // len(op.dtypes), 1),
            op.plan_work,
            _native.Draw(self._guarded(self._draw)),
            _native.Sample(self._guarded(self._sample)),
            _native.Infer(self._guarded(self._outline)),
            _native.Expect(self._guarded(self._expect)),
            _native.Observe(self._guarded(self._observe)),
        )

    def remarks_on(self, finding: dict[str, Any]) -> str:
        """Lines for a finding's text, with what the harness does not know."""
        text, remarks = finding["text"], []
        if number := re.search(r"^  result(?:\[(\d+)\])? ", text, re.MULTILINE):
            wanted = [
                f"{one.name}.requires_grad=False" not in text for one in self._op.example.operands
            ]
            meaning = self._op.result_names(wanted)[int(number[1] or 0)]
            remarks += [f"{number[0].strip()} is {meaning}"] * (
                "result" not in meaning.split("[")[0].split()
            )
        if "/example/" in finding["case"]:
            remarks.append("the example itself fails")
        if finding["kind"] == "inaccurate":
            remarks.append(
                'accuracy="fast" allows this: roundings to 16 bits or TF32, or fast math'
            )
        return "".join(f"  {remark}\n" for remark in remarks)

    def _run_kernel(self, /, *tensors: Any, **attrs: Any) -> Any:
        numbers = [attrs[one.name] for one in self.kernel.op.params[len(tensors) :]]
        call = self._op.call_of([x.dtype for x in tensors], [x.shape for x in tensors], numbers)
        return whole_results(self._op, call, tensors)

    def _read(self, message: Any) -> tuple[Call, list[_native.Array]]:
        op = self._op
        count = len(op.example.operands) + len(op.reference.differentiable)
        arrays, dtypes = message.tensors[:count], catalogue().dtypes
        shapes = [one.shape[: one.rank] for one in arrays]
        numbers = message.numbers[: len(op.params) - count]
        return op.call_of([dtypes[one.dtype] for one in arrays], shapes, numbers), arrays

    def _write(self, message: Any, call: Call, tensors: Sequence[Any], outline: Outline) -> int:
        """`tensors` may have None, or end early, where the plan is to choose the values."""
        specs = list(zip(self._op.example.dtypes(call), call.shapes, strict=True))
        specs += [
            (outline.dtypes[at], outline.shapes[at]) for at in self._op.reference.differentiable
        ]
        self._held = []
        for at, (dtype, shape) in enumerate(specs):
            array = _native.Array(catalogue().dtype_number[dtype], len(shape), shape)
            if at < len(tensors) and tensors[at] is not None:
                dense, strides = tensors[at].contiguous(), tensors[at].stride()
                self._held.append((dense, (ctypes.c_int64 * len(strides))(*strides)))
                array.data, array.strides = dense.data_ptr(), self._held[-1][1]
            message.tensors[at] = array
        for at, number in enumerate([*call.numbers, *(call.wanted[at] for at in self._op.leaves)]):
            message.numbers[at] = number
        return 1

    def _guarded(self, callback: Callable[..., int]) -> Callable[..., int]:
        """ctypes would print an exception, and return an arbitrary number."""

        def guarded(message: Any, *arguments: Any) -> int:
            try:
                with torch.no_grad():
                    return callback(message[0], *arguments)
            except KeyboardInterrupt as interrupt:
                self.on_interrupt(interrupt)
            except Exception as error:
                self.error = self.error or error
            return 0

        return guarded

    def _draw(self, message: Any, like: Any, axis: int, seed: int) -> int:
        op = self._op
        dtype, shape = catalogue().dtypes[like[0].dtype], tuple(like[0].shape[: like[0].rank])
        if (call := op.calls.draw(dtype, shape, axis, seed)) is None:
            return 0
        try:
            tensors = [
                draw(contents, operand.tensor, call, own, own_dtype, seed + at)
                if param.is_shown
                else None
                for at, (param, contents, operand, own, own_dtype) in enumerate(
                    zip(
                        op.params,
                        op.contents,
                        op.example.operands,
                        call.shapes,
                        op.example.dtypes(call),
                        strict=False,
                    )
                )
            ]
        except ValueError:
            return 0
        outline = op.calls.outline(call, tensors if op.shapes_need_values else None)
        return 0 if outline is None else self._write(message, call, tensors, outline)

    def _sample(self, message: Any, is_random: int, index: int, attempt: int) -> int:
        """1 for a call, 0 past the last, and -1 for one that has to be left out."""
        op = self._op
        usual = op.usual
        if is_random and self._samples is None:
            floats = [one for one in op.dtypes if one.is_floating_point]
            self._samples = op.calls.for_statistics(
                floats, self._options.budget.random_shapes, self._options.seed
            )
        calls = (
            self._samples or [] if is_random else [usual._replace(dtype=one) for one in op.dtypes]
        )
        if index >= len(calls):
            return 0
        call, seed = calls[index], (self._options.seed % 2**32 * 1024 + index) * 8 + attempt
        try:
            tensors = op.prober.tensors(call, seed) if is_random else op.example.tensors(call)
            tensors = op.with_incoming(call, tensors, seed)
        except Exception:
            return -1
        operands = tensors[: len(call.shapes)]
        outline = op.calls.outline(call, operands if op.shapes_need_values else None)
        return -1 if outline is None else self._write(message, call, tensors, outline)

    def _outline(self, message: Any, results: Any, work: Any) -> int:
        op = self._op
        call, arrays = self._read(message)
        reference, count = op.reference, len(call.shapes)
        dtypes = [catalogue().dtypes[one.dtype] for one in arrays]
        is_like_example = call[1:3] == op.usual[1:3]
        if call.dtype not in op.dtypes or dtypes[:count] != op.example.dtypes(call):
            return 0
        if not is_like_example and op.signature.dims_of(call) is None:
            return 0
        shown = {at: _tensor_at(arrays[at]) for at in range(count) if op.params[at].is_shown}
        for at, tensor in shown.items():
            contents, like = op.contents[at], op.example.operands[at].tensor
            is_own = (
                tensor.shape == like.shape
                and is_like_example
                and torch.equal(tensor, like.to(tensor.dtype))
            )
            if not (contents.is_planned or is_own or admits(contents, like, call, tensor)):
                return 0
        outline = op.calls.outline(call, list(shown.values()) if op.shapes_need_values else None)
        if outline is None or len(outline.shapes) != op.study.returned_count + len(
            reference.updated
        ):
            return 0
        specs = list(zip(outline.dtypes, outline.shapes, strict=True))
        given = [
            (dtype, tuple(one.shape[: one.rank])) for dtype, one in zip(dtypes, arrays, strict=True)
        ]
        if given[count:] != [specs[at] for at in reference.differentiable]:
            return 0
        specs += [given[at] for at in op.leaves if call.wanted[at]]
        targets = dict(enumerate(reference.updated, op.study.returned_count))
        for at, (dtype, shape) in enumerate(specs):
            results[at] = _native.Array(
                catalogue().dtype_number[dtype], len(shape), shape, updates=targets.get(at, -1)
            )
        work[0] = outline.work * op.study.traced_work / max(op.study.work, 1) + _WORK_OF_A_CASE
        return len(specs)

    def _limits_of(
        self, message: Any, fast: bool, is_random: bool
    ) -> tuple[Call, Any, list[Limits] | str]:
        """Or why there are none."""
        call, arrays = self._read(message)
        digest = hashlib.blake2b(digest_size=8)
        for array in arrays:
            size = math.prod(array.shape[: array.rank]) * catalogue().dtypes[array.dtype].itemsize
            digest.update((ctypes.c_char * size).from_address(array.data) if size else b"")
        key = call, digest.digest(), fast, is_random
        if key not in self._limits:
            seed = int.from_bytes(key[1], "little") if is_random else None
            try:
                tensors = [_tensor_at(array) for array in arrays]
                self._limits[key] = self._op.reference.limits(call, tensors, fast, seed)
            except Exception as error:
                self._limits[key] = refusal_text(error)
            if len(self._limits) > _KEPT_LIMITS:
                self._limits.popitem(last=False)
        return call, key, self._limits[key]

    def _expect(self, message: Any, fast: int, is_random: int, result: int, answer: Any) -> int:
        found, expected = self._limits_of(message, bool(fast), bool(is_random))[2], answer[0]
        if isinstance(found, str) or found[result].value.numel() != expected.count:
            return 0
        self._held = fill_expected(expected, found[result])
        return 1

    def _observe(self, message: Any, fast: int, is_random: int, results: Any, repeat: Any) -> int:
        call, key, found = self._limits_of(message, bool(fast), bool(is_random))
        is_new, self._last_observed = key != self._last_observed, key
        if isinstance(found, str):
            if is_new:
                self.ledger.refused(found, self._op.result_names(call.wanted))
            return 1
        got = [_tensor_at(results[at]) for at in range(len(found))]
        for at, limits in enumerate(found):
            if limits.ranking and (index := limits.ranking.first_misfit(got[at])) is not None:
                repeat[0] = _native.Repeat(at, index)
        if is_new:
            self.ledger.add(self._op.result_names(call.wanted), found, got, bool(is_random))
        return 1
