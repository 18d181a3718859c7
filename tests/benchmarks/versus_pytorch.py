"""Checks the built-in kernels against PyTorch and times both, for docs/results/speed.md.

Exits with 1 if a result differs, or if a row on a GPU is more than 3% behind PyTorch.
"""

import argparse
import statistics
import sys
import time
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import torch
from builtin_backend import Backend
from works import SETS, Work

CALLS_PER_SAMPLE = 10
LEAST_RATIO = 0.97
HEAD_START_CYCLES = 1_000_000  # about half a millisecond
DTYPES = {"f32": torch.float32, "f16": torch.float16, "bf16": torch.bfloat16}


@dataclass
class Rates:
    """In GB/s."""

    ours: float
    pytorch: float
    path: str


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
    results = work.pytorch()
    expected = list(results) if isinstance(results, tuple) else [results]
    # A result that a backend asks for is row-major.
    layout = torch.preserve_format if work.op == "copy" else torch.contiguous_format
    outs = [
        torch.full_like(x, float("nan") if x.is_floating_point() else -1, memory_format=layout)
        for x in expected
    ]
    ours = backend.bind(work.op, work.inputs, outs, work.attrs)
    path = ", ".join(dict.fromkeys(ours()))
    if not agrees(outs[0], expected[0], work.exact):
        sys.exit(f"{work.name}, {outs[0].dtype}: the result differs from PyTorch's")
    operands = [x for x in (*work.inputs, *outs) if x is not None]
    return Rates(rate(ours, operands, samples), rate(work.pytorch, operands, samples), path)


def print_table(backend: Backend, args: argparse.Namespace, rows: int, columns: int) -> bool:
    """Returns whether every row keeps up with PyTorch."""
    copy_rates: dict[str, float] = {}
    table: dict[str, dict[str, Rates]] = {}
    for name in args.dtypes:
        new = partial(torch.randn, dtype=DTYPES[name], device=args.device)
        pair = [new(rows, columns), new(rows, columns)]
        copy_rates[name] = rate(partial(pair[0].copy_, pair[1]), pair, args.samples)
        for work in SETS[args.set](rows, columns, new):
            table.setdefault(work.name, {})[name] = measure(backend, work, args.samples)

    copy_rate = max(copy_rates.values())
    print(f"\n{rows} x {columns}; a copy runs at {copy_rate:,.0f} GB/s.\n")
    headings = (f"{name} | Of the copy | PyTorch | Ratio |" for name in args.dtypes)
    print("| Work |", *headings, "Path |")
    print("|---|" + "--:|" * 4 * len(args.dtypes) + "---|")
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
    parser.add_argument("--dtypes", choices=DTYPES, nargs="+", default=["f32", "f16"])
    parser.add_argument("--samples", type=int, default=15)
    args = parser.parse_args()
    backend = Backend(args.library, args.device)

    device = torch.cuda.get_device_name() if args.device == "cuda" else "The host runtime"
    print(f"{device}, PyTorch {torch.__version__}; rates are in GB/s.")
    kept_up = [print_table(backend, args, *shape) for shape in args.shape or [(8192, 8192)]]
    return int(not all(kept_up) and args.device == "cuda")


if __name__ == "__main__":
    sys.exit(main())
