"""Finds the kernels of a backend: PyTorch's own functions, or those in a module."""

import difflib
import inspect
import sys
from collections.abc import Callable, Iterable
from contextlib import AbstractContextManager
from dataclasses import dataclass, field
from types import ModuleType
from typing import TYPE_CHECKING, Any, Protocol

from ._binding import Kernel
from ._domain import parse_domain
from ._native import Domain, Form, Fused, NoteKind, SetupError, unknown_name
from ._ops import Op, catalogue, resolve, torch_spelling
from ._sources import Outline

if TYPE_CHECKING:
    from . import _own_op
    from ._fused.ledger import Ledger

SUFFIXES = {Form.NEW: "", Form.OUT: "_out", Form.INPLACE: "_"}

# What is imported from these is a tool of the kernels, even under an op's name.
_TOOLBOXES = {
    *sys.stdlib_module_names,
    "numpy",
    "scipy",
    "sympy",
    "mpmath",
    "jax",
    "cupy",
    "einops",
}


class OwnOp(Protocol):
    """One that a reference in Python defines."""

    kernel: Kernel
    table: Fused
    ledger: "Ledger"
    error: Exception | None  # of opcert's own, in a callback


@dataclass
class Kernels:
    by_op: dict[str, dict[Form, Kernel]] = field(default_factory=dict)
    domains: dict[str, Domain] = field(default_factory=dict)
    helpers: list[str] = field(default_factory=list)  # named as ops, and left alone
    dispatched: set[str] = field(default_factory=set)  # ops called through PyTorch's function
    # Gives the context in which a library has registered its kernels for one of those.
    kernels_for: Callable[[str], AbstractContextManager[Any]] | None = None
    own: dict[str, OwnOp] = field(default_factory=dict)
    unplanned: set[str] = field(default_factory=set)  # own ops that list all of their calls
    has_only_own_ops: bool = False  # so they may have the names of the catalogue's
    device: Any = None  # of the first own op's example
    remark: str = ""  # for the report, after the device's name
    # Asked after a call that launched no Triton kernel and called no custom op.
    origin: Callable[[], NoteKind] = lambda: NoteKind.UNKNOWN_ORIGIN

    def add_own(self, name: str, op: OwnOp, domain: Domain) -> None:
        op.kernel.op.name = name
        self.add(op.kernel)
        self.own[name], self.domains[name] = op, domain

    def add(self, kernel: Kernel) -> None:
        self.by_op.setdefault(kernel.op.name, {})[kernel.form] = kernel


def torch_kernels(ops: Iterable[Op]) -> Kernels:
    kernels = Kernels()
    for op in ops:
        for form in op.forms:
            if spelling := torch_spelling(op, form):
                path, keywords = spelling
                kernels.add(Kernel(op, form, resolve(path), path, op.is_method_of_out, keywords))
                kernels.dispatched.add(op.name)
    return kernels


def module_kernels(
    module: ModuleType, source: str, profile: str, seed: int, framework: str
) -> Kernels:
    own = own_ops(module)
    if framework != "torch" and "DISPATCH" in vars(module):
        raise SetupError(f"DISPATCH is for PyTorch, and FRAMEWORK is {framework!r}")
    kernels = torch_kernels(_dispatched_ops(module)) if framework == "torch" else Kernels()
    if "DISPATCH" in vars(module):
        kernels.kernels_for = vars(module).get("kernels_for")
    outline = Outline(module)
    exported = vars(module).get("__all__")
    for op in catalogue(framework).ops.values():
        own_names = {op.name + suffix for suffix in SUFFIXES.values()}
        for kernel in _named_as(op, module):
            if exported is not None and kernel.name not in exported:
                continue
            if not _could_be_kernel(kernel.function, kernel.name in outline.defined):
                continue
            used = bool(outline.users.get(kernel.name, set()) - own_names)
            if exported is None and _is_borrowed_from_torch(kernel, outline, used):
                continue
            if exported is None and used and not kernel.takes_plainest_call():
                kernels.helpers.append(kernel.name)
                continue
            if op.name in kernels.dispatched:
                kernels.dispatched.remove(op.name)
                del kernels.by_op[op.name]
            kernels.add(kernel)
    if not kernels.by_op and not own:
        raise SetupError(_no_kernels(module, source, kernels.helpers, framework))
    if kernels.by_op and own and framework != "torch":
        first = next(iter(kernels.by_op))
        raise SetupError(f"with {framework}, an opcert.Op and {first} need a file each")
    kernels.domains = _domains(module, kernels.by_op, framework)
    for name, declared in own.items():
        try:
            fused, domain = declared.define(
                profile, seed, *map(vars(module).get, ("DOMAIN", "DEVICE"))
            )
        except SetupError as error:
            raise SetupError(f"{name}: {error}") from None
        kernels.add_own(name, fused, domain)
        kernels.device = kernels.device or fused.device
    return kernels


def own_ops(module: ModuleType) -> dict[str, "_own_op.Op"]:
    # Importing it would import PyTorch.
    if (home := sys.modules.get("opcert._own_op")) is None:
        return {}
    exported = vars(module).get("__all__", vars(module))
    own = {
        name: value
        for name, value in vars(module).items()
        if type(value) is home.Op and name in exported
    }
    taken = {name + suffix for name in catalogue().ops for suffix in SUFFIXES.values()}
    if name := next((name for name in own if name in taken), None):
        raise SetupError(f"the catalogue has an op {name}: give your opcert.Op another name")
    return own


def _named_as(op: Op, module: ModuleType) -> Iterable[Kernel]:
    spellings = [(form, op.name + SUFFIXES[form], False) for form in op.forms]
    if op.is_method_of_out:
        spellings.insert(0, (Form.OUT, op.name + "_", True))
        if _has_parameter(getattr(module, op.name, None), "out"):
            spellings.insert(0, (Form.OUT, op.name, False))
    for form, name, out_first in spellings:
        if (function := getattr(module, name, None)) is not None:
            yield Kernel(op, form, function, name, out_first)


def _has_parameter(function: object, name: str) -> bool:
    return inspect.isfunction(function) and name in inspect.signature(function).parameters


def _could_be_kernel(candidate: object, defined_here: bool) -> bool:
    if not callable(candidate) or inspect.isclass(candidate):
        return False
    if type(candidate).__module__.startswith("triton."):
        return False  # it needs a grid
    origin = getattr(candidate, "func", candidate)  # a functools.partial
    home = getattr(origin, "__module__", None) or ""
    if not home and type(origin).__name__ == "ufunc":
        home = "numpy"
    return defined_here or home.partition(".")[0] not in {*_TOOLBOXES, "triton"}


def _is_borrowed_from_torch(kernel: Kernel, outline: Outline, used: bool) -> bool:
    """`from torch import floor`, for the file's own use; and all of `from torch import *`."""
    home = getattr(kernel.function, "__module__", None) or ""
    if kernel.name in outline.defined or home.partition(".")[0] != "torch":
        return False
    return used if kernel.name in outline.imported else outline.has_star


def _dispatched_ops(module: ModuleType) -> list[Op]:
    ops = catalogue().ops
    names = vars(module).get("DISPATCH", False)
    if isinstance(names, bool):
        return list(ops.values()) if names else []
    if isinstance(names, str) or not isinstance(names, Iterable):
        raise SetupError(f"DISPATCH must be True or a list of op names, not {names!r}")
    return [_op_named(name, "DISPATCH") for name in names]


def _op_named(name: object, place: str, framework: str = "torch") -> Op:
    ops = catalogue(framework).ops
    if not isinstance(name, str) or name not in ops:
        raise SetupError(f"{place}: {unknown_name('op', name, ops)}")
    return ops[name]


def _domains(module: ModuleType, ops: Iterable[str], framework: str) -> dict[str, Domain]:
    shared = vars(module).get("DOMAIN", {})
    single = vars(module).get("DOMAINS", {})
    domains = dict.fromkeys(ops, parse_domain(shared, "DOMAIN", framework))
    if not isinstance(single, dict):
        raise SetupError(f"DOMAINS must be a dict by op name, not {type(single).__name__}")
    for name, declared in single.items():
        place = f"DOMAINS[{_op_named(name, 'DOMAINS', framework).name!r}]"
        parse_domain(declared, place, framework)
        domains[name] = parse_domain({**shared, **declared}, place, framework)
    return domains


def _no_kernels(module: ModuleType, source: str, helpers: list[str], framework: str) -> str:
    ops = catalogue(framework).ops.values()
    known = [op.name + SUFFIXES[form] for op in ops for form in op.forms]
    functions = [
        name
        for name, value in vars(module).items()
        if not name.startswith("_") and name not in known and _could_be_kernel(value, False)
    ]
    text = f"{source} has no function with the name of an op"
    if helpers:
        text += f" that takes the op's arguments, as {helpers[0]} does not"

    def likeness(pair: tuple[str, str]) -> float:
        own, name = pair[0].lower(), pair[1]
        contained = f"_{name}_" in f"_{own}_" or f"_{own}_" in f"_{name}_"
        return difflib.SequenceMatcher(None, own, name).ratio() + contained

    nearest = max(((own, name) for own in functions for name in known), key=likeness, default=None)
    if nearest is not None and likeness(nearest) >= 0.6:
        return f'{text}; it has "{nearest[0]}": did you mean "{nearest[1]}"?'
    return f"{text}, such as {known[0]}; `opcert list ops` names them all"
