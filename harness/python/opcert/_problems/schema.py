"""Reads the definitions and workloads of FlashInfer-Bench and SOL-ExecBench."""

import json
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch

from .._native import SetupError

Axes = dict[str, int]
_MALFORMED = (AttributeError, KeyError, OverflowError, TypeError, ValueError)


def parse_json(text: str, place: str, keys: Sequence[str], what: str) -> dict[str, Any]:
    try:
        found = json.loads(text)
    except ValueError as error:
        raise SetupError(f"{place} is not JSON: {error}") from None
    if not isinstance(found, dict):
        raise SetupError(f"{place} is no JSON object, so it is no {what}")
    for key in keys:
        if key not in found:
            raise SetupError(f'{place} has no "{key}", so it is no {what}')
    return dict(found)


def read_text(path: str | Path) -> str:
    try:
        return Path(path).read_text("utf-8-sig")
    except (OSError, UnicodeDecodeError) as error:
        raise SetupError(f"{path} cannot be read: {error}") from None


@dataclass(frozen=True)
class Argument:
    name: str
    shape: list[str] | None  # None for a plain number
    dtype: Any

    def extents(self, axes: Axes) -> list[int]:
        return [int(one) if one.isdigit() else axes[one] for one in self.shape or ()]


@dataclass(frozen=True)
class Workload:
    axes: Axes
    inputs: dict[str, dict[str, Any]]  # by name: "type", and "value" or "path" and "tensor_key"
    folder: Path | None = None  # of its file; None for one that opcert has made up


class Schema:
    def __init__(self, path: str) -> None:
        self.path = path
        keys = ("axes", "inputs", "outputs", "reference")
        found = parse_json(read_text(path), path, keys, "definition")
        try:
            self.name, self.reference = str(found.get("name", "")), str(found["reference"])
            self.op_type = str(found.get("op_type") or "")
            self.custom_inputs: str | None = found.get("custom_inputs_entrypoint")
            self.constraints = [str(one) for one in found.get("constraints") or ()]
            axes = found["axes"].items()
            self.constants = {name: int(x["value"]) for name, x in axes if x["type"] == "const"}
            self.formulas = {name: x["expression"] for name, x in axes if x["type"] == "expr"}
            self.variables = [
                name for name, _ in axes if name not in self.constants | self.formulas
            ]
            self.inputs, self.outputs = (
                [self._argument(name, one, found["axes"]) for name, one in found[side].items()]
                for side in ("inputs", "outputs")
            )
        except _MALFORMED as error:
            raise SetupError(
                f"{path}: its axes, inputs or outputs are malformed: {error!r}"
            ) from None

    def _argument(self, name: str, given: dict[str, Any], axes: Any) -> Argument:
        dtype = getattr(torch, given["dtype"], None)
        if not isinstance(dtype, torch.dtype):
            raise SetupError(
                f"{self.path}: {name} has the dtype {given['dtype']}, unknown to PyTorch"
            )
        shape = None if given["shape"] is None else [str(one) for one in given["shape"]]
        for axis in shape or ():
            if axis not in axes and not axis.isdigit():
                raise SetupError(f"{self.path}: {name} has the axis {axis}, which is not declared")
        return Argument(name, shape, dtype)

    def all_axes(self, variables: Axes) -> Axes:
        axes = {**self.constants, **variables}
        for name, formula in self.formulas.items():
            axes[name] = int(eval(formula, {"__builtins__": {}}, axes))
        return axes

    def varies(self, argument: Argument) -> bool:
        return any(one in self.variables or one in self.formulas for one in argument.shape or ())

    def workloads(self, files: Sequence[str]) -> list[Workload]:
        """Without files, those in the place where either project keeps them."""
        own = Path(self.path).absolute()
        usual = [own.with_name("workload.jsonl")]
        usual += [one / "workloads" / self.op_type / f"{self.name}.jsonl" for one in own.parents][
            :3
        ]
        found = []
        for file in [Path(one) for one in files] or [one for one in usual if one.is_file()][:1]:
            for number, line in enumerate(read_text(file).split("\n"), 1):
                if line.strip() and (one := self._workload(line, f"{file}:{number}", file.parent)):
                    found.append(one)
        if files and not found:
            raise SetupError(f"{', '.join(files)} has no workload of {self.name}")
        return found

    def _workload(self, line: str, place: str, folder: Path) -> Workload | None:
        found = parse_json(line, place, [], "workload")
        if found.get("definition", self.name) != self.name:
            return None
        try:
            found = found.get("workload", found)
            axes = {name: int(found["axes"][name]) for name in self.variables}
            inputs = {name: {**one} for name, one in found.get("inputs", {}).items()}
        except _MALFORMED as error:
            raise SetupError(f"{place} is no workload of {self.name}: {error!r}") from None
        return Workload(axes, inputs, folder.absolute())
