"""All that is worked out from the example, or from the declaration, before any case runs."""

import contextlib
import functools
import math
import random
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import torch

from .._bounds import TooMuchWork, Undecided
from .._devices import device_named
from .._domain import allows
from .._isolation import true_unless_denied
from .._native import Domain, SetupError
from .._ops import Function, catalogue
from .biases import shared_places
from .choices import optional_arguments
from .contents import Kind
from .declared import Declared
from .example import Call, Example
from .holds import Property, no_reference
from .inference import counts_of, infer_contents, infer_pattern
from .outlines import Outlines, shape_formula
from .pattern import Pattern
from .prober import Prober
from .reference import Outline, Reference
from .signature import Attribute, Dim, Drawn, Input, Role, Signature, quoted
from .skews import skews_of
from .study import gradient_call, kernel_is_differentiable, refused, require_dependence, study
from .unused import unused_part

_MOST_ELEMENTS = 1 << 17
# The example may be larger than a call's budget, and calls near it must still fit.
_EXAMPLE_ROOM = 1.25
_OPS_OF_A_NORM = 8
_CALLS_FOR_A_FORMULA = 8
_NEAR_CHOICES = 4


@dataclass(frozen=True)
class Budget:
    call_work: float
    plan_work: float
    random_shapes: int  # for each dim


_BUDGETS = {
    "quick": Budget(4e6, 8e7, 3),
    "standard": Budget(2e7, 1e9, 12),
    "full": Budget(1e8, 4e9, 24),
}


@dataclass(frozen=True)
class Options:
    dtypes: int  # a bit for each that the main input may have; 0 for the example's
    domain: Domain
    vary_shapes: bool
    grad: bool | None
    profile: str
    seed: int
    default_device: Any  # the caller's
    isolate: bool  # the kernel may not be called in this process
    holds: Function | None = None  # in place of the reference
    # Of the declared form.
    dims: Mapping[str, Any] | None = None
    constraints: Sequence[str] | None = None
    device: Any = None

    @property
    def budget(self) -> Budget:
        """The harness refuses an unknown profile, and names the nearest."""
        return _BUDGETS.get(self.profile, _BUDGETS["quick"])


class Definition:
    """The op's parameters are its operands, the incoming gradients, its plain numbers, and a flag
    for each gradient that a call may want."""

    def __init__(
        self, kernel: Function, reference: Function | None, inputs: Any, options: Options
    ) -> None:
        self._options = options
        chosen = [one for one, bit in catalogue().dtype_bit.items() if options.dtypes & bit]
        declared = _declaration(inputs, options, chosen)
        self.example = example = (
            declared.example(kernel, reference or no_reference, device_named(options.device))
            if declared
            else Example(kernel, reference or no_reference, inputs)
        )
        self.reference = Reference(example)
        self.study = study(self.reference, example.call)
        self.prober = Prober(self.reference, self.study.work)
        tensors = example.tensors(example.call)

        def attempt(at: int, tensor: Any) -> list[Any] | None:
            return self.prober.results(example.call, [*tensors[:at], tensor, *tensors[at + 1 :]])

        if declared:
            self.contents = declared.contents(example, attempt)
            self.prober.integers = declared.integers
        else:
            self.contents = infer_contents(example, reference and attempt, self.study.writes)
        self.prober.contents = self.contents
        if reference is not None:
            require_dependence(self.reference, self.prober, example.call)
        if reference is not None and not declared:
            example.make_optional(optional_arguments(self.prober, example.omissible()))
        ask = functools.partial(kernel_is_differentiable, self.reference, options.default_device)
        if options.isolate:
            ask = functools.partial(true_unless_denied, ask)
        self.usual = gradient_call(self.reference, options.grad, self.contents, ask)
        # The operands whose gradients are checked.
        self.leaves = [
            at for at, one in enumerate(self.usual.wanted) if one and self.reference.differentiable
        ]

        self.pattern: Pattern | None = None  # of an example
        if declared:
            signature = declared.signature(example, self.contents)
            self.fixed = declared.never_varied()
        else:
            varies = options.vary_shapes and reference is not None
            pattern = infer_pattern(self.prober, self.usual, self.study.unused, varies)
            if varies and self.study.has_softmax:
                shared = shared_places(self.prober, example.call, pattern)
                pattern = replace(pattern, shared=tuple(shared))
            self.pattern = pattern.with_filters(self.study.taps)
            signature = self.pattern.signature(example, self.contents)
            if reference is not None and self.pattern.batch is None:
                parts = [unused_part(self.prober, self.usual, at) for at in range(len(tensors))]
                pairs = zip(signature.inputs, parts, strict=True)
                signature = replace(signature, inputs=tuple(replace(x, unused=y) for x, y in pairs))
            pairs_of_values = zip(example.operands, self.contents, strict=True)
            self.fixed = tuple(
                f"the values of {x.name}" for x, own in pairs_of_values if own.kind == Kind.CONSTANT
            )
        self._counts = [] if declared else counts_of(self.prober, example.call)
        may_hide = allows(options.domain, "non_finite")
        self.skews = [
            skews_of(self.prober, example.call, at, may_hide, self.study.has_softmax)
            for at in range(len(self.contents))
        ]
        has_unused = [one.unused is not None for one in signature.inputs]
        self.property = options.holds and Property(options.holds, example, has_unused)

        self.dtypes = chosen or [self.usual.dtype]
        self.outline = self.reference.outline(self.usual, tensors)
        self._set_budgets()
        # As those of `nonzero` do. Otherwise, calls are outlined on values that are all the same.
        self.shapes_need_values = any(
            results is None or tuple(tuple(one.shape) for one in results) != self.outline.shapes
            for results in (
                self.prober.results(self.usual, self.prober.tensors(self.usual, seed, given))
                for seed, given in enumerate([self.prober.integers(self.usual, 0), None, None])
            )
        )
        for dtype in self.dtypes:
            self._require_limits(self.usual._replace(dtype=dtype))
        if self.shapes_need_values:
            shown = [replace(one, is_drawn_in_python=True) for one in signature.inputs]
            signature = replace(signature, inputs=tuple(shown))
        self.signature = self._with_gradients(signature)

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
        usual, attrs = self.usual, self.signature.attrs
        flags = dict(zip(self.leaves, numbers[len(usual.numbers) :], strict=True))
        return Call(
            dtypes[self.example.main],
            tuple(map(tuple, shapes[: len(usual.shapes)])),
            tuple(map(Attribute.value_of, attrs, numbers[: len(usual.numbers)])),
            tuple(bool(flags.get(at, wanted)) for at, wanted in enumerate(usual.wanted)),
        )

    def is_cut_short(self, call: Call, outline: Outline) -> bool:
        """A slice gives fewer than were asked for where there are no more. No caller asks that."""
        return any(outline.shapes[own][-1:] != (call.numbers[at],) for at, own in self._counts)

    def is_optional(self, call: Call) -> bool:
        """Whether the kernel may refuse it. It must take all that is declared."""
        if self.pattern is None or call[1:3] == self.usual[1:3]:
            return False
        if self.pattern.leaves_example(call, self.usual):
            return True
        # PyTorch does not check that the shapes of empty tensors fit together.
        filled = self.pattern.filled(call)
        return filled != call and self.prober.shapes(filled) is None

    def is_past_a_limit(self, call: Call) -> bool:
        """Whether it has sizes that a kernel may rule out, if it says so: those out of the
        example's proportions, another size of attention's heads, or ones that leave no result."""
        if self.pattern is None:
            return False
        first, *others = self.usual.shapes
        has_heads = self.study.has_softmax and len(first) > 2 and any(len(x) > 2 for x in others)
        if has_heads and call.shapes[0][-1] != first[-1]:
            return True
        outline = self.outlines.known(call)
        if outline and 0 in outline.shapes[0] and not any(0 in one for one in call.shapes):
            return True
        return self.pattern.is_out_of_proportion(call, self.usual)

    def result_names(self, wanted: Sequence[bool]) -> list[str]:
        operands, count = self.example.operands, self.study.returned_count
        names = ["the result"] if count == 1 else [f"result[{at}]" for at in range(count)]
        names += [f"{operands[at].name} after the call" for at in self.reference.updated]
        return names + [f"the gradient of {operands[at].name}" for at in self.leaves if wanted[at]]

    def _set_budgets(self) -> None:
        options = self._options
        largest = max(map(math.prod, [*self.usual.shapes, *self.outline.shapes]))
        # The sizes that are declared may leave the example no smaller, and no room to vary.
        room = 1 if self.pattern else 4
        self.most_elements = options.domain.max_elements or max(_MOST_ELEMENTS, room * largest)
        most_work = max(options.budget.call_work, room * _EXAMPLE_ROOM * self.outline.work)
        self.outlines = Outlines(self.reference, self.usual, most_work, self.most_elements)
        # A longer reference gets more time, though not in proportion.
        length = self.study.ops * (3 if self.leaves else 1) / _OPS_OF_A_NORM
        self.plan_work = options.budget.plan_work * min(max(length**0.5, 1), 3)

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

    def _other_calls(self, signature: Signature) -> list[tuple[Drawn, Outline]]:
        """A few that the reference takes; none if it takes too few to tell a formula by."""
        found, chance = [], random.Random(0)
        for seed in range(4 * _CALLS_FOR_A_FORMULA):
            drawn = signature.draw(self.usual.dtype, None, seed, others=True)
            numbers = tuple(
                drawn.following[one.name]
                if one.name in drawn.following
                else chance.choice(one.choices[:_NEAR_CHOICES])
                for one in signature.attrs
            )
            call = self.usual._replace(shapes=drawn.shapes, numbers=numbers)
            with contextlib.suppress(TooMuchWork):
                if outline := self.outlines.of(call, self.prober.tensors(call, 0, drawn.integers)):
                    found.append((drawn, outline))
            if len(found) == _CALLS_FOR_A_FORMULA:
                return found
        return []

    def _with_gradients(self, signature: Signature) -> Signature:
        if not self.reference.differentiable:
            return signature
        calls = self._other_calls(signature)
        taken = {one.name for one in signature.inputs} | {one.name for one in signature.attrs}
        inputs, dims = list(signature.inputs), list(signature.dims)
        for at in self.reference.differentiable:
            name = "grad_output" + f"[{at}]" * (self.study.returned_count > 1)
            name += "'" * (name in taken)
            formula = shape_formula([one for one, _ in calls], [one.shapes[at] for _, one in calls])
            formula = formula or [None] * len(self.outline.shapes[at])
            own = [f"{name}.shape[{place}]" for place in range(len(formula))]
            dims += [
                Dim(dim, Role.SMALL) for dim, text in zip(own, formula, strict=True) if not text
            ]
            shape = ", ".join(text or quoted(dim) for dim, text in zip(own, formula, strict=True))
            dtype = self.outline.dtypes[at]
            number = None if dtype == self.usual.dtype else catalogue().dtype_number[dtype]
            inputs.append(Input(name, shape, number, gradient_of=at))
        flags = [
            Attribute(f"{self.example.operands[at].label}.requires_grad", (True, False), "", True)
            for at in self.leaves
        ]
        return replace(
            signature, inputs=(*inputs,), dims=(*dims,), attrs=(*signature.attrs, *flags)
        )


def _declaration(inputs: Any, options: Options, dtypes: Sequence[Any]) -> Declared | None:
    if not isinstance(inputs, Mapping):
        if options.dims is not None or options.constraints is not None:
            raise SetupError("dims= and constraints= need inputs that are declared in a dict")
        return None
    if not options.vary_shapes:
        raise SetupError("vary_shapes=False is for an example; fix declared dims with dims=")
    dtype = dtypes[0] if dtypes else torch.float32
    return Declared(inputs, options.dims, options.constraints, dtype, options.domain)
