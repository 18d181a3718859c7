"""Rules for ops that make, move or cast data. What is only moved stays exact."""

import math
from typing import Any

import torch

from .model import FP8, NARROW, Estimate, Undecided, high, low, radius
from .pointwise import inherit, stepped, truth_of
from .shadows import in_backward
from .step import Step, map_tensors, rule, tensors_in
from .sums import accumulate, scattered_sum

# The arguments that say where data goes.
_SELECTORS = ("index", "indices", "mask", "repeats")

MOVES = (
    *("cat", "stack", "clone", "flip", "roll", "repeat", "tril", "triu", "constant_pad_nd"),
    *("im2col", "diag_embed", "pixel_shuffle", "pixel_unshuffle", "channel_shuffle"),
    *(f"{kind}_pad{rank}d" for kind in ("reflection", "replication") for rank in (1, 2, 3)),
    *(
        f"{kind}{rank}d"
        for kind in ("upsample_nearest", "_upsample_nearest_exact")
        for rank in (1, 2, 3)
    ),
    *(
        f"{view}_{use}"
        for view in ("slice", "select", "diagonal")
        for use in ("scatter", "backward")
    ),
    "lift_fresh_copy",
)
GATHERS = ("index", "_unsafe_index", "gather", "index_select", "embedding", "take")


def _data_names(step: Step) -> list[str]:
    return [
        name for name in step.schema.positions if name not in _SELECTORS and tensors_in(step[name])
    ]


@rule(*MOVES)
def _move(step: Step) -> Any:
    names = _data_names(step)
    data = [tensor for name in names for tensor in tensors_in(step[name])]
    if not any(step.shadows.has(one) or one.dtype != step.dtype for one in data):
        return None
    held = {id(one): cast(step, one, step.dtype) for one in data}

    def layer(at: int) -> Any:
        def pick(tensor: Any) -> Any:
            return held[id(tensor)][at % len(held[id(tensor)])]

        return step.call(**{name: map_tensors(pick, step[name]) for name in names})

    return torch.stack([layer(at) for at in range(max(map(len, held.values())))])


def _doubtful(step: Step) -> dict[int, Estimate]:
    """The estimates of those indices that a right kernel may have otherwise."""
    doubtful = {}
    for tensor in tensors_in([step[name] for name in _SELECTORS]):
        estimate = step.shadows.held(tensor) if step.shadows.has(tensor) else None
        if estimate is not None and not torch.equal(estimate[1], estimate[2]):
            if tensor.dtype == torch.bool or estimate[1].isnan().any():
                raise Undecided("the reference indexes by values that rounding may change")
            doubtful[id(tensor)] = estimate
    return doubtful


def _or_exact(step: Step, estimate: Estimate | None) -> Estimate:
    return step.result.double()[None] if estimate is None else estimate


@rule(*GATHERS)
def _gather(step: Step) -> Any:
    result, doubtful = _move(step), _doubtful(step)
    if not doubtful:
        return result
    (name,) = _data_names(step)
    places = torch.arange(step[name].numel()).view(step[name].shape)

    def sources(layer: int) -> Any:
        def pick(index: Any) -> Any:
            return doubtful[id(index)][layer].long() if id(index) in doubtful else index

        given = [one for one in _SELECTORS if step[one] is not None]
        return step.call(**{name: places}, **{one: map_tensors(pick, step[one]) for one in given})

    return step.model.void(_or_exact(step, result), sources(1) != sources(2))


def _reached(step: Step, estimate: Estimate, dim: int) -> Any:
    """The places along `dim` that lie between the ends of a doubtful index."""
    shape = list(step.result.shape)
    shape[dim] += 1
    doubt = (estimate[1] != estimate[2]).double()
    edges = torch.zeros(shape, dtype=torch.float64).scatter_add_(dim, estimate[1].long(), doubt)
    edges.scatter_add_(dim, estimate[2].long() + 1, -doubt)
    return edges.cumsum(dim).narrow(dim, 0, shape[dim] - 1) > 0


def _settle_scatter(step: Step, result: Estimate | None, clashes: Any = None) -> Any:
    """Voids what a doubtful index may reach, and where several values are written to one place."""
    doubtful = _doubtful(step)
    if doubtful and step.schema.name.startswith("scatter") and step.result.dim() > 0:
        lost = _reached(step, doubtful[id(step["index"])], step["dim"] % step.result.dim())
    else:
        lost = torch.full(step.result.shape, bool(doubtful))
        step.facts.is_lost |= bool(doubtful)
    if clashes is not None:
        step.facts.scatters = True
        lost |= clashes > 1
    return step.model.void(_or_exact(step, result), lost) if lost.any() else result


def _zeros(step: Step) -> Any:
    return torch.zeros(step.result.shape, dtype=torch.float64)


def _ones(tensor: Any) -> Any:
    return torch.ones(tensor.shape, dtype=torch.float64)


@rule("index_put", "_index_put_impl", "_unsafe_index_put")
def _index_put(step: Step) -> Any:
    if step["accumulate"]:
        return _settle_scatter(step, scattered_sum(step, "self", "values"))
    counts = step.call(self=_zeros(step), values=_ones(step["values"]), accumulate=True)
    return _settle_scatter(step, _move(step), counts if step["values"].numel() > 1 else None)


@rule("index_copy")
def _index_copy(step: Step) -> Any:
    counts = _zeros(step).index_add_(step["dim"], step["index"], _ones(step["source"]))
    return _settle_scatter(step, _move(step), counts)


@rule("scatter", "index_fill", "masked_scatter")
def _scatter(step: Step) -> Any:
    if step["reduce"] is not None:
        return NotImplemented
    if step["src"] is None:
        return _settle_scatter(step, _move(step))
    counts = _zeros(step).scatter_add_(step["dim"], step["index"].long(), _ones(step["src"]))
    return _settle_scatter(step, _move(step), counts)


@rule("scatter_add", "index_add")
def _scatter_add(step: Step) -> Any:
    if step["alpha"] not in (None, 1):
        return NotImplemented
    source = "src" if step["src"] is not None else "source"
    return _settle_scatter(step, scattered_sum(step, "self", source))


@rule("scatter_reduce", "index_reduce")
def _scatter_reduce(step: Step) -> Any:
    if step["reduce"] in ("amax", "amin"):
        return _settle_scatter(step, _move(step))
    if step["reduce"] == "prod":
        return NotImplemented
    source = "src" if step["src"] is not None else "source"
    ones = {"self": _ones(step["self"]), source: _ones(step[source])}
    name = "scatter_add" if source == "src" else "index_add"
    counts = getattr(ones["self"], name)(step["dim"], step["index"], ones[source])
    return _settle_scatter(step, scattered_sum(step, "self", source, counts))


@rule("embedding_dense_backward")
def _embedding_backward(step: Step) -> Any:
    return _settle_scatter(step, scattered_sum(step, None, "grad_output"))


@rule(
    *(
        f"{name}_backward"
        for name in (
            "max_pool2d_with_indices",
            "max_pool3d_with_indices",
            "adaptive_max_pool2d",
            "adaptive_max_pool3d",
        )
    )
)
def _max_pool_backward(step: Step) -> Estimate:
    rank = int(step.schema.name.partition("pool")[2][0])
    index, incoming = step.shadows.held(step["indices"]).flatten(-rank), step.read(step.args[0])
    zeros = _zeros(step).flatten(-rank)

    def add_up(layer: Any) -> Any:
        return zeros.scatter_add(-1, index[0].long(), layer.flatten(-rank)).view(step.result.shape)

    terms = add_up(torch.ones_like(incoming[0])).sub_(1).clamp_(min=0)
    result = accumulate(step, add_up, [incoming], terms, step.atomic_unit)
    if len(index) == 1:
        return result
    # Where two values nearly tie, either may get the gradient.
    sizes = incoming[:3].abs().amax(0).flatten(-rank) * (index[1] != index[2])
    edges = torch.nn.functional.pad(zeros, (0, 1)).scatter_add_(-1, index[1].long(), sizes)
    edges.scatter_add_(-1, index[2].long() + 1, -sizes)
    return step.model.widen(result, edges.cumsum(-1)[..., :-1].abs().reshape(1, *step.result.shape))


@rule("nonzero", "masked_select", "_unique2", "unique_dim", "unique_consecutive", "bincount")
@rule("repeat_interleave", "isin", "equal", "histc", "mode")
def _by_exact_values(step: Step) -> Any:
    """Their shapes or their results jump with their operands, so those must be certain."""
    name = step.schema.name
    if name == "bincount" and step["weights"] is not None:
        return NotImplemented
    for tensor in tensors_in(step.args[name == "masked_select" :]):
        estimate = step.shadows.held(tensor)
        estimate = truth_of(step, estimate) if name == "nonzero" else estimate
        if len(estimate) > 1 and not torch.equal(estimate[1], estimate[2]):
            raise Undecided(f"the reference calls {name} on values that rounding may change")
    return _move(step) if name == "masked_select" else None


@rule("searchsorted", "bucketize")
def _bucket(step: Step) -> Any:
    x = step["self"]
    edges = "boundaries" if step.schema.name == "bucketize" else "sorted_sequence"
    if not isinstance(x, torch.Tensor) or not any(map(step.shadows.has, (x, step[edges]))):
        return _by_exact_values(step)
    values, places = step.read(x), step.read(step[edges])
    if len(places) > 1 and places.numel() > 0:
        if not radius(places).isfinite().all():
            return _by_exact_values(step)
        # An edge that errs acts as a value that errs the other way.
        values = step.model.widen(values, radius(places).amax().expand(values.shape))

    def buckets(layers: Any) -> Any:
        wide = {edges: places[0].contiguous()}
        return torch.stack([step.call(self=layer.contiguous(), **wide) for layer in layers])

    return stepped(step, buckets, [values])


def cast(step: Step, source: Any, dtype: Any) -> Estimate:
    """The estimate of `source` in another dtype, or in its own."""
    model, shadows = step.model, step.shadows
    if source.dtype == dtype:
        return shadows.held(source)
    if dtype in NARROW and source.dtype not in NARROW:
        if not in_backward():
            shadows.note_stored(source, dtype)
        return shadows.held(source)
    is_step = dtype.itemsize == 1 or not (dtype.is_floating_point or dtype.is_complex)
    estimate = step.facts.ties.read(source) if is_step else shadows.read(source)
    if dtype.is_complex:
        return estimate.to(torch.complex128)
    estimate = estimate.real
    if dtype == torch.bool:
        return truth_of(step, estimate)
    if not dtype.is_floating_point:
        limits = torch.iinfo(dtype)
        whole = stepped(step, torch.trunc, [estimate])
        outside = ~((low(whole) >= limits.min) & (high(whole) <= limits.max))
        return model.void(whole, outside)
    if dtype.itemsize == 1:
        # Past its range, a cast to fp8 may saturate or not.
        outside = estimate[:3].abs().amax(0) > torch.finfo(dtype).max * 1.03
        return model.void(stepped(step, lambda x: x.to(dtype), [estimate]), outside)
    if dtype == torch.float32 and source.dtype.itemsize >= 4:
        return inherit(step, model.narrowed(estimate, dtype), [estimate])
    return estimate


@rule("_to_copy")
def _to_copy(step: Step) -> Any:
    source = step.args[0]
    widens = source.dtype in (*NARROW, *FP8, step.dtype) and step.dtype.is_floating_point
    if widens and step.dtype not in NARROW and not step.shadows.has(source):
        return None
    step.factor_error = step.shadows.factor_error(source)
    return cast(step, source, step.dtype)


@rule("copy")
def _copy(step: Step) -> Estimate:
    estimate = cast(step, step.args[1], step.dtype)
    extra = estimate.dim() - 1 - step.result.dim()
    return estimate[(slice(None), *([0] * extra if extra > 0 else [None] * -extra))]


@rule("zeros", "zeros_like", "new_zeros", "ones", "ones_like", "new_ones", "eye", "zero")
@rule("tril_indices", "triu_indices", "_efficientzerotensor", "_assert_async")
def _exact(step: Step) -> None:
    return None


@rule("full", "full_like", "new_full", "scalar_tensor", "fill")
def _fill(step: Step) -> Any:
    given = step.args[-1]
    if isinstance(given, torch.Tensor):
        estimate = cast(step, given, step.dtype)
    elif isinstance(given, float) and step.dtype.is_floating_point:
        estimate = step.number(given)
    else:
        return None
    return estimate.view(-1, *[1] * step.result.dim())


@rule("empty", "empty_like", "new_empty", "empty_strided", "new_empty_strided", "empty_permuted")
def _empty(step: Step) -> Estimate:
    unset = torch.zeros(1, *[1] * step.result.dim(), dtype=torch.float64)
    unset = step.model.void(unset, unset[0] == 0)
    return torch.complex(unset, unset) if step.dtype.is_complex else unset


@rule("arange", "linspace")
def _range(step: Step) -> Any:
    if not step.dtype.is_floating_point or step.result.numel() == 0:
        return None
    exact = step.op(*step.args, **{**step.kwargs, "dtype": torch.float64})[None]
    if torch.equal(exact, exact.round()):
        return exact
    return step.model.widen(exact, exact.abs().amax().expand(exact.shape) * (3 * step.unit))


@rule("_local_scalar_dense")
def _item(step: Step) -> None:
    escape(step.shadows, step.facts, step.args[0])


def escape(shadows: Any, facts: Any, tensor: Any) -> None:
    """A tensor becomes plain numbers, whose errors cannot be followed one by one."""
    if tensor.is_complex() or tensor.numel() == 0:
        return
    estimate = shadows.read(tensor)
    width = (high(estimate) - low(estimate)).masked_fill_(high(estimate) == low(estimate), 0)
    if not tensor.is_floating_point():
        if not (width == 0).all():
            raise Undecided("the reference branches on values that rounding may change")
        return
    relative = (width / estimate[0].abs()).masked_fill_((width == 0) | estimate[0].isnan(), 0)
    error = float(relative.amax()) + 2.0**-23
    if not math.isfinite(error) or error > 0.25:
        raise Undecided("the reference takes a number out of a tensor that rounding may change")
    facts.number_error = max(facts.number_error, error)
