"""Finds the parts of an example's caches that its lengths leave out, so that they get poison."""

import itertools
import math
from collections.abc import Iterator
from typing import Any

import torch

from .._native import SetupError
from .contents import Kind
from .example import Call, same_values
from .prober import Prober
from .signature import Unused

_DRAWS = 4  # of lengths, since those of one call may all be whole pages


def _left_out(cache: Any, dim: int, lengths: Any, table: Any) -> Any:
    """As specs/signature/signature.h defines it."""
    used, size = lengths.long(), cache.shape[dim]
    if table is not None:
        filled = (used[:, None] - size * torch.arange(table.shape[1])).clamp(0, size)
        named = (table >= 0) & (table < len(cache))
        used = used.new_zeros(len(cache))
        for page, count in zip(table[named].tolist(), filled[named].tolist(), strict=True):
            used[page] = max(used[page], count)
    shape = [len(cache), *(size if at == dim else 1 for at in range(1, cache.dim()))]
    return (torch.arange(size) >= used[:, None]).view(shape)


def _ways(prober: Prober, call: Call, at: int) -> Iterator[tuple[int, int, int | None]]:
    """Each is a dim of that operand, an operand of lengths, and perhaps one that is a table."""
    shapes, kinds = call.shapes, [one.kind for one in prober.contents]
    for dim, lengths in itertools.product(range(1, len(shapes[at])), range(len(kinds))):
        if kinds[lengths] != Kind.LENGTHS or len(shapes[lengths]) != 1:
            continue
        limits = prober.contents[lengths].limits
        if not any((at, dim - len(shapes[at])) in slots for slots in limits):
            continue
        for table, shape in enumerate(shapes):
            if kinds[table] == Kind.INDICES and shape[:-1] == shapes[lengths]:
                yield dim, lengths, table
        if shapes[at][:1] == shapes[lengths]:
            yield dim, lengths, None


def _is_ignored(prober: Prober, call: Call, at: int, way: tuple[int, int, int | None]) -> bool:
    dim, lengths, table = way
    has_poison = False
    for seed in range(_DRAWS):
        try:
            tensors = prober.tensors(call, seed)
        except SetupError:
            return False
        pages = None if table is None else tensors[table]
        where = _left_out(tensors[at], dim, tensors[lengths], pages)
        has_poison |= bool(where.any())
        usual = prober.results(call, tensors)
        tensors[at] = tensors[at].float().masked_fill(where, math.nan).to(tensors[at].dtype)
        poisoned = prober.results(call, tensors)
        if usual is None or poisoned is None or not all(map(same_values, usual, poisoned)):
            return False
    return has_poison


def unused_part(prober: Prober, call: Call, at: int) -> Unused | None:
    operands = prober.example.operands
    if prober.contents[at].kind != Kind.VALUES or not operands[at].is_inexact:
        return None
    for way in _ways(prober, call, at):
        if _is_ignored(prober, call, at, way):
            dim, lengths, table = way
            name = "" if table is None else operands[table].label
            return Unused(dim, operands[lengths].label, name)
    return None
