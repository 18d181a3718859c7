"""Times the harness beside a plain PyTorch test, for the figures of docs/results/speed.md."""

import argparse
import json
import os
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path

import torch

LARGE = 1 << 26
MIB = 1 << 20

# A child's peak memory starts at its parent's, so a small process stands between.
METER = """
import resource, subprocess, sys, time
began = time.perf_counter()
status = subprocess.call(sys.argv[1:], stdout=subprocess.DEVNULL)
used = resource.getrusage(resource.RUSAGE_CHILDREN)
print(status, time.perf_counter() - began, used.ru_utime + used.ru_stime, used.ru_maxrss * 1024)
"""


@dataclass(frozen=True)
class Run:
    cases: int
    seconds: float
    cpu_seconds: float
    peak_bytes: float  # of the largest of its processes


class Program:
    def __init__(self, path: str, folder: Path) -> None:
        self._path = path
        self._folder = folder

    def run(self, words: str, *more: str, cores: int | None = None) -> Run:
        out = self._folder / "out"
        command = [self._path, *words.split(), *more, "--no-config", "--out", str(out)]
        if cores is not None:
            allowed = sorted(os.sched_getaffinity(0))[:cores]
            command = ["taskset", "-c", ",".join(map(str, allowed)), *command]
        measured = subprocess.check_output(
            [sys.executable, "-S", "-c", METER, *command],
            env={**os.environ, "OPCERT_PYTHON": sys.executable},
        )
        status, *figures = map(float, measured.split())
        if status not in (0, 1):  # PyTorch has findings
            sys.exit(f"{' '.join(command)} ended with status {status:.0f}")
        counts = json.loads((out / "report.json").read_text())["counts"]
        if counts["failed"]:
            print(f"{counts['failed']} failed in: {words}", file=sys.stderr)
        cases = counts["passed"] + counts["failed"] + counts["known"]
        return Run(cases, *figures)

    def replay_round(self, elements: int, backend: str, cores: int | None = None) -> Run:
        data = {"kind": "normal"}
        case = {"op": "round", "inputs": [{"dtype": "f32", "shape": [elements], "data": data}]}
        file = self._folder / "case.json"
        file.write_text(json.dumps({"format": 1, "cases": [case]}))
        return self.run(f"replay --backend {backend}", str(file), cores=cores)


def row(*cells: object) -> None:
    print("|", " | ".join(map(str, cells)), "|", flush=True)


def heading(*cells: str) -> None:
    print()
    row(*cells)
    print("|---|" + "--:|" * (len(cells) - 1))


def loop_rate(device: str, seconds: float = 1.5) -> float:
    """Cases a second of the test that one would write by hand."""

    def check() -> None:
        x = torch.randn(torch.randint(1, 9, (3,)).tolist()).permute(torch.randperm(3).tolist())
        torch.testing.assert_close(torch.round(x.to(device)).cpu(), torch.round(x))

    torch.set_num_threads(1)
    for _ in range(100):
        check()
    count, began = 0, time.perf_counter()
    while (taken := time.perf_counter() - began) < seconds:
        check()
        count += 1
    return count / taken


def small_cases(program: Program, place: str) -> None:
    def rate(backend: str, jobs: int, cases: int, cores: int | None) -> float:
        fuzz = f"fuzz --ops round --small --backend {backend} --jobs {jobs} --cases"
        few = program.run(fuzz, "500", cores=cores)
        many = program.run(fuzz, str(cases), cores=cores)
        return (many.cases - few.cases) / (many.seconds - few.seconds)

    heading("Small cases", "A second", "Times the loop")
    settings = {
        "cpu": [("torch:cpu", 1, 60_000, None), ("torch:cpu", 1, 40_000, 1)],
        "cuda": [("cuda", 1, 250_000, None), ("cuda", 1, 60_000, 1), ("cuda", 2, 40_000, None)],
    }
    loop = loop_rate(place)
    row(f"The Python loop, on {place}", f"{loop:,.0f}", "")
    for backend, jobs, cases, cores in settings[place]:
        ours = rate(backend, jobs, cases, cores)
        name = f"`{backend}`, `--jobs {jobs}`" + (", on one core" if cores else "")
        row(name, f"{ours:,.0f}", f"{ours / loop:.1f}")


def catalogue(program: Program, runs: Sequence[tuple[str, str, int | None]]) -> None:
    heading("The catalogue", "Cases", "Seconds", "CPU seconds")
    for backend, profile, cores in runs:
        run = program.run(f"run --backend {backend} --profile {profile}", cores=cores)
        name = f"`{backend}`, {profile}" + (f", on {cores} cores" if cores else "")
        row(name, f"{run.cases:,}", f"{run.seconds:.1f}", f"{run.cpu_seconds:.0f}")


def median_seconds(work: Callable[[], object]) -> float:
    def once() -> float:
        began = time.perf_counter()
        work()
        return time.perf_counter() - began

    return statistics.median(once() for _ in range(3))


def large_case(program: Program, device: str) -> None:
    def by_hand() -> None:
        x = torch.randn(LARGE)
        torch.testing.assert_close(torch.round(x), torch.round(x))

    heading("One f32 case of 2²⁶ elements", "Seconds", "Times PyTorch", "Peak, of its storages")
    for cores in (None, 1):
        torch.set_num_threads(cores or len(os.sched_getaffinity(0)))
        theirs = median_seconds(by_hand)
        where = ", on one core" if cores else ""
        row(f"PyTorch on the CPU{where}", f"{theirs:.2f}", "", "")
        for backend in ["host", "cuda"] if device == "cuda" and not cores else ["host"]:
            run = program.replay_round(LARGE, backend, cores)
            peak = f"{run.peak_bytes / (8 * LARGE):.2f}"
            row(f"`{backend}`{where}", f"{run.seconds:.2f}", f"{run.seconds / theirs:.1f}", peak)


def scaling(program: Program, _device: str) -> None:
    def compare(name: str, few: Run, many: Run) -> None:
        peaks = f"{few.peak_bytes / MIB:.0f} → {many.peak_bytes / MIB:.0f}"
        times = f"{few.seconds:.2f} → {many.seconds:.2f}"
        row(name, times, f"{many.seconds / few.seconds:.1f}", peaks)

    heading("Ten times the work, on `host`", "Seconds", "Ratio", "Peak, MiB")
    fuzz = "fuzz --ops round --small --backend host --jobs 1 --cases"
    compare("30,000 → 300,000 cases", program.run(fuzz, "30000"), program.run(fuzz, "300000"))
    few, many = (program.replay_round(n, "host") for n in (20_000_000, 200_000_000))
    compare("20 → 200 million elements", few, many)


def main() -> None:
    device = "cuda" if torch.cuda.is_available() else "cpu"
    own = "cuda" if device == "cuda" else "host"
    parts: dict[str, Callable[[Program, str], None]] = {
        "small": small_cases,
        "small-cpu": lambda program, _: small_cases(program, "cpu"),
        "large": large_case,
        "scaling": scaling,
        "quick": lambda program, _: catalogue(program, [("host", "quick", 2)]),
        "standard": lambda program, _: catalogue(program, [(own, "standard", None)]),
        "pytorch": lambda program, _: catalogue(program, [(f"torch:{device}", "standard", None)]),
        "full": lambda program, _: catalogue(program, [(own, "full", None)]),
    }
    if device == "cpu":
        del parts["small"]
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("program", help="the path of opcert")
    parser.add_argument("--parts", nargs="+", choices=list(parts), default=list(parts))
    arguments = parser.parse_args()

    gpu = f"{torch.cuda.get_device_name()}, " if device == "cuda" else ""
    print(f"{gpu}{len(os.sched_getaffinity(0))} cores, PyTorch {torch.__version__}")
    with tempfile.TemporaryDirectory() as folder:
        for part in arguments.parts:
            parts[part](Program(arguments.program, Path(folder)), device)


if __name__ == "__main__":
    main()
