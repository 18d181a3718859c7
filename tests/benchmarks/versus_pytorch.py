"""Checks the built-in kernels against PyTorch, times both, and prints the table of docs/speed.md.

Exits with 1 if a result differs, or if a row on a GPU is more than 3% behind PyTorch.
"""

import argparse
import statistics
import sys
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from functools import partial

import torch
from builtin_backend import Attrs, Backend

CALLS_PER_SAMPLE = 10
LEAST_RATIO = 0.97


@dataclass
class Work:
    name: str
    op: str
    inputs: list[torch.Tensor]
    pytorch: Callable[[], torch.Tensor]  # the same work; its result gives ours its layout
    attrs: Attrs = field(default_factory=dict)
    exact: bool = True  # else the two may round differently


def workloads(rows: int, columns: int, dtype: torch.dtype, device: str) -> Iterator[Work]:
    """Each has about rows x columns elements in its largest operand."""

    def new(*shape: int) -> torch.Tensor:
        return torch.randn(shape, dtype=dtype, device=device) * 100

    def rounding(name: str, x: torch.Tensor) -> Work:
        return Work(name, "round", [x], partial(torch.round, x, out=new(*x.shape)))

    yield rounding("round, contiguous", new(rows, columns))
    yield rounding("round, transposed input", new(columns, rows).t())
    yield rounding("round of `x[:, 1:-1]`", new(rows, columns)[:, 1:-1])

    images = new(max(1, round(rows * columns / 2**20)), 64, 128, 128)
    last = images.contiguous(memory_format=torch.channels_last)
    yield Work("copy NCHW to NHWC", "copy", [images], partial(last.copy_, images))

    edge = int((rows * columns) ** (1 / 3) - 1) | 1
    for name, x in (("both dims", new(rows, columns)), (f"{edge}³", new(edge, edge, edge))):
        yield Work(f"fft_ifftshift, {name}", "fft_ifftshift", [x], partial(torch.fft.ifftshift, x))

    parts = [new(rows, columns // 4) for _ in range(4)]
    turned = [new(columns // 4, rows).t() for _ in range(4)]
    yield Work("hstack of 4, contiguous", "hstack", parts, partial(torch.hstack, parts))
    yield Work("hstack of 4, transposed", "hstack", turned, partial(torch.hstack, turned))
    for name, dim in (("dim 0", 0), ("last dim", -1)):
        stack = partial(torch.stack, parts, dim)
        yield Work(f"stack of 4, {name}", "stack", parts, stack, {"dim": dim})

    x = new(rows, columns) / 100
    for op in ("sum", "argmax", "softmax", "cumsum"):
        for name, dim in (("last dim", -1), ("first dim", 0)):
            along = partial(getattr(torch, op), x, dim)
            yield Work(f"{op}, {name}", op, [x], along, {"dim": dim}, exact=op == "argmax")
    weight, bias = new(columns) / 100, new(columns) / 100
    norm = partial(torch.nn.functional.layer_norm, x, [columns], weight, bias)
    shape = {"normalized_shape": [columns]}
    yield Work("layer_norm", "layer_norm", [x, weight, bias], norm, shape, exact=False)


def sample(run: Callable[[], object], device: str) -> float:
    """Seconds for one call, out of several that are queued back to back."""
    run()  # on a GPU, also keeps it busy while the first timed call is queued
    if device != "cuda":
        begin = time.perf_counter()
        run()
        return time.perf_counter() - begin
    start, end = (torch.cuda.Event(enable_timing=True) for _ in range(2))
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


def measure(backend: Backend, work: Work, samples: int) -> tuple[float, float, str]:
    expected = work.pytorch()
    out = torch.full_like(expected, float("nan") if expected.is_floating_point() else -1)
    ours = backend.bind(work.op, work.inputs, out, work.attrs)
    path = ", ".join(ours())
    if not agrees(out, expected, work.exact):
        sys.exit(f"{work.name}, {out.dtype}: the result differs from PyTorch's")
    operands = [*work.inputs, out]
    return rate(ours, operands, samples), rate(work.pytorch, operands, samples), path


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("library", help="the path of libopcert_builtin.so")
    parser.add_argument("--device", choices=("cuda", "cpu"), default="cuda")
    parser.add_argument("--shape", type=int, nargs=2, default=(8192, 8192))
    parser.add_argument("--samples", type=int, default=15)
    args = parser.parse_args()
    rows, columns = args.shape
    backend = Backend(args.library, args.device)

    source = torch.randn(rows, columns, device=args.device)
    target = torch.empty_like(source)
    copy_rate = rate(partial(target.copy_, source), [source, target], args.samples)
    device = torch.cuda.get_device_name() if args.device == "cuda" else "The host runtime"
    print(f"{device}, PyTorch {torch.__version__}; a copy runs at {copy_rate:,.0f} GB/s.\n")
    print("| Work | dtype | opcert, GB/s | Of the copy | PyTorch, GB/s | Ratio | Path |")
    print("|---|---|--:|--:|--:|--:|---|")
    behind = False
    for name, dtype in (("f32", torch.float32), ("f16", torch.float16)):
        for work in workloads(rows, columns, dtype, args.device):
            ours, theirs, path = measure(backend, work, args.samples)
            behind |= ours < LEAST_RATIO * theirs
            print(
                f"| {work.name} | {name} | {ours:,.0f} | {ours / copy_rate:.0%} | {theirs:,.0f} "
                f"| {ours / theirs:.2f} | `{path}` |"
            )
    return int(behind and args.device == "cuda")


if __name__ == "__main__":
    sys.exit(main())
