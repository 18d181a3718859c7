"""Turns declared inputs into a signature, and into an example call of it."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import torch
from torch.utils._pytree import tree_leaves

from .. import _declare
from .._bounds import computed_as
from .._domain import parse_domain
from .._native import Domain, SetupError, unknown_name
from .._ops import Function, catalogue
from .._signatures import signature_of
from .contents import Contents, Kind, floats_of, input_of
from .example import Call, Example, Longest, flag_for_none
from .signature import (
    Attribute,
    Dim,
    Input,
    Meaning,
    Role,
    Signature,
    Structure,
    Unused,
    room_to_cover,
)
from .values import draw

_KINDS = {
    "indices": Kind.INDICES,
    "lengths": Kind.LENGTHS,
    "sizes": Kind.SIZES,
    "offsets": Kind.OFFSETS,
}
# Where the points that a range is tried at lie in it. The first is the example's.
_SHARES = (0.47, 0, 1, 0.13, 0.29, 0.71, 0.89)
# A dim with a limit up to this is a window or a ratio, and is not made long.
_MOST_SMALL = 16
_PLAIN = (bool, int, float)


def _is_part(value: Any) -> bool:
    return type(value).__module__ == _declare.__name__


def _whole(value: Any, what: str) -> int:
    if type(value) is not int or abs(value) >= 2**62:
        raise SetupError(f"{what} must be an integer, not {value!r}")
    return value


def _dim(name: str, given: Any) -> Dim:
    place = f"dims[{name!r}]"
    if isinstance(given, range) and given and given.step > 0 and given.start % given.step == 0:
        given = _declare.dim(given.start, given[-1], multiple_of=given.step)
    if isinstance(given, _declare.Dim):
        most = None if given.most is None else _whole(given.most, f"`most` of {place}")
        return Dim(
            name,
            Role.SMALL if most is not None and most <= _MOST_SMALL else Role.TILED,
            _whole(given.least, f"`least` of {place}"),
            most,
            _whole(given.multiple_of, f"`multiple_of` of {place}"),
            tuple(_whole(one, f"a typical extent of {place}") for one in given.typical),
        )
    extents = given if isinstance(given, tuple | list | range) else [given]
    typical = tuple(_whole(one, f"an extent of {place}") for one in extents)
    if not typical or min(typical) < 0:
        raise SetupError(f"{place} needs extents, and none below 0")
    return Dim(name, Role.FIXED, min(typical), max(typical), typical=typical)


def _dtype(given: Any, name: str) -> Any:
    bits = parse_domain({"dtypes": [given]}, f"inputs[{name!r}]").dtypes
    return next(dtype for dtype, bit in catalogue().dtype_bit.items() if bit == bits)


def _contents(name: str, given: _declare.Tensor, dtype: Any) -> Contents:
    is_inexact = dtype.is_floating_point or dtype.is_complex
    if given.kind in _KINDS:
        return Contents(_KINDS[given.kind])
    if dtype == torch.bool:
        return Contents(Kind.MASK)
    if given.kind == "mask":
        if not dtype.is_floating_point or dtype.itemsize == 1:
            raise SetupError(f"the mask {name} must be of bool, or of floats of 16 bits or more")
        return Contents(Kind.ADDED_MASK, extras=(-math.inf,))
    low, high = given.low, given.high
    if low is None and high is None:
        if is_inexact or computed_as(dtype) != dtype:
            is_signed = computed_as(dtype) != dtype or torch.finfo(dtype).min < 0
            return Contents(Kind.VALUES if is_signed else Kind.POSITIVE)
        if dtype.itemsize < 8:
            low, high = torch.iinfo(dtype).min, torch.iinfo(dtype).max
    if not (isinstance(low, int | float) and isinstance(high, int | float)):
        raise SetupError(f"{name} needs numbers for both `low` and `high`")
    limits = torch.finfo(dtype) if is_inexact else torch.iinfo(dtype)
    if dtype.is_complex or not limits.min <= low <= high <= limits.max:
        raise SetupError(f"{name} cannot have values of {dtype} from {low} to {high}")
    return Contents(Kind.BOUNDED, low, high)


def _structure(name: str, given: _declare.Tensor, contents: Contents) -> Structure:
    if given.kind not in _KINDS:
        return Structure(Meaning.MASK if contents.kind == Kind.MASK else Meaning.VALUES)
    if given.distinct not in (False, True, "rows"):
        raise SetupError(f'`distinct` of {name} must be True, False or "rows"')
    return Structure(
        Meaning[given.kind.upper()],
        str(given.limit),
        _whole(given.least, f"`least` of {name}"),
        bool(given.distinct),
        given.distinct == "rows",
        bool(given.sorted),
        tuple(_whole(one, f"an extra value of {name}") for one in given.extra),
        given.covers or "",
    )


def _points(name: str, given: _declare.Number) -> tuple[float, ...]:
    low, high = given.low, given.high
    are_numbers = isinstance(low, int | float) and isinstance(high, int | float)
    if not (are_numbers and -math.inf < low <= high < math.inf):
        raise SetupError(f"{name} needs finite numbers, the lower first, not {low!r} and {high!r}")
    # A range over several orders of magnitude gets each of them.
    is_wide = low > 0 and high >= 16 * low
    points = (low * (high / low) ** at if is_wide else low + (high - low) * at for at in _SHARES)
    return tuple(dict.fromkeys(float(min(max(float(f"{one:.6g}"), low), high)) for one in points))


class Declared:
    """The example's arguments are flat. A choice of anything but plain numbers is its text."""

    def __init__(
        self,
        inputs: Mapping[str, Any],
        dims: Mapping[str, Any] | None,
        constraints: Sequence[str] | str | None,
        dtype: Any,
        domain: Domain,
    ) -> None:
        """`dtype` is that of the tensors that name none."""
        if not isinstance(dims or {}, Mapping):
            raise SetupError(f"dims must be a dict, not a {type(dims).__name__}")
        self._given, self._dtype, self._domain = dict(inputs), dtype, domain
        self._contents: dict[str, Contents] = {}
        self._inputs: list[Input] = []
        self._attrs: list[Attribute] = []
        self._optional: list[str] = []
        for name, given in self._given.items():
            if not isinstance(name, str):
                raise SetupError(f"the keys of inputs are the arguments' names, and not {name!r}")
            self._add(name, given)
        if not self._inputs:
            raise SetupError("inputs must declare a tensor, as opcert.tensor() does")
        texts = [constraints] if isinstance(constraints, str) else constraints or ()
        self._signature = Signature(
            tuple(self._inputs),
            (),
            (*self._attrs, *(Attribute(flag_for_none(x), (False, True)) for x in self._optional)),
            (*map(str, texts), *room_to_cover(self._inputs)),
        )
        self._set_dims(dims or {})

    def example(self, kernel: Function, reference: Function, device: Any) -> Example:
        drawn = self._signature.draw(self._dtype, self._domain, 0)
        arguments: dict[str, Any] = {}
        for at, (one, shape) in enumerate(zip(self._inputs, drawn.shapes, strict=True)):
            given, tensor = self._given[one.name], drawn.integers[at]
            if isinstance(given, torch.Tensor):
                tensor = given.detach().cpu()
            elif tensor is None:
                dtype = self._dtype if one.dtype is None else catalogue().dtypes[one.dtype]
                like = torch.tensor([-1.0, 1.0])
                tensor = draw(self._contents[one.name], like, shape, dtype, at)
            if given.requires_grad and not (tensor.is_floating_point() or tensor.is_complex()):
                raise SetupError(f"{one.name} is of {tensor.dtype}, and so can have no gradient")
            arguments[one.name] = tensor.requires_grad_(given.requires_grad)
        for attr in self._attrs:
            arguments[attr.name] = drawn.following.get(attr.name, *attr.choices[:1])
        open_dtypes = [one.name for one in self._inputs if one.dtype is None]
        example = Example(kernel, reference, arguments, self._arrange, open_dtypes, device)
        example.make_optional(self._optional)
        for name, given in self._given.items():
            if isinstance(given, _declare.Longest):
                example.follow(example.number_names.index(name), self._longest(name, given.of))
        return example

    def contents(self, example: Example, attempt: Any) -> list[Contents]:
        """A module's parameters come after those that are declared."""
        return [
            self._contents[one.name] if one.twin is None else floats_of(example, at, attempt)
            for at, one in enumerate(example.operands)
        ]

    def integers(self, call: Call, seed: int) -> list[Any]:
        """Others for the example's extents, by operand."""
        drawn = self._signature.draw(self._dtype, self._domain, seed).integers
        return drawn + [None] * (len(call.shapes) - len(drawn))

    def signature(self, example: Example, contents: Sequence[Contents]) -> Signature:
        inputs = []
        for at, (operand, own) in enumerate(zip(example.operands, contents, strict=True)):
            shape = ", ".join(map(str, operand.tensor.shape))
            given = self._inputs[at] if at < len(self._inputs) else Input("", shape, None)
            whole = input_of(example, at, own, given.shape, given.structure)
            inputs.append(replace(whole, unused=given.unused))
        attrs = [
            replace(one, choices=(example.call.numbers[at],)) if at in example.longest else one
            for at, one in enumerate(self._signature.attrs)
        ]
        return replace(self._signature, inputs=tuple(inputs), attrs=tuple(attrs))

    def never_varied(self) -> tuple[str, ...]:
        return tuple(name for name, one in self._given.items() if not _is_part(one))

    def _add(self, name: str, given: Any) -> None:
        if isinstance(given, _declare.Tensor):
            self._add_tensor(name, given)
        elif isinstance(given, torch.Tensor):
            self._contents[name] = Contents(Kind.CONSTANT)
            number = catalogue().dtype_number[_dtype(given.dtype, name)]
            self._inputs.append(Input(name, ", ".join(map(str, given.shape)), number))
        elif isinstance(given, _declare.Number):
            self._attrs.append(Attribute(name, _points(name, given)))
        elif isinstance(given, _declare.Extent):
            self._attrs.append(Attribute(name, follows=str(given.size)))
        elif isinstance(given, _declare.Longest):
            self._attrs.append(Attribute(name, (0,), is_usual=True))
        elif isinstance(given, _declare.Choice):
            self._attrs.append(Attribute(name, self._choices(name, given.values)))
        elif type(given) in _PLAIN:
            self._attrs.append(Attribute(name, (given,), is_usual=True))
        elif any(map(_is_part, tree_leaves(given))):
            raise SetupError(f"inputs[{name!r}] must be declared at the top of inputs, and alone")
        elif any(isinstance(one, torch.Tensor) for one in tree_leaves(given)):
            raise SetupError(f"inputs[{name!r}] holds tensors, which must each have a name")

    @staticmethod
    def _choices(name: str, values: tuple[Any, ...]) -> tuple[Any, ...]:
        if not values or any(isinstance(one, torch.Tensor) or _is_part(one) for one in values):
            raise SetupError(f"the choice for {name} needs plain values; a tensor can be optional")
        if len({type(one) for one in values}) == 1 and type(values[0]) in _PLAIN:
            return values
        texts = [one if type(one) is str else getattr(one, "__name__", repr(one)) for one in values]
        return tuple(
            f"{one} ({at})" if texts.count(one) > 1 else one for at, one in enumerate(texts)
        )

    def _add_tensor(self, name: str, given: _declare.Tensor) -> None:
        if not isinstance(given.shape, str):
            raise SetupError(f'the shape of {name} must be text, as "m, n" is: {given.shape!r}')
        if not isinstance(given.unused, _declare.Past | None):
            raise SetupError(f"`unused` of {name} must come from opcert.past()")
        dtype = self._dtype if given.dtype is None else _dtype(given.dtype, name)
        self._contents[name] = contents = _contents(name, given, dtype)
        number = None if given.dtype is None else catalogue().dtype_number[dtype]
        unused = None
        if past := given.unused:
            unused = Unused(_whole(past.dim, "`dim`"), str(past.lengths), past.table or "")
        structure = _structure(name, given, contents)
        self._inputs.append(Input(name, given.shape, number, structure, unused=unused))
        if given.optional:
            self._optional.append(name)

    def _set_dims(self, dims: Mapping[str, Any]) -> None:
        """Only what counts the first input's rows may be 0, unless `dims` says so."""
        given = [_dim(str(name), one) for name, one in dims.items()]
        names = self._signature.names()
        for dim in given:
            if dim.name not in names:
                raise SetupError(unknown_name("dim", dim.name, names))
        attrs = {one.name for one in self._attrs if one.choices}
        rows = self._inputs[0].shape.partition(",")[0].strip()
        others = [
            Dim(name, least=int(name != rows))
            for name in names
            if name not in dims and name not in attrs
        ]
        self._signature = replace(self._signature, dims=(*given, *others))

    def _longest(self, name: str, of: str) -> Longest:
        if of not in self._contents:
            raise SetupError(unknown_name("input", of, self._contents))
        kind = self._contents[of].kind
        if kind not in (Kind.LENGTHS, Kind.SIZES, Kind.OFFSETS):
            raise SetupError(f"{name} is the longest of {of}, which holds no lengths")
        return ((list(self._contents).index(of), kind == Kind.OFFSETS),)

    def _arrange(self, function: Function, flat: dict[str, Any]) -> tuple[Any, dict[str, Any]]:
        """In order, unless the function has these names in another, or only as keywords."""
        arguments = {name: flat.get(name, given) for name, given in self._given.items()}
        for attr in self._attrs:
            if attr.choices and isinstance(attr.choices[0], str):
                place = attr.choices.index(flat[attr.name])
                arguments[attr.name] = self._given[attr.name].values[place]
        signature = signature_of(function)
        own = signature.parameters if signature else {}
        in_order = [name for name, one in own.items() if one.kind < one.VAR_POSITIONAL]
        if in_order[: len(arguments)] != list(arguments) and own.keys() >= arguments.keys():
            return (), arguments
        return tuple(arguments.values()), {}
