"""Makes a backend of an answer: one op, whose reference is the problem's."""

import ast
import contextlib
import inspect
import os
import re
import sys
import traceback
from dataclasses import replace
from typing import Any

import torch

from .._backend import Backend, Hooks
from .._calls import Fault
from .._devices import open_device
from .._domain import parse_domain
from .._kernels import Kernels
from .._native import NoteKind, SetupError
from .._ops import Function
from .._own_op import Op
from .._patches import Patches
from .cost import OnDevice
from .definitions import Definition
from .kernelbench import KernelBench
from .listed_op import ListedOp
from .task import Problem, Source, Task

_DECLARED = {"layouts": "contiguous", "non_finite": False, "aliasing": False}
# Code that imports only these runs no kernel of its own without opcert seeing it.
_SEEN_THROUGH = {*sys.stdlib_module_names, "torch", "triton", "einops", "numpy"} - {"ctypes"}
_NEEDS_GPU = re.compile(r"cuda|nvidia|active drivers|not implemented for '", re.IGNORECASE)


def _has_gpu() -> bool:
    """Without starting CUDA."""
    return bool(torch.cuda.device_count() > 0)


def _imported(text: str) -> set[str]:
    statements = re.findall(r"(?m)(?:^|;)\s*(?:from +(\w+)|import +([\w., ]+))", text)
    names = [name for pair in statements for name in "".join(pair).split(",")]
    return {word[0] for name in names if (word := re.search(r"\w+", name))}


def _compiles_cuda(text: str) -> bool:
    try:
        keywords = [one for one in ast.walk(ast.parse(text)) if isinstance(one, ast.keyword)]
    except (SyntaxError, ValueError):
        return False  # loading it says so
    return any(
        one.arg == "cuda_sources" and ast.unparse(one.value) not in ("None", "[]", "''")
        for one in keywords
    )


class _AsIfOnGpu(OnDevice):
    """For Triton's interpreter, since an answer may launch its kernels only where `is_cuda`."""

    def __init__(self) -> None:
        super().__init__("cpu")

    def __torch_function__(
        self, function: Any, types: Any, args: Any = (), kwargs: Any = None
    ) -> Any:
        if getattr(function, "__self__", None) is torch.Tensor.is_cuda:
            asking = sys._getframe(1).f_globals.get("__name__", "").partition(".")[0]
            return asking not in ("torch", "triton", "opcert")
        return super().__torch_function__(function, types, args, kwargs)


class _Origin:
    """Tells an answer that calls a compiled extension from one that only calls PyTorch."""

    def __init__(self, source: Source) -> None:
        is_seen = _imported(source.text) <= _SEEN_THROUGH
        self._found = NoteKind.FALLBACK if is_seen else NoteKind.UNKNOWN_ORIGIN
        if source.is_compiled:
            self._found = NoteKind.NATIVE
        self._uses_triton = "triton" in _imported(source.text)

    def __call__(self) -> NoteKind:
        return self._found

    def watching(self, kernel: Function) -> Function:
        def watched(*values: Any) -> Any:
            # Python's profiler would slow Triton's interpreter down, and its launches are seen.
            if self._found == NoteKind.NATIVE or self._uses_triton:
                return kernel(*values)
            sys.setprofile(self._see)
            try:
                return kernel(*values)
            finally:
                sys.setprofile(None)

        return watched

    def _see(self, _frame: Any, event: str, function: Any) -> None:
        home = getattr(function, "__module__", None) if event == "c_call" else None
        if home and home.partition(".")[0] not in {*_SEEN_THROUGH, "ctypes"}:
            self._found = NoteKind.NATIVE


def _excusing(kernel: Function, device: Any, is_reduced: bool, is_beyond: bool) -> Function:
    """An exception that only this machine, or a size that is not declared, brings is no finding."""

    def excused(*values: Any) -> Any:
        try:
            return kernel(*values)
        except (Fault, SetupError):
            raise
        except Exception as error:
            line = traceback.extract_tb(error.__traceback__)[-1].line
            if device.type == "cpu" and _NEEDS_GPU.search(f"{error} {line}"):
                raise SetupError(f"the answer needs a GPU, and there is none: {line}") from error
            if is_reduced:
                raise NotImplementedError(f"it refuses the reduced sizes: {error!r}") from error
            if isinstance(error, NotImplementedError) and not is_beyond:
                raise RuntimeError(f"{error!r}, on a call that the problem declares") from error
            raise

    return excused


def _on_default_stream(kernel: Function) -> Function:
    """Where the benchmarks call an answer, so that it need not name a stream for its launches."""

    def moved(*values: Any) -> Any:
        given, default = torch.cuda.current_stream(), torch.cuda.default_stream()
        default.wait_stream(given)
        try:
            with torch.cuda.stream(default):
                return kernel(*values)
        finally:
            given.wait_stream(default)

    return moved


class Answer:
    def __init__(self, kind: str, path: str, problem_files: list[str], profile: str) -> None:
        """Reads and measures, and runs none of the answer's code."""
        if not problem_files:
            raise SetupError(f"{kind}:{path} needs its problem after --import")
        self._kind, self._path = kind, path
        self._problem = self._read(*problem_files)
        self._source = source = self._problem.read_answer(path)
        if not _has_gpu() and (source.is_cuda or _compiles_cuda(source.text)):
            raise SetupError(f"{path} is written in CUDA, and there is no GPU")
        uses_triton = "triton" in _imported(source.text)
        if uses_triton and not _has_gpu():
            os.environ["TRITON_INTERPRET"] = "1"
        self._is_interpreted = uses_triton and os.environ.get("TRITON_INTERPRET") == "1"
        self._problem.measure(self._is_interpreted, kind != "answer", profile)

    @staticmethod
    def _read(path: str, *workloads: str) -> Problem:
        if path.endswith(".json"):
            return Definition(path, workloads)
        if not path.endswith(".py") or workloads:
            raise SetupError(
                f"{path}: a problem is a KernelBench file (.py), which has no workloads, or a "
                "definition (.json)"
            )
        return KernelBench(path)

    def _task(self, device: Any, profile: str) -> Task:
        is_beyond = self._kind == "answer-beyond"
        pretends = self._is_interpreted and device.type == "cpu"
        place = _AsIfOnGpu if pretends else contextlib.nullcontext
        with place():
            task = self._problem.task(device, profile, small=is_beyond)

        def kernel(*values: Any) -> Any:
            with place():
                return task.kernel(*values)

        excused = _excusing(kernel, device, task.is_reduced, is_beyond)
        moves = device.type == "cuda" and not is_beyond
        return replace(task, kernel=_on_default_stream(excused) if moves else excused)

    @staticmethod
    def _beyond(task: Task) -> Op:
        def kernel(*values: Any) -> Any:
            with torch.no_grad():
                return task.kernel(*values)

        inputs = task.draws[0](0)
        return Op(kernel, reference=_named(task.reference, task.names), inputs=inputs, grad=False)

    def backend(self, name: str, profile: str, seed: int) -> Backend:
        hooks, device, origin = Hooks(Patches()), open_device(None), _Origin(self._source)
        task = self._task(device.device, profile)
        kernel = origin.watching(task.kernel)
        task = replace(task, kernel=hooks.clock.stopped_for(kernel) if task.is_slow else kernel)
        kernels = Kernels(has_only_own_ops=True, origin=origin)
        if self._kind == "answer-beyond":
            kernels.add_own("beyond", *self._beyond(task).define(profile, seed))
        else:
            op = "reduced" if task.is_reduced else "declared"
            kernels.add_own(op, ListedOp(task, seed), parse_domain(_DECLARED, op))
            kernels.unplanned, kernels.remark = {op}, f"judged {task.judged}"
        backend = Backend(name, device, kernels, hooks)
        backend.table.file = os.fsencode(os.path.abspath(self._path))
        return backend

    def script_ops(self) -> dict[str, Any]:
        task = self._task(open_device(None).device, "quick")
        if self._kind == "answer-beyond":
            return {"beyond": self._beyond(task)}
        return {"reduced" if task.is_reduced else "declared": ListedOp(task, 1)}


def _named(function: Function, names: list[str]) -> Function:
    """With these names for its arguments, as findings show them."""

    def call(*values: Any) -> Any:
        return function(*values)

    kind = inspect.Parameter.POSITIONAL_ONLY
    plain = [re.sub(r"\W", "_", name.replace("]", "")) for name in names]
    vars(call)["__signature__"] = inspect.Signature([inspect.Parameter(one, kind) for one in plain])
    return call


def script_ops(kind: str, path: str, *problem_files: str) -> dict[str, Any]:
    """For a finding's script: the answer's op, by its name."""
    return Answer(kind, path, list(problem_files), "quick").script_ops()
