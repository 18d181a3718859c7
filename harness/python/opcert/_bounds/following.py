"""Follows a call to its limits, by way of `Routing` if a ranking in doubt stands in the way."""

import contextlib
from collections.abc import Callable, Sequence
from itertools import zip_longest
from typing import Any

from .limits import Limits, limits_of
from .model import ErrorModel, Undecided
from .plain import PlainRun
from .routing import Routing
from .step import Facts
from .tracer import Tracer

# Calls the reference on copies of its inputs while the run is running, and gives the results.
Whole = Callable[[PlainRun], list[Any]]


def followed(whole: Whole, model: ErrorModel, bare: ErrorModel) -> tuple[list[Limits], Facts]:
    """`bare` serves a run of which only the true values count."""
    tracer, found = Tracer(model), None
    try:
        found = traced_limits(whole, tracer)
    except Undecided:
        if not tracer.facts.rankings:
            raise
    if found is None:
        found = _routed(whole, model, bare)
    elif tracer.facts.is_lost and tracer.facts.rankings:
        with contextlib.suppress(Undecided):
            pairs = zip(found, _routed(whole, model, bare), strict=True)
            found = [min(pair, key=lambda one: int(one.unspecified.sum())) for pair in pairs]
    return found, tracer.facts


def traced_limits(whole: Whole, tracer: Tracer) -> list[Limits]:
    return _limits(whole, tracer, whole(tracer))


def _routed(whole: Whole, model: ErrorModel, bare: ErrorModel) -> list[Limits]:
    routing = Routing()
    tracer = Tracer(model, routing)
    results = whole(tracer)
    rerouting = Routing(routing)
    second = Tracer(bare, rerouting)
    unjudged = [
        routing.open_elements(
            rerouting, tracer.shadows.held(result)[0], second.shadows.held(other)[0]
        )
        for result, other in zip(results, whole(second), strict=True)
    ]
    return _limits(whole, tracer, results, unjudged)


def _limits(
    whole: Whole, tracer: Tracer, results: list[Any], unjudged: Sequence[Any] = ()
) -> list[Limits]:
    natives: Sequence[Any] = ()
    if tracer.model.narrow is not None and not tracer.is_as_written:
        # Rounding may have changed a shape that depends on values.
        pairs = zip(whole(PlainRun()), results, strict=True)
        natives = [x.detach().contiguous() if x.shape == y.shape else None for x, y in pairs]
    return [limits_of(tracer, *one) for one in zip_longest(results, natives, unjudged)]
