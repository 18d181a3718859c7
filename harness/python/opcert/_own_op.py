"""opcert.Op: a function with its reference and an example, for a backend's file or for a check."""

import warnings
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from ._bridge import Bridge
from ._domain import CATALOGUE_KEYS, parse_domain
from ._frameworks import framework_of
from ._fused import FusedOp, Options, default_device, own_settings, threads_for
from ._fused.reference import returned_tensors
from ._native import Domain, SetupError
from ._ops import Function


class Op:
    """An op that the catalogue lacks. In a backend's file, the variable that holds it is its name.

    The arguments are those of `opcert.check`.
    """

    def __init__(
        self,
        function: Function,
        *,
        reference: Function | None = None,
        holds: Function | None = None,
        inputs: Sequence[Any] | Mapping[str, Any],
        dims: Mapping[str, Any] | None = None,
        constraints: Sequence[str] | None = None,
        dtypes: Iterable[Any] | None = None,
        domain: Mapping[str, Any] | None = None,
        vary_shapes: bool = True,
        grad: bool | None = None,
        framework: str | None = None,
    ) -> None:
        if not callable(function):
            raise SetupError(f"the function to check is a {type(function).__name__}")
        if (reference is None) == (holds is None):
            raise SetupError("give either reference= or holds=")
        self._own_function = function
        self._limits = dict(domain or {})
        self._device: str | None = None
        if arrays := framework_of(function, framework, inputs):
            bridge = Bridge(arrays)
            self._device = bridge.device
            inputs = bridge.tensors(inputs)
            function = bridge.function(function, reference, inputs)
            self._limits.setdefault("layouts", arrays.layouts.name.lower())
        self._function, self._reference, self._inputs = function, reference, inputs
        if dtypes is not None:
            self._limits["dtypes"] = dtypes
        self._vary_shapes, self._grad = vary_shapes, grad
        self._declared = holds, dims, constraints

    def __call__(self, *arguments: Any, **keywords: Any) -> Any:
        return self._own_function(*arguments, **keywords)

    def define(
        self,
        profile: str,
        seed: int,
        shared_domain: Mapping[str, Any] | None = None,
        device: Any = None,
        *,
        isolate: bool = False,
    ) -> tuple[FusedOp, Domain]:
        """Works out from the example what may vary, which may take seconds."""
        for key in CATALOGUE_KEYS:
            if key in self._limits:
                raise SetupError(f"domain: {key} is for the catalogue's ops, not for a reference")
        shared = {k: v for k, v in (shared_domain or {}).items() if k not in CATALOGUE_KEYS}
        limits = {**shared, **self._limits}
        main = parse_domain({"dtypes": limits.pop("dtypes")} if "dtypes" in limits else {}, "check")
        domain = parse_domain(limits, "domain")
        options = Options(
            main.dtypes,
            domain,
            self._vary_shapes,
            self._grad,
            profile,
            seed,
            default_device(),
            isolate,
            *self._declared,
            self._device or device,
        )
        with warnings.catch_warnings(), threads_for(self._inputs), own_settings():
            warnings.simplefilter("ignore")
            fused = FusedOp(self._function, self._reference, self._inputs, options)
        limits.setdefault("max_elements", fused.most_elements)
        return fused, parse_domain(limits, "domain")

    def results(self, tensors: list[Any], attrs: dict[str, Any]) -> list[Any]:
        """For a finding's script: what a call returns, the inputs it updates, and the gradients."""
        fused, _ = self.define("full", 1, device=tensors[0].device)
        attrs = {name: value for name, value in attrs.items() if name != "random_data"}
        results = returned_tensors(fused.kernel.function(*tensors, **attrs))
        count = fused._op.study.returned_count
        updated = [tensors[at] for at in fused._op.reference.updated]
        return [*results[:count], *updated, *results[count:]]
