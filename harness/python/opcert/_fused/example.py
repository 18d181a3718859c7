"""The example call, as a flat list of tensors and plain values with the function's own names."""

import inspect
import re
from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import torch

from .. import _declare
from .._bounds import computed_as, widened
from .._native import MOST_RANK, SetupError
from .._ops import Function, catalogue
from .._signatures import signature_of
from .spelling import defaults_of, spelled_by

Shape = tuple[int, ...]
Plain = Any  # a bool, an int, a float, a str or None
# Operands of lengths, and whether each holds them as offsets.
Longest = tuple[tuple[int, bool], ...]
# Gives a function's positional and keyword arguments, from a dict of them.
Arrange = Callable[[Function, Any], tuple[Any, dict[str, Any]]]

_PLAIN = (bool, int, float, str, type(None))


@dataclass(frozen=True)
class Operand:
    name: str
    label: str  # that, but unlike all others
    tensor: Any  # on the CPU, with the example's strides
    requires_grad: bool
    # Of a module's parameter or buffer: its name in the kernel's module. `name` is the reference's.
    twin: str | None = None
    is_buffer: bool = False

    @property
    def is_inexact(self) -> bool:
        dtype = computed_as(self.tensor.dtype)
        return bool(dtype.is_floating_point or dtype.is_complex)


class Call(NamedTuple):
    """All of a call but its values and layouts."""

    dtype: Any  # of the operands that have the example's main dtype
    shapes: tuple[Shape, ...]
    numbers: tuple[Plain, ...]
    wanted: tuple[bool, ...]  # by operand: whether it has `requires_grad`


def same_values(first: Any, second: Any) -> bool:
    """NaN equals NaN."""
    a, b = widened(first), widened(second)
    return a.shape == b.shape and bool(((a == b) | ((a != a) & (b != b))).all())


def flag_for_none(name: str) -> str:
    return f"{name} is None"


def lengths_in(tensor: Any, are_offsets: bool) -> Any:
    return (tensor.diff() if are_offsets else tensor).flatten()


def _rebuilt(value: Any, name: str, leaf: Callable[[Any, str], Any]) -> Any:
    if isinstance(value, torch.Tensor) or type(value) in _PLAIN:
        return leaf(value, name)
    if type(value) in (list, tuple, torch.Size):
        items = [_rebuilt(item, f"{name}[{at}]", leaf) for at, item in enumerate(value)]
        return type(value)(items)
    if type(value) is dict:
        return {key: _rebuilt(item, f"{name}[{key!r}]", leaf) for key, item in value.items()}
    if type(value).__module__ == _declare.__name__:
        raise SetupError(f"{name} is declared, so the inputs must be declared in a dict, by name")
    return value


def _own_names(function: Function) -> Iterator[str]:
    signature = signature_of(function)
    for parameter in signature.parameters.values() if signature else ():
        if parameter.kind > inspect.Parameter.POSITIONAL_OR_KEYWORD:
            return
        yield parameter.name


def _shared_defaults(kernel: Function, reference: Function, given: int) -> dict[str, Any]:
    """The plain defaults that both functions have alike, past the `given` arguments."""
    ours, theirs = (
        {
            one.name: one.default
            for at, one in enumerate(own.parameters.values() if own else ())
            if one.kind == one.KEYWORD_ONLY
            or (one.kind == one.POSITIONAL_OR_KEYWORD and at >= given)
        }
        for own in map(signature_of, (kernel, reference))
    )
    return {
        name: value
        for name, value in ours.items()
        if name in theirs
        and all(type(one) in _PLAIN for one in (value if type(value) is tuple else [value]))
        and repr(value) == repr(theirs[name])
    }


def _named(
    kernel: Function, reference: Function, given: Sequence[Any]
) -> tuple[dict[str, Any], Arrange]:
    """The `given` arguments go by position, and the shared defaults by keyword."""
    count = len(given)
    names = max(*(list(_own_names(one))[:count] for one in (kernel, reference)), key=len)
    names += [f"inputs[{at}]" for at in range(len(names), count)]
    arguments = dict(zip(names, given, strict=True))
    defaults = _shared_defaults(kernel, reference, count)
    keywords = [name for name in defaults if name not in arguments]

    def arrange(_: Function, own: dict[str, Any]) -> tuple[Any, dict[str, Any]]:
        return [own[name] for name in names], {name: own[name] for name in keywords}

    return arguments | {name: defaults[name] for name in keywords}, arrange


def _on_cpu(tensor: Any) -> Any:
    tensor = tensor.detach().resolve_conj().resolve_neg()
    if tensor.is_cpu:
        return tensor
    span = 1 + sum((n - 1) * step for n, step in zip(tensor.shape, tensor.stride(), strict=True))
    memory = tensor.as_strided([span if tensor.numel() else 0], [1]).cpu()
    return memory.as_strided(tensor.shape, tensor.stride())


def _paired_parameters(kernel: Any, reference: Any) -> list[tuple[str, str]]:
    """By name; else in order, as modules that are built after the same seed agree."""
    theirs, ours = dict(reference.named_parameters()), dict(kernel.named_parameters())
    pairs = [(name, name) for name in theirs if name in ours]
    if len(pairs) < len(theirs) == len(ours):
        pairs = list(zip(theirs, ours, strict=True))
    if len(pairs) < min(len(theirs), len(ours)):
        raise SetupError(
            f"the modules' parameters cannot be paired: the reference has {', '.join(theirs)}, "
            f"and the kernel {', '.join(ours)}"
        )
    for first, second in pairs:
        if theirs[first].numel() != ours[second].numel():
            raise SetupError(
                f"the parameter {first} of the reference has the shape "
                f"{list(theirs[first].shape)}, but {second} of the kernel has "
                f"{list(ours[second].shape)}"
            )
    return pairs


class Example:
    def __init__(
        self,
        kernel: Function,
        reference: Function,
        inputs: Any,
        arrange: Arrange | None = None,
        open_dtypes: Collection[str] = (),
        device: Any = None,
    ) -> None:
        """With `arrange`, the inputs are a dict. The operands in `open_dtypes` take a call's dtype;
        if there are none, all do that have the dtype of the first floating one."""
        if isinstance(inputs, torch.Tensor):
            inputs = [inputs]
        if arrange is None and (not isinstance(inputs, Sequence) or isinstance(inputs, str)):
            raise SetupError(f"inputs must be a list of arguments, not a {type(inputs).__name__}")
        if arrange is None:
            inputs, arrange = _named(kernel, reference, inputs)
        self.longest: dict[int, Longest] = {}  # the numbers that follow such operands
        self.optional: tuple[str, ...] = ()  # for each, a last flag says if it is None
        self._arrange = arrange
        self.operands: list[Operand] = []
        self.number_names: list[str] = []
        self._numbers: list[Plain] = []
        self._arguments = inputs
        self._kernel, self._reference = kernel, reference
        devices = []

        def take(value: Any, name: str) -> Any:
            if isinstance(value, torch.Tensor):
                self._add(name, value)
                devices.append(value.device)
            else:
                self.number_names.append(name)
                self._numbers.append(value)
            return value

        for name, argument in inputs.items():
            _rebuilt(argument, name, take)
        if not self.operands:
            raise SetupError("inputs must hold the arguments of one call, with at least one tensor")
        self.device = next((one for one in devices if one.type != "cpu"), devices[0])
        # A kernel may want some, such as lengths, on the CPU.
        self._on_host = [one != self.device for one in devices]
        self.device = device or self.device
        self._add_state()
        mains = [one for one in self.operands if one.name in open_dtypes]
        main = next(
            iter(mains or [one for one in self.operands if one.is_inexact] or self.operands)
        )
        self._follows = [
            one.tensor.dtype == main.tensor.dtype
            and (not mains or one.name in open_dtypes or one.twin is not None)
            for one in self.operands
        ]
        self.main = self._follows.index(True)  # the operand that says a call's dtype
        self.call = Call(
            main.tensor.dtype,
            tuple(tuple(one.tensor.shape) for one in self.operands),
            tuple(self._numbers),
            tuple(one.requires_grad for one in self.operands),
        )

    def dtypes(self, call: Call) -> list[Any]:
        pairs = zip(self.operands, self._follows, strict=True)
        return [call.dtype if follows else one.tensor.dtype for one, follows in pairs]

    def fixed_dtype(self, at: int) -> Any:
        return None if self._follows[at] else self.operands[at].tensor.dtype

    def spelled(self, kind: type) -> set[Any]:
        """The example's, the kernel's defaults, and those in the reference's own code."""
        found = [*self.call.numbers, *defaults_of(self._kernel), *spelled_by(self._reference)]
        return {one for one in found if type(one) is kind}

    def annotation_of(self, name: str) -> str:
        """As text, from both functions."""
        signatures = filter(None, map(signature_of, (self._kernel, self._reference)))
        given = [one.parameters[name] for one in signatures if name in one.parameters]
        return " ".join(str(one.annotation) for one in given if one.annotation is not one.empty)

    def omissible(self) -> list[str]:
        """The arguments after the first that are one tensor or one number."""
        values = list(self._arguments.items())[1:]
        return [name for name, one in values if torch.is_tensor(one) or type(one) in (int, float)]

    def names_a_part(self, number: int) -> bool:
        """Then it equals an extent only by chance, unless the reference needs that."""
        return bool(re.search("(?i)block|group|chunk|tile|window", self.number_names[number]))

    def make_optional(self, names: Sequence[str]) -> None:
        """In place of those that were so before. Their tensors are always there."""
        count = len(self.call.numbers) - len(self.optional)
        self.optional = tuple(names)
        self.number_names[count:] = map(flag_for_none, names)
        self.call = self.call._replace(numbers=(*self.call.numbers[:count], *[False] * len(names)))

    def follow(self, number: int, longest: Longest) -> None:
        """From now on, each call has the longest of these lengths for that number."""
        self.longest[number] = longest
        tensors = self.tensors(self.call)
        self.call = self.call._replace(numbers=self._followed(tensors, self.call.numbers))

    def _followed(self, tensors: Sequence[Any], numbers: Sequence[Plain]) -> tuple[Plain, ...]:
        followed = list(numbers)
        for number, longest in self.longest.items():
            lengths = [lengths_in(tensors[at], are_offsets) for at, are_offsets in longest]
            followed[number] = max((int(own.max()) for own in lengths if own.numel()), default=0)
        return tuple(followed)

    def tensors(self, call: Call) -> list[Any]:
        """The example's own values, in the call's dtypes."""
        pairs = zip(self.operands, self.dtypes(call), strict=True)
        return [one.tensor.to(dtype) for one, dtype in pairs]

    def call_reference(self, tensors: Sequence[Any], numbers: Sequence[Plain]) -> Any:
        state = {one.name: x for one, x in zip(self.operands, tensors, strict=True) if one.twin}
        return self._call(self._reference, state, tensors, numbers, torch.device("cpu"))

    def call_kernel(self, tensors: Sequence[Any], numbers: Sequence[Plain]) -> Any:
        return self.call_alike(self._kernel, tensors, numbers)

    def call_alike(self, function: Function, tensors: Sequence[Any], numbers: Any) -> Any:
        """With the arguments that the kernel gets."""
        state = {}
        for one, tensor in zip(self.operands, tensors, strict=True):
            if one.twin is not None:
                # A module allocates its parameters itself, so it may count on their layout.
                is_plain = tensor.is_contiguous() and tensor.data_ptr() % 16 == 0
                keeps = is_plain or one.is_buffer
                state[one.twin] = (
                    tensor if keeps else tensor.clone(memory_format=torch.contiguous_format)
                )
        device = tensors[0].device
        if any(self._on_host):
            pairs = zip(tensors, self._on_host, strict=False)
            tensors = [tensor.cpu() if on_host else tensor for tensor, on_host in pairs]
        return self._call(function, state, tensors, numbers, device)

    def _call(
        self,
        function: Function,
        state: dict[str, Any],
        tensors: Sequence[Any],
        numbers: Sequence[Plain],
        device: Any,
    ) -> Any:
        rest = iter(tensors), iter(self._followed(tensors, numbers))
        arguments = _rebuilt(
            self._arguments, "", lambda old, _: next(rest[not isinstance(old, torch.Tensor)])
        )
        for name, is_none in zip(self.optional, rest[1], strict=True):
            if is_none:
                arguments[name] = None
        arguments, keywords = self._arrange(function, arguments)
        if not isinstance(function, torch.nn.Module):
            return function(*arguments, **keywords)
        main = tensors[self.main].dtype
        for name, own in [*function.named_parameters(), *function.named_buffers()]:
            if name in state:
                state[name] = (
                    state[name].view(own.shape) if state[name].shape != own.shape else state[name]
                )
            else:
                # A copy, so that no call changes the module.
                dtype = main if own.dtype == self.call.dtype else own.dtype
                state[name] = own.detach().to(device, dtype, copy=True)
        return torch.func.functional_call(function, state, tuple(arguments), keywords)

    def _add(
        self, name: str, tensor: Any, twin: str | None = None, is_buffer: bool = False
    ) -> None:
        if tensor.dtype not in catalogue().dtype_number:
            raise SetupError(f"{name} has the dtype {tensor.dtype}, which opcert does not take")
        if tensor.dim() > MOST_RANK or tensor.layout != torch.strided or tensor.is_meta:
            raise SetupError(f"{name} must be a strided tensor of rank {MOST_RANK} at most")
        requires_grad, label = tensor.requires_grad and twin is None, name
        while label in (*self.number_names, *(one.label for one in self.operands)):
            label += "'"
        self.operands.append(Operand(name, label, _on_cpu(tensor), requires_grad, twin, is_buffer))

    def _add_state(self) -> None:
        """What both modules have is an input, with the reference's values."""
        kernel, reference = self._kernel, self._reference
        if not isinstance(kernel, torch.nn.Module) or not isinstance(reference, torch.nn.Module):
            return
        for name, twin in _paired_parameters(kernel, reference):
            self._add(name, reference.get_parameter(name), twin)
        shapes = {name: buffer.shape for name, buffer in kernel.named_buffers()}
        for name, buffer in reference.named_buffers():
            if buffer.is_floating_point() and shapes.get(name) == buffer.shape:
                self._add(name, buffer, name, is_buffer=True)

    def trainable(self, operand: Operand) -> bool:
        """Whether it is a parameter that is not frozen."""
        if operand.twin is None or operand.is_buffer:
            return False
        reference: Any = self._reference
        return bool(reference.get_parameter(operand.name).requires_grad)
