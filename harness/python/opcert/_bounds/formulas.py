"""Takes apart the ops that have no rule of their own, mostly by PyTorch's decompositions."""

from collections.abc import Callable
from typing import Any

import torch
from torch._decomp import decomposition_table

from .step import schema_of

Function = Callable[..., Any]


def _parts(operand: Any) -> tuple[Any, Any]:
    if isinstance(operand, torch.Tensor) and not operand.is_complex():
        return operand, 0
    return operand.real, operand.imag


def _complex_add(first: Any, second: Any, *, alpha: Any = 1) -> Any:
    (a, b), (c, d) = _parts(first), _parts(second if alpha == 1 else second * alpha)
    return torch.complex(*torch.broadcast_tensors(a + c, torch.as_tensor(b + d)))


def _complex_mul(first: Any, second: Any) -> Any:
    (a, b), (c, d) = _parts(first), _parts(second)
    return torch.complex(a * c - b * d, a * d + b * c)


def _complex_div(first: Any, second: Any) -> Any:
    (a, b), (c, d) = _parts(first), _parts(second)
    size = c * c + d * d
    return torch.complex((a * c + b * d) / size, (b * c - a * d) / size)


def _complex_product(first: Any, second: Any) -> Any:
    (a, b), (c, d) = _parts(first), _parts(second)
    return torch.complex(a @ c - b @ d, a @ d + b @ c)


def _by_part(op: Function) -> Function:
    return lambda z, *args, **kwargs: torch.complex(
        *(op(part, *args, **kwargs) for part in _parts(z))
    )


_COMPLEX: dict[str, Function] = {
    "add": _complex_add,
    "sub": lambda first, second, *, alpha=1: _complex_add(first, second, alpha=-alpha),
    "mul": _complex_mul,
    "div": _complex_div,
    "mm": _complex_product,
    "bmm": _complex_product,
    "abs": lambda z: (z.real.square() + z.imag.square()).sqrt(),
    "sgn": lambda z: z / z.abs().masked_fill(z.abs() == 0, 1),
    "angle": lambda z: torch.atan2(z.imag, z.real),
    "exp": lambda z: torch.polar(z.real.exp(), z.imag),
    "polar": lambda size, angle: torch.complex(size * angle.cos(), size * angle.sin()),
    "complex": lambda *parts: torch.view_as_complex(
        torch.stack(torch.broadcast_tensors(*parts), -1)
    ),
    "_conj_physical": lambda z: torch.complex(z.real, -z.imag),
    **{name: _by_part(getattr(torch, name)) for name in ("neg", "sum", "mean", "cumsum")},
}


def _wide(tensor: Any) -> Any:
    return tensor.to(torch.promote_types(tensor.dtype, torch.float32))


def _distances(first: Any, second: Any, p: float, *_: Any) -> Any:
    return torch.linalg.vector_norm(first[..., :, None, :] - second[..., None, :, :], p, -1)


def _pair_distances(x: Any, p: float = 2) -> Any:
    first, second = torch.triu_indices(len(x), len(x), 1)
    return torch.linalg.vector_norm(x[first] - x[second], p, -1)


def _index_add(x: Any, dim: int, index: Any, source: Any, *, alpha: Any) -> Any:
    return x.index_add(dim, index, source * alpha)


def _mish(x: Any) -> Any:
    wide = _wide(x)
    return (wide * torch.nn.functional.softplus(wide).tanh()).to(x.dtype)


def _shrink_backward(incoming: Any, x: Any, edge: float) -> Any:
    return incoming.masked_fill(x.abs() <= edge, 0)


def _log_softmax_backward(incoming: Any, logs: Any, dim: int, dtype: Any) -> Any:
    wide = _wide(incoming)
    return (wide - _wide(logs).exp() * wide.sum(dim, keepdim=True)).to(dtype)


def _embedding_bag(
    weight: Any,
    indices: Any,
    offsets: Any,
    scale_grad_by_freq: bool = False,
    mode: int = 0,
    sparse: bool = False,
    per_sample_weights: Any = None,
    include_last_offset: bool = False,
    padding_idx: int = -1,
) -> tuple[Any, ...]:
    """Only the first result; the others serve PyTorch's own backward."""
    count = len(offsets) - include_last_offset
    bags = torch.searchsorted(offsets, torch.arange(len(indices)).to(offsets), right=True) - 1
    kept = (indices != padding_idx) & (bags < count)
    rows, bags = weight[indices[kept]], bags[kept]
    if per_sample_weights is not None:
        rows = rows * per_sample_weights[kept, None]
    zeros, places = rows.new_zeros(count, rows.shape[1]), bags[:, None].expand(rows.shape)
    reduce = ("sum", "mean", "amax")[mode]
    return zeros.scatter_reduce(0, places, rows, reduce, include_self=False), None, None, None


def _real_transform(x: Any, dims: list[int], normalization: int, onesided: bool) -> Any:
    """As a product with the transform's matrix, whose bound covers every fast algorithm's."""
    z = x.to(torch.promote_types(x.dtype, torch.complex64))
    for dim in dims:
        size = x.shape[dim]
        kept = size // 2 + 1 if onesided and dim == dims[-1] else size
        turns = torch.outer(torch.arange(size), torch.arange(kept)) % size
        angles = turns.to(z.dtype.to_real()) * (-2 * torch.pi / size)
        matrix = torch.polar(torch.ones_like(angles), angles) * size ** (-normalization / 2)
        z = (z.movedim(dim, -1) @ matrix).movedim(-1, dim)
    return z


# Where PyTorch has no decomposition, or one that ends in its own primitives.
_OWN: dict[str, Function] = {
    "_cdist_forward": _distances,
    "_pdist_forward": _pair_distances,
    "index_add": _index_add,
    "mish": _mish,
    "hardshrink_backward": _shrink_backward,
    "softshrink_backward": _shrink_backward,
    "_log_softmax_backward_data": _log_softmax_backward,
    "_embedding_bag": _embedding_bag,
    "_embedding_bag_forward_only": _embedding_bag,
    "_fft_r2c": _real_transform,
    "frac": lambda x: x - x.trunc(),
    "copysign": lambda x, y: torch.where(torch.signbit(torch.as_tensor(y)), -x.abs(), x.abs()),
    "hypot": lambda x, y: (_wide(x).square() + _wide(y).square()).sqrt().to(x.dtype),
    "round": lambda x, *, decimals: ((_wide(x) * 10.0**decimals).round() / 10.0**decimals).to(
        x.dtype
    ),
}


def formula_of(op: Any, is_complex: bool) -> Function | None:
    name = schema_of(op).name
    if own := (_COMPLEX.get(name) if is_complex else None) or _OWN.get(name):
        return own
    if name.startswith("prims::"):
        return getattr(op, "impl_aten", None)
    decomposition: Function | None = decomposition_table.get(op)
    return decomposition
