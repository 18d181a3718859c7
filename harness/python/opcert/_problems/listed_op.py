"""An op whose only calls are those of a task. It answers the harness as api.h asks."""

import ctypes
import functools
import hashlib
from collections import OrderedDict
from collections.abc import Callable
from typing import Any

import torch

from .. import _native
from .._binding import Kernel
from .._bounds import ErrorModel, Limits, PlainRun, followed
from .._fused.ledger import Ledger
from .._fused.op import _tensor_at, fill_expected
from .._fused.reference import returned_tensors
from .._fused.settings import own_settings
from .._fused.study import MOST_RESULTS, refusal_text, refused
from .._native import MOST_RANK, Form, ParamKind, SetupError, encode
from .._ops import Op, Param, array_like, catalogue
from .heap import reusing_memory
from .task import Task
from .telling import is_far_off, is_padding, is_sharp

_KEPT_LIMITS = 4
_NUMBER_KINDS = {bool: ParamKind.FLAG, int: ParamKind.INTEGER, float: ParamKind.NUMBER}


def _bytes_of(tensor: Any) -> Any:
    return (ctypes.c_char * tensor.nbytes).from_address(tensor.data_ptr()) if tensor.nbytes else b""


def _kind_of(value: Any) -> ParamKind:
    if not isinstance(value, torch.Tensor):
        return _NUMBER_KINDS[type(value)]
    if value.is_floating_point():
        return ParamKind.VALUES
    return ParamKind.MASK if value.dtype == torch.bool else ParamKind.INDICES


def _key_of(values: list[Any]) -> tuple[Any, ...]:
    """All of a call but its floating values."""
    return tuple(
        (one.dtype, one.shape, b"" if one.is_floating_point() else bytes(_bytes_of(one)))
        if isinstance(one, torch.Tensor)
        else one
        for one in values
    )


def _is_finite(tensor: Any) -> bool:
    return not tensor.is_floating_point() or bool(tensor.double().isfinite().all())


class ListedOp:
    def __init__(self, task: Task, seed: int) -> None:
        self.ledger = Ledger()
        self.error: Exception | None = None
        self._task, self._seed = task, seed
        self._limits: OrderedDict[Any, list[Limits] | str] = OrderedDict()
        self._last_observed: Any = None
        self._held: Any = None  # the memory that the last answer points to
        self._outlines: dict[Any, list[_native.Array]] = {}

        self._example = example = self._drawn(0, 0)
        self._count = sum(isinstance(one, torch.Tensor) for one in example)
        if self._count == 0:
            raise SetupError("the problem has no tensor among its inputs")
        own = self._copies(example)
        try:
            results = self._plainly(own)
        except Exception as error:
            raise refused(error, "the problem's inputs") from error
        self._check_tensors([*example[: self._count], *results], len(results))
        self._outlines[_key_of(example)] = [array_like(one) for one in results]
        storages = {one.untyped_storage()._cdata for one in own[: self._count]}
        # An answer may do with its inputs what the reference does.
        self._gets_copies = any(one._version > 0 for one in own[: self._count]) or any(
            one.untyped_storage()._cdata in storages for one in results
        )
        self._names = [f"result[{at}]" for at in range(len(results))]

        kinds = list(zip(task.names, map(_kind_of, example), strict=True))
        params = [
            Param(name, "tensor" if kind <= ParamKind.INDICES else "attr") for name, kind in kinds
        ]
        self.kernel = Kernel(Op("", "", [Form.NEW], params), Form.NEW, self._run, "answer")
        described = [
            _native.FusedParam(
                encode(name), kind, kind in (ParamKind.MASK, ParamKind.INDICES), -2, 2
            )
            for name, kind in kinds
        ]
        self.table = _native.Fused(
            params=(_native.FusedParam * len(params))(*described),
            param_count=len(params),
            most_results=len(results),
            dtypes=sum({1 << catalogue().dtype_number[x.dtype] for x in example[: self._count]}),
            sample=_native.Sample(self._guarded(self._sample)),
            infer=_native.Infer(self._guarded(self._outline)),
            expect=_native.Expect(self._guarded(self._expect)),
            observe=_native.Observe(self._guarded(self._observe)),
        )

    def results(self, tensors: list[Any], attrs: dict[str, Any]) -> list[Any]:
        """As opcert.Op.results."""
        return returned_tensors(self._run(*tensors, **attrs))

    @staticmethod
    def _check_tensors(tensors: list[Any], result_count: int) -> None:
        if not 0 < result_count <= MOST_RESULTS:
            raise SetupError(f"the reference must return 1 to {MOST_RESULTS} tensors")
        for one in tensors:
            if one.dtype not in catalogue().dtype_number or one.dim() > MOST_RANK:
                raise SetupError(f"opcert takes no tensor of {one.dtype} and rank {one.dim()}")

    def _run(self, /, *tensors: Any, **attrs: Any) -> Any:
        # Such an answer might go on to be `inaccurate`, which does not fail.
        if self.ledger.has_admitted_far_off:
            raise SetupError(f"too little can be judged: {self.ledger.shortfall()}")
        values = [*tensors, *(attrs[name] for name in self._task.names[self._count :])]
        with torch.no_grad():
            returned = self._task.kernel(*(self._copies(values) if self._gets_copies else values))
        results = returned_tensors(returned)
        return results[0] if len(results) == 1 else tuple(results) or None

    def _drawn(self, index: int, attempt: int) -> list[Any]:
        values = self._task.draws[index]((self._seed % 2**32 * 1024 + index) * 8 + attempt)
        return [one.contiguous() if isinstance(one, torch.Tensor) else one for one in values]

    def _copies(self, values: list[Any]) -> list[Any]:
        return [one.clone() for one in values[: self._count]] + values[self._count :]

    def _plainly(self, own: list[Any]) -> list[Any]:
        with torch.no_grad(), PlainRun().running():
            results = returned_tensors(self._task.reference(*own))
        for one in results:
            if not isinstance(one, torch.Tensor):
                raise TypeError(f"it returns a {type(one).__name__}, which is no tensor")
        return results

    def _guarded(self, callback: Callable[..., int]) -> Callable[..., int]:
        """ctypes would print an exception, and return an arbitrary number."""

        def guarded(message: Any, *arguments: Any) -> int:
            try:
                with own_settings():
                    return callback(message[0], *arguments)
            except Exception as error:
                self.error = self.error or error
                return 0

        return guarded

    def _read(self, message: Any) -> list[Any]:
        """A tensor that comes without its values gets any."""
        tensors = [
            _tensor_at(one)
            if one.data
            else torch.tensor(0.5).to(catalogue().dtypes[one.dtype]).expand(one.shape[: one.rank])
            for one in message.tensors[: self._count]
        ]
        numbers = self._example[self._count :]
        return tensors + [type(like)(message.numbers[at]) for at, like in enumerate(numbers)]

    def _sample(self, message: Any, is_random: int, index: int, attempt: int) -> int:
        if index >= (len(self._task.draws) if is_random else 1):
            return 0
        try:
            values = self._drawn(index, attempt)
            results = self._plainly(self._copies(values))
        except Exception:
            return -1
        # Such values, as the logarithm of a negative one, are none that the problem means.
        if index > 0 and not all(map(_is_finite, results)):
            return -1
        self._outlines[_key_of(values)] = [array_like(one) for one in results]
        self._held = [values]
        for at, tensor in enumerate(values[: self._count]):
            self._held.append((ctypes.c_int64 * tensor.dim())(*torch.empty_like(tensor).stride()))
            message.tensors[at] = array_like(tensor)
            message.tensors[at].data, message.tensors[at].strides = (
                tensor.data_ptr(),
                self._held[-1],
            )
        for at, number in enumerate(values[self._count :]):
            message.numbers[at] = number
        return 1

    @functools.cached_property
    def _listed(self) -> dict[Any, int]:
        keys = {}
        for index in range(len(self._task.draws)):
            try:
                keys[_key_of(self._drawn(index, 0))] = index
            except Exception:
                continue  # `_sample` leaves it out too
        return keys

    def _outline(self, message: Any, results: Any, _work: Any) -> int:
        key = _key_of(self._read(message))
        if key not in self._outlines and key in self._listed:
            found = self._plainly(self._drawn(self._listed[key], 0))
            self._outlines[key] = [array_like(one) for one in found]
        for at, array in enumerate(self._outlines.get(key, ())):
            results[at] = array
            results[at].updates = -1
        return len(self._outlines.get(key, ()))

    def _traced(self, values: list[Any], fast: bool, seed: int | None) -> list[Limits]:
        def whole(run: PlainRun) -> list[Any]:
            own = self._copies(values)
            with run.running():
                return returned_tensors(self._task.reference(*own))

        dtypes = [one.dtype for one in values[: self._count]]
        with reusing_memory():
            return followed(whole, ErrorModel(dtypes, fast, seed), ErrorModel(dtypes))[0]

    def _digest(self, values: list[Any]) -> bytes:
        digest = hashlib.blake2b(digest_size=8)
        for tensor in values[: self._count]:
            digest.update(_bytes_of(tensor))
        return digest.digest()

    def _limits_of(self, message: Any, fast: int, is_random: int) -> tuple[Any, list[Limits] | str]:
        """Or why there are none."""
        values = self._read(message)
        key = _key_of(values), self._digest(values), fast, is_random
        if key not in self._limits:
            seed = int.from_bytes(key[1], "little") if is_random else None
            try:
                self._limits[key] = self._traced(values, bool(fast), seed)
            except Exception as error:
                self._limits[key] = refusal_text(error)
            if len(self._limits) > _KEPT_LIMITS:
                self._limits.popitem(last=False)
        return key, self._limits[key]

    def _expect(self, message: Any, fast: int, is_random: int, result: int, answer: Any) -> int:
        found = self._limits_of(message, fast, is_random)[1]
        if isinstance(found, str) or found[result].value.numel() != answer[0].count:
            return 0
        self._held = fill_expected(answer[0], found[result])
        return 1

    def _observe(self, message: Any, fast: int, is_random: int, results: Any, repeat: Any) -> int:
        key, found = self._limits_of(message, fast, is_random)
        is_new, self._last_observed = key != self._last_observed, key
        if isinstance(found, str):
            if is_new:
                self.ledger.refused(found, self._names)
            return 1
        got = [_tensor_at(results[at]) for at in range(len(found))]
        for at, limits in enumerate(found):
            if limits.ranking and (index := limits.ranking.first_misfit(got[at])) is not None:
                repeat[0] = _native.Repeat(at, index)
        self.ledger.has_admitted_far_off |= any(map(is_far_off, found, got))
        if is_new and all(map(is_padding, found)):
            self.ledger.refused("rounding may change every index but the padding", self._names)
        elif is_new:
            self.ledger.add(self._names, found, got, bool(is_random))
            if is_random:
                self.ledger.note_sharpness(is_sharp(found))
        return 1
