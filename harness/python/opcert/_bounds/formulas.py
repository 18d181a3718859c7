"""Takes apart the ops that have no rule of their own, mostly by PyTorch's decompositions."""

import contextlib
from collections.abc import Callable
from typing import Any

import torch
from torch._decomp import decomposition_table

from .step import schema_of

Function = Callable[..., Any]

_LARGEST_OF_A_BAG = 2  # a mode of `embedding_bag`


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


def _fourier(z: Any, dim: int, size: int, kept: int, normalization: int, forward: bool) -> Any:
    """As a product with the transform's matrix, whose bound covers every fast algorithm's."""
    z = z.to(torch.promote_types(z.dtype, torch.complex64))
    turns = torch.outer(torch.arange(z.shape[dim]), torch.arange(kept)) % size
    angles = turns.to(z.dtype.to_real()) * ((-2 if forward else 2) * torch.pi / size)
    matrix = torch.polar(torch.ones_like(angles), angles) * size ** (-normalization / 2)
    return (z.movedim(dim, -1) @ matrix).movedim(-1, dim)


def _complex_transform(z: Any, dims: list[int], normalization: int, forward: bool) -> Any:
    for dim in dims:
        z = _fourier(z, dim, z.shape[dim], z.shape[dim], normalization, forward)
    return z


def _real_transform(x: Any, dims: list[int], normalization: int, onesided: bool) -> Any:
    size = x.shape[dims[-1]]
    z = _fourier(x, dims[-1], size, size // 2 + 1 if onesided else size, normalization, True)
    return _complex_transform(z, dims[:-1], normalization, True)


def _inverse_real_transform(z: Any, dims: list[int], normalization: int, size: int) -> Any:
    z = _complex_transform(z, dims[:-1], normalization, False).movedim(dims[-1], -1)
    places = torch.arange(min(size // 2 + 1, z.shape[-1]))
    # Each term stands for its conjugate too, unless it is its own.
    z = z[..., : len(places)] * torch.where(2 * places % size == 0, 1.0, 2.0)
    return _fourier(z, -1, size, size, normalization, False).real.movedim(-1, dims[-1])


def _gradients(formula: Function, incoming: Any, *operands: Any) -> Any:
    """An op's backward, as that of its formula. Rules run below autograd, which is let back in."""
    keys = torch._C.DispatchKey
    with contextlib.ExitStack() as stack:
        for key in (keys.AutogradFunctionality, keys.ADInplaceOrView):
            stack.enter_context(torch._C._SetExcludeDispatchKeyGuard(key, False))
        stack.enter_context(torch.enable_grad())
        leaves = [one.detach().requires_grad_() for one in operands]
        found = torch.autograd.grad(formula(*leaves), leaves, incoming, materialize_grads=True)
    return found if len(found) > 1 else found[0]


def _distances_backward(incoming: Any, first: Any, second: Any, p: float, _: Any) -> Any:
    return _gradients(lambda x: _distances(x, second.detach(), p), incoming, first)


def _pair_distances_backward(incoming: Any, x: Any, p: float, _: Any) -> Any:
    return _gradients(lambda own: _pair_distances(own, p), incoming, x)


def _grid_sample_backward(incoming: Any, x: Any, grid: Any, *options: Any) -> Any:
    formula = decomposition_table[torch.ops.aten.grid_sampler_2d.default]
    return _gradients(lambda *own: formula(*own, *options[:3]), incoming, x, grid)


def _bicubic_backward(incoming: Any, size: list[int], shape: list[int], *options: Any) -> Any:
    formula = decomposition_table[torch.ops.aten.upsample_bicubic2d.default]
    return _gradients(lambda x: formula(x, size, *options), incoming, incoming.new_zeros(shape))


def _embedding_bag_backward(
    incoming: Any, indices: Any, offsets: Any, _: Any, __: Any, ___: Any, count: int, *options: Any
) -> Any:
    by_frequency, mode, is_sparse, weights, padding = (*options, -1)[:5]
    if by_frequency or is_sparse or mode == _LARGEST_OF_A_BAG:
        return NotImplemented
    bags = (indices, offsets, False, mode, False, weights, len(offsets) > len(incoming), padding)
    zeros = incoming.new_zeros(count, incoming.shape[1])
    return _gradients(lambda table: _embedding_bag(table, *bags)[0], incoming, zeros)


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
    "_embedding_bag_backward": _embedding_bag_backward,
    "_cdist_backward": _distances_backward,
    "_pdist_backward": _pair_distances_backward,
    "grid_sampler_2d_backward": _grid_sample_backward,
    "upsample_bicubic2d_backward": _bicubic_backward,
    "_fft_r2c": _real_transform,
    "_fft_c2c": _complex_transform,
    "_fft_c2r": _inverse_real_transform,
    "logaddexp": lambda x, y: torch.stack(torch.broadcast_tensors(x, y)).logsumexp(0),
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
