"""Checks the built-in kernels against PyTorch and times both, for docs/results/speed.md.

Exits with 1 if a result differs, or if a row on a GPU is more than 3% behind PyTorch.
"""

import argparse
import math
import statistics
import sys
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from functools import partial

import torch
from builtin_backend import Attrs, Backend
from torch.nn import functional

CALLS_PER_SAMPLE = 10
LEAST_RATIO = 0.97
HEAD_START_CYCLES = 1_000_000  # about half a millisecond
DTYPES = {"f32": torch.float32, "f16": torch.float16}


@dataclass
class Work:
    name: str
    op: str
    inputs: list[torch.Tensor]
    pytorch: Callable[[], torch.Tensor]  # the same work; its result gives ours its layout
    attrs: Attrs = field(default_factory=dict)
    exact: bool = True  # else the two may round differently


@dataclass
class Rates:
    """In GB/s."""

    ours: float
    pytorch: float
    path: str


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


SETS = {"main": main_set, "relatives": relatives}


def sample(run: Callable[[], object], device: str) -> float:
    """Seconds for one call, out of several that are queued back to back."""
    run()
    if device != "cuda":
        begin = time.perf_counter()
        run()
        return time.perf_counter() - begin
    start, end = (torch.cuda.Event(enable_timing=True) for _ in range(2))
    # The device waits until all calls are queued, or small ones would measure Python.
    torch.cuda._sleep(HEAD_START_CYCLES)
    start.record()
    for _ in range(CALLS_PER_SAMPLE):
        run()
    end.record()
    end.synchronize()
    return float(start.elapsed_time(end)) / 1e3 / CALLS_PER_SAMPLE


def rate(run: Callable[[], object], operands: list[torch.Tensor], samples: int) -> float:
    """GB/s, counting one read or write for each element of the operands."""
    seconds = statistics.median(sample(run, operands[0].device.type) for _ in range(samples))
    return float(sum(x.numel() * x.element_size() for x in operands) / seconds / 1e9)


def agrees(ours: torch.Tensor, theirs: torch.Tensor, exact: bool) -> bool:
    """Only a guard against timing the wrong work: `opcert run` is what judges accuracy."""
    if exact:
        return bool(torch.equal(ours, theirs) and torch.equal(ours.signbit(), theirs.signbit()))
    return bool((ours - theirs).abs().max() <= 0.05 * theirs.abs().max())


def measure(backend: Backend, work: Work, samples: int) -> Rates:
    expected = work.pytorch()
    out = torch.full_like(expected, float("nan") if expected.is_floating_point() else -1)
    ours = backend.bind(work.op, work.inputs, out, work.attrs)
    path = ours()[0]
    if not agrees(out, expected, work.exact):
        sys.exit(f"{work.name}, {out.dtype}: the result differs from PyTorch's")
    operands = [*work.inputs, out]
    return Rates(rate(ours, operands, samples), rate(work.pytorch, operands, samples), path)


def print_table(backend: Backend, args: argparse.Namespace, rows: int, columns: int) -> bool:
    """Returns whether every row keeps up with PyTorch."""
    copy_rates: dict[str, float] = {}
    table: dict[str, dict[str, Rates]] = {}
    for name, dtype in DTYPES.items():
        new = partial(torch.randn, dtype=dtype, device=args.device)
        pair = [new(rows, columns), new(rows, columns)]
        copy_rates[name] = rate(partial(pair[0].copy_, pair[1]), pair, args.samples)
        for work in SETS[args.set](rows, columns, new):
            table.setdefault(work.name, {})[name] = measure(backend, work, args.samples)

    copy_rate = max(copy_rates.values())
    print(f"\n{rows} x {columns}; a copy runs at {copy_rate:,.0f} GB/s.\n")
    print("| Work |", *(f"{name} | Of the copy | PyTorch | Ratio |" for name in DTYPES), "Path |")
    print("|---|" + "--:|" * 4 * len(DTYPES) + "---|")
    for name, row in table.items():
        cells = (
            f"{r.ours:,.0f} | {r.ours / copy_rate:.0%} | {r.pytorch:,.0f} "
            f"| {r.ours / r.pytorch:.2f} |"
            for r in row.values()
        )
        paths = ", ".join(sorted({f"`{r.path}`" for r in row.values()}))
        print(f"| {name} |", *cells, f"{paths} |", flush=True)
    return all(r.ours >= LEAST_RATIO * r.pytorch for row in table.values() for r in row.values())


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("library", help="the path of libopcert_builtin.so")
    parser.add_argument("--device", choices=("cuda", "cpu"), default="cuda")
    parser.add_argument(
        "--shape", type=int, nargs=2, action="append", help="a table for each; 8192 8192 if none"
    )
    parser.add_argument("--set", choices=SETS, default="main")
    parser.add_argument("--samples", type=int, default=15)
    args = parser.parse_args()
    backend = Backend(args.library, args.device)

    device = torch.cuda.get_device_name() if args.device == "cuda" else "The host runtime"
    print(f"{device}, PyTorch {torch.__version__}; rates are in GB/s.")
    kept_up = [print_table(backend, args, *shape) for shape in args.shape or [(8192, 8192)]]
    return int(not all(kept_up) and args.device == "cuda")


if __name__ == "__main__":
    sys.exit(main())
