"""A worker process. Each child that it forks loads the kernels anew, but not their libraries."""

import contextlib
import ctypes
import gc
import importlib
import importlib.util
import os
import re
import sys
import warnings
from collections.abc import Callable
from dataclasses import dataclass
from types import ModuleType
from typing import TYPE_CHECKING, NoReturn

from . import _native
from ._libraries import SLOT_VARIABLE, import_once, leading_imports, text_of
from ._native import SetupError, encode, library
from ._patches import Patches
from ._sources import LoadedModules, guarded, import_source
from ._variants import lock_file

if TYPE_CHECKING:
    from ._backend import Hooks
    from ._calls import PythonBackend


def _import_torch() -> None:
    """Must not start CUDA, which would not survive the fork."""
    if importlib.util.find_spec("torch") is None:
        raise SetupError(
            f"{sys.executable} has no PyTorch (no module named torch); install it there, or set "
            "OPCERT_PYTHON to an interpreter that has it"
        )
    importlib.import_module("opcert._backend")
    importlib.import_module("opcert._ops").catalogue()
    importlib.import_module("opcert._dispatcher").dispatcher()


@dataclass
class _Preloaded:
    """What the process has done before it is forked."""

    hooks: "Hooks | None" = None
    take_over: Callable[[], None] = lambda: None  # makes the libraries a child's own


def _preload(name: str, imports: list[str]) -> _Preloaded:
    kind, _, source = name.partition(":")
    text = text_of(source) if kind == "python" else b""
    if re.search(rb"^\W*FRAMEWORK\b.*=\s*.(numpy|jax|cupy)\b", text, re.MULTILINE):
        return _Preloaded()
    # A module whose text is not known may do without.
    if kind == "python" and not text and importlib.util.find_spec("torch") is None:
        return _Preloaded()
    _import_torch()
    if kind.startswith("answer"):
        return _Preloaded()
    from ._backend import Hooks
    from ._triton import preload

    lock_file()
    done = _Preloaded(Hooks(Patches()))
    # What --import names must come first, and may start a device.
    if not imports and (libraries := leading_imports(text)):
        done.take_over = import_once(source, libraries)
    # Triton reads its settings as it is imported, so a file that makes some must come first.
    if "triton" in sys.modules or (b"import triton" in text and b"TRITON_" not in text):
        with contextlib.suppress(Exception):  # it fails again, and is reported, at the first call
            preload()
    return done


def _load(
    name: str, profile: str, seed: int, imports: list[str], hooks: "Hooks | None"
) -> "PythonBackend":
    from ._array_backend import ArrayBackend
    from ._frameworks import framework_named
    from ._kernels import module_kernels, own_ops, torch_kernels
    from ._ops import catalogue

    kind, _, source = name.partition(":")
    imported = [import_source(module_name) for module_name in imports]
    module = None if kind == "torch" else import_source(source)
    library_name = vars(module).get("FRAMEWORK", "torch") if module else "torch"
    if module and (framework := framework_named(library_name)) and not own_ops(module):
        kernels = module_kernels(module, source, profile, seed, framework.name)
        return _from_module(ArrayBackend(name, framework, kernels, Patches()), module)

    _import_torch()
    from ._backend import Backend, Hooks
    from ._devices import open_device

    hooks = hooks or Hooks(Patches())
    if module is None:
        kernels = torch_kernels(catalogue().ops.values())
        backend = Backend(name, open_device(source), kernels, hooks, own_ops=True)
        # PyTorch's libraries are too large to hash on every run; this file names their commit.
        return _from_module(backend, imported[-1] if imported else sys.modules["torch.version"])
    if "DISPATCH" in vars(module) and "setup" in vars(module):
        guarded(f"setup() of {source} failed", module.setup)
    kernels = module_kernels(module, source, profile, seed, library_name)
    backend = Backend(name, open_device(vars(module).get("DEVICE", kernels.device)), kernels, hooks)
    return _from_module(backend, module)


def _from_module(backend: "PythonBackend", module: ModuleType) -> "PythonBackend":
    """Adds what a certificate says of where the kernels come from."""
    backend.table.new_files = _native.NewFiles(LoadedModules().take_new)
    backend.table.file = os.fsencode(getattr(module, "__file__", None) or "")
    if triton := getattr(sys.modules.get("triton"), "__version__", None):
        backend.table.version += encode(f", Triton {triton}")
    return backend


def _fork() -> int:
    try:
        return os.fork()
    except OSError:
        return -1


def _learn_slot() -> None:
    """A fork server's copy sets it outside Python."""
    getenv = ctypes.CDLL(None).getenv
    getenv.restype = ctypes.c_char_p
    if (slot := getenv(SLOT_VARIABLE.encode())) is not None:
        os.environ[SLOT_VARIABLE] = os.fsdecode(slot)


def serve(make: Callable[[], "PythonBackend"]) -> NoReturn:
    """The life of a worker, each of whose children makes its backend anew."""
    kept: list[object] = []

    def load() -> int:
        try:
            backend = guarded("the backend does not load", make)
            kept.append(backend)
            table = backend.table
        except SetupError as error:
            table = _native.Table(error=encode(str(error)))
        warnings.simplefilter("ignore")
        kept.append(table)
        return ctypes.addressof(table)

    try:
        status = library().opcert_py_worker(_native.Fork(_fork), _native.Load(load))
    except SetupError as error:
        sys.exit(str(error))
    # Taking PyTorch apart costs most of a second.
    os._exit(status)


def main(name: str, profile: str, seed: int, gradients: bool, imports: list[str]) -> NoReturn:
    warnings.simplefilter("ignore")
    kind, _, source = name.partition(":")
    sys.argv = [source]
    problem, answer, preloaded = None, None, _Preloaded()
    # The collector would find nothing in PyTorch's import, and would copy its pages in each child.
    gc.disable()
    try:
        preloaded = guarded("PyTorch does not load", lambda: _preload(name, imports))
        if kind.startswith("answer"):
            from ._problems import Answer

            answer = guarded(
                "the problem does not load", lambda: Answer(kind, source, imports, profile)
            )
    except SetupError as error:
        problem = error
    gc.freeze()
    gc.enable()

    def load() -> "PythonBackend":
        if problem is not None:
            raise problem
        _learn_slot()
        preloaded.take_over()
        if answer is not None:
            return answer.backend(name, profile, seed)
        backend = _load(name, profile, seed, imports, preloaded.hooks)
        if gradients:
            backend.add_gradients()
        return backend

    serve(lambda: guarded(f"{name} does not load", load))
