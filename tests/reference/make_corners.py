"""Writes tests/cases/corners.json: corners of the core ops, with PyTorch's results.

    python tests/reference/make_corners.py > tests/cases/corners.json

With --bulk it writes a far larger file, to replay and throw away.
"""

import argparse
import json
import math
import random
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import torch

Json = dict[str, Any]

DTYPES = {
    "bool": torch.bool,
    "u8": torch.uint8,
    "i8": torch.int8,
    "i16": torch.int16,
    "i32": torch.int32,
    "i64": torch.int64,
    "f16": torch.float16,
    "bf16": torch.bfloat16,
    "f32": torch.float32,
    "f64": torch.float64,
    "c64": torch.complex64,
    "c128": torch.complex128,
}
NAMES = {dtype: name for name, dtype in DTYPES.items()}
FLOATS = [dtype for dtype in NAMES if dtype.is_floating_point]
FUNCTIONS: dict[str, Callable[..., torch.Tensor]] = {
    "round": torch.round,
    "roll": torch.roll,
    "fft_fftshift": torch.fft.fftshift,
    "fft_ifftshift": torch.fft.ifftshift,
    "cat": torch.cat,
    "stack": torch.stack,
    "hstack": torch.hstack,
}

# Just past ties of f16, bf16 and f32, where rounding once and twice differ; and the ends of ranges.
WHOLES = [0, -1, 200, 2049, 65520, 2**24 + 2**16 + 1, 2**60 + 2**36 + 1, -(2**63)]
REALS = [-0.0, -0.75, 127.9, 1 + 2**-11 + 2**-40, 1 + 2**-8 + 2**-40, 65520.0, 1e-40, math.nan]


def spelled(value: Any) -> Any:
    if isinstance(value, complex):
        return [spelled(value.real), spelled(value.imag)]
    return str(value) if isinstance(value, float) and not math.isfinite(value) else value


def described(tensor: torch.Tensor, *, data: bool = True) -> Json:
    spec: Json = {"dtype": NAMES[tensor.dtype], "shape": list(tensor.shape)}
    return spec | {"data": [spelled(x) for x in tensor.flatten().tolist()]} if data else spec


def case(
    op: str, inputs: Sequence[torch.Tensor], out: torch.Tensor | None = None, **attrs: Any
) -> Json:
    made: Json = {"op": op, "attrs": attrs} if attrs else {"op": op}
    made["inputs"] = [described(tensor) for tensor in inputs]
    if out is not None:
        made["out"] = described(out, data=False)
        attrs = attrs | {"out": out}
    try:
        if op == "copy" and out is not None:
            result = out.copy_(inputs[0])
        else:
            is_join = op in ("cat", "stack", "hstack")
            result = FUNCTIONS[op](list(inputs) if is_join else inputs[0], **attrs)
    except (RuntimeError, IndexError, TypeError):
        return made | {"expect": "error"}
    return made | {"expect": [described(result)]}


def counting(*shape: int, start: int = 0, dtype: torch.dtype = torch.int16) -> torch.Tensor:
    return torch.arange(start, start + math.prod(shape)).reshape(shape).to(dtype)


def edges(dtype: torch.dtype) -> torch.Tensor:
    reals = torch.tensor(REALS, dtype=torch.float64)
    if dtype.is_complex:
        return torch.complex(reals[:5], reals[3:]).to(dtype)
    return (reals if dtype.is_floating_point else torch.tensor(WHOLES)).to(dtype)


def any_bits(dtype: torch.dtype, count: int) -> torch.Tensor:
    if dtype == torch.bool:
        return torch.rand(count) < 0.5
    return torch.randint(0, 256, (count * dtype.itemsize,), dtype=torch.uint8).view(dtype)


def casts(values: Callable[[torch.dtype], torch.Tensor]) -> Iterator[Json]:
    for source in NAMES:
        for target in NAMES:
            x = values(source)
            yield case("copy", [x], torch.empty(x.shape, dtype=target))


def decimal_roundings(x: torch.Tensor, decimals: int) -> Iterator[Json]:
    made = case("round", [x], decimals=decimals)
    yield made
    if x.dtype.itemsize == 2 and 0 < abs(decimals) < 300:
        # PyTorch's CUDA kernel takes each step in the 16-bit type, as these ops do.
        power = torch.full(x.shape, 10.0 ** abs(decimals), dtype=torch.float64).to(x.dtype)
        result = (x * power).round() / power if decimals > 0 else (x / power).round() * power
        yield {"name": "in 16-bit arithmetic"} | made | {"expect": [described(result)]}


def roundings() -> Iterator[Json]:
    values = [-0.0, -0.004, 0.125, 2.675, 25.0, -150.0, 100.0625, 6e4, 1e-7, math.inf]
    for dtype in FLOATS:
        x = torch.tensor(values, dtype=torch.float64).to(dtype)
        for decimals in (0, 2, 3, 5, 38, 309, -1, -2, -5, -39):
            yield from decimal_roundings(x, decimals)


def movements() -> Iterator[Json]:
    for shape in [(), (3,), (2, 1, 1), (1, 4, 1), (2, 1, 3), (2,), (1, 2, 4, 3)]:
        yield case("copy", [counting(*shape)], torch.empty(2, 4, 3, dtype=torch.int16))
    x = counting(2, 3, 5)
    for shifts, dims in [([1, 2, 3], [0, 1, 2]), ([-7, 2**40], [-1, 1]), ([1, 3], [2, -1])]:
        yield case("roll", [x], shifts=shifts, dims=dims)
    yield case("roll", [x], shifts=-34)
    yield case("roll", [x], shifts=[4], dims=[])
    yield case("roll", [x], shifts=[1, 2], dims=[0])
    yield case("roll", [counting()], shifts=3)
    for op in ("fft_fftshift", "fft_ifftshift"):
        yield case(op, [x])
        yield case(op, [x], dim=-2)
        yield case(op, [x], dim=[2, 0, 2])
    parts = [counting(2, n, 2, start=20 * n) for n in (1, 0, 3, 2)]
    yield case("cat", [*parts, counting(0)], dim=-2)
    yield case("hstack", parts)
    yield case("hstack", [counting(0), counting(2, 2), counting(1, 2, start=10)])
    for dim in (-3, 1, 2, 3):
        yield case("stack", [counting(2, 3, start=10 * n) for n in range(3)], dim=dim)
    mixed = [edges(torch.int64), edges(torch.float16), edges(torch.bool)]
    yield case("cat", mixed)
    for dtype in (torch.float64, torch.bfloat16, torch.complex64, torch.int32):
        yield case("stack", mixed, torch.empty(8, 3, dtype=dtype), dim=1)


def bulk() -> Iterator[Json]:
    yield from casts(lambda dtype: any_bits(dtype, 200))
    for dtype in FLOATS:
        halves = torch.arange(-250, 250, dtype=torch.float64) + 0.5
        for decimals in (*range(-12, 13), 22, 23, 24, 30, -23, -30, 300, -300):
            ties = (halves / 10.0**decimals).to(dtype)
            yield from decimal_roundings(torch.cat([any_bits(dtype, 300), ties]), decimals)
    for _ in range(300):
        shape = [random.randint(1, 4) for _ in range(random.randint(1, 5))]
        x, dim = counting(*shape), random.randrange(-len(shape), len(shape))
        dims = random.choices(range(len(shape)), k=3)
        yield case("roll", [x], shifts=[random.randint(-9, 9) for _ in dims], dims=dims)
        yield case(random.choice(["fft_fftshift", "fft_ifftshift"]), [x], dim=dims)
        yield case("copy", [counting(*[random.choice([1, n]) for n in shape])], x.clone())
        others = [(x + 50).to(random.choice(list(NAMES))) for _ in range(2)]
        yield case("stack", [x, *others], dim=dim)
        yield case("cat", [others[0].narrow(dim, 0, 1), x, others[1]], dim=dim)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--bulk", action="store_true")
    random.seed(1)
    torch.manual_seed(1)
    parts = [bulk()] if parser.parse_args().bulk else [casts(edges), roundings(), movements()]
    lines = [json.dumps(made) for part in parts for made in part]
    print('{"format": 1, "cases": [\n' + ",\n".join(lines) + "\n]}")


if __name__ == "__main__":
    main()
