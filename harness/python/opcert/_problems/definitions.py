"""A definition of FlashInfer-Bench or SOL-ExecBench, and a solution to it."""

import functools
import math
import random
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import torch

from .._bounds import PlainRun, TooMuchWork
from .._bounds.uses import Values
from .._fused.reference import returned_tensors
from .._fused.study import refused
from .._native import SetupError
from .._ops import Function
from .._sources import guarded
from . import cost as costs
from .arguments import Arguments
from .cost import Cost
from .rows import SAMPLE_ROWS, WholeBatch, has_independent_rows
from .samplers import Sampler, without_chance
from .schema import Axes, Schema, Workload
from .solutions import Solution
from .task import Source, Task

# Each var axis in turn gets these, while the others stay short.
_EXTENTS = (1, 17, 64, 129, 2, 33, 256, 1000, 8, 100, 1025, 4096)
_SHORT = (2, 3, 5, 7, 4, 6, 9, 11)
_SHORTEST = (1, 2)  # where even a short call is much work
_MANY_ROWS = (257, 1025, 4099, 70001)  # past a grid's 65,535 too
_SCALES = (1, 1, 3, 1, 0.01, 1)
_TOTAL_WORK = {"quick": 6e7, "standard": 6e8, "full": 6e9}
_LEAST_CALLS = 4
_MOST_VARIED_WEIGHT = 1 << 20  # an input that is larger, and of one size, is drawn once


@dataclass(frozen=True)
class _Call:
    workload: Workload
    work: float
    is_by_rows: bool = False


class Definition:
    def __init__(self, path: str, workload_files: Sequence[str]) -> None:
        self._schema = schema = Schema(path)
        self._names: dict[str, Any] = {"__name__": "opcert_reference"}
        guarded(
            f"the reference of {path} does not load",
            lambda: exec(
                compile(schema.reference, f"<the reference of {path}>", "exec"), self._names
            ),
        )
        if not callable(self._names.get("run")):
            raise SetupError(f"{path}: its reference has no function run")
        self._is_sampler = "multinomial" in schema.reference and len(schema.outputs) == 1
        self._is_sampler = self._is_sampler and not schema.outputs[0].dtype.is_floating_point
        self._workloads = schema.workloads(workload_files)
        given = self._workloads[0].inputs if self._workloads else {}
        numbers = {name: one["value"] for name, one in given.items() if "value" in one}
        self._arguments = Arguments(schema, self._names, numbers)
        self._tensors = [one for one in schema.inputs if one.shape is not None]
        self._weights: Values = {}
        self._leading: list[str] = []  # the var axes, if they only count independent rows
        self._is_interpreted = False
        self._calls: list[_Call] = []
        self._short_extents: Sequence[int] = _SHORT

    def read_answer(self, path: str) -> Source:
        self._solution = solution = Solution(path)
        if solution.definition not in (None, self._schema.name):
            raise SetupError(f"{path} solves {solution.definition}, not {self._schema.name}")
        return Source(solution.text, solution.is_compiled, solution.is_cuda)

    def measure(self, is_interpreted: bool, reduced: bool, profile: str) -> None:
        self._is_interpreted, threads = is_interpreted, torch.get_num_threads()
        torch.set_num_threads(1)
        try:
            self._choose_calls(reduced, _TOTAL_WORK[profile])
        finally:
            torch.set_num_threads(threads)

    def _choose_calls(self, reduced: bool, total_work: float) -> None:
        first = self._first_call()
        self._leading = self._independent_axes(first.workload)
        # A sampler makes as many draws, however few its rows.
        if first.work * _LEAST_CALLS > total_work and not self._is_sampler:
            first = self._shortened(first)
        self._calls, seen = [first, first], [first.workload.axes]
        most = max(costs.MOST_WHOLE_WORK, 5 * first.work)
        # The workloads and the other extents each get half of the work.
        for workloads in (sorted(self._workloads, key=self._elements), self._made_up()):
            left = total_work / 2
            for workload in workloads:
                needs_more = len(self._calls) < _LEAST_CALLS
                if (workload.folder is None and workload.axes in seen) or (
                    left < first.work and not needs_more
                ):
                    continue
                call = self._call(workload, most if needs_more else min(most, left), reduced)
                if call is not None:
                    self._calls.append(call)
                    seen.append(workload.axes)
                    left -= call.work

    def _elements(self, workload: Workload) -> int:
        axes = self._schema.all_axes(workload.axes)
        own = [one for one in self._tensors if one.name not in self._weights]
        return sum(math.prod(one.extents(axes)) for one in own)

    def _run(self, values: Values, most_work: float = math.inf) -> int:
        """Gives the work."""
        own = [values[one.name] for one in self._schema.inputs]
        own = [
            x.clone() if isinstance(x, torch.Tensor) and one.name not in self._weights else x
            for one, x in zip(self._schema.inputs, own, strict=True)
        ]
        reference = without_chance(self._names["run"]) if self._is_sampler else self._names["run"]
        with torch.no_grad(), (run := PlainRun(most_work)).running():
            reference(*own)
        return run.work

    def _short(self, chance: random.Random) -> Axes:
        names = self._schema.variables
        extents = self._short_extents
        pool = list(extents[: max(len(names), 3)]) * (len(names) // len(extents) + 1)
        return dict(zip(names, chance.sample(pool, len(names)), strict=True))

    def _first_call(self) -> _Call:
        """A small one, whose axes differ so that the limits of indices can be told apart."""
        schema, chance = self._schema, random.Random(0)
        constants = schema.all_axes(dict.fromkeys(schema.variables, 1))
        sizes = {
            x.name: math.prod(x.extents(constants)) for x in self._tensors if not schema.varies(x)
        }
        # PyTorch's own run of the reference may widen them.
        needed = 4 * sum(sizes.values())
        if needed > costs.free_bytes(torch.device("cpu")) / 2:
            raise SetupError(f"its constant axes alone need {2 * needed / 2**30:.0f} GiB of memory")
        tried = [self._arguments.made_up(self._short(chance)) for _ in range(8)]
        cause: Exception = ValueError()
        for workload in [*tried, *sorted(self._workloads, key=self._elements)[:1]]:
            try:
                values = self._arguments.draw(workload, 0, 1, self._weights)
                self._weights = {
                    name: values[name] for name, size in sizes.items() if size > _MOST_VARIED_WEIGHT
                }
                self._arguments.study(workload, self._weights, self._run)
                own = workload if workload.folder else self._arguments.made_up(workload.axes)
                values = self._arguments.draw(own, 0, 1, self._weights)
                return _Call(own, self._run(values))
            except SetupError:
                raise
            except Exception as error:
                cause = error
        raise refused(cause, "any small call") from cause

    def _shortened(self, first: _Call) -> _Call:
        """With no axis above 2, unless weights make most of the work."""
        workload = self._arguments.made_up(dict.fromkeys(self._schema.variables, max(_SHORTEST)))
        shorter = self._call(workload, math.inf, reduced=True)
        if shorter is None or shorter.work > 0.75 * first.work:
            return first
        self._short_extents = _SHORTEST
        return shorter

    def _made_up(self) -> Iterator[Workload]:
        chance, names = random.Random(1), self._schema.variables
        yield self._arguments.made_up(dict.fromkeys(names, 1))
        for at, extent in enumerate(_EXTENTS):
            for name in names:
                yield self._arguments.made_up({**self._short(chance), name: extent})
            if self._leading and at < len(_MANY_ROWS):
                yield Workload({**dict.fromkeys(names, 1), self._leading[-1]: _MANY_ROWS[at]}, {})

    def _call(self, workload: Workload, most_work: float, reduced: bool) -> _Call | None:
        most_elements = costs.MOST_OPERAND_ELEMENTS // (16 if self._is_interpreted else 1)
        try:
            if self._elements(workload) > min(most_elements, most_work / 8):
                raise TooMuchWork
            values = self._arguments.draw(workload, 0, 1, self._weights)
            return _Call(workload, self._run(values, most_work))
        except TooMuchWork:
            if self._leading and not reduced:
                return _Call(workload, self._calls[0].work, is_by_rows=True)
        except SetupError:
            raise
        except Exception:
            return None  # its axes do not go together
        return None

    def _sample(self, workload: Workload) -> Workload:
        """With the few rows that stand for all of its."""
        axes = {**dict.fromkeys(self._leading, 1), self._leading[0]: SAMPLE_ROWS}
        numbers = {name: one for name, one in workload.inputs.items() if "value" in one}
        return Workload(axes, numbers)

    def _independent_axes(self, workload: Workload) -> list[str]:
        schema, count = self._schema, len(self._schema.variables)
        shapes = [one.shape or [] for one in self._tensors if schema.varies(one)]
        shapes += [one.shape or [] for one in schema.outputs]
        leading = shapes[0][:count]
        if (
            count == 0
            or self._is_sampler
            or sorted(leading) != sorted(schema.variables)
            or schema.formulas
            or schema.constraints
        ):
            return []
        if any(one[:count] != leading or set(one[count:]) & set(leading) for one in shapes):
            return []
        self._leading = leading
        try:
            values = self._arguments.draw(self._sample(workload), 0, 1, self._weights)
        except Exception:
            return []
        # Five rows along each of the axes in turn.
        for at in range(count):
            extents = [5 if other == at else 1 for other in range(count)]
            reference = self._on_rows(self._names["run"], extents, 5)
            if not has_independent_rows(reference, self._listed(values), self._batched):
                return []
        return leading

    @property
    def _batched(self) -> list[int]:
        return [at for at, one in enumerate(self._schema.inputs) if self._schema.varies(one)]

    def _listed(self, values: Values) -> list[Any]:
        return [values[one.name] for one in self._schema.inputs]

    def _on_rows(self, function: Function, extents: list[int], rows: int) -> Function:
        """Takes and gives `rows` rows along the first axis, which `function` sees as `extents`."""
        count, batched = len(extents), self._batched

        def call(*values: Any) -> Any:
            if len(values[batched[0]]) != rows:
                return function(*values)
            own = [
                x.view(*extents, *x.shape[count:]) if at in batched else x
                for at, x in enumerate(values)
            ]
            return [
                x.reshape(rows, *[1] * (count - 1), *x.shape[count:])
                if isinstance(x, torch.Tensor) and list(x.shape[:count]) == extents
                else x
                for x in returned_tensors(function(*own))
            ]

        return call

    def _kernel(self) -> Function:
        """Takes the inputs in their order, and returns the outputs."""
        schema, function = self._schema, self._solution.load()

        def writing(*values: Any) -> Any:
            axes: Axes = {}
            for argument, value in zip(schema.inputs, values, strict=True):
                axes.update(zip(argument.shape or (), getattr(value, "shape", ()), strict=False))
            known = [call.workload.axes for call in self._calls]
            # An axis may show in no input.
            usual = next(
                (x for x in known if all(axes.get(k, n) == n for k, n in x.items())), known[0]
            )
            axes = schema.all_axes({name: axes.get(name, n) for name, n in usual.items()})
            device = next(one.device for one in values if isinstance(one, torch.Tensor))
            outputs = [
                torch.empty(x.extents(axes), dtype=x.dtype, device=device) for x in schema.outputs
            ]
            function(*values, *outputs)
            return outputs

        return writing if self._solution.writes_outputs else function

    def _fits(self, call: _Call, device: Any) -> bool:
        if not call.is_by_rows:
            return True
        axes = self._schema.all_axes(call.workload.axes)
        sizes = [math.prod(one.extents(axes)) for one in [*self._tensors, *self._schema.outputs]]
        rows = math.prod(axes[name] for name in self._leading)
        # An extent that no workload has is worth less time.
        most = 16 if call.workload.folder is None and device.type == "cpu" else 1
        products = rows * sum(one.numel() for one in self._weights.values())
        cost = Cost(sum(sizes), most * products, 4 * max(sizes))
        return cost.obstacle(4 * most * sum(sizes), device, self._is_interpreted) is None

    def task(self, device: Any, profile: str, small: bool) -> Task:
        schema, kernel, reference = self._schema, self._kernel(), self._names["run"]
        if self._is_sampler:
            if small:
                raise SetupError("a sampler is judged only on the calls of its definition")
            kernel, reference = Sampler(kernel, reference, device), Sampler.expected
        calls = (
            self._calls[:1] if small else [one for one in self._calls if self._fits(one, device)]
        )
        names = [one.name for one in self._tensors if one.name not in self._weights]
        names += [one.name for one in schema.inputs if one.shape is None]
        weights = {name: one.to(device) for name, one in self._weights.items()}
        # The extents of the whole batch follow the arguments; they are 0 for a call without one.
        extra = [f"whole_{name}" for name in self._leading if any(x.is_by_rows for x in calls)]

        def listed(values: Sequence[Any], fixed: Values) -> list[Any]:
            return self._listed({**fixed, **dict(zip(names, values, strict=False))})

        @functools.lru_cache(maxsize=1)
        def whole(*extents: int) -> WholeBatch:
            answer = self._on_rows(kernel, list(extents), math.prod(extents))
            return WholeBatch(answer, reference, self._batched, math.prod(extents))

        def run(*values: Any) -> Any:
            extents = values[len(names) :]
            return (whole(*extents) if any(extents) else kernel)(*listed(values, weights))

        def draw(call: _Call, turn: int, seed: int) -> list[Any]:
            workload = self._sample(call.workload) if call.is_by_rows else call.workload
            scale, may_tie = _SCALES[turn % len(_SCALES)], turn % 3 == 2
            values = self._arguments.draw(workload, seed, scale, self._weights, may_tie)
            extents = [call.workload.axes[name] * call.is_by_rows for name in self._leading]
            return [values[name] for name in names] + extents[: len(extra)]

        return Task(
            names + extra,
            run,
            lambda *values: reference(*listed(values, self._weights)),
            [functools.partial(draw, one, at) for at, one in enumerate(calls)],
            self._judged(calls),
            is_slow=bool(extra) or self._is_sampler,
        )

    def _judged(self, calls: list[_Call]) -> str:
        ranges = []
        for name in self._schema.variables:
            extents = [one.workload.axes[name] for one in calls]
            ranges.append(f"{name} {min(extents)} to {max(extents)}")
        ran = len({id(one.workload) for one in calls if one.workload.folder is not None})
        by_rows = sum(one.is_by_rows for one in calls)
        ranges += [f"{by_rows} calls with copies of {SAMPLE_ROWS} rows"] * (by_rows > 0)
        left = len(self._workloads) - ran
        ranges += [f"workloads left out as too large for the profile: {left}"] * (left > 0)
        workloads = f", on {ran} of {len(self._workloads)} workloads" * bool(self._workloads)
        return f"at declared sizes{workloads}: {', '.join(ranges) or 'it has no var axis'}"
