"""Imports the user's code."""

import ast
import ctypes
import importlib
import importlib.machinery
import importlib.util
import inspect
import os
import sys
import traceback
from collections.abc import Callable
from pathlib import Path
from types import ModuleType
from typing import TypeVar

from ._native import SetupError

T = TypeVar("T")


def is_file_name(source: str) -> bool:
    return source.endswith(".py") or "/" in source


def guarded(what: str, action: Callable[[], T]) -> T:
    """Runs the user's set-up code. Whatever it raises becomes a SetupError with its traceback."""
    try:
        return action()
    except SetupError:
        raise
    except BaseException as error:
        report = traceback.TracebackException.from_exception(error)
        ours = (os.path.dirname(__file__) + os.sep, "<frozen importlib", importlib.__file__)
        report.stack[:] = [frame for frame in report.stack if not frame.filename.startswith(ours)]
        raise SetupError(f"{what}:\n{''.join(report.format()).rstrip()}") from None


def extend_path(source: str) -> None:
    """For a file as for a script, and for a module as for `python -m`."""
    if os.getcwd() not in sys.path:
        sys.path.insert(0, os.getcwd())
    if is_file_name(source):
        sys.path.insert(0, str(Path(source).absolute().parent))


def import_source(source: str) -> ModuleType:
    """A file or a module."""
    if not source:
        raise SetupError("python: needs a file or a module, as in python:kernels.py")
    extend_path(source)
    if not is_file_name(source):
        return guarded(f"{source} does not load", lambda: importlib.import_module(source))
    path = Path(source).absolute()
    if not path.is_file():
        raise SetupError(f"{source}: {'is a folder' if path.is_dir() else 'no such file'}")
    # Under its own name, so that its neighbours can import it; but never in another module's place.
    name = path.stem
    if name in sys.modules or name in sys.stdlib_module_names or not name.isidentifier():
        name = "opcert_kernels_" + "".join(c if c.isalnum() else "_" for c in name)
    loader = importlib.machinery.SourceFileLoader(name, str(path))
    spec = importlib.util.spec_from_file_location(name, path, loader=loader)
    assert spec is not None
    module = sys.modules[name] = importlib.util.module_from_spec(spec)

    # Not through cached bytecode, which misses an edit that keeps the size within one second.
    def execute() -> None:
        exec(compile(path.read_bytes(), str(path), "exec", dont_inherit=True), vars(module))

    guarded(f"{source} does not load", execute)
    return module


class Outline:
    """Which names a module's own text defines and imports, and which functions use each name."""

    def __init__(self, module: ModuleType) -> None:
        self.defined: set[str] = set()
        self.imported: set[str] = set()  # by name, not by *
        self.users: dict[str, set[str]] = {}
        self.has_star = False
        try:
            self._visit(ast.parse(inspect.getsource(module)))
        except (OSError, TypeError, SyntaxError, ValueError):
            return

    def _visit(self, node: ast.AST) -> None:
        if isinstance(node, ast.FunctionDef | ast.ClassDef):
            self.defined.add(node.name)
            for inner in ast.walk(node):
                if isinstance(inner, ast.Name) and isinstance(inner.ctx, ast.Load):
                    self.users.setdefault(inner.id, set()).add(node.name)
            return
        if isinstance(node, ast.Name) and isinstance(node.ctx, ast.Store):
            self.defined.add(node.id)
        if isinstance(node, ast.alias):
            self.imported.add(node.asname or node.name)
            self.has_star |= node.name == "*"
        for child in ast.iter_child_nodes(node):
            self._visit(child)


class LoadedModules:
    """The files that modules were loaded from, by which --resume knows that nothing has changed."""

    def __init__(self) -> None:
        self._seen: set[str] = set()
        self._text = ctypes.create_string_buffer(1)

    def take_new(self) -> int:
        """The address of those that no earlier call gave, one on each line."""
        modules = dict(sys.modules)
        files = []
        for name in modules.keys() - self._seen:
            # Not getattr, on which a lazy module would load.
            file = inspect.getattr_static(modules[name], "__file__", None)
            if isinstance(file, str):
                files.append(os.fsencode(os.path.abspath(file)))
        self._seen.update(modules)
        self._text = ctypes.create_string_buffer(b"\n".join(files))
        return ctypes.addressof(self._text)
