"""Prints a case file of attention as models call it: 16 bits, heads of 64 or 128, and long keys.

python long_keys.py > long_keys.json
opcert replay long_keys.json --backend python:attention_flash.py
"""

import itertools
import json
from collections.abc import Iterator
from typing import Any

HEADS = 2
# Queries and keys. A single query makes kernels split the keys.
LENGTHS = [(1, 8192), (3, 4099), (24, 2056), (130, 1024)]
PERIOD = {"period": 20011}  # which makes random data quick to generate
NORMAL = {"kind": "normal"} | PERIOD
UNIFORM = {"kind": "uniform"} | PERIOD
# Of the query, the key and the value.
DATA: dict[str, list[dict[str, Any]]] = {
    "normal": [NORMAL] * 3,
    "positive": [UNIFORM] * 3,
    "peaked": [NORMAL | {"std": 6}, NORMAL | {"std": 6}, NORMAL],
    "shifted": [NORMAL | {"mean": 4}, NORMAL | {"mean": 4}, NORMAL | {"mean": 100}],
    "rising": [UNIFORM, {"kind": "linspace", "start": -8, "end": 8}, NORMAL],
    "level": [{"kind": "zeros"}, NORMAL, {"kind": "bernoulli", "p": 0.002} | PERIOD],
    "wide": [NORMAL, NORMAL, {"kind": "wide", "low_exponent": -20, "high_exponent": 10} | PERIOD],
}
FORMS = ["plain", "causal", "grouped", "bool mask", "added mask"]


def cases() -> Iterator[dict[str, Any]]:
    grid = itertools.product(FORMS, DATA, ["f16", "bf16"], [64, 128], LENGTHS)
    for seed, (form, data, dtype, size, (queries, keys)) in enumerate(grid):
        shared = 1 if form == "grouped" else HEADS
        shapes = [[1, HEADS, queries, size]] + [[1, shared, keys, size]] * 2
        inputs = [
            {"dtype": dtype, "shape": shape, "data": one | {"seed": 3 * seed + i}}
            for i, (shape, one) in enumerate(zip(shapes, DATA[data], strict=True))
        ]
        masks = {
            "bool mask": {"dtype": "bool", "shape": [queries, keys], "data": {"kind": "bernoulli"}},
            "added mask": {"dtype": dtype, "shape": [queries, keys], "data": NORMAL},
        }
        yield {
            "name": f"{dtype}, {queries} by {keys} by {size}, {form}, {data}",
            "op": "scaled_dot_product_attention",
            "attrs": {"is_causal": form == "causal", "enable_gqa": form == "grouped"},
            "inputs": [*inputs, masks.get(form)],
        }


if __name__ == "__main__":
    print(json.dumps({"format": 1, "cases": list(cases())}))
