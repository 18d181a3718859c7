"""Draws a definition's arguments. Its format does not say what integers mean, so that is taken from
its constraints, from what the reference refuses or does with them, and from names."""

import itertools
import math
import random
import re
from typing import Any

import torch

from .._bounds.uses import Run, Uses, Values
from .._native import SetupError
from .._sources import guarded
from .cost import OnDevice
from .schema import Argument, Axes, Schema, Workload
from .values import PackedFloats, without_ties

_ENDS_AT = re.compile(r"(\w+) == (\w+)\[-1\](?:\.item\(\))?")
_EQUALS = re.compile(r"(\w+) == ([\w +*/()-]+)")
_POSITIVE = re.compile(r"(^|_)(r?std|var|variance|temperature)\d*$")
_WEIGHT = re.compile(r"(weights?|proj)\d*$")
_UNKNOWN_LIMIT = 8
_MOST_DRAWN_AT_ONCE = 1 << 24
_MOST_RAISED_AXIS = 1 << 13
_MOST_UNTIED_SCORES = 1024  # in a row; 16 bits have too few values for more


def _parts(total: int, count: int, least: int, chance: random.Random) -> Any:
    cuts = sorted(chance.randint(0, total - least * count) for _ in range(count - 1))
    return torch.tensor([0, *cuts, total - least * count]).diff() + least


def _source(chance: random.Random) -> Any:
    return torch.Generator().manual_seed(chance.getrandbits(32))


def _number(argument: Argument) -> bool | int | float:
    if not argument.dtype.is_floating_point:
        return False if argument.dtype == torch.bool else 0
    return 1e-5 if "eps" in argument.name else 0.09


def _floats(argument: Argument, shape: list[int], scale: float, source: Any) -> Any:
    name, values = argument.name, torch.randn(shape, generator=source)
    if name in ("attention_mask", "causal_mask") and len(shape) > 1 and shape[-1] == shape[-2]:
        return torch.full(shape, torch.finfo(argument.dtype).min).triu(1)
    if name.endswith("_mask"):
        return values > 0
    if name == "probs":
        return (4 * values).softmax(-1)
    if name in ("top_p", "min_p"):
        return values.sigmoid()
    if _POSITIVE.search(name):
        return values.abs_() + 0.1
    if name in ("A", "g") and argument.dtype == torch.float32 and len(shape) != 2:
        return -values.abs_()  # a decay
    if _WEIGHT.search(name) and len(shape) > 1 and argument.dtype.itemsize > 1:
        return values.div_(math.sqrt(shape[-1]))
    return values.mul_(scale)


def _in_parts(argument: Argument, shape: list[int], scale: float, source: Any) -> Any:
    """Experts' weights are drawn one expert at a time: in f32 they would not fit."""
    if len(shape) < 3 or math.prod(shape) <= _MOST_DRAWN_AT_ONCE:
        return _floats(argument, shape, scale, source).to(argument.dtype)
    values = torch.empty(shape, dtype=argument.dtype)
    for part in values:
        part.copy_(_floats(argument, shape[1:], scale, source))
    return values


def _holds(constraint: str, names: Values) -> bool:
    try:
        return bool(eval(constraint, dict(names)))
    except Exception:
        return True  # some are prose


def _accepts(run: Run, values: Values) -> bool:
    try:
        run(values)
    except Exception:
        return False
    return True


def _stored(workload: Workload, name: str) -> Any:
    """None unless the workload has its values in a file that is there."""
    given = workload.inputs.get(name, {})
    if given.get("type") != "safetensors" or workload.folder is None:
        return None
    files = [one / given["path"] for one in (workload.folder, *workload.folder.parents)]
    if (file := next((one for one in files if one.is_file()), None)) is None:
        return None
    try:
        from safetensors.torch import load_file
    except ImportError:
        raise SetupError(f"{file} needs the package safetensors") from None
    return guarded(f"{file} cannot be read", lambda: load_file(file)[given["tensor_key"]])


class Arguments:
    def __init__(self, schema: Schema, names: dict[str, Any], numbers: Values) -> None:
        """`names` are the reference's; `numbers` are for workloads that give none."""
        self._schema, self._numbers = schema, numbers
        self._custom = names.get(schema.custom_inputs or "")
        if schema.custom_inputs and not callable(self._custom):
            raise SetupError(f"{schema.path}: its reference has no {schema.custom_inputs}")
        ends = {one[2]: one[1] for one in map(_ENDS_AT.fullmatch, schema.constraints) if one}
        # Offsets, with the axis that each ends at; and indices, with the axis that they lie below.
        self._ends = {one.name: ends[one.name] for one in schema.inputs if one.name in ends}
        self._limits: dict[str, str] = {}
        self._packed: dict[str, PackedFloats] = {}
        self._ranked: set[str] = set()

    def made_up(self, wished: Axes) -> Workload:
        """With axes near these, of which the constraints may hold."""
        schema, axes = self._schema, dict(wished)
        for constraint in schema.constraints:
            axes = axes if "==" in constraint else self._raised_for(constraint, axes)
        for found in map(_EQUALS.fullmatch, schema.constraints):
            if found and found[1] in axes:
                axes[found[1]] = int(eval(found[2], {}, schema.all_axes(axes)))
        least = 0
        for argument in schema.inputs:
            if (end := self._ends.get(argument.name, "")) in axes:
                # Queries come before keys, and a sequence has no more of them.
                parts = argument.extents(schema.all_axes(axes))[0] - 1
                least = axes[end] = max(axes[end], parts, least)
        for argument in schema.inputs:
            if (limit := self._limits.get(argument.name, "")) in axes and len(
                argument.shape or ()
            ) == 1:
                axes[limit] = max(axes[limit], argument.extents(schema.all_axes(axes))[0] + 1)
        return Workload(axes, {})

    def _raised_for(self, constraint: str, axes: Axes) -> Axes:
        """With one axis raised as little as an inequality needs."""
        names = [one for one in re.findall(r"\w+", constraint) if one in axes]
        for more in range(_MOST_RAISED_AXIS):
            for name in names:
                raised = {**axes, name: axes[name] + more}
                if _holds(constraint, self._schema.all_axes(raised)):
                    return raised
        return axes

    def study(self, workload: Workload, fixed: Values, run: Run) -> None:
        """Finds out which inputs are ranked or packed, and the limits of indices."""
        schema, axes = self._schema, self._schema.all_axes(workload.axes)
        values = self._drawn(workload, 0, 1, fixed)
        indices = [one for one in schema.inputs if self._is_index(one, workload)]
        for one in indices:
            values[one.name] = torch.zeros_like(values[one.name])
        uses = Uses(run, values)
        self._ranked = uses.ranked
        for one in schema.inputs:
            if one.name in uses.as_floats and not one.dtype.is_floating_point:
                fixed_axes = itertools.takewhile(
                    schema.constants.__contains__, (one.shape or [])[::-1]
                )
                period = math.prod(axes[axis] for axis in fixed_axes) * one.dtype.itemsize
                self._packed[one.name] = PackedFloats(run, values, one.name, period)
        leading = [one.shape[0] for one in schema.inputs if one.shape and one.shape[0] in axes]
        ordered = {axis: axes[axis] for axis in [*leading, *axes]}
        for one in indices:
            compared = uses.compared.get(one.name, set())
            if axis := self._limit_of(one.name, compared, ordered, values, run):
                self._limits[one.name] = axis

    @staticmethod
    def _limit_of(
        name: str, compared: set[int], axes: Axes, values: Values, run: Run
    ) -> str | None:
        """The axis whose every place the reference looks for, or whose extent it first refuses."""
        for axis, extent in axes.items():
            if extent == len(compared) > 1 and compared == set(range(extent)):
                return axis
        for axis, extent in axes.items():
            last, past = (torch.full_like(values[name], extent - n) for n in (1, 0))
            if not _accepts(run, {**values, name: past}) and _accepts(run, {**values, name: last}):
                return axis
        return None

    def draw(
        self, workload: Workload, seed: int, scale: float, fixed: Values, may_tie: bool = False
    ) -> Values:
        """Raises ValueError if they break a constraint."""
        values = self._drawn(workload, seed, scale, fixed, may_tie)
        for constraint in self._schema.constraints:
            if not _holds(constraint, {**self._schema.all_axes(workload.axes), **values}):
                raise ValueError(f"it breaks the constraint {constraint}")
        return values

    def _is_custom(self, argument: Argument, workload: Workload) -> bool:
        kind = workload.inputs.get(argument.name, {}).get("type", "custom")
        return self._custom is not None and kind == "custom"

    def _is_index(self, argument: Argument, workload: Workload) -> bool:
        is_wide = argument.dtype in (torch.int16, torch.int32, torch.int64)
        is_other = argument.name in self._ends or "len" in argument.name or argument.shape is None
        return is_wide and not is_other and not self._is_custom(argument, workload)

    def _drawn(
        self, workload: Workload, seed: int, scale: float, fixed: Values, may_tie: bool = False
    ) -> Values:
        schema, axes = self._schema, self._schema.all_axes(workload.axes)
        source, chance = torch.Generator().manual_seed(seed), random.Random(str(axes))
        values: Values = {}
        for one in schema.inputs:
            if one.shape is None:
                like = _number(one)
                given = workload.inputs.get(one.name, {}).get("value")
                values[one.name] = type(like)(
                    self._numbers.get(one.name, like) if given is None else given
                )
        custom: Values = {}
        if any(self._is_custom(one, workload) for one in schema.inputs) and self._custom:
            with torch.random.fork_rng([]), OnDevice("cpu"):
                torch.default_generator.manual_seed(seed)
                custom = self._custom({**axes, **values}, torch.device("cpu"))
        earlier = None  # the parts of the last offsets
        for one in schema.inputs:
            shape = one.extents(axes)
            if one.name in fixed:
                values[one.name] = fixed[one.name]
            elif one.name in custom and self._is_custom(one, workload):
                values[one.name] = custom[one.name]
            elif one.shape is None:
                continue
            elif (stored := _stored(workload, one.name)) is not None:
                values[one.name] = stored
            elif one.dtype.is_floating_point:
                floats = _in_parts(one, shape, scale, source)
                values[one.name] = floats if may_tie else self._untied(one, floats)
            elif one.name in self._ends:
                earlier = self._lengths(axes[self._ends[one.name]], shape[0] - 1, earlier, chance)
                values[one.name] = torch.tensor([0, *earlier.cumsum(0)]).to(one.dtype)
            else:
                values[one.name] = self._integers(one, axes, chance).view(shape).to(one.dtype)
                if packed := self._packed.get(one.name):
                    values[one.name] = packed.filled(values[one.name], _source(chance))
        return values

    def _untied(self, argument: Argument, values: Any) -> Any:
        """Where scores tie, a kernel may choose either, and what follows cannot be judged."""
        is_short = values.dim() > 0 and values.shape[-1] <= _MOST_UNTIED_SCORES
        is_ranked = argument.name in self._ranked and values.itemsize == 2
        return without_ties(values) if is_ranked and is_short else values

    @staticmethod
    def _lengths(total: int, count: int, earlier: Any, chance: random.Random) -> Any:
        if earlier is not None and len(earlier) == count and total >= earlier.sum():
            return earlier + _parts(total - int(earlier.sum()), count, 0, chance)
        return _parts(total, count, int(total >= count), chance)

    def _longest(self, length: Argument, axes: Axes) -> int:
        """What a page holds, or all pages in the sequence's row of a table."""
        if "page_size" not in axes:
            return _UNKNOWN_LIMIT
        tables = [
            one.extents(axes)[-1]
            for one in self._schema.inputs
            if one.name.endswith("table") and (one.shape or [])[:-1] == length.shape
        ]
        return axes["page_size"] * (tables[0] if tables and "page" not in length.name else 1)

    def _integers(self, argument: Argument, axes: Axes, chance: random.Random) -> Any:
        shape, source = argument.extents(axes), _source(chance)
        count = math.prod(shape)
        if argument.dtype == torch.bool or argument.dtype.itemsize == 1:
            return torch.randint(
                2 if argument.dtype == torch.bool else 256, [count], generator=source
            )
        if "len" in argument.name:
            return torch.randint(self._longest(argument, axes), [count], generator=source) + 1
        if argument.name == "top_k":
            return torch.randint(1, 51, [count], generator=source)
        limit = axes.get(self._limits.get(argument.name, ""), _UNKNOWN_LIMIT)
        if not shape or not 0 < shape[-1] <= limit:
            return torch.randint(limit, [count], generator=source)
        # Slots that are written must differ, and for others it does no harm.
        rows = [chance.sample(range(limit), shape[-1]) for _ in range(count // shape[-1])]
        return torch.tensor(rows).flatten()
