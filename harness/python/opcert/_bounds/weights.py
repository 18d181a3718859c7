"""The sums from which a product's limits follow, and a quick way to them for large weights."""

import math
from dataclasses import dataclass
from typing import Any

import torch

from .model import ErrorModel, Estimate, is_whole, radius
from .plain import column_parts

_LEAST_NORMAL_F16 = 2.0**-14


@dataclass(frozen=True)
class Sums:
    value: Any
    mass: Any  # of the terms' sizes
    carried: Any  # what the factors' errors can add; None if they have none
    runs: Any  # the noisy ones, if the factors have errors
    is_whole: bool  # both factors are whole numbers


def as_aligned(model: ErrorModel, size: Any) -> Any:
    """Tensor cores align a subnormal factor as if it were the least normal one."""
    if model.narrow != torch.float16:
        return size
    return torch.maximum(size, size.sign().mul_(_LEAST_NORMAL_F16))


def _is_ordinary(size: Any, least: float, most: float) -> bool:
    """Each is 0, or lies between these."""
    smallest, largest = torch.aminmax(size)
    if smallest == 0:
        smallest = size.sign().sub_(1).neg_().add_(size).amin()
    return bool(least <= smallest and largest <= most)


def sums_with_weights(
    model: ErrorModel, a: Estimate, weights: Any, loss: float, most: float
) -> Sums | None:
    """Of `a` times an exact matrix, which never gets layers. A kernel may round off the share
    `loss` of each weight. None if one is above `most`, or small enough to be flushed."""
    has_runs = model.noisy and len(a) > 1
    signed = (torch.cat([a[:1], a[3:]]) if has_runs else a[:1]).contiguous()
    sizes = torch.stack([as_aligned(model, a[0].abs()), radius(a)][: min(len(a), 2)])
    # A weight's error is that of its row times that of its column, so all rows of `a` share it.
    rounded = a[:0]
    if loss and model.noisy:
        rounded = (a[0] * model.noise([1, len(weights)])).contiguous()
    results = [x.new_empty(*x.shape[:-1], weights.shape[1]) for x in (signed, sizes, rounded)]
    whole = is_whole(a) and not loss
    for part, values, masses, errors in column_parts(weights, *results):
        own = part.T.float()
        size = own.abs()
        if not _is_ordinary(size, model.least_normal(weights.dtype), most):
            return None
        size = as_aligned(model, size)
        whole = whole and is_whole(own[None])
        values.copy_(signed @ own.double().T)
        masses.copy_(sizes @ size.double().T)
        if len(rounded):
            errors.copy_(rounded @ size.copysign_(own).double().T)
    value, mass, error = results
    if len(a) == 1 and not loss:
        return Sums(value[0], mass[0], None, None, whole)
    runs = value[1:] if has_runs else value
    if len(rounded):
        by_column = model.noise([1, weights.shape[1]]) * (loss * math.sqrt(3))
        runs = runs + error * by_column
    return Sums(value[0], mass[0], mass[1:].sum(0) + loss * mass.sum(0), runs, whole)
