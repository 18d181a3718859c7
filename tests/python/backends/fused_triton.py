"""Three fused ops of LLM inference in Triton, each checked against its PyTorch version.

Run it as a script on a GPU, or on the CPU with TRITON_INTERPRET=1.
"""

import sys
from typing import Any

import opcert
import torch
import triton
import triton.language as tl
from torch import Tensor


@triton.jit
def add_rms_norm_kernel(  # type: ignore[no-untyped-def]
    x, residual, weight, x_row, residual_row, width, eps, BLOCK: tl.constexpr
):
    row = tl.program_id(0).to(tl.int64)
    x += row * x_row
    residual += row * residual_row
    squares = tl.zeros([BLOCK], tl.float32)
    for start in range(0, width, BLOCK):
        at = start + tl.arange(0, BLOCK)
        total = tl.load(x + at, at < width, 0).to(tl.float32)
        total += tl.load(residual + at, at < width, 0).to(tl.float32)
        squares += total * total
    scale = tl.rsqrt(tl.sum(squares) / width + eps)
    for start in range(0, width, BLOCK):
        at = start + tl.arange(0, BLOCK)
        total = tl.load(x + at, at < width).to(tl.float32)
        total += tl.load(residual + at, at < width).to(tl.float32)
        normed = total * scale * tl.load(weight + at, at < width).to(tl.float32)
        tl.store(residual + at, total, at < width)
        tl.store(x + at, normed, at < width)


def add_rms_norm(x: Tensor, residual: Tensor, weight: Tensor, eps: float) -> None:
    rows, width = x.shape
    add_rms_norm_kernel[(rows,)](
        x, residual, weight, x.stride(0), residual.stride(0), width, eps, BLOCK=1024
    )


def add_rms_norm_reference(x: Tensor, residual: Tensor, weight: Tensor, eps: float) -> None:
    residual += x
    wide = residual.to(torch.promote_types(x.dtype, torch.float32))
    x.copy_(wide * torch.rsqrt(wide.square().mean(-1, keepdim=True) + eps) * weight)


@triton.jit(do_not_specialize=["token_step", "head_step", "heads", "table_row"])
def rotary_kernel(  # type: ignore[no-untyped-def]
    x, positions, table, token_step, head_step, table_row, heads, half, BLOCK: tl.constexpr
):
    index = tl.program_id(0).to(tl.int64)
    x += index // heads * token_step + index % heads * head_step
    table += tl.load(positions + index // heads) * table_row
    for start in range(0, half, BLOCK):
        at = start + tl.arange(0, BLOCK)
        cos = tl.load(table + at, at < half).to(tl.float32)
        sin = tl.load(table + half + at, at < half).to(tl.float32)
        first = tl.load(x + at, at < half).to(tl.float32)
        second = tl.load(x + half + at, at < half).to(tl.float32)
        tl.store(x + at, first * cos - second * sin, at < half)
        tl.store(x + half + at, second * cos + first * sin, at < half)


def rotary(q: Tensor, k: Tensor, positions: Tensor, table: Tensor) -> None:
    for x in (q, k):
        tokens, heads, width = x.shape
        rotary_kernel[(tokens * heads,)](
            x, positions, table, *x.stride()[:2], table.stride(0), heads, width // 2, BLOCK=64
        )


def rotary_reference(q: Tensor, k: Tensor, positions: Tensor, table: Tensor) -> None:
    cos, sin = table[positions, None].unflatten(-1, (2, -1)).unbind(-2)
    for x in (q, k):
        first, second = x.unflatten(-1, (2, -1)).unbind(-2)
        x.copy_(torch.cat([first * cos - second * sin, second * cos + first * sin], -1))


@triton.autotune([triton.Config({"BLOCK": size}) for size in (128, 1024)], key=["half"])
@triton.jit
def silu_and_mul_kernel(  # type: ignore[no-untyped-def]
    x, out, x_row, half, BLOCK: tl.constexpr
):
    row = tl.program_id(0).to(tl.int64)
    for start in range(0, half, BLOCK):
        at = start + tl.arange(0, BLOCK)
        gate = tl.load(x + row * x_row + at, at < half).to(tl.float32)
        up = tl.load(x + row * x_row + half + at, at < half).to(tl.float32)
        tl.store(out + row * half + at, gate * tl.sigmoid(gate) * up, at < half)


def silu_and_mul(x: Tensor) -> Tensor:
    out = x.new_empty(x.shape[0], x.shape[1] // 2)
    silu_and_mul_kernel[(x.shape[0],)](x, out, x.stride(0), out.shape[1])
    return out


def silu_and_mul_reference(x: Tensor) -> Tensor:
    gate, up = x.unflatten(-1, (2, -1)).unbind(-2)
    return torch.nn.functional.silu(gate) * up


def check(name: str, dtypes: list[str], **limits: Any) -> opcert.Passed:
    device = "cuda" if torch.cuda.is_available() else "cpu"

    def example(*shape: int) -> Tensor:
        return torch.randn(shape, dtype=torch.float16, device=device)

    positions = torch.tensor([0, 49, 7, 3, 20], device=device)
    inputs = {
        "add_rms_norm": [example(5, 64), example(5, 64), example(64), 1e-6],
        "rotary": [example(5, 7, 16), example(5, 3, 16), positions, example(50, 16)],
        "silu_and_mul": [example(5, 64)],
    }
    return opcert.check(
        globals()[name],
        reference=globals()[name + "_reference"],
        inputs=inputs[name],
        dtypes=dtypes,
        domain={"layouts": "unit_inner", "empty": False, **limits},
    )


if __name__ == "__main__":
    for op in sys.argv[1:] or ["add_rms_norm", "rotary", "silu_and_mul"]:
        print(op, check(op, ["f16", "bf16"]))
