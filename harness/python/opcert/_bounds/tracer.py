"""Follows a reference at PyTorch's dispatcher, and applies each op's rule.

Each op also runs as it is written. That gives the dtypes, shapes, strides and refusals of the
reference itself, and the exact bits of data that is only moved.
"""

import functools
from typing import Any

import torch
from torch.utils._python_dispatch import _disable_current_modes

from . import additions, bits, functions, order, products, rows  # noqa: F401 (they hold rules)
from .formulas import formula_of
from .model import NARROW, ErrorModel, Estimate, NoRule
from .moves import GATHERS, MOVES, escape
from .plain import COMPOSITE, PlainRun, is_composite, run_natively
from .routing import Routing
from .shadows import Shadows, in_backward
from .step import RULES, Facts, Schema, Step, map_tensors, schema_of, tensors_in
from .ties import Ties

_COPIES = {*MOVES, *GATHERS, "copy", "_to_copy"}
_KEEP_FP8 = {*_COPIES, "mul", "div"}
_MAKERS = ("empty", "zero", "ones", "full", "fill")
# What these do with integers is not unique, so exact operands do not make the result exact.
_NOT_UNIQUE = ("sort", "topk", "kthvalue", "median", "index_put", "index_copy", "scatter", "empty")
_EXTREMES = ("amax", "amin", "max", "min", "maximum", "minimum", "clamp", "clamp_min", "clamp_max")
_RUNNING = ("running_mean", "running_var")


def _is_inexact(tensor: Any) -> bool:
    return bool(tensor.is_floating_point() or tensor.is_complex())


@functools.cache
def _functional_form(op: Any) -> Any:
    name = schema_of(op).name
    name = {"__ilshift__": "__lshift__", "__irshift__": "__rshift__"}.get(name, name)
    packet = getattr(torch.ops.aten, name, None)
    if packet is None or (packet is op.overloadpacket and schema_of(op).written[0] == "self"):
        raise NoRule(str(op))
    return packet


class Tracer(PlainRun):
    """Raises NoRule for a reference that cannot be followed, and Undecided for such a call."""

    splits_norms = True

    def __init__(self, model: ErrorModel, routing: Routing | None = None) -> None:
        super().__init__()
        self.model = model
        self.shadows = Shadows(model)
        self.facts = Facts(Ties(model, self.shadows), routing=routing)
        self.written: set[int] = set()  # storages
        self._taken_apart: list[Any] = []

    def on_list(self, tensor: Any) -> None:
        super().on_list(tensor)
        with _disable_current_modes():
            escape(self.shadows, self.facts, tensor)

    def on_factors(self, tensors: list[Any]) -> None:
        self.facts.factors.update(one.untyped_storage() for one in tensors)

    def _perform(self, op: Any, schema: Schema, args: Any, kwargs: Any) -> Any:
        if is_composite(op):
            with self:
                return op._op_dk(COMPOSITE, *args, **kwargs)
        if schema.written and "batch_norm" not in schema.name:
            return self._update(op, schema, args, kwargs)
        # The decomposition updates a batch norm's statistics, so PyTorch's kernel gets copies.
        running = [schema.positions[name] for name in _RUNNING if name in schema.positions]
        own = [map_tensors(torch.clone, x) if at in running else x for at, x in enumerate(args)]
        result = super()._perform(op, schema, own if running else args, kwargs)
        step = Step(op, schema, args, kwargs, result, self.model, self.shadows, self.facts)
        if schema.name in _KEEP_FP8 and any(map(self.facts.is_fp8, tensors_in(args))):
            self.facts.scaled_fp8.add(result.untyped_storage())
        if schema.name == "_to_copy" and args[0].is_floating_point():
            self.facts.quantises |= result.itemsize == 1 and result.dtype != torch.bool
        self.facts.quantises |= schema.name == "round"
        if (estimates := self._estimates(step)) is not None:
            self._keep(step, estimates)
        self.facts.ties.note(schema.name, args, tensors_in(args), tensors_in(result))
        if self.model.may_skip_nan and schema.name in _EXTREMES:
            values = step.first_result
            if (is_nan := values.isnan()).any():
                self.shadows.write(values, self.model.void(self.shadows.held(values), is_nan))
        return result

    def _keep(self, step: Step, estimates: Any) -> None:
        result = step.result
        several = isinstance(result, tuple | list)
        is_narrowed = step.schema.name == "_to_copy" and step.args[0].dtype in NARROW
        for tensor, estimate in zip(
            result if several else [result], estimates if several else [estimates], strict=True
        ):
            if tensor is not None and estimate is not None and tensor.numel() > 0:
                self._adopt(tensor, estimate)
                self.shadows.attach(tensor, estimate, is_narrowed and tensor.dtype not in NARROW)
        if step.factor_error is not None and not several:
            self.shadows.note_factor_error(result, step.factor_error)

    def _estimates(self, step: Step) -> Any:
        name = step.schema.name
        operands = tensors_in([*step.args, *step.kwargs.values()])
        tensors = [*operands, *tensors_in(step.result)]
        if not any(map(_is_inexact, tensors)) and not any(map(self.shadows.has, operands)):
            if not any(part in name for part in _NOT_UNIQUE):
                return None
        elif name not in _COPIES and not any(part in name for part in ("empty", "new_zeros")):
            self.facts.only_moves = False
            self.facts.mixes |= not step.schema.is_pointwise and bool(operands)
        is_complex = any(one.is_complex() for one in tensors)
        rule = RULES.get(name)
        if is_complex and name not in _COPIES and not any(part in name for part in _MAKERS):
            rule = None
        estimates = NotImplemented if rule is None else rule(step)
        return self._take_apart(step, is_complex) if estimates is NotImplemented else estimates

    def _take_apart(self, step: Step, is_complex: bool) -> Any:
        formula = formula_of(step.op, is_complex)
        key = step.op, [one.dtype for one in tensors_in(step.args)], step.kwargs.keys()
        if formula is None or key in self._taken_apart:
            outermost = self._taken_apart[0][0] if self._taken_apart else step.op
            raise NoRule(f"{outermost}{' on complex values' * is_complex}")
        self._taken_apart.append(key)
        try:
            with self:
                parts = formula(*step.args, **step.kwargs)
                if parts is NotImplemented:
                    raise NoRule(str(step.op))
                several = isinstance(step.result, tuple | list)
                pairs = zip(step.result, parts, strict=True) if several else [(step.result, parts)]
                alike = [self._like(tensor, part) for tensor, part in pairs]
        finally:
            self._taken_apart.pop()
        estimates = [None if part is None else self.shadows.held(part) for part in alike]
        return estimates if several else estimates[0]

    @staticmethod
    def _like(tensor: Any, part: Any) -> Any:
        """Decompositions differ from kernels in the results that only a backward reads."""
        if not isinstance(tensor, torch.Tensor) or part is None or part.numel() != tensor.numel():
            return None
        return part.to(tensor.dtype).reshape(tensor.shape)

    def _adopt(self, tensor: Any, estimate: Estimate) -> None:
        """Later ops must branch and index as the true values do."""
        if len(estimate) > 1 and not _is_inexact(tensor):
            tensor.copy_(estimate[0].nan_to_num(0))

    def _update(self, op: Any, schema: Schema, args: Any, kwargs: Any) -> Any:
        """An in-place or `out` call: its functional form, and then a copy."""
        in_place = schema.positions[schema.written[0]] == 0
        targets = [args[0]] if in_place else [kwargs[name] for name in schema.written]
        if schema.name == "copy":
            sources = [args[1]]
        else:
            keywords = {key: value for key, value in kwargs.items() if key not in schema.written}
            with self:
                sources = tensors_in(_functional_form(op)(*args, **keywords))
        for target, source in zip(targets, sources, strict=True):
            if not in_place and target.shape != source.shape:
                target.resize_(source.shape)
            self._copy(target, source, is_whole=schema.name != "copy")
        return targets[0] if len(targets) == 1 else tuple(targets)

    def _copy(self, target: Any, source: Any, is_whole: bool) -> None:
        op = torch.ops.aten.copy_.default
        schema, shadows = schema_of(op), self.shadows
        if is_whole and target.shape != source.shape:
            raise ValueError(f"a result of shape {list(source.shape)} does not fit in place")
        estimate = None
        if shadows.has(source) or shadows.has(target) or source.dtype != target.dtype:
            step = Step(op, schema, (target, source), {}, target, self.model, shadows, self.facts)
            estimate = RULES["copy"](step)
        if self.facts.is_fp8(source):
            self.facts.scaled_fp8.add(target.untyped_storage())
        self.facts.ties.note_copy(target, source)
        if is_whole:
            self.facts.chains[target.untyped_storage()] = self.facts.chain_of(source)
        self.read.add(source.untyped_storage()._cdata)
        run_natively(op, schema, (target, source), {})
        if estimate is not None and target.numel() > 0:
            if not _is_inexact(target):
                target.copy_(estimate[0].nan_to_num(0))
            shadows.write(target, estimate)
        if not in_backward():
            self.written.add(target.untyped_storage()._cdata)
