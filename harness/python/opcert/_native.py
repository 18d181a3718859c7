"""The C interface of api.h, through ctypes."""

import ctypes
import enum
import functools
from collections.abc import Iterable
from ctypes import (
    CFUNCTYPE,
    POINTER,
    c_char_p,
    c_double,
    c_int32,
    c_int64,
    c_uint32,
    c_uint64,
    c_void_p,
)
from pathlib import Path


class SetupError(Exception):
    """A backend or an argument that opcert cannot use; never a fault of a kernel."""


class Status(enum.IntEnum):
    OK = 0
    REFUSED = 1
    UNSUPPORTED = 2
    FAILED = 3
    SETUP_ERROR = 5


class Form(enum.IntEnum):
    NEW = 0
    OUT = 1
    INPLACE = 2


class NoteKind(enum.IntEnum):
    TRITON_CONFIG = 2
    TRITON_TUNING = 3
    SPELLING = 4
    DISPATCHED = 5
    FALLBACK = 6
    NATIVE = 7
    UNKNOWN_ORIGIN = 8
    FRAMEWORK = 10


class MemoryKind(enum.IntEnum):
    HOST = 0
    CUDA = 1
    OWN = 2


class Layouts(enum.IntEnum):
    ANY = 0
    NON_NEGATIVE = 1
    UNIT_INNER = 2
    CONTIGUOUS = 3


class Domain(ctypes.Structure):
    _fields_ = (
        ("struct_size", c_uint32),
        ("dtypes", c_uint32),
        ("forms", c_uint32),
        ("ranks", c_uint32),
        ("limits", c_uint32),
        ("layouts", c_int32),
        ("alignment", c_int64),
        ("inner_multiple", c_int64),
        ("max_inner", c_int64),
        ("max_elements", c_int64),
        ("max_inputs", c_int64),
        ("base_alignment", c_int64),
        ("attributes", c_char_p),
        ("ulps", c_int64),
        ("absolute_error", c_double),
        ("preset", c_int32),
    )


Allocate = CFUNCTYPE(c_void_p, c_void_p, c_uint64)
Free = CFUNCTYPE(None, c_void_p, c_void_p)
Transfer = CFUNCTYPE(c_int32, c_void_p, c_void_p, c_void_p, c_uint64)
Synchronize = CFUNCTYPE(c_int32, c_void_p)


class Memory(ctypes.Structure):
    _fields_ = (
        ("struct_size", c_uint32),
        ("allocate", Allocate),
        ("free", Free),
        ("write", Transfer),
        ("read", Transfer),
        ("synchronize", Synchronize),
    )


Supports = CFUNCTYPE(c_int32, c_char_p, POINTER(Domain))
Run = CFUNCTYPE(c_int32, c_void_p, c_char_p)
NewFiles = CFUNCTYPE(c_void_p)


WatchMisses = CFUNCTYPE(None, c_void_p)
BeginRehearsal = CFUNCTYPE(None, c_int32, c_int64, c_int32)
EndRehearsal = CFUNCTYPE(c_int32)
AwaitVariants = CFUNCTYPE(c_int64, c_int32, c_double, POINTER(c_void_p))


class Rehearsal(ctypes.Structure):
    _fields_ = (
        ("watch_misses", WatchMisses),
        ("begin", BeginRehearsal),
        ("end", EndRehearsal),
        ("await_variants", AwaitVariants),
    )


class Table(ctypes.Structure):
    _fields_ = (
        ("name", c_char_p),
        ("version", c_char_p),
        ("device", c_char_p),
        ("memory_kind", c_int32),
        ("memory", POINTER(Memory)),
        ("supports", Supports),
        ("run", Run),
        ("error", c_char_p),
        ("file", c_char_p),
        ("new_files", NewFiles),
        ("ops", c_void_p),
        ("op_count", c_int32),
        ("has_only_own_ops", c_int32),
        ("gradients", c_void_p),
        ("rehearsal", c_void_p),
    )


MOST_RANK = 8


class Array(ctypes.Structure):
    _fields_ = (
        ("dtype", c_int32),
        ("rank", c_int32),
        ("shape", c_int64 * MOST_RANK),
        ("data", c_void_p),
        ("strides", POINTER(c_int64)),
        ("updates", c_int32),
    )


class ParamKind(enum.IntEnum):
    VALUES = 0
    MASK = 1
    INDICES = 2
    FLAG = 3
    INTEGER = 4
    NUMBER = 5


class FusedParam(ctypes.Structure):
    _fields_ = (
        ("name", c_char_p),
        ("kind", c_int32),
        ("is_shown", c_int32),
        ("low", c_double),
        ("high", c_double),
    )


class FusedCall(ctypes.Structure):
    _fields_ = (("tensors", POINTER(Array)), ("numbers", POINTER(c_double)))


class Expected(ctypes.Structure):
    _fields_ = (
        ("count", c_int64),
        ("value", c_void_p),
        ("low", c_void_p),
        ("high", c_void_p),
        ("alternative", c_void_p),
        ("leeway", c_void_p),
        ("exact", c_void_p),
        ("typical", c_void_p),
        ("samples", c_double),
    )


class Repeat(ctypes.Structure):
    _fields_ = (("result", c_int32), ("index", c_int64))


Draw = CFUNCTYPE(c_int32, POINTER(Array), c_int32, c_int64, c_int32)
Sample = CFUNCTYPE(c_int32, POINTER(FusedCall), c_int32, c_int32, c_int32)
Infer = CFUNCTYPE(c_int32, POINTER(FusedCall), POINTER(Array), POINTER(c_double))
Expect = CFUNCTYPE(c_int32, POINTER(FusedCall), c_int32, c_int32, c_int32, POINTER(Expected))
Observe = CFUNCTYPE(c_int32, POINTER(FusedCall), c_int32, c_int32, POINTER(Array), POINTER(Repeat))


class FusedPlan(ctypes.Structure):
    _fields_ = (
        ("signature", c_char_p),
        ("domain", Domain),
        ("most_elements", c_int64),
        ("most_work", c_double),
        ("call_work", c_double),
        ("element_work", c_double),
        ("random_shapes", c_int32),
        ("seed", c_uint64),
        ("draw", Draw),
    )


class Fused(ctypes.Structure):
    _fields_ = (
        ("params", POINTER(FusedParam)),
        ("param_count", c_int32),
        ("most_results", c_int32),
        ("dtypes", c_uint32),
        ("plan", POINTER(FusedPlan)),
        ("sample", Sample),
        ("infer", Infer),
        ("expect", Expect),
        ("observe", Observe),
    )


Shortfall = CFUNCTYPE(c_void_p)


class OpTable(ctypes.Structure):
    _fields_ = (
        ("name", c_char_p),
        ("fused", POINTER(Fused)),
        ("has_plan", c_int32),
        ("shortfall", Shortfall),
    )


IsDifferentiable = CFUNCTYPE(c_int32, c_char_p)
ExpectGradient = CFUNCTYPE(
    c_int32, c_char_p, POINTER(c_void_p), c_int32, c_int32, POINTER(Expected)
)
WhyUnjudged = CFUNCTYPE(c_void_p, c_char_p)


class Gradients(ctypes.Structure):
    _fields_ = (
        ("is_differentiable", IsDifferentiable),
        ("expect", ExpectGradient),
        ("why_unjudged", WhyUnjudged),
    )


StartWorker = CFUNCTYPE(c_int32, POINTER(c_int32), c_int32)
IsInterrupted = CFUNCTYPE(c_int32)


class Request(ctypes.Structure):
    _fields_ = (
        ("op", c_char_p),
        ("profile", c_char_p),
        ("fail_on", c_char_p),
        ("fast", c_int32),
        ("seed", c_uint64),
        ("seconds", c_double),
        ("known", c_char_p),
        ("start_worker", StartWorker),
        ("is_interrupted", IsInterrupted),
    )


Fork = CFUNCTYPE(c_int32)
Load = CFUNCTYPE(c_void_p)

_SIGNATURES = {
    "ops": (c_char_p,),
    "unknown_name": (c_char_p, c_char_p, c_char_p, c_char_p),
    "dims": (c_char_p, c_char_p),
    "draw": (c_char_p, c_char_p, c_int32, POINTER(Domain), c_uint64, c_int32),
    "refute": (c_char_p, c_char_p, POINTER(Array), c_int32),
    "check": (c_char_p, POINTER(Table), POINTER(Request)),
    "worker": (c_int32, Fork, Load),
    "return": (None, c_void_p, c_int32, c_char_p),
    "reject": (None, c_void_p, c_char_p, c_char_p),
    "message": (None, c_void_p, c_char_p),
    "no_room": (None, c_void_p, c_char_p),
    "note": (None, c_void_p, c_int32, c_char_p),
    "pause": (None, c_void_p, c_int32),
    "result_dtype": (c_int32, c_void_p, c_int32),
    "numpy_allocator": (c_void_p,),
    "numpy_begin": (None, c_int32),
    "numpy_end": (c_int64,),
    "poison_word": (c_int32, c_void_p, c_int32),
    "poison": (None, c_void_p, c_int64, c_int32),
    "changed": (c_int64, c_void_p, c_int64, c_int32),
}


@functools.cache
def library() -> ctypes.CDLL:
    path = Path(__file__).parent / "libopcert_python.so"
    try:
        loaded = ctypes.CDLL(str(path))
    except OSError as error:
        raise SetupError(f"opcert's library does not load: {error}") from None
    for name, (result, *arguments) in _SIGNATURES.items():
        function = getattr(loaded, f"opcert_py_{name}")
        function.restype, function.argtypes = result, arguments
    return loaded


def encode(text: str) -> bytes:
    return text.encode(errors="backslashreplace").replace(b"\0", b"\\x00")


def unknown_name(what: str, given: object, known: Iterable[str]) -> str:
    """`unknown op "rond"; did you mean "round"?`"""
    arguments = (encode(text) for text in (what, str(given), "\n".join(known)))
    return str(library().opcert_py_unknown_name(*arguments).decode(errors="replace"))
