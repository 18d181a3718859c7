"""Answers the harness's questions about the op, as api.h lists them."""

import ctypes
import hashlib
import math
import random
import re
from collections import OrderedDict
from collections.abc import Callable, Sequence
from typing import Any

import torch

from .. import _native
from .._binding import Kernel
from .._bounds import WORK_OF_AN_OP, Limits, TooMuchWork
from .._native import Form, ParamKind
from .._ops import Function, Op, Param, array_like, catalogue
from .contents import Contents, Kind
from .definition import Definition, Options
from .example import Call
from .holds import UNUSUAL
from .kernel import whole_results
from .ledger import Ledger
from .settings import own_settings
from .signature import Attribute, Meaning
from .skews import Skews
from .study import MOST_RESULTS, refusal_text
from .values import admits, draw
from .variety import differences, unvaried

_KEPT_LIMITS = 6
_WORK_OF_A_CASE = 30000  # whatever its reference does

# The leeway of reference/expected.h.
_NAN_PAYLOAD, _ZERO_SIGN, _OR_NAN, _OVERFLOWED, _UNSPECIFIED = 1, 2, 4, 12, 16


def _tensor_at(array: _native.Array) -> Any:
    dtype = catalogue().dtypes[array.dtype]
    tensor = torch.empty(array.shape[: array.rank], dtype=dtype, device="cpu")
    ctypes.memmove(tensor.data_ptr(), array.data, tensor.nbytes)
    return tensor.view(torch.uint8) != 0 if dtype == torch.bool else tensor


def _params_of(op: Definition) -> list[_native.FusedParam]:
    params = []
    for one in op.signature.inputs:
        is_shown = one.is_drawn_in_python or one.structure.kind >= Meaning.INDICES
        params.append(_native.FusedParam(_native.encode(one.name), ParamKind.VALUES, is_shown))
    return params + [
        _native.FusedParam(_native.encode(one.name), ParamKind.NUMBER) for one in op.signature.attrs
    ]


def fill_expected(expected: _native.Expected, limits: Limits) -> list[Any]:
    """Gives the tensors that it then points to."""
    leeway = limits.unspecified.to(torch.uint8).mul_(_UNSPECIFIED)
    leeway += _NAN_PAYLOAD + (0 if limits.keeps_zero_sign else _ZERO_SIGN)
    leeway |= _OVERFLOWED * limits.may_overflow
    if limits.may_spread is not None:
        leeway |= limits.may_spread.byte() * _OVERFLOWED
    if limits.may_be_nan is not None:
        leeway |= limits.may_be_nan.byte() * _OR_NAN
    if limits.native is not None and limits.native.dtype == torch.float16:
        # Where the reference itself overflows f16, another order gives NaN for an infinity.
        leeway |= (limits.value.isfinite() & ~limits.native.isfinite()).byte() * _OVERFLOWED
    typical = limits.typical
    is_real = limits.value.is_floating_point() and limits.value.itemsize > 1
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
        self, kernel: Function, reference: Function | None, inputs: Any, options: Options
    ) -> None:
        self._op = op = Definition(kernel, reference, inputs, options)
        self.device, self.most_elements = op.example.device, op.most_elements
        self.gradient_names = tuple(op.example.operands[at].name for at in op.leaves)
        self.ledger = Ledger()
        self.on_interrupt: Callable[[KeyboardInterrupt], None] = lambda _: None
        self.error: Exception | None = None  # of opcert's own, in a callback
        self._options = options
        self._limits: OrderedDict[Any, list[Limits] | str] = OrderedDict()
        self._last_observed: Any = None
        self._inaccurate: tuple[Any, ...] | None = None  # the largest such call, and its results
        self._held: list[Any] = []  # the memory that the last answer points to

        name = getattr(kernel, "__name__", type(kernel).__name__)
        name = name if name.isidentifier() else "function"
        params = [Param(one.name, "tensor") for one in op.signature.inputs]
        params += [Param(one.name, "attr", required=False) for one in op.signature.attrs]
        self.kernel = Kernel(Op(name, "", [Form.NEW], params), Form.NEW, self._run_kernel, name)
        # Following the example takes so much for its ops, and the rest for its elements.
        work = self._work(op.outline.work)
        for_ops = work * min(op.study.ops * WORK_OF_AN_OP / max(op.study.traced_work, 1), 1)
        for_ops = max(for_ops, _WORK_OF_A_CASE)
        self.table = _native.Fused(
            params=(_native.FusedParam * len(params))(*_params_of(op)),
            param_count=len(params),
            most_results=MOST_RESULTS + len(op.leaves),
            dtypes=sum(1 << catalogue().dtype_number[dtype] for dtype in op.dtypes),
            plan=ctypes.pointer(
                _native.FusedPlan(
                    op.signature.to_json(),
                    options.domain,
                    op.most_elements,
                    op.plan_work,
                    for_ops,
                    max((work - for_ops) / max(sum(map(math.prod, op.usual.shapes)), 1), 1),
                    options.budget.random_shapes,
                    options.seed,
                    _native.Draw(self._guarded(self._draw)),
                )
            ),
            sample=_native.Sample(self._guarded(self._example)),
            infer=_native.Infer(self._guarded(self._outline)),
            expect=_native.Expect(self._guarded(self._expect)),
            observe=_native.Observe(self._guarded(self._observe)),
        )

    @property
    def never_varied(self) -> tuple[str, ...]:
        """In the calls that the kernel has taken."""
        op = self._op
        return (
            op.fixed
            if op.pattern is None
            else (*unvaried(op.example, self.ledger.varied), *op.fixed)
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
        if finding["kind"] == "refused_valid" and self._op.pattern is not None:
            remarks.append("if it need not take this, raise NotImplementedError or declare inputs")
        if finding["kind"] == "inaccurate":
            with own_settings():
                step = self._inaccurate and self._op.reference.inexact_step(*self._inaccurate)
            if step:
                remarks.append(f"one less exact step would explain it: {step}")
            remarks.append(
                'accuracy="fast" allows this: roundings to 16 bits or TF32, or fast math'
            )
        return "".join(f"  {remark}\n" for remark in remarks)

    def _run_kernel(self, /, *tensors: Any, **attrs: Any) -> Any:
        numbers = [
            one.number_of(attrs.get(one.name, *one.choices[:1])) for one in self._op.signature.attrs
        ]
        call = self._op.call_of([x.dtype for x in tensors], [x.shape for x in tensors], numbers)
        results = whole_results(self._op, call, tensors)
        self.ledger.varied |= differences(self._op.example, self._op.usual, call)
        return results

    def _read(self, message: Any) -> tuple[Call, list[_native.Array]]:
        op, count = self._op, len(self._op.signature.inputs)
        arrays, dtypes = message.tensors[:count], catalogue().dtypes
        shapes = [one.shape[: one.rank] for one in arrays]
        numbers = message.numbers[: len(op.signature.attrs)]
        return op.call_of([dtypes[one.dtype] for one in arrays], shapes, numbers), arrays

    def _guarded(self, callback: Callable[..., int]) -> Callable[..., int]:
        """ctypes would print an exception, and return an arbitrary number."""

        def guarded(message: Any, *arguments: Any) -> int:
            try:
                with own_settings():
                    return callback(message[0], *arguments)
            except KeyboardInterrupt as interrupt:
                self.on_interrupt(interrupt)
            except Exception as error:
                self.error = self.error or error
            return 0

        return guarded

    def _work(self, plain: float) -> float:
        """Of judging a call, from that of a plain run."""
        return plain * self._op.study.traced_work / max(self._op.study.work, 1) + _WORK_OF_A_CASE

    def _draw(self, array: Any, at: int, seed: int, skew: int) -> int:
        op, like = self._op, torch.tensor([-1.0, 1.0])
        contents = Contents(Kind.VALUES)  # of an incoming gradient
        if at < len(op.contents):
            contents, like = op.contents[at], op.example.operands[at].tensor
        shape, dtype = tuple(array.shape[: array.rank]), catalogue().dtypes[array.dtype]
        takes_skews = dtype == like.dtype or (dtype.is_floating_point and dtype.itemsize > 1)
        skews = op.skews[at] if at < len(op.skews) and takes_skews else Skews()
        if (change := skews.numbered(skew)) is None:
            return -1
        values = draw(contents, like, shape, dtype, seed * 64 + at)
        self._held = [change(values, random.Random(seed)).contiguous()]
        array.data = self._held[0].data_ptr()
        return 1

    def _example(self, message: Any, _: int, index: int, __: int) -> int:
        """In each dtype. 0 past the last, and -1 for one that has to be left out."""
        op = self._op
        if index >= len(op.dtypes):
            return 0
        call = op.usual._replace(dtype=op.dtypes[index])
        try:
            tensors = op.with_incoming(call, op.example.tensors(call), self._options.seed % 2**32)
        except Exception:
            return -1
        self._held = []
        for at, tensor in enumerate(tensors):
            dense, strides = tensor.contiguous(), (ctypes.c_int64 * tensor.dim())(*tensor.stride())
            self._held.append((dense, strides))
            message.tensors[at] = array_like(tensor)
            message.tensors[at].data, message.tensors[at].strides = dense.data_ptr(), strides
        for at, number in enumerate([*call.numbers, *[True] * len(op.leaves)]):
            message.numbers[at] = op.signature.attrs[at].number_of(number)
        return 1

    def _is_valid(self, call: Call, arrays: Sequence[Any], shown: Sequence[Any]) -> bool:
        """In what the library does not know. Shrinking tries other dtypes, numbers and values."""
        op = self._op
        dtypes = [catalogue().dtypes[one.dtype] for one in arrays[: len(shown)]]
        if call.dtype not in op.dtypes or dtypes != op.example.dtypes(call):
            return False
        for own, tensor in zip(op.contents, shown, strict=True):
            if (
                own.extra_of is not None
                and (tensor[tensor < 0] != call.numbers[own.extra_of]).any()
            ):
                return False
        return all(map(Attribute.admits, op.signature.attrs, call.numbers)) and all(
            tensor is None or admits(contents, operand.tensor, tensor)
            for tensor, contents, operand in zip(
                shown, op.contents, op.example.operands, strict=True
            )
        )

    def _outline(self, message: Any, results: Any, work: Any) -> int:
        op = self._op
        call, arrays = self._read(message)
        shown = [
            _tensor_at(arrays[at]) if self.table.params[at].is_shown else None
            for at in range(len(call.shapes))
        ]
        if not self._is_valid(call, arrays, shown):
            return 0
        # Another call with these shapes says enough, unless values can decide.
        outline = None if op.shapes_need_values else op.outlines.known(call)
        try:
            outline = outline or op.outlines.of(call, op.prober.tensors(call, 0, shown))
        except TooMuchWork:
            work[0] = math.inf
            return 0
        if outline is None or len(outline.shapes) != len(op.outline.shapes):
            return 0
        if op.is_cut_short(call, outline):
            return 0
        specs = list(zip(outline.dtypes, outline.shapes, strict=True))
        dtypes = op.example.dtypes(call)
        specs += [(dtypes[at], call.shapes[at]) for at in op.leaves if call.wanted[at]]
        targets = dict(enumerate(op.reference.updated, op.study.returned_count))
        for at, (dtype, shape) in enumerate(specs):
            results[at] = _native.Array(
                catalogue().dtype_number[dtype], len(shape), shape, updates=targets.get(at, -1)
            )
        work[0] = self._work(outline.work)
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
        if holds := self._op.property:
            if is_new:
                tensors = [_tensor_at(array) for array in self._read(message)[1]]
                self.ledger.held(None if holds.applies(tensors) else UNUSUAL, holds.has_refused)
            return 1
        if isinstance(found, str):
            if is_new:
                self.ledger.refused(found, self._op.result_names(call.wanted))
            return 1
        got = [_tensor_at(results[at]) for at in range(len(found))]
        for at, limits in enumerate(found):
            if limits.ranking and (index := limits.ranking.first_misfit(got[at])) is not None:
                repeat[0] = _native.Repeat(at, index)
        # Limits for `fast` are asked for only once the strict ones have failed.
        if not fast and (call, key[1], True, bool(is_random)) in self._limits:
            size = sum(one.numel() for one in got)
            if self._inaccurate is None or size > sum(one.numel() for one in self._inaccurate[2]):
                tensors = [_tensor_at(array) for array in self._read(message)[1]]
                self._inaccurate = call, tensors, got, 1 if is_random else None
        if is_new:
            self.ledger.add(self._op.result_names(call.wanted), found, got, bool(is_random))
        return 1
