"""What the dispatcher's tables say of PyTorch's operators."""

import functools
import re
from collections.abc import Iterator
from typing import Any

import torch

from ._ops import Op, catalogue
from ._torch_names import OTHER_STEMS

_COMPOSITE = "CompositeImplicitAutograd"
_KERNEL_KEYS = (
    "CPU",
    "CUDA",
    "CompositeExplicitAutograd",
    "CompositeExplicitAutogradNonFunctional",
)
# How ATen names an op's variants and the kernels behind it: neg_, _softmax, native_layer_norm.
_VARIANT = re.compile(r"(?:aten::)?_*(?:(?:native|fused|foreach|special|safe)_)?(\w*?)_*(?:\.\w+)?")


def _stem(name: str) -> str:
    match = _VARIANT.fullmatch(name)
    return match[1] if match else name


@functools.cache
def stems_of(op: Op) -> frozenset[str]:
    """The stems of the operators that are PyTorch's own version of the op."""
    stems = {_stem(name) for name in (op.name, op.torch_path.rpartition(".")[2]) if name}
    for pattern, others in OTHER_STEMS.items():
        if op.torch_path and (match := re.fullmatch(pattern, op.name)):
            stems.update(match.expand(other) for other in others)
    return frozenset(stems)


class Operator:
    """One overload of ATen. There are thousands, so each is looked into when it is first called."""

    def __init__(self, name: str, is_composite: bool) -> None:
        self.name = name  # "aten::add.Tensor"
        self.stem = _stem(name)
        self.is_composite = is_composite  # on every device it only calls other operators
        self._short = name.removeprefix("aten::")
        self._shadowed: dict[str, bool] = {}

    @functools.cached_property
    def schema(self) -> Any:
        name, _, overload = self.name.partition(".")
        return torch._C._get_schema(name, overload)

    @functools.cached_property
    def overload(self) -> Any:
        name, _, overload = self._short.partition(".")
        return getattr(getattr(torch.ops.aten, name), overload or "default")

    @functools.cached_property
    def leaves_values_unset(self) -> bool:
        return "empty" in self.stem.split("_") or self.resizes

    @functools.cached_property
    def resizes(self) -> bool:
        return self.stem in ("resize", "resize_as") and self.schema.is_mutable

    @functools.cached_property
    def outs(self) -> list[str]:
        return [argument.name for argument in self.schema.arguments if argument.is_out]

    @functools.cached_property
    def allocates(self) -> bool:
        return any(one.alias_info is None and _holds_tensors(one) for one in self.schema.returns)

    def does_work(self) -> bool:
        """False for views and for questions about a tensor."""
        rebinds = self.stem in ("set", "record_stream")
        return (self.allocates or self.schema.is_mutable) and not rebinds

    def has_number_for_tensor(self, arguments: tuple[Any, ...]) -> bool:
        """As `x + 1` has: PyTorch wraps the number, and unwraps it for a kernel in Python."""
        return any(
            isinstance(value, int | float | complex) and _holds_tensors(declared)
            for value, declared in zip(arguments, self.schema.arguments, strict=False)
        )

    def is_replaced(self, key: str) -> bool:
        """Whether a library has given it a kernel for this dispatch key."""
        return f"aten/{self._short}/{key}" in torch.library._impls or self.is_shadowed(key)

    def forget_kernels(self) -> None:
        self._shadowed.clear()

    def is_shadowed(self, key: str) -> bool:
        """Whether a library's kernel, in any language, hides PyTorch's for this dispatch key."""
        if key not in self._shadowed:
            table = torch._C._dispatch_dump(self.name)
            is_pytorchs = f"\n{key}: registered at {torch.__path__[0]}/" in table
            self._shadowed[key] = f"\n{key} (inactive)" in table and not is_pytorchs
        return self._shadowed[key]


def _holds_tensors(argument: Any) -> bool:
    return "Tensor" in str(argument.type)


@functools.cache
def operators() -> list[Operator]:
    """Those that do work: all that have a kernel, and the composite ops of the catalogue."""
    registered = torch._C._dispatch_get_registrations_for_dispatch_key
    kernels = {name for key in _KERNEL_KEYS for name in registered(key)}
    stems = {stem for op in catalogue().ops.values() for stem in stems_of(op)}
    composites = {name for name in registered(_COMPOSITE) if _stem(name) in stems}
    names = sorted(name for name in kernels | composites if name.startswith("aten::"))
    every = (Operator(name, name not in kernels) for name in names)
    return [operator for operator in every if operator.does_work()]


@functools.cache
def operators_of(op: Op) -> list[Operator]:
    return [operator for operator in operators() if operator.stem in stems_of(op)]


def tensors_in(value: Any) -> Iterator[Any]:
    if isinstance(value, torch.Tensor):
        yield value
    elif isinstance(value, tuple | list):
        for item in value:
            yield from tensors_in(item)
