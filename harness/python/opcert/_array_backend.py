"""Answers the harness's calls with kernels on NumPy's, JAX's or CuPy's arrays."""

import contextlib
import struct
from collections import deque
from typing import Any

from ._calls import (
    CurrentCall,
    Fault,
    PythonBackend,
    check_metadata,
    kind_of,
    owed_results,
    plain_operand,
)
from ._domain import forbid
from ._frameworks import NumPy
from ._kernels import Kernels
from ._native import Domain, Form, NoteKind, SetupError, Status
from ._patches import Patches

_MOST_HELD_BYTES = 1 << 24
_HELD_RESULTS = 8  # a kernel may take turns among a few buffers


class ArrayBackend(PythonBackend):
    def __init__(self, name: str, framework: NumPy, kernels: Kernels, patches: Patches) -> None:
        version, place = framework.version(), framework.describe()
        super().__init__(name, kernels, CurrentCall(), version, place, framework.memory_kind)
        self._framework = framework
        self._held: deque[Any] = deque(maxlen=_HELD_RESULTS)
        framework.hook(patches, self._current.clock)
        for forms in kernels.by_op.values():
            for kernel in forms.values():
                if kernel.form != Form.NEW and not framework.has_views:
                    raise SetupError(f"{kernel.name} cannot write to an array of {version}")

    def _domain(self, name: str) -> Domain:
        framework = self._framework
        domain = Domain.from_buffer_copy(self._kernels.domains[name])
        op = framework.catalogue.ops[name]
        usual = op.dtypes if op.storage_only else framework.catalogue.usual_dtypes
        # A domain without dtypes would stand for all, so those that it lacks are then unsupported.
        domain.dtypes = (domain.dtypes or usual) & framework.dtypes() or domain.dtypes or usual
        domain.layouts = max(domain.layouts, framework.layouts)
        if framework.flushes_subnormals() and name not in self._kernels.own:
            forbid(domain, "subnormals")
        return domain

    def _answer(
        self,
        call: int,
        op: str,
        form: Form,
        seed: int,
        stream: int,
        owed: list[bool] | None,
        inputs: list[Any],
        outs: list[Any],
        attrs: dict[str, Any],
        timed: bool = False,
    ) -> Status:
        framework, kernel = self._framework, self._kernels.by_op[op][form]
        self._current.note(NoteKind.FRAMEWORK, framework.name)
        with framework.on_stream(stream):
            values, arrays = self._operands(inputs + outs)
            count = len(inputs)
            invoke = self._bound(
                call, kernel, values[:count], values[count:], attrs, owed is not None
            )
            before = self._states(arrays)
            first = self._library.opcert_py_result_dtype(call, 0)
            poison = self._library.opcert_py_poison_word(call, max(first, 0))
            try:
                with contextlib.nullcontext() if timed else framework.guarding(poison):
                    returned = invoke()
                    framework.wait(returned)
            except Fault:
                raise
            except BaseException as error:
                return self._refusal(call, error, owed is not None)
            if (after := self._states(arrays)) != before:
                check_metadata(kernel, values, count, zip(arrays, before, after, strict=True))
            if owed is not None and not timed:
                self._current.note(NoteKind.UNKNOWN_ORIGIN, "")
                for index, result, name in owed_results(returned, owed):
                    self._deliver(call, index, result, name, inputs)
        return Status.OK

    def _operands(self, described: list[Any]) -> tuple[list[Any], list[Any]]:
        """Every operand's value, and the distinct arrays. Equal views are one object."""
        arrays = {}
        for operand in described:
            if type(operand) is list and repr(operand) not in arrays:
                arrays[repr(operand)] = self._framework.operand(*operand)
        values = [
            arrays[repr(one)] if type(one) is list else plain_operand(one) for one in described
        ]
        return values, list(arrays.values())

    def _states(self, arrays: list[Any]) -> list[tuple[Any, ...]]:
        address, can_change = self._framework.address, self._framework.has_views
        return [(address(x), x.shape, x.strides, x.dtype) for x in arrays if can_change]

    def _deliver(self, call: int, index: int, result: Any, name: str, inputs: list[Any]) -> None:
        framework = self._framework
        if not framework.is_array(result):
            raise Fault(
                "wrong_shape", f"{name} is {kind_of(result)}, not an array of {framework.version()}"
            )
        wanted = framework.catalogue.dtypes[self._library.opcert_py_result_dtype(call, index)]
        dtype = framework.catalogue.dtype_number.get(result.dtype)
        if dtype is None:
            raise Fault("wrong_dtype", f"{name} has the dtype {result.dtype}")
        array = framework.readable(result, wanted)
        dtype, address = framework.catalogue.dtype_number[array.dtype], framework.address(array)
        strides = [step // array.itemsize for step in array.strides]
        view = (address, 0, dtype, 0, array.ndim, *array.shape, *strides)
        self._library.opcert_py_return(call, index, struct.pack(f"{len(view)}q", *view))

        # One that lies in an operand is for the harness to judge, and cannot be held.
        shared = any(type(one) is list and 0 <= address - one[0] < one[1] for one in inputs)
        if framework.has_views and not shared and 0 < array.nbytes <= _MOST_HELD_BYTES:
            if any(framework.address(earlier) == address for earlier in self._held):
                raise Fault("unstable", "the result shares memory with that of an earlier call")
            self._held.append(array)
