"""opcert.record: saves the distinct calls that a model makes as a case file."""

import inspect
import json
import math
import os
import sys
import tempfile
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import torch

from ._native import Array, Form, SetupError, library
from ._ops import Op, Param, array_like, catalogue
from ._torch_names import COPY, COPYING, CREATING, SUBSCRIPT

_ALIASES = {"axis": "dim", "keepdims": "keepdim", "self": "input"}


@dataclass
class Recording:
    cases: list[dict[str, Any]] = field(default_factory=list)
    # Calls, by function: of ops that the catalogue lacks, and with arguments that it lacks.
    missing: Counter[str] = field(default_factory=Counter)
    skipped: Counter[str] = field(default_factory=Counter)

    def __str__(self) -> str:
        ops = sorted({case["op"] for case in self.cases})
        lines = [f"recorded {len(self.cases)} distinct calls of: {', '.join(ops) or 'nothing'}"]
        for words, calls in (
            ("not in the catalogue", self.missing),
            ("called with arguments that the catalogue lacks", self.skipped),
        ):
            if calls:
                lines.append(f"{words}: " + ", ".join(f"{k} ({n})" for k, n in calls.most_common()))
        return "\n".join(lines)


@contextmanager
def record(path: str | os.PathLike[str]) -> Iterator[Recording]:
    """Keeps ops, attributes, shapes, strides and dtypes, but no values. Prints a summary.

    The file is replaced only if the block ends without an exception.
    """
    target = Path(path).absolute()
    if target.is_dir() or not os.access(target.parent, os.W_OK):
        raise SetupError(f"cannot write {target}")
    recording = Recording()
    with _Recorder(recording):
        yield recording
    lines = ",\n".join(json.dumps(case) for case in recording.cases)
    with tempfile.TemporaryDirectory(dir=target.parent) as folder:
        staged = Path(folder, target.name)
        staged.write_text(f'{{"format": 1, "cases": [\n{lines}]}}\n')
        staged.replace(target)
    print(f"opcert: {recording}", file=sys.stderr)


def _tensors(value: Any) -> list[Any]:
    if isinstance(value, tuple | list):
        return [tensor for item in value for tensor in _tensors(item)]
    return [value] if isinstance(value, torch.Tensor) else []


def _is_tensors(subscript: Any) -> bool:
    parts = subscript if isinstance(subscript, tuple) else (subscript,)
    return bool(parts) and all(isinstance(part, torch.Tensor) for part in parts)


def _without_defaults(function: Any, kwargs: dict[str, Any]) -> dict[str, Any]:
    """PyTorch's functions in Python pass on every keyword that they have, given or not."""
    if not inspect.isfunction(function):
        return kwargs
    defaults = {name: own.default for name, own in inspect.signature(function).parameters.items()}
    return {
        name: value for name, value in kwargs.items() if not _is_same(value, defaults.get(name))
    }


def _is_same(value: Any, default: Any) -> bool:
    """A module may hold 2.0 where its function has 2."""
    kinds = {type(value), type(default)}
    return (len(kinds) == 1 or kinds == {int, float}) and bool(value == default)


def _memory(tensor: Any) -> int | None:
    try:
        return int(tensor.untyped_storage()._cdata)
    except (NotImplementedError, RuntimeError):
        return None


class _Recorder(torch.overrides.TorchFunctionMode):  # type: ignore[misc]
    def __init__(self, recording: Recording) -> None:
        super().__init__()
        self._recording = recording
        self._verdicts: dict[str, bool] = {}
        self._ops = dict(catalogue().ops)
        for op in catalogue().ops.values():
            self._ops.setdefault(op.torch_path.rpartition(".")[2].removesuffix("_"), op)

    def __torch_function__(
        self, function: Any, types: Any, args: Any = (), kwargs: Any = None
    ) -> Any:
        kwargs = kwargs or {}
        result = function(*args, **kwargs)
        operands = _tensors([args, list(kwargs.values())])
        name = getattr(function, "__name__", "").partition(".")[0]
        if (operands or name in self._ops) and _tensors(result):
            self._see(name, args, _without_defaults(function, kwargs), result)
        return result

    def _as_function(self, operator: str, args: Any) -> tuple[str, Any]:
        """A Python operator, which may be reflected or in place, as an op's name and arguments."""
        for prefix in ("", "r", "i"):
            word = operator.removeprefix(prefix)
            for name in self._ops:
                squeezed = name.removeprefix("bitwise_").replace("_", "")
                # Python shortens "divide".
                if squeezed.removesuffix("ide") == word:
                    return name + "_" * (prefix == "i"), args[::-1] if prefix == "r" else args
        return operator, args

    def _see(self, name: str, args: Any, kwargs: dict[str, Any], result: Any) -> None:
        if name == "__getitem__" and _is_tensors(args[1]):
            name, args = SUBSCRIPT, (args[0], _tensors(args[1]))
        if name.startswith("__") and name.endswith("__"):
            name, args = self._as_function(name.strip("_"), args)
        op = self._ops.get(name.removesuffix("_with_indices").removesuffix("_"))
        if op is None:
            shared = {_memory(one) for one in _tensors([args, list(kwargs.values())])}
            is_view = all(_memory(one) in shared for one in _tensors(result))
            if (is_view and not name.endswith("_")) or CREATING.fullmatch(name):
                return
            if COPYING.fullmatch(name) and args and result.layout == args[0].layout:
                target = result.view(args[0].shape)
                self._see(COPY, (target, args[0]), {}, target)
            else:
                self._recording.missing[name] += 1
            return
        try:
            case = _case(op, name.endswith("_"), list(args), dict(kwargs))
            results = [array_like(tensor) for tensor in _tensors(result)]
        except (KeyError, IndexError, TypeError, RuntimeError):
            self._recording.skipped[name] += 1
            return
        text = json.dumps({"format": 1, "cases": [case]})
        if text not in self._verdicts:
            arrays = (Array * len(results))(*results)
            self._verdicts[text] = not library().opcert_py_refute(
                text.encode(), arrays, len(arrays)
            )
            if self._verdicts[text]:
                self._recording.cases.append(case)
        if not self._verdicts[text]:
            self._recording.skipped[name] += 1


def _case(op: Op, in_place: bool, args: list[Any], kwargs: dict[str, Any]) -> dict[str, Any]:
    """Raises KeyError, IndexError or TypeError for a call that the op's signature does not hold."""
    out = kwargs.pop("out", None)
    in_place = kwargs.pop("inplace", False) or in_place
    if op.is_method_of_out:
        out, in_place = args.pop(0), False
    positional = [param for param in op.params if not param.keyword_only]
    if not any(param.is_input for param in op.params):
        kwargs.pop("device", None)
        # As in `range`, a lone number is the one that has no default.
        required = [param for param in positional if param.required]
        if len(args) == len(required) and not any(param.name in kwargs for param in required):
            positional = required
    named = {positional[at].name: value for at, value in enumerate(args)}
    for key, value in kwargs.items():
        known = any(param.name == key for param in op.params)
        if not key.startswith("_") and (known or value is not None):
            named[key if known else _ALIASES[key]] = value

    case: dict[str, Any] = {"op": op.name, "call": "new", "attrs": {}, "inputs": []}
    operands = []
    for param in op.params:
        value = named.pop(param.name, None)
        if not param.is_input:
            if value is not None:
                case["attrs"][param.name] = _attribute(value)
            continue
        for one in value if param.kind == "tensors" else [value]:
            case["inputs"].append(_operand(one, param))
            operands.append((one, case["inputs"][-1]))
    if named:
        raise KeyError(named)
    if in_place or op.forms == [Form.INPLACE]:
        case["call"] = "inplace"
    elif out is not None:
        case["call"], case["out"] = "out", [_operand(one) for one in _tensors(out)]
        operands += zip(_tensors(out), case["out"], strict=True)
    _mark_shared(operands)
    return case


def _mark_shared(operands: list[tuple[Any, Any]]) -> None:
    """Offsets count only as far as they bear on alignment and on overlap."""
    groups: dict[tuple[Any, Any], list[dict[str, Any]]] = {}
    for tensor, described in operands:
        if isinstance(tensor, torch.Tensor):
            groups.setdefault((_memory(tensor), tensor.dtype), []).append(described)
    for number, group in enumerate(groups.values()):
        start = min(one["offset"] for one in group) // 256 * 256
        for one in group:
            one["offset"] -= start
            if len(group) > 1:
                one["storage"] = number


def _operand(value: Any, param: Param | None = None) -> dict[str, Any] | None:
    if not isinstance(value, torch.Tensor):
        return None if value is None else {"scalar": _attribute(value)}
    described = {
        "dtype": _attribute(value.dtype),
        "shape": list(value.shape),
        "strides": list(value.stride()),
        "offset": value.storage_offset(),
    }
    if param is None or value.numel() == 0:
        return described
    if value.is_floating_point() and param.everyday:
        described["data"] = {
            "kind": "distinct",
            "low": param.everyday[0],
            "high": param.everyday[1],
        }
    elif param.is_index and not param.required and not value.is_meta:
        # Offsets, which have to rise from 0, and may have to end where they did.
        described["data"] = {"kind": "linspace", "start": 0, "end": int(value.max())}
    elif param.is_index:
        # The largest index is rounded down, so that calls which differ only in it are one.
        most = 0 if value.is_meta else max(int(value.max()), 0)
        described["data"] = {"kind": "integers", "low": 0, "high": (1 << most.bit_length()) >> 1}
    return described


def _attribute(value: Any) -> Any:
    if isinstance(value, torch.dtype):
        return {dtype: name for name, dtype in catalogue().dtype_by_name.items()}[value]
    if isinstance(value, tuple | list):
        return [int(item) for item in value]
    if isinstance(value, complex):
        return [_attribute(value.real), _attribute(value.imag)]
    if isinstance(value, float) and not math.isfinite(value):
        return str(value)
    if isinstance(value, bool | int | float | str):
        return value
    raise TypeError(value)
