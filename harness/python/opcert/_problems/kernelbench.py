"""A problem with Model, get_inputs and get_init_inputs, and an answer with ModelNew."""

import functools
import math
import re
import sys
import tokenize
from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import torch
from torch.overrides import TorchFunctionMode
from torch.utils._pytree import tree_flatten, tree_unflatten

from .._bounds import PlainRun, RandomOp
from .._fused.example import _own_names
from .._fused.reference import returned_tensors
from .._native import SetupError
from .._ops import Function
from .._sources import guarded, import_source
from . import cost as costs
from .cost import Cost, OnDevice, counting, without_memory
from .rows import SAMPLE_ROWS, WholeBatch, has_independent_rows
from .sizes import Resizable, Sizes
from .task import Source, Task

_SEED = 42  # both modules are built after it, which gives them the same weights
_MOST_DRAWN_WHOLE = 1 << 26

# Each stands in for what torch.rand and torch.randn give, so that get_inputs still builds its
# triangles and probabilities from them.
_VALUES: list[Callable[[Any], Any] | None] = [
    None,
    torch.randn_like,
    lambda like: torch.randn_like(like) * 3,
    lambda like: -torch.rand_like(like),
    lambda like: torch.randn_like(like) * 0.01,
    lambda like: torch.rand_like(like) * 3,
]
_CALLS = {"quick": 6, "standard": 18, "full": 60}
_FEW_CALLS = 4  # of a large problem
_FEWEST_CALLS = 2  # of one that takes a minute for each
_FEW_SAMPLES = 8  # a norm over fewer values loses most of their digits


class _Drawing(TorchFunctionMode):  # type: ignore[misc]
    def __init__(self, values: Callable[[Any], Any] | None, batch: int | None) -> None:
        """With `batch`, a random tensor of so many rows gets only the sample's."""
        super().__init__()
        self._values, self._batch = values, batch

    def __torch_function__(
        self, function: Any, types: Any, args: Any = (), kwargs: Any = None
    ) -> Any:
        if function not in (torch.rand, torch.randn):
            return function(*args, **(kwargs or {}))
        shape = list(args[0] if args and not isinstance(args[0], int) else args)
        if shape and shape[0] == self._batch:
            args = ([SAMPLE_ROWS, *shape[1:]],)
        drawn = function(*args, **(kwargs or {}))
        return drawn if self._values is None else self._values(drawn)


@dataclass(frozen=True)
class _Outline:
    cost: Cost
    inputs: list[Any]  # the tensors; these have no memory
    results: list[Any]
    weight_bytes: int

    @property
    def input_elements(self) -> int:
        return sum(one.numel() for one in self.inputs)


def _text_of(path: str) -> str:
    try:
        with tokenize.open(path) as file:
            return file.read()
    except (OSError, SyntaxError, UnicodeDecodeError) as error:
        raise SetupError(f"{path} cannot be read: {error}") from None


def _tensors(arguments: Any) -> list[Any]:
    return [one for one in tree_flatten(arguments)[0] if isinstance(one, torch.Tensor)]


def _with_tensors(arguments: Any, tensors: Any) -> Any:
    (leaves, tree), rest = tree_flatten(arguments), iter(tensors)
    return tree_unflatten([next(rest) if isinstance(x, torch.Tensor) else x for x in leaves], tree)


def _shapes(tensors: list[Any]) -> str:
    return " ".join(str(list(one.shape)) for one in tensors)


def _without_dropout(module: Any) -> None:
    """KernelBench never leaves training mode, so a batch norm goes by the batch's statistics."""
    module.eval()
    for part in module.modules():
        if isinstance(part, torch.nn.modules.batchnorm._NormBase):
            part.train()


class KernelBench:
    def __init__(self, path: str) -> None:
        self._path, self._answer = path, ""
        self._source = guarded(f"{path} does not load", lambda: Resizable(_text_of(path), path))
        sys.path.append(str(Path(path).absolute().parent))
        with without_memory():
            self._constants = guarded(f"{path} does not load", lambda: self._source.run({}))
        for name in ("Model", "get_inputs", "get_init_inputs"):
            if not callable(self._constants.get(name)):
                raise SetupError(f"{path} has no {name}, so it is no KernelBench problem")
        self._spared: set[int] = set()
        self._declared: _Outline | None = None
        self._outlines: dict[frozenset[tuple[int, int]], _Outline | None] = {}
        self._is_interpreted = self._only_reduced = False

    def read_answer(self, path: str) -> Source:
        if not path.endswith(".py"):
            raise SetupError(f"{path}: the answer to a KernelBench problem is a Python file")
        self._answer, text = path, _text_of(path)
        # An answer may be built for the sizes that it spells out, beside the problem's constants.
        own = re.sub(r"(?m)^\w[\w, =]* *= *[\d ,()*]+$", "", text)
        self._spared = {int(word) for word in re.findall(r"\b\d{1,12}\b", own)}
        return Source(text)

    def measure(self, is_interpreted: bool, reduced: bool, profile: str) -> None:
        self._is_interpreted, self._only_reduced = is_interpreted, reduced
        # One that reads its tensors' values cannot be measured, and is taken as it is.
        self._declared = self._outline({})
        if reduced:
            self._reduced  # noqa: B018 (each process would work it out again)

    def task(self, device: Any, profile: str, small: bool) -> Task:
        declared, calls = self._declared, _CALLS[profile]
        if small:
            return self._task(self._reduced, device, 1)
        most = costs.REDUCED_WORK if self._only_reduced else costs.MOST_WHOLE_WORK
        if declared is None or (self._fits(declared, most) and not self._obstacle(device)):
            return self._task({}, device, calls)
        why = "--reduced was given" if self._only_reduced else self._obstacle(device)
        if why is None:
            if task := self._rows_task(declared, device, calls - _CALLS["quick"] + _FEW_CALLS):
                return task
            if self._fits(declared, costs.MOST_ROWS_WORK):
                return self._task({}, device, calls - _CALLS["quick"] + _FEW_CALLS)
            why = "its rows are too large to follow, or depend on each other"
        reduced = self._outline(self._reduced)
        if reduced is None or not self._fits(reduced, costs.MOST_REDUCED_WORK):
            raise SetupError(f"the problem is too large to follow, even at reduced sizes ({why})")
        if reduced.cost.work > costs.MOST_WHOLE_WORK:
            few = _FEWEST_CALLS if reduced.cost.work > costs.SLOW_WORK else _FEW_CALLS
            calls += few - _CALLS["quick"]
        if not self._reduced:
            return self._task({}, device, calls)
        return replace(
            self._task(self._reduced, device, calls),
            judged=f"at reduced sizes only: {_shapes(reduced.inputs)}; the declared "
            f"{_shapes(declared.inputs)} was not run, as {why}",
            is_reduced=True,
        )

    @staticmethod
    def _fits(outline: _Outline, most_work: float) -> bool:
        is_held = outline.input_elements <= costs.MOST_OPERAND_ELEMENTS
        return is_held and outline.cost.work <= most_work

    def _obstacle(self, device: Any) -> str | None:
        assert self._declared is not None
        # The reference has its own weights.
        held = sum(one.nbytes for one in self._declared.inputs) + 2 * self._declared.weight_bytes
        return self._declared.cost.obstacle(held, device, self._is_interpreted)

    def _outline(self, sizes: Sizes) -> _Outline | None:
        key = frozenset(sizes.items())
        if key not in self._outlines:
            self._outlines[key] = self._counted(sizes)
        return self._outlines[key]

    def _hollow_model(self, sizes: Sizes) -> Any:
        try:
            with without_memory():
                names = self._source.run(sizes)
                return names["Model"](*names["get_init_inputs"]())
        except RuntimeError as error:
            if "meta" not in str(error):
                raise
        # It reads a tensor's values while it is built.
        with OnDevice("cpu"), torch.random.fork_rng([]):
            names = self._source.run(sizes)
            return names["Model"](*names["get_init_inputs"]()).to("meta")

    def _counted(self, sizes: Sizes) -> _Outline | None:
        try:
            model = self._hollow_model(sizes)
            with without_memory():
                arguments = self._source.run(sizes)["get_inputs"]()
                with counting() as cost:
                    results = returned_tensors(model(*arguments))
        except Exception:
            return None
        weights = sum(one.nbytes for one in [*model.parameters(), *model.buffers()])
        if any(one.numel() == 0 for one in results):
            return None
        return _Outline(cost, _tensors(arguments), results, weights)

    @functools.cached_property
    def _reduced(self) -> Sizes:
        def work_of(sizes: Sizes) -> float | None:
            outline = self._outline(sizes)
            if outline is None or self._declared is None:
                return None
            if outline.cost.fewest_samples < min(self._declared.cost.fewest_samples, _FEW_SAMPLES):
                return None
            return outline.cost.work + outline.input_elements

        most = costs.REDUCED_WORK / (8 if self._is_interpreted else 1)
        sizes = self._source.reduced(work_of, most, self._spared)
        inputs = self._declared.inputs if self._declared else []
        # A single row would hide that an answer mixes rows up, so it is the last resort.
        for rows, bearable in ((2, costs.MOST_ROWS_WORK), (1, costs.SLOW_WORK)):
            if inputs and inputs[0].dim() and (work_of(sizes) or 0) > bearable:
                sizes = self._source.with_few_rows(sizes, len(inputs[0]), rows, work_of)
        return sizes

    @staticmethod
    def _arguments(
        names: dict[str, Any], seed: int, index: int = 0, batch: int | None = None
    ) -> Any:
        with (
            torch.random.fork_rng([]),
            OnDevice("cpu"),
            _Drawing(_VALUES[index % len(_VALUES)], batch),
        ):
            torch.default_generator.manual_seed(seed)
            return names["get_inputs"]()

    def _reference(self, names: dict[str, Any]) -> Any:
        with OnDevice("cpu"):
            torch.manual_seed(_SEED)
            arguments = names["get_init_inputs"]()
            torch.manual_seed(_SEED)
            return names["Model"](*arguments).requires_grad_(False)

    def _load_answer(self, names: dict[str, Any], device: Any, has_dropout: bool) -> Any:
        module = import_source(self._answer)
        if not callable(getattr(module, "ModelNew", None)):
            raise SetupError(f"{self._answer} has no class ModelNew")
        # An answer often copies the problem's constants.
        for name, declared in self._constants.items():
            own = vars(module).get(name)
            if type(own) in (int, tuple, list) and repr(own) == repr(declared):
                vars(module)[name] = names[name]

        def build() -> Any:
            torch.manual_seed(_SEED)
            arguments = names["get_init_inputs"]()
            torch.manual_seed(_SEED)
            return module.ModelNew(*arguments).to(device)

        model = guarded(f"ModelNew of {self._answer} cannot be built", build)
        if has_dropout:
            _without_dropout(model)
        return model

    @staticmethod
    def _has_dropout(model: Any, arguments: Any) -> bool:
        """If so, it is switched off."""
        try:
            with torch.no_grad(), PlainRun().running():
                model(*_with_tensors(arguments, [one.clone() for one in _tensors(arguments)]))
        except RandomOp:
            _without_dropout(model)
            return True
        except Exception:
            return False  # the first call will show it
        return False

    def _task(self, sizes: Sizes, device: Any, calls: int) -> Task:
        with OnDevice("cpu"):
            names = self._source.run(sizes)
        model, example = self._reference(names), self._arguments(names, _SEED)
        has_dropout = self._has_dropout(model, example)
        answer = self._load_answer(names, device, has_dropout)

        def draw(index: int, seed: int) -> list[Any]:
            pairs = zip(
                _tensors(self._arguments(names, seed, index)), _tensors(example), strict=True
            )
            return [new if new.is_floating_point() else old for new, old in pairs]

        return Task(
            _names_of(model, example),
            lambda *tensors: answer(*_with_tensors(example, tensors)),
            lambda *tensors: model(*_with_tensors(example, tensors)),
            [functools.partial(draw, index) for index in range(calls)],
            "at the declared size" + ": without dropout" * has_dropout,
        )

    def _rows_task(self, declared: _Outline, device: Any, calls: int) -> Task | None:
        inputs = declared.inputs
        batch = len(inputs[0]) if inputs and inputs[0].dim() else 0
        if batch <= SAMPLE_ROWS or any(one.shape[:1] != (batch,) for one in declared.results):
            return None
        weights = declared.weight_bytes / 4 + declared.input_elements - inputs[0].numel()
        alike = [at for at, one in enumerate(inputs) if one.shape[:1] == (batch,)]
        if len(alike) == len(inputs):
            weights = declared.weight_bytes / 4
        if declared.cost.work * SAMPLE_ROWS / batch + weights > costs.MOST_ROWS_WORK:
            return None
        with OnDevice("cpu"):
            names = self._source.run({})
        model = self._reference(names)
        for batched in [alike, [0]][: 1 + (len(alike) > 1)]:
            if sum(math.prod(inputs[at].shape[1:]) for at in batched) * SAMPLE_ROWS > (
                costs.MOST_OPERAND_ELEMENTS
            ):
                continue
            sample = _Sample(functools.partial(self._arguments, names), declared, batched)
            if sample.example is None:
                continue
            has_dropout = self._has_dropout(model, sample.example) or not model.training
            reference = sample.calling(model, "cpu")
            if not has_independent_rows(reference, sample.draw(1, 0), sample.places):
                continue
            answer = sample.calling(self._load_answer(names, device, has_dropout), device)
            return Task(
                [_names_of(model, sample.example)[at] for at in batched],
                WholeBatch(answer, reference, sample.places, batch),
                reference,
                [functools.partial(sample.draw, index) for index in range(calls)],
                f"at the declared size, by rows: {_shapes(inputs)}, with copies of {SAMPLE_ROWS} "
                f"rows{', without dropout' * has_dropout}",
                is_slow=True,
            )
        return None


class _Sample:
    """A few rows of the batched inputs. The others are drawn once, like weights."""

    def __init__(self, arguments: Function, declared: _Outline, batched: list[int]) -> None:
        self._arguments, self._batched = arguments, batched
        self.places = list(range(len(batched)))
        shapes = [one.shape for one in declared.inputs]
        self._batch = shapes[0][0] if declared.input_elements > _MOST_DRAWN_WHOLE else None
        for at in batched:
            shapes[at] = (SAMPLE_ROWS, *shapes[at][1:])
        try:
            example = self._cut(arguments(_SEED, 1, self._batch))
            self.example = example if [x.shape for x in _tensors(example)] == shapes else None
        except Exception:
            self.example = None

    def _cut(self, arguments: Any) -> Any:
        tensors = _tensors(arguments)
        for at in self._batched:
            tensors[at] = tensors[at][:SAMPLE_ROWS].clone()
        return _with_tensors(arguments, tensors)

    def draw(self, index: int, seed: int) -> list[Any]:
        new, old = (
            _tensors(self._cut(self._arguments(seed, index, self._batch))),
            _tensors(self.example),
        )
        return [(new if new[at].is_floating_point() else old)[at] for at in self._batched]

    def calling(self, module: Any, device: Any) -> Function:
        tensors = [one.to(device) for one in _tensors(self.example)]

        def call(*rows: Any) -> Any:
            given = dict(zip(self._batched, rows, strict=True))
            own = [given.get(at, one) for at, one in enumerate(tensors)]
            return module(*_with_tensors(self.example, own))

        return call


def _names_of(model: Any, arguments: Any) -> list[str]:
    own, names = list(_own_names(model.forward)), []
    for at, argument in enumerate(arguments):
        name, count = own[at] if at < len(own) else f"inputs[{at}]", len(_tensors(argument))
        names += [name] if count == 1 else [f"{name}[{part}]" for part in range(count)]
    return names
