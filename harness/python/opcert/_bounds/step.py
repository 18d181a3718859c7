"""One op of the reference, as its rule sees it; and the table of rules."""

import functools
import math
import weakref
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import torch

from .model import FP8, NARROW, ErrorModel, Estimate, rounding_of
from .routing import Routing
from .shadows import Shadows
from .ties import STEPS, Ties

_SEQUENCES = (list, tuple)


@dataclass(frozen=True)
class Schema:
    name: str  # without its overload, and without the underscore of an in-place op
    positions: dict[str, int]
    defaults: dict[str, Any]
    written: tuple[str, ...]
    is_view: bool
    is_pointwise: bool
    is_random: bool


@functools.cache
def schema_of(op: Any) -> Schema:
    arguments = op._schema.arguments
    written = tuple(one.name for one in arguments if one.alias_info and one.alias_info.is_write)
    namespace, _, name = op._schema.name.partition("::")
    if written and not name.endswith("__"):
        name = name.removesuffix("_")
    aliases = any(one.alias_info for one in op._schema.returns) and not written
    return Schema(
        name if namespace == "aten" else f"{namespace}::{name}",
        {one.name: at for at, one in enumerate(arguments)},
        {one.name: one.default_value for one in arguments},
        written,
        aliases or torch.Tag.inplace_view in op.tags or name in ("_unsafe_view", "unsafe_split"),
        torch.Tag.pointwise in op.tags,
        torch.Tag.nondeterministic_seeded in op.tags,
    )


def tensors_in(value: Any) -> list[Any]:
    if not isinstance(value, _SEQUENCES):
        return [value] if isinstance(value, torch.Tensor) else []
    found = []
    for item in value:
        if isinstance(item, _SEQUENCES):
            found += tensors_in(item)
        elif isinstance(item, torch.Tensor):
            found.append(item)
    return found


def map_tensors(change: Callable[[Any], Any], value: Any) -> Any:
    if isinstance(value, torch.Tensor):
        return change(value)
    if type(value) in (list, tuple):
        return type(value)(map_tensors(change, item) for item in value)
    if type(value) is dict:
        return {key: map_tensors(change, item) for key, item in value.items()}
    return value


@dataclass(frozen=True)
class Ranking:
    """Indices that were picked among ties. Their interval also holds places that do not tie."""

    indices: Estimate
    dim: int
    groups: Any  # of each place along `dim`: those that may tie have one number

    def first_misfit(self, got: Any) -> int | None:
        """The first of `got` that is repeated in its row, or that ties with no right one."""
        got = got.long().view(self.indices.shape[1:]).clamp(0, self.groups.shape[self.dim] - 1)
        wanted = self.groups.gather(self.dim, self.indices[0].long())
        counts = torch.zeros_like(self.groups).scatter_add_(self.dim, got, torch.ones_like(got))
        misfits = (self.groups.gather(self.dim, got) != wanted) | (counts.gather(self.dim, got) > 1)
        return int(misfits.flatten().nonzero()[0]) if misfits.any() else None


@dataclass(frozen=True)
class Terms:
    """Of the sum that a storage holds."""

    sizes: Any  # of its positive finite terms together, and of its negative ones
    is_exact: bool


@dataclass
class Facts:
    """What the ops so far mean for later ones, and for the call as a whole."""

    ties: Ties
    # The relative error of the values that became plain numbers, as by `item`.
    number_error: float = 0.0
    normalises: bool = False  # there was a softmax, or an exp that may be part of one
    has_softmax: bool = False
    mixes: bool = False  # there was an op that is neither pointwise nor a move
    has_product: bool = False  # of matrices, after it normalised
    large_factor: float = 0.0  # the largest of any product so far, if one was large
    quantises: bool = False  # it rounded to whole numbers, or cast to 8 bits
    only_moves: bool = True
    taps: set[int] = field(default_factory=set)  # the extents of convolutions' filters
    scatters: bool = False  # it wrote to places that a tensor of indices gave
    rankings: list["Ranking"] = field(default_factory=list)
    routing: Routing | None = None  # if given, it settles them
    is_lost: bool = False  # an index in doubt has left a whole tensor unspecified
    sums: weakref.WeakKeyDictionary[Any, Terms] = field(default_factory=weakref.WeakKeyDictionary)
    # By storage: the additions in a row that led to it, as in a loop or a linear recurrence.
    chains: weakref.WeakKeyDictionary[Any, int] = field(default_factory=weakref.WeakKeyDictionary)
    factors: weakref.WeakSet[Any] = field(default_factory=weakref.WeakSet)  # of an einsum
    scaled_fp8: weakref.WeakSet[Any] = field(default_factory=weakref.WeakSet)  # storages

    def chain_of(self, operand: Any) -> int:
        is_tensor = isinstance(operand, torch.Tensor)
        return self.chains.get(operand.untyped_storage(), 0) if is_tensor else 0

    def is_fp8(self, tensor: Any) -> bool:
        """But for casts, moves and scales, so that a kernel may multiply it as such."""
        return tensor.dtype in FP8 or tensor.untyped_storage() in self.scaled_fp8


@dataclass
class Step:
    op: Any
    schema: Schema
    args: tuple[Any, ...]
    kwargs: dict[str, Any]
    result: Any  # as PyTorch gives it; a rule needs only its dtype and shape
    model: ErrorModel
    shadows: Shadows
    facts: Facts
    is_of_fp8: bool = False  # a product, both of whose factors are
    factor_error: Any = None  # a rule may set it for the result; see `Shadows`
    _drifts: dict[str, Any] = field(default_factory=dict)

    def __getitem__(self, name: str) -> Any:
        """An argument by the schema's name; None if this overload lacks it."""
        at = self.schema.positions.get(name)
        if at is not None and at < len(self.args):
            return self.args[at]
        return self.kwargs.get(name, self.schema.defaults.get(name))

    @property
    def first_result(self) -> Any:
        return self.result if isinstance(self.result, torch.Tensor) else tensors_in(self.result)[0]

    @property
    def dtype(self) -> Any:
        return self.first_result.dtype

    @property
    def unit(self) -> float:
        return self.model.unit(self.dtype)

    @property
    def atomic_unit(self) -> float:
        """Atomics round each addition to the tensor's own type."""
        return rounding_of(self.dtype)[0] if self.dtype in NARROW else self.unit

    def drift(self, cause: str, rank: int) -> Any:
        """The noise of an error that all of its results share."""
        if cause not in self._drifts:
            self._drifts[cause] = self.model.noise([1])
        return self._drifts[cause].view(-1, *[1] * rank)

    def call(self, /, **replaced: Any) -> Any:
        """The op with some arguments replaced, in their own dtype."""
        args, kwargs = list(self.args), dict(self.kwargs)
        if "dtype" in self.schema.positions:
            replaced["dtype"] = None
        for name, value in replaced.items():
            at = self.schema.positions[name]
            if at < len(args):
                args[at] = value
            else:
                kwargs[name] = value
        return self.op(*args, **kwargs)

    def read(self, operand: Any) -> Estimate:
        """Of a tensor or a plain number."""
        if not isinstance(operand, torch.Tensor):
            return self.number(operand)
        if self.schema.name in STEPS:
            return self.facts.ties.read(operand)
        is_factor = self.schema.name == "mul" and operand.untyped_storage() in self.facts.factors
        return self.shadows.read(operand, is_factor)

    def number(self, number: Any) -> Estimate:
        """A kernel may round it, or work it out in its own type."""
        exact = torch.tensor([number], dtype=torch.float64)
        if not isinstance(number, float) or not math.isfinite(number):
            return exact
        if self.facts.number_error == 0 and (math.frexp(number)[0] * 2**24).is_integer():
            return exact
        relative = self.facts.number_error + self.model.unit(self.dtype)
        return self.model.widen(exact, exact.abs() * relative)

    def dims(self, rank: int) -> list[int]:
        """Those that a reduction works along, as dims of an estimate."""
        dims = self["dim"]
        dims = [dims] if isinstance(dims, int) else dims or range(rank)
        return [dim % max(rank, 1) + 1 for dim in dims] or [1]

    def rows(self) -> tuple[Estimate, list[int]]:
        """The first operand, with a dim even if it has none, and the dims to work along."""
        estimate = self.read(self.args[0])
        dims = self.dims(estimate.dim() - 1)
        if self["dtype"] in NARROW and self.args[0].dtype != self["dtype"]:
            estimate = self.model.narrowed(estimate, self["dtype"])
        return (estimate if estimate.dim() > 1 else estimate[:, None]), dims

    def shaped(self, estimate: Estimate) -> Estimate:
        """With or without the dims that a reduction keeps, as the result is."""
        return estimate.reshape(len(estimate), *self.first_result.shape)


# Gives an estimate for each result, or None for one that PyTorch gets exactly; or NotImplemented,
# if the op is to be taken apart.
Rule = Callable[[Step], Any]
RULES: dict[str, Rule] = {}


def rule(*names: str) -> Callable[[Rule], Rule]:
    def register(function: Rule) -> Rule:
        RULES.update(dict.fromkeys(names, function))
        return function

    return register


def by_layer(function: Callable[..., Any], *estimates: Estimate) -> Estimate:
    layers = range(max(map(len, estimates)))
    return torch.stack([function(*(one[at % len(one)] for one in estimates)) for at in layers])
