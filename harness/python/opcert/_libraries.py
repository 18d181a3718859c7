"""Imports a backend's libraries once, in the process that all workers are forked from.

They are those of the import statements with which its file begins. The import is tried in a copy
of the process. If it leaves something that a fork cannot have, the copy is dropped, and each worker
imports for itself.
"""

import ast
import contextlib
import importlib.util
import os
import sys
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any, NoReturn

from ._inherited import Holdings, Inherited
from ._ops import Function
from ._patches import Patches
from ._sources import extend_path, is_file_name

SLOT_VARIABLE = "OPCERT_WORKER"


def text_of(source: str) -> bytes:
    """Of a backend's file or top-level module. What fails here is reported when that loads."""
    with contextlib.suppress(OSError, ImportError, ValueError):
        if is_file_name(source):
            return Path(source).read_bytes()
        if "." not in source:
            with Patches() as patches:
                patches.set(sys, "path", [os.getcwd(), *sys.path])
                spec = importlib.util.find_spec(source)
            if spec is not None and spec.origin is not None and spec.origin.endswith(".py"):
                return Path(spec.origin).read_bytes()
    return b""


def leading_imports(text: bytes) -> list[ast.stmt]:
    """Any other statement may be a setting that the imports after it depend on."""
    try:
        module = ast.parse(text)
    except (SyntaxError, ValueError):
        return []
    imports: list[ast.stmt] = []
    for statement in module.body[ast.get_docstring(module) is not None :]:
        is_absolute = isinstance(statement, ast.ImportFrom) and statement.level == 0
        if not is_absolute and not isinstance(statement, ast.Import):
            break
        imports.append(statement)
    return imports


def import_once(source: str, imports: list[ast.stmt]) -> Callable[[], None]:
    """Returns in the process that is to go on, with what each of its children is to call first."""
    hear, tell = os.pipe()
    trial = os.fork()
    if trial == 0:
        os.close(hear)
        try:
            take_over = _import(source, imports)
        except BaseException:  # an error is reported when the file itself loads
            _give_up()
        os.write(tell, b"+")
        os.close(tell)
        return take_over
    os.close(tell)
    # Not until the pipe closes, which a process that the import has started may prevent.
    status = os.waitstatus_to_exitcode(os.waitpid(trial, 0)[1])
    os.set_blocking(hear, False)
    with open(hear, "rb", buffering=0) as pipe:
        if pipe.read(1):
            os._exit(status if status >= 0 else 128 - status)
    return lambda: None


def _give_up() -> NoReturn:
    """An exception would not do, since the library may catch it and take another path."""
    os._exit(0)


def _import(source: str, imports: list[ast.stmt]) -> Callable[[], None]:
    from ._cuda_facts import answered_elsewhere

    before, modules = Holdings.now(), set(sys.modules)
    extend_path(source)
    with answered_elsewhere(_give_up) as start_cuda, _without_slot():
        exec(compile(ast.Module(imports, []), source, "exec", dont_inherit=True), {})
    if Path(source).stem in sys.modules.keys() - modules:  # a neighbour imports the file itself
        _give_up()
    inherited = Inherited(before)  # a driver that has started has opened its device

    def take_over() -> None:
        inherited.separate()
        start_cuda()

    return take_over


@contextlib.contextmanager
def _without_slot() -> Iterator[None]:
    """The worker's number is not known yet. A copy of the whole environment does not meet it."""

    def watching(look_up: Function) -> Function:
        def watched(environment: Any, name: str) -> Any:
            if name == SLOT_VARIABLE:
                _give_up()
            return look_up(environment, name)

        return watched

    with Patches() as patches:
        if (slot := os.environ.pop(SLOT_VARIABLE, None)) is not None:
            patches.callback(os.environ.__setitem__, SLOT_VARIABLE, slot)
        patches.wrap(type(os.environ), "__getitem__", watching)
        yield
