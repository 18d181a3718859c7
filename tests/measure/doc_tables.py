"""Writes a table of docs/results/speed.md from the JSON of `--against` runs.

    doc_tables.py docs/results/speed.md sweep.json...
    doc_tables.py docs/results/speed.md bench.json...

The page's lines between that table's two marks are replaced. Later files take precedence.
"""

import json
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Any

DTYPES = ("f16", "bf16", "f32")


def row(*cells: object) -> str:
    return "| " + " | ".join(map(str, cells)) + " |"


def sides(document: Any) -> list[Any]:
    return [document, document["against"]]


def error_cell(sweep: Any, with_input: bool) -> str:
    if sweep is None or not sweep["exhaustive"]:
        return "not swept"
    error = float(sweep["max_ulp"])
    text = f"{error:.3g}" if error < 1000 else f"{error:,.0f}"
    if with_input and error > 0:
        text += f" at {float(sweep['worst']['input']):.9g}"
    return f"**{text}; {sweep['broken']:,} broken**" if sweep["broken"] else text


def sweep_table(documents: list[Any]) -> Iterator[str]:
    first, second = (side["backend"]["name"] for side in sides(documents[0]))
    ops: dict[str, dict[tuple[str, int], Any]] = {}
    for document in documents:
        for number, side in enumerate(sides(document)):
            for sweep in side["sweeps"]:
                name = " ".join([sweep["op"], *map(str, sweep["attrs"].values())])
                results = ops.setdefault(name, {})
                if sweep["exhaustive"]:
                    results[sweep["dtype"], number] = sweep

    yield row("Op", "f16", "bf16", f"f32, `{first}`", f"f32, `{second}`", "Seconds")
    yield "|---|--:|--:|---|---|--:|"
    for name, results in sorted(ops.items()):
        cells = []
        for dtype in DTYPES:
            ours, theirs = (error_cell(results.get((dtype, n)), dtype == "f32") for n in (0, 1))
            if dtype != "f32":
                cells.append(ours if ours == theirs else f"{ours} / {theirs}")
                continue
            other = results.get((dtype, 1))
            same = other is not None and other["identical"] == other["inputs"]
            cells += [ours, "same bits" if same else theirs]
        if cells == ["0", "0", "0", "same bits"]:
            continue
        timed = results.get(("f32", 0))
        yield row(name, *cells, f"{timed['seconds']:.1f}" if timed else "")


def bench_table(documents: list[Any]) -> Iterator[str]:
    first, second = (side["backend"]["name"] for side in sides(documents[0]))
    rows: dict[str, dict[str, list[str]]] = {}
    arithmetic: dict[tuple[str, str], str] = {}
    for document in documents:
        for work in document["workloads"]:
            if work["status"] == "not_run":
                continue
            ratio = f"{work['ratio']:.2f}" if "ratio" in work else ""
            if "tflops" in work:
                key = work["name"], work["dtype"]
                arithmetic[key] = row(*key, f"{work['tflops']:,.0f}", ratio)
                continue
            cells = [work["status"], "", ""]
            if "gbps" in work:
                cells = [f"{work['gbps']:,.0f}", f"{work['share_of_copy']:.0%}", ratio]
            rows.setdefault(work["name"], {})[work["dtype"]] = cells
    dtypes = list(dict.fromkeys(dtype for cells in rows.values() for dtype in cells))

    yield (
        f"GB/s of `{first}`, its share of a plain copy's {documents[-1]['copy_gbps']:,.0f} GB/s, "
        f"and its ratio to `{second}`:\n"
    )
    yield row("Workload", *(f"{dtype} | Share | Ratio" for dtype in dtypes))
    yield "|---|" + "--:|" * 3 * len(dtypes)
    for name, by_dtype in rows.items():
        yield row(name, *(cell for dtype in dtypes for cell in by_dtype.get(dtype, [""] * 3)))
    if arithmetic:
        yield "\n" + row("Workload", "dtype", "TFLOP/s", "Ratio")
        yield "|---|---|--:|--:|"
        yield from arithmetic.values()


def main(page: str, *files: str) -> None:
    documents = [json.loads(Path(file).read_bytes()) for file in files]
    name, table = ("sweep", sweep_table) if "sweeps" in documents[0] else ("bench", bench_table)
    begin, end = f"<!-- {name} -->\n", f"<!-- end of {name} -->\n"
    head, rest = Path(page).read_text().split(begin)
    lines = "".join(line + "\n" for line in table(documents))
    Path(page).write_text(head + begin + lines + end + rest.split(end)[1])


if __name__ == "__main__":
    if len(sys.argv) < 3:
        sys.exit(__doc__)
    main(*sys.argv[1:])
