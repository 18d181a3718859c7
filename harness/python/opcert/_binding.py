"""Fits a call's arguments to a function's signature.

Tensors go by position and attributes by keyword, as PyTorch's own functions take them. A function
that names its parameters otherwise gets more of them by position.
"""

import difflib
import inspect
from collections.abc import Collection, Iterator
from dataclasses import dataclass, field, replace
from itertools import compress, product
from typing import Any

from ._native import Form, SetupError, encode
from ._ops import Function, Op, Param, resolve
from ._signatures import signature_of

_AXIS_NAMES = {"axis", "axes", "dim", "dims"}


class Unsupported(Exception):
    """The function takes some calls of its op, but has no parameters for this one."""


@dataclass(frozen=True)
class Binding:
    positional: tuple[str, ...]
    defaults: dict[str, Any]  # for what the case leaves out and the function cannot do without
    spelling: bytes = b""  # how the call is written, for its script, unless that is as usual


@dataclass
class Kernel:
    """One form of one op."""

    op: Op
    form: Form
    function: Function
    name: str  # as a script would call it: a function of the file, or a path in torch
    out_first: bool = False  # called as a method of `out` is
    keywords: dict[str, Any] = field(default_factory=dict)
    _bindings: dict[tuple[str, ...], Binding | str] = field(default_factory=dict)
    _takes_some_call: bool | None = None

    def place_on(self, device: str) -> None:
        """An op without inputs has to be told its device, if its function takes one."""
        if any(param.is_input for param in self.op.params):
            return
        signature = signature_of(self.function)
        takes_one = signature is not None and "device" in signature.parameters
        if takes_one or self.function is resolve(self.op.torch_path):
            self.keywords = {**self.keywords, "device": device}

    def binding(self, given: tuple[str, ...]) -> Binding:
        """Raises Unsupported if these arguments do not fit, or SetupError if no call's do."""
        binding = self._fit(given)
        if isinstance(binding, Binding):
            return binding
        if self.takes_some_call():
            raise Unsupported(binding)
        raise SetupError(
            f"{binding}. Take PyTorch's arguments; or, for functions that register ATen overloads, "
            "set DISPATCH"
        )

    def takes_some_call(self) -> bool:
        """With the op's required tensors, and any of its other arguments."""
        if self._takes_some_call is None:
            params = self.op.params
            choices = [
                (True,) if one.is_input and one.required else (False, True) for one in params
            ]
            self._takes_some_call = any(
                isinstance(self._fit(tuple(one.name for one in compress(params, chosen))), Binding)
                for chosen in product(*choices)
            )
        return self._takes_some_call

    def takes_plainest_call(self) -> bool:
        required = tuple(param.name for param in self.op.params if param.required)
        return isinstance(self._fit(required), Binding)

    def _fit(self, given: tuple[str, ...]) -> Binding | str:
        if (binding := self._bindings.get(given)) is None:
            binding = self._bind(given)
            usual = binding == next(self._candidates(given)) and not self._is_unusual()
            if isinstance(binding, Binding) and not usual:
                binding = replace(binding, spelling=encode(self._spelled(given, binding)))
            self._bindings[given] = binding
        return binding

    def _is_unusual(self) -> bool:
        if not self.name.startswith("torch."):
            misnamed = self.form == Form.OUT and not self.name.endswith("_out")
            return self.out_first or misnamed or bool(self.keywords)
        usual = self.name == self.op.torch_path or self.name.startswith("torch.Tensor.")
        return bool(self.keywords) or not usual

    def arrange(self, binding: Binding, named: dict[str, Any], outs: list[Any]) -> list[Any]:
        """Returns the positional arguments, and leaves the keywords in `named`."""
        if binding.defaults:
            named.update(binding.defaults)
        arguments = [named.pop(name) for name in binding.positional]
        if self.keywords:
            named.update(self.keywords)
        if self.out_first:
            return outs + arguments
        if outs:
            named["out"] = outs[0] if len(outs) == 1 else tuple(outs)
        return arguments

    def _bind(self, given: tuple[str, ...]) -> Binding | str:
        """Or why there is none."""
        signature = signature_of(self.function)
        candidates = list(self._candidates(given))
        if signature is None:
            # pybind11 gives arguments no names unless it is told to.
            unnamed = "(arg0:" in (getattr(self.function, "__doc__", None) or "")
            return self._with_defaults(given, self.op.params, ()) if unnamed else candidates[0]

        needed = [
            param.name
            for param in self.op.params
            if (own := signature.parameters.get(param.name)) is not None
            and own.default is own.empty
            and (param.is_input or param.default is not None)
        ]
        candidates += self._candidates(given, needed)
        if any(own.kind == own.POSITIONAL_ONLY for own in signature.parameters.values()):
            last = max(
                (at for at, one in enumerate(self.op.params) if one.name in given), default=0
            )
            for count in range(last + 1, len(self.op.params) + 1):
                candidates.append(self._with_defaults(given, self.op.params[:count], needed))
        problems = []
        for binding in candidates:
            problems.append(self._why_not(signature, given, binding))
            if problems[-1] is None:
                return binding
        spelled = self._spelled(given, candidates[0])
        return f"{self.name}{signature} cannot be called as {spelled}: {problems[0]}"

    def _candidates(
        self, given: Collection[str], needed: Collection[str] = ()
    ) -> Iterator[Binding]:
        params = [param for param in self.op.params if not param.keyword_only]
        present = [at for at, param in enumerate(params) if param.name in given]
        usual = max((at + 1 for at in present if params[at].is_input), default=0)
        most = max(present, default=-1) + 1
        for count in [*range(usual, most + 1), *range(usual - 1, 0, -1)]:
            yield self._with_defaults(given, params[:count], needed)

    def _with_defaults(
        self, given: Collection[str], positional: list[Param], needed: Collection[str]
    ) -> Binding:
        defaults = {
            param.name: self.op.attribute(param.name, param.default)
            for param in self.op.params
            if param.name not in given and (param in positional or param.name in needed)
        }
        return Binding(tuple(param.name for param in positional), defaults)

    def _keyword_names(self, given: Collection[str], binding: Binding) -> list[str]:
        names = [name for name in [*given, *binding.defaults] if name not in binding.positional]
        takes_out = self.form == Form.OUT and not self.out_first
        return [*names, *self.keywords, *(["out"] if takes_out else [])]

    def _why_not(
        self, signature: inspect.Signature, given: Collection[str], binding: Binding
    ) -> str | None:
        positional = [*(["out"] if self.out_first else []), *binding.positional]
        try:
            bound = signature.bind(
                *positional, **dict.fromkeys(self._keyword_names(given, binding))
            )
        except TypeError as error:
            return str(error)
        # An attribute must not land in a parameter that means something else, such as a block size.
        attrs = {param.name for param in self.op.params if not param.is_input}
        for own, name in bound.arguments.items():
            if not isinstance(name, str) or name not in attrs or own == name:
                continue
            optional = signature.parameters[own].default is not inspect.Parameter.empty
            if own in attrs or own == "out" or (optional and not _alike(own, name)):
                return f"it has no parameter {name}"
        return None

    def _spelled(self, given: Collection[str], binding: Binding) -> str:
        words = [*(["out"] if self.out_first else []), *binding.positional]
        fixed = {**binding.defaults, **self.keywords}
        for name in self._keyword_names(given, binding):
            words.append(f"{name}={fixed[name]!r}" if name in fixed else f"{name}=...")
        return f"{self.name}({', '.join(words)})"


def _alike(first: str, second: str) -> bool:
    if {first, second} <= _AXIS_NAMES:
        return True
    return difflib.SequenceMatcher(None, first, second).ratio() >= 0.6
