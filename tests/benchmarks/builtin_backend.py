"""Calls the built-in kernels on PyTorch tensors, through the C interface of backend.h."""

import ctypes as c
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import torch

Attrs = Mapping[str, float | str | Sequence[int]]

NONE, TENSOR, INTEGER, REAL, TEXT, INTEGERS = 0, 1, 3, 4, 6, 7  # opcert_value_kind
FORM_OUT = 1
INT64S = c.POINTER(c.c_int64)


class Tensor(c.Structure):
    """opcert_tensor, with its DLTensor flattened."""

    _fields_ = (
        ("data", c.c_void_p),
        ("device", c.c_int32 * 2),
        ("ndim", c.c_int32),
        ("code", c.c_uint8),
        ("bits", c.c_uint8),
        ("lanes", c.c_uint16),
        ("shape", INT64S),
        ("strides", INT64S),
        ("byte_offset", c.c_uint64),
        ("storage_bytes", c.c_uint64),
    )


class Value(c.Structure):
    _fields_ = (
        ("kind", c.c_int32),
        ("count", c.c_int32),
        ("integers", INT64S),
        ("integer", c.c_int64),
        ("parts", c.c_double * 2),
        ("text", c.c_char_p),
        ("tensor", c.POINTER(Tensor)),
    )


class Attr(c.Structure):
    _fields_ = (("name", c.c_char_p), ("value", Value), ("given", c.c_int32))


SCRATCH = c.CFUNCTYPE(c.c_void_p, c.c_void_p, c.c_uint64)
NOTE = c.CFUNCTYPE(None, c.c_void_p, c.c_char_p)


class Call(c.Structure):
    _fields_ = (
        ("struct_size", c.c_uint32),
        ("form", c.c_int32),
        ("op", c.c_char_p),
        ("inputs", c.POINTER(Value)),
        ("outs", c.POINTER(Tensor)),
        ("attrs", c.POINTER(Attr)),
        ("input_count", c.c_int32),
        ("out_count", c.c_int32),
        ("attr_count", c.c_int32),
        ("stream", c.c_void_p),
        ("seed", c.c_uint64),
        ("result_functions", c.c_void_p * 2),
        ("scratch", SCRATCH),
        ("set_message", NOTE),
        ("note_path", NOTE),
        ("pause_clock", c.c_void_p),
        ("context", c.c_void_p),
    )


class Table(c.Structure):
    """The start of opcert_backend."""

    _fields_ = (
        ("struct_size", c.c_uint32),
        ("interface_version", c.c_uint32),
        ("state", c.c_void_p),
        ("supports", c.c_void_p),
        ("run", c.CFUNCTYPE(c.c_int, c.c_void_p, c.POINTER(Call))),
    )


def int64s(values: Sequence[int]) -> Any:
    return (c.c_int64 * len(values))(*values)


def dlpack_code(dtype: torch.dtype) -> int:
    if dtype.is_complex:
        return 5
    named = {torch.uint8: 1, torch.bfloat16: 4, torch.bool: 6}
    return named.get(dtype, 2 if dtype.is_floating_point else 0)


def describe(tensor: torch.Tensor) -> Tensor:
    storage = tensor.untyped_storage()
    return Tensor(
        data=storage.data_ptr(),
        ndim=tensor.dim(),
        code=dlpack_code(tensor.dtype),
        bits=tensor.element_size() * 8,
        lanes=1,
        shape=int64s(tensor.shape),
        strides=int64s(tensor.stride()),
        byte_offset=int(tensor.storage_offset()) * tensor.element_size(),
        storage_bytes=storage.nbytes(),
    )


def attr(name: str, value: float | str | Sequence[int]) -> Attr:
    if isinstance(value, str):
        return Attr(name.encode(), Value(TEXT, text=value.encode()), 1)
    if isinstance(value, float):
        return Attr(name.encode(), Value(REAL, parts=(value, 0)), 1)
    if isinstance(value, int):
        return Attr(name.encode(), Value(INTEGER, 1, int64s([value]), value), 1)
    return Attr(name.encode(), Value(INTEGERS, len(value), int64s(value)), 1)


class Backend:
    """One of the two backends in libopcert_builtin.so. Work goes to the default stream."""

    def __init__(self, library: str, device: str) -> None:
        find = c.CDLL(library).opcert_builtin
        find.restype = c.POINTER(Table)
        table = find(c.c_bool(device == "cuda"))
        if not table:
            raise RuntimeError(f"{library} was built without CUDA")
        self._table = table.contents
        self._device = device

    def bind(
        self,
        op: str,
        inputs: Sequence[torch.Tensor | None],
        outs: Sequence[torch.Tensor],
        attrs: Attrs,
    ) -> Callable[[], list[str]]:
        """Gives a function that queues the call and returns the paths that it took."""
        notes: list[str] = []
        held = [x for x in (*inputs, *outs) if x is not None]
        # Every call asks for the same blocks in the same order, so only the first allocates.
        blocks: list[int] = []
        taken = 0

        def scratch(_call: int, size: int) -> int:
            nonlocal taken
            if taken == len(blocks):
                held.append(torch.empty(size, dtype=torch.uint8, device=self._device))
                blocks.append(held[-1].data_ptr())
            taken += 1
            return blocks[taken - 1]

        note = NOTE(lambda _call, text: notes.append(text.decode()))
        values = [
            Value(NONE) if x is None else Value(TENSOR, tensor=c.pointer(describe(x)))
            for x in inputs
        ]
        call = Call(
            struct_size=c.sizeof(Call),
            form=FORM_OUT,
            op=op.encode(),
            inputs=(Value * len(values))(*values),
            outs=(Tensor * len(outs))(*map(describe, outs)),
            attrs=(Attr * len(attrs))(*(attr(*item) for item in attrs.items())),
            input_count=len(inputs),
            out_count=len(outs),
            attr_count=len(attrs),
            scratch=SCRATCH(scratch),
            set_message=note,
            note_path=note,
        )

        def run() -> list[str]:
            nonlocal taken
            taken = 0
            notes.clear()
            if self._table.run(self._table.state, call) != 0:
                raise RuntimeError(notes[-1])
            return notes

        return run
