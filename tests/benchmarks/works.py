"""The calls that versus_pytorch.py times, in sets. Each scales with the rows and columns."""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import Any

import torch
from builtin_backend import Attrs
from torch.nn import functional


@dataclass
class Work:
    name: str
    op: str
    inputs: Sequence[torch.Tensor | None]
    pytorch: Callable[[], torch.Tensor | tuple[torch.Tensor, ...]]  # the same work
    attrs: Attrs = field(default_factory=dict)
    exact: bool = True  # else the two may round differently


New = Callable[..., torch.Tensor]  # random values, in the shape given


def along(op: str, x: torch.Tensor, dim: int) -> Work:
    name = f"{op}, {'last' if dim == -1 else 'first'} dim"
    pytorch = partial(getattr(torch, op), x, dim)
    return Work(name, op, [x], pytorch, {"dim": dim}, exact=op in ("argmax", "amax"))


def norm(op: str, x: torch.Tensor, *parameters: torch.Tensor) -> Work:
    row = x.shape[-1:]
    pytorch = partial(getattr(functional, op), x, row, *parameters)
    return Work(op, op, [x, *parameters], pytorch, {"normalized_shape": row}, exact=False)


def pointwise(name: str, op: str, *inputs: torch.Tensor) -> Work:
    function = getattr(torch, op, None) or getattr(functional, op)
    return Work(name, op, list(inputs), partial(function, *inputs), exact=op == "add")


def main_set(rows: int, columns: int, new: New) -> Iterator[Work]:
    """Each has about rows x columns elements in its largest operand."""

    def rounding(name: str, x: torch.Tensor) -> Work:
        return Work(name, "round", [x.mul_(100)], partial(torch.round, x, out=new(*x.shape)))

    yield rounding("round, contiguous", new(rows, columns))
    yield rounding("round, transposed input", new(columns, rows).t())
    yield rounding("round of `x[:, 1:-1]`", new(rows, columns)[:, 1:-1])

    images = new(64, 64, max(1, rows // 64), math.ceil(columns / 64))
    last = images.contiguous(memory_format=torch.channels_last)
    yield Work("copy NCHW to NHWC", "copy", [images], partial(last.copy_, images))

    edge = int((rows * columns) ** (1 / 3) - 1) | 1
    for name, x in (("both dims", new(rows, columns)), (f"{edge}³", new(edge, edge, edge))):
        yield Work(f"fft_ifftshift, {name}", "fft_ifftshift", [x], partial(torch.fft.ifftshift, x))

    quarter = math.ceil(columns / 4)
    parts = [new(rows, quarter) for _ in range(4)]
    turned = [new(quarter, rows).t() for _ in range(4)]
    yield Work("hstack of 4, contiguous", "hstack", parts, partial(torch.hstack, parts))
    yield Work("hstack of 4, transposed", "hstack", turned, partial(torch.hstack, turned))
    for name, dim in (("dim 0", 0), ("last dim", -1)):
        stack = partial(torch.stack, parts, dim)
        yield Work(f"stack of 4, {name}", "stack", parts, stack, {"dim": dim})

    x = new(rows, columns)
    yield pointwise("add, `x + y.t()`", "add", x, new(columns, rows).t())
    yield pointwise("add, a row broadcast", "add", x, new(columns))
    yield from (along("sum", x, -1), along("sum", x, 0), along("argmax", x, -1))
    for op in ("softmax", "cumsum"):
        yield from (along(op, x, -1), along(op, x, 0))
    yield norm("layer_norm", x, new(columns), new(columns))


def relatives(rows: int, columns: int, new: New) -> Iterator[Work]:
    """Other ops on the same paths."""
    x, y = new(rows, columns), new(rows, columns)
    for op in ("relu", "exp", "silu", "gelu", "sin"):
        yield pointwise(op, op, x)
    for op in ("mul", "maximum"):
        yield pointwise(op, op, x, y)
    yield pointwise("div, a row broadcast", "div", x, new(columns).abs() + 1)
    yield pointwise("addcmul", "addcmul", x, y, new(rows, columns))
    yield pointwise("where", "where", x > 0, x, y)
    yield from (along(op, x, dim) for op in ("amax", "var") for dim in (-1, 0))
    yield from (along("argmax", x, 0), along("logsumexp", x, -1), along("log_softmax", x, -1))
    yield along("cumprod", x.sign() + (x == 0), -1)
    yield norm("rms_norm", x, new(columns))


def named(name: str, *inputs: torch.Tensor | None, exact: bool = False, **attrs: Any) -> Work:
    """A call of the op that starts the name, which takes its attributes by keyword."""
    op = name.split(",", maxsplit=1)[0]
    function = getattr(functional, op, None) or getattr(torch, op)
    return Work(name, op, inputs, partial(function, *inputs, **attrs), attrs, exact)


def indexed(name: str, x: torch.Tensor, dim: int, *rest: torch.Tensor, **attrs: Any) -> Work:
    """The same for an op that takes `dim` after its first input."""
    op = name.split(",", maxsplit=1)[0]
    pytorch = partial(getattr(torch, op), x, dim, *rest, **attrs)
    return Work(name, op, [x, *rest], pytorch, {"dim": dim, **attrs}, exact=len(rest) == 1)


def order_and_movement(rows: int, columns: int, new: New) -> Iterator[Work]:
    """Sorts take a quarter of rows x columns, since their indices are large."""
    x = new(rows // 2, columns // 2)
    yield named("sort", x)
    yield named("sort, rows of 100", new(x.numel() // 100, 100))
    yield named("sort, one row", x.flatten())
    yield named("argsort", x, exact=True, stable=True)
    long = new(rows // 32, columns * 8)
    yield named("sort, long rows", long)
    yield named("topk, 50 of long rows", long, k=50)
    yield named("topk, 50 of one row", x.flatten(), k=50)
    yield named("topk, 8 of 256", new(x.numel() // 256, 256), k=8)
    x = new(rows, columns)
    yield named("tril", x, exact=True)
    images = new(64, 64, rows // 64, math.ceil(columns / 64))
    for mode in ("constant", "reflect"):
        yield named(f"pad, {mode}", images, exact=True, pad=[1, 1, 1, 1], mode=mode)
    yield from (pointwise(op, op, x) for op in ("silu", "gelu", "sin"))


def indexing(rows: int, columns: int, new: New) -> Iterator[Work]:
    """Ops with an index for each element take a quarter of rows x columns."""
    x, y = new(rows // 2, columns // 2), new(rows // 2, columns // 2)

    def below(limit: int, *shape: int) -> torch.Tensor:
        return torch.randint(limit, shape, device=x.device)

    index = below(x.shape[1], *x.shape)
    yield indexed("gather", x, 1, index)
    yield indexed("gather, first dim", x, 0, below(len(x), *x.shape))
    yield indexed("scatter", x, 1, y.argsort(), y)
    yield indexed("scatter_add", x, 1, index, y)
    for how in ("amax", "mean"):
        yield indexed(f"scatter_reduce, {how}", x, 1, index, y, reduce=how)
    pair = [below(extent, x.numel() // 4) for extent in x.shape]
    yield Work("index, elements", "index", [x, *pair], partial(torch.ops.aten.index, x, pair))

    table, source = new(rows * 4, columns // 2), new(rows * 2, columns // 2)
    chosen = below(len(table), len(source))
    yield named("embedding", chosen, table, exact=True)
    yield named("embedding_bag", below(len(table), rows // 2, 16), table)
    yield Work("index, rows", "index", [table, chosen], partial(table.__getitem__, chosen))
    x, chosen = new(*source.shape), below(len(source), len(source))
    yield indexed("index_add", x, 0, chosen, source)
    for name, index, adds in (("rows", chosen.argsort(), False), ("accumulate", chosen, True)):
        put = partial(torch.index_put, x, (index,), source, adds)
        attrs = {"accumulate": adds}
        yield Work(f"index_put, {name}", "index_put", [x, index, source], put, attrs, not adds)
    yield named("masked_scatter", x, x > 0, source, exact=True)
    yield named("nonzero", (x - 1.3).relu(), exact=True)


def layers(rows: int, columns: int, new: New) -> Iterator[Work]:
    """Each has about rows x columns elements in its largest operand."""
    x = new(64, 64, rows // 64, math.ceil(columns / 64))
    small = x[:, :, ::2, ::2].contiguous()
    parameters = [new(64).abs() + 1 for _ in range(4)]
    for suffix, layout in (("", torch.contiguous_format), (", NHWC", torch.channels_last)):
        x, small = x.contiguous(memory_format=layout), small.contiguous(memory_format=layout)
        yield named(f"max_pool2d{suffix}", x, exact=True, kernel_size=3, stride=2, padding=1)
        yield named(f"avg_pool2d{suffix}", x, kernel_size=2)
        yield named(f"adaptive_avg_pool2d, to 1{suffix}", x, output_size=1)
        yield named(f"batch_norm, training{suffix}", x, *parameters, training=True)
        yield named(f"batch_norm{suffix}", x, *parameters)
        norm = partial(functional.group_norm, x, 32, *parameters[:2])
        inputs = [x, *parameters[:2]]
        yield Work(f"group_norm{suffix}", "group_norm", inputs, norm, {"num_groups": 32}, False)
        yield named(f"instance_norm{suffix}", x, None, None, *parameters[:2])
        for mode in ("nearest", "bilinear"):
            yield named(f"interpolate, {mode}{suffix}", small, scale_factor=2.0, mode=mode)
    x, small = x.contiguous(), small.contiguous()
    yield named("adaptive_avg_pool2d, to 7", x, output_size=7)
    yield named("max_pool3d", x.view(8, 8, *x.shape[1:]), exact=True, kernel_size=2)
    yield named("interpolate, bicubic", small, scale_factor=2.0, mode="bicubic")
    turn = x.new_tensor([[0.9, 0.1, 0], [-0.1, 0.9, 0]]).expand(len(x), 2, 3)
    grid = functional.affine_grid(turn, list(x.shape), align_corners=False)
    yield named("grid_sample", x.cumsum(2).cumsum(3), grid, align_corners=False)

    x = new(rows, columns)
    yield named("batch_norm, a matrix", x, None, None, training=True)
    target = torch.randint(columns, (rows,), device=x.device)
    yield named("cross_entropy", x, target)
    yield named("cross_entropy, smoothed", x, target, label_smoothing=0.1)
    yield named("cross_entropy, probabilities", x, x.softmax(1), reduction="none")
    yield named("nll_loss", x.abs(), target)
    for reduction in ("mean", "none"):
        yield named(f"mse_loss, {reduction}", x, new(rows, columns), reduction=reduction)
    yield named("glu", new(rows, columns // 2 * 2))


SETS = {
    "main": main_set,
    "relatives": relatives,
    "order": order_and_movement,
    "indexing": indexing,
    "layers": layers,
}
