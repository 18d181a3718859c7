"""Ordinary values for an operand, for the calls that a plan does not fill."""

import math
import random
from typing import Any

import torch

from .._bounds import computed_as, widened
from .contents import MASKED_BELOW, Contents, Kind, moments
from .example import Shape, same_values


def _mask(shape: Shape, source: Any, chance: random.Random) -> Any:
    """Where it is set."""
    mask = torch.rand(shape, generator=source) < chance.choice((0.1, 0.5, 0.9))
    if shape and chance.random() < 0.3:
        mask |= torch.rand(*shape[:-1], 1, generator=source) < 0.3
    return mask


def draw(contents: Contents, like: Any, shape: Shape, dtype: Any, seed: int) -> Any:
    """Of the size of the example `like`. The library draws the integers that have a structure."""
    source, chance, kind = torch.Generator().manual_seed(seed), random.Random(seed), contents.kind
    if kind == Kind.CONSTANT:
        return like.to(dtype)
    if kind == Kind.MASK:
        return _mask(shape, source, chance) ^ (chance.random() < 0.5)
    if kind == Kind.ADDED_MASK:
        lowest, fill = torch.finfo(dtype).min, contents.extras[0]
        fill = chance.choice((*[fill if fill == -math.inf else max(fill, lowest)] * 2, lowest))
        return torch.zeros(shape, dtype=dtype).masked_fill_(_mask(shape, source, chance), fill)
    if computed_as(dtype) != dtype:
        return torch.randint(256, shape, generator=source, dtype=torch.uint8).view(dtype)
    if not dtype.is_floating_point and not dtype.is_complex:
        end = min(int(contents.most) + 1, 2**63 - 1)
        return torch.randint(int(contents.least), end, shape, generator=source).to(dtype)
    wide = dtype if dtype.itemsize > 2 else torch.float32
    values = torch.empty(shape, dtype=wide)
    if kind == Kind.BOUNDED:
        values.uniform_(contents.least, contents.most, generator=source)
    elif kind == Kind.NEGATIVE:
        values.exponential_(generator=source).mul_(moments(like)[0]).clamp_(4 * contents.least, 0)
    elif kind == Kind.POSITIVE:
        top = float(widened(like).max()) or 1.0
        values.uniform_(top / 16, top, generator=source)
    else:
        mean, deviation = moments(like)
        values.normal_(generator=source).mul_(deviation).add_(mean)
    if dtype.itemsize == 1:
        values.clamp_(torch.finfo(dtype).min, torch.finfo(dtype).max)
    return values.to(dtype)


def admits(contents: Contents, like: Any, tensor: Any) -> bool:
    """Whether these are values that `draw` could have meant. Shrinking tries others."""
    if contents.kind == Kind.CONSTANT:
        return same_values(tensor, like.to(tensor.dtype))
    if contents.kind == Kind.ADDED_MASK:
        return bool(((tensor == 0) | (tensor <= MASKED_BELOW * 0.99)).all())
    return True
