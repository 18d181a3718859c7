"""All that is worked out from the example before any case runs."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import torch

from .._bounds import Undecided
from .._native import Domain, FusedParam, ParamKind, encode
from .._ops import Function, catalogue
from .calls import Calls, Sizes
from .contents import Kind, infer_contents, moments
from .example import Call, Example
from .inference import Prober, infer_signature
from .reference import Reference
from .signature import Extent
from .study import gradient_call, refused, require_dependence, study

_MOST_ELEMENTS = 1 << 17
# The example may be larger than a call's budget, and calls near it must still fit.
_EXAMPLE_ROOM = 1.25
_OPS_OF_A_NORM = 8


@dataclass(frozen=True)
class Budget:
    call_work: float
    plan_work: float
    random_shapes: int  # for each dim
    calls_per_class: int  # of the plan's shapes


_BUDGETS = {
    "quick": Budget(4e6, 8e7, 3, 4),
    "standard": Budget(2e7, 1e9, 12, 32),
    "full": Budget(1e8, 4e9, 24, 128),
}


@dataclass(frozen=True)
class Options:
    dtypes: int  # a bit for each that the main input may have; 0 for the example's
    domain: Domain
    vary_shapes: bool
    grad: bool | None
    profile: str
    seed: int

    @property
    def budget(self) -> Budget:
        """The harness refuses an unknown profile, and names the nearest."""
        return _BUDGETS.get(self.profile, _BUDGETS["quick"])


class Definition:
    """The op's parameters are its operands, the incoming gradients, its plain numbers, and a flag
    for each gradient that a call may want."""

    def __init__(
        self, kernel: Function, reference: Function, inputs: Any, options: Options
    ) -> None:
        self.example = example = Example(kernel, reference, inputs)
        self.reference = Reference(example)
        self.study = study(self.reference, example.call)
        self.prober = Prober(self.reference, [], self.study.work)
        tensors = example.tensors(example.call)

        def attempt(at: int, tensor: Any) -> list[Any] | None:
            return self.prober.results(example.call, [*tensors[:at], tensor, *tensors[at + 1 :]])

        self.prober.contents = self.contents = infer_contents(example, attempt, self.study.writes)
        require_dependence(self.reference, self.prober, example.call)
        self.usual = gradient_call(
            self.reference, options.grad, [one.kind for one in self.contents]
        )
        self.signature = infer_signature(
            self.prober, self.usual, self.study.unused, options.vary_shapes
        )
        # The operands whose gradients are checked.
        self.leaves = [
            at for at, one in enumerate(self.usual.wanted) if one and self.reference.differentiable
        ]

        outline, domain = self.reference.outline(self.usual, tensors), options.domain
        largest = max(map(math.prod, [*self.usual.shapes, *outline.shapes]))
        self.most_elements = domain.max_elements or max(_MOST_ELEMENTS, largest)
        sizes = Sizes(
            max(options.budget.call_work, _EXAMPLE_ROOM * outline.work),
            self.most_elements,
            domain.inner_multiple or 1,
            domain.max_inner or math.inf,
        )
        # A longer reference gets more time, though not in proportion.
        length = self.study.ops * (3 if self.leaves else 1) / _OPS_OF_A_NORM
        self.plan_work = options.budget.plan_work * min(max(length**0.5, 1), 3)
        self.calls = Calls(self.reference, self.prober, self.signature, self.usual, sizes)
        # As those of `nonzero` do. Otherwise, calls are outlined on values that are all the same.
        self.shapes_need_values = any(
            results is None or tuple(tuple(one.shape) for one in results) != outline.shapes
            for results in (
                self.prober.results(self.usual, self.prober.tensors(self.usual, seed, seed == 0))
                for seed in range(3)
            )
        )
        chosen = [one for one, bit in catalogue().dtype_bit.items() if options.dtypes & bit]
        self.dtypes = chosen or [self.usual.dtype]
        for dtype in self.dtypes:
            self._require_limits(self.usual._replace(dtype=dtype))
        self.params: list[FusedParam] = []
        self._add_params()

    def with_incoming(self, call: Call, tensors: list[Any], seed: int) -> list[Any]:
        """The operands, and then random incoming gradients."""
        if not self.reference.differentiable:
            return tensors
        outline, source = self.reference.outline(call, tensors), torch.Generator().manual_seed(seed)
        return tensors + [
            torch.randn(outline.shapes[at], generator=source).to(outline.dtypes[at])
            for at in self.reference.differentiable
        ]

    def call_of(self, dtypes: Sequence[Any], shapes: Sequence[Any], numbers: Sequence[Any]) -> Call:
        """From the values of the op's parameters."""
        usual, operands = self.usual, self.example.operands
        main = next(at for at, one in enumerate(operands) if one.tensor.dtype == usual.dtype)
        flags = dict(zip(self.leaves, numbers[len(usual.numbers) :], strict=True))
        return Call(
            dtypes[main],
            tuple(map(tuple, shapes[: len(operands)])),
            tuple(type(like)(number) for like, number in zip(usual.numbers, numbers, strict=False)),
            tuple(bool(flags.get(at, wanted)) for at, wanted in enumerate(usual.wanted)),
        )

    def result_names(self, wanted: Sequence[bool]) -> list[str]:
        operands, count = self.example.operands, self.study.returned_count
        names = ["the result"] if count == 1 else [f"result[{at}]" for at in range(count)]
        names += [f"{operands[at].name} after the call" for at in self.reference.updated]
        return names + [f"the gradient of {operands[at].name}" for at in self.leaves if wanted[at]]

    def never_varied(self) -> tuple[str, ...]:
        signature, names = self.signature, []
        for operand, contents, shape in zip(
            self.example.operands, self.contents, signature.shapes, strict=True
        ):
            fixed = [
                f"{operand.name}.shape[{at}]" for at, one in enumerate(shape) if one.dim is None
            ]
            names += [f"{operand.name}.shape"] if shape and len(fixed) == len(shape) else fixed
            names += [f"the values of {operand.name}"] * (contents.kind == Kind.CONSTANT)
        for name, allowed in zip(self.example.number_names, signature.numbers, strict=True):
            names += [name] * (not isinstance(allowed, Extent) and len(allowed) == 1)
        return (*names, *["the rank"] * (signature.batch is None))

    def _require_limits(self, call: Call) -> None:
        """What cannot be followed at all is an error now, and not a run that judges nothing."""
        if call.dtype == self.usual.dtype and not self.reference.differentiable:
            return
        try:
            tensors = self.with_incoming(call, self.example.tensors(call), 0)
            self.reference.limits(call, tensors, fast=False, seed=None)
        except Undecided:
            pass
        except Exception as error:
            raise refused(error, f"the example in {call.dtype}") from error

    def _add_params(self) -> None:
        for operand, contents in zip(self.example.operands, self.contents, strict=True):
            is_shown = not contents.is_planned or self.shapes_need_values
            if not operand.is_inexact:
                kind = ParamKind.MASK if contents.kind == Kind.MASK else ParamKind.INDICES
                self._add(operand.name, kind, is_shown)
            elif contents.kind == Kind.POSITIVE:
                top = float(operand.tensor.max()) or 1.0
                self._add(operand.name, ParamKind.VALUES, is_shown, top / 64, top)
            else:
                reach = 2.0 ** math.ceil(math.log2(2 * math.hypot(*moments(operand.tensor))))
                self._add(operand.name, ParamKind.VALUES, is_shown, -reach, reach)
        for at in self.reference.differentiable:
            name = "grad_output" + f"[{at}]" * (self.study.returned_count > 1)
            self._add(name, ParamKind.VALUES, False, -2, 2)
        kinds = {bool: ParamKind.FLAG, int: ParamKind.INTEGER, float: ParamKind.NUMBER}
        for name, number in zip(self.example.number_names, self.usual.numbers, strict=True):
            self._add(name, kinds[type(number)])
        for at in self.leaves:
            self._add(f"{self.example.operands[at].name}.requires_grad", ParamKind.FLAG)

    def _add(self, name: str, kind: ParamKind, is_shown: bool = False, *values: float) -> None:
        while any(one.name == encode(name) for one in self.params):
            name += "'"
        self.params.append(FusedParam(encode(name), kind, is_shown, *values))
