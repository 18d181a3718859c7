"""Estimates, and the errors that a right kernel may add to them.

An estimate of a tensor is an f64 tensor with one more dim in front, its layers:

    0      the true value
    1, 2   the least and the greatest value that a right kernel can have there
    3...   noisy runs, in which each rounding is a random error; only for random data

An exact tensor has one layer. Where the value is NaN, the kernel's must be too. Where only the
ends are, the element is unspecified. Noisy runs are used rather than a variance because they keep
correlations, such as the error of a row's mean, which all of its elements share.
"""

import functools
import math
from typing import Any

import torch

Estimate = Any

NARROW = (torch.float16, torch.bfloat16)
FP8 = (torch.float8_e4m3fn, torch.float8_e5m2, torch.float8_e4m3fnuz, torch.float8_e5m2fnuz)
RUN_COUNT = 8
LARGEST = torch.finfo(torch.float32).max
# Three such factors fit in f32. With larger ones, overflow depends on the order of the factors.
LARGEST_FACTOR = 2.0**42
# An end may pass the largest value by the roundings that were allowed on the way.
_END_SLACK = 1.02
# A noisy run can be this many times its typical size away, as far as steps and kinks go.
REACH = 16
_RUN_STEP = 4099  # between the runs' windows in the pool; a prime, so that it is no row's length


class NoRule(Exception):
    """The reference does something whose error cannot be bounded."""


class RandomOp(NoRule):
    """The reference draws random numbers."""


class Undecided(Exception):
    """A shape or a branch of the reference depends on how a value is rounded."""


def rounding_of(dtype: Any) -> tuple[float, float]:
    """What one rounding can lose: relative to the value, and of a tiny one."""
    limits = torch.finfo(dtype)
    # Hardware flushes the subnormals of f32's range, but not those of f16.
    return limits.eps / 2, limits.tiny * (limits.eps / 2 if dtype == torch.float16 else 1)


def computed_as(dtype: Any) -> Any:
    """PyTorch only moves pairs of 4-bit numbers, so they count as bytes."""
    return torch.uint8 if str(dtype).endswith("x2") else dtype


def as_computed(tensor: Any) -> Any:
    dtype = computed_as(tensor.dtype)
    return tensor if dtype == tensor.dtype else tensor.view(dtype)


def widened(tensor: Any) -> Any:
    """In a dtype that PyTorch computes in."""
    tensor = as_computed(tensor)
    if tensor.dtype in (torch.uint16, torch.uint32, torch.uint64):
        return tensor.long()
    return tensor.float() if tensor.is_floating_point() and tensor.itemsize == 1 else tensor


def low(estimate: Estimate) -> Any:
    return estimate[min(1, len(estimate) - 1)]


def high(estimate: Estimate) -> Any:
    return estimate[min(2, len(estimate) - 1)]


def radius(estimate: Estimate) -> Any:
    """How far an end lies from the value; 0 for an infinity that is certain."""
    if len(estimate) == 1:
        return torch.zeros_like(estimate[0])
    value, ends = estimate[0], estimate[1:3]
    return (ends - value).abs_().masked_fill_(ends == value, 0).amax(0)


def spread(estimate: Estimate) -> Any:
    """The root mean square of the noisy runs' errors."""
    return (estimate[3:] - estimate[0]).square_().mean(0).sqrt_()


def unknown(estimate: Estimate) -> Any:
    """By layer: where it says nothing, though the value is a number."""
    lacking = estimate.isnan()
    return lacking & ~lacking[0]


def all_below(tensor: Any, limit: float) -> bool:
    """False if there is a NaN."""
    if tensor.numel() == 0:
        return True
    # PyTorch would copy a transposed matrix first.
    is_transposed = tensor.dim() == 2 and tensor.stride(0) == 1
    least, most = torch.aminmax(tensor.T if is_transposed else tensor)
    return bool(-limit <= least.item() and most.item() <= limit)


def is_whole(estimate: Estimate) -> bool:
    return len(estimate) == 1 and bool(torch.equal(estimate, estimate.round()))


@functools.lru_cache(maxsize=1)
def _noise_pool(size: int) -> Any:
    """The variance of a uniform error in [-1, 1], but never near 0: there are few runs."""
    random = torch.Generator().manual_seed(0)
    signed = torch.rand(size, generator=random, dtype=torch.float64) - 0.5
    return signed * 0.86 + signed.sign() * 0.35


@functools.cache
def _directions(layers: int, rank: int) -> Any:
    # Adding -0 keeps the sign of a zero, which a view of its bits shows.
    signs = [-0.0, -1.0, 1.0] + [0.0] * (layers - 3)
    return torch.tensor(signs, dtype=torch.float64).view(layers, *[1] * rank)


class ErrorModel:
    def __init__(self, dtypes: list[Any], fast: bool = False, seed: int | None = None) -> None:
        """For a call with inputs of `dtypes`. With a seed, estimates have noisy runs."""
        floats = [
            dtype.to_real() for dtype in dtypes if dtype.is_floating_point or dtype.is_complex
        ]
        self.narrow = next((dtype for dtype in NARROW[::-1] if dtype in floats), None)
        self.fast = fast
        self.noisy = seed is not None
        self.layers = 3 + RUN_COUNT * self.noisy
        # A GPU's own minimum and maximum pass over NaN, and quantisers use them.
        self.may_skip_nan = False
        self.has_unknowns = False  # spares most calls the search for them
        self._all_f64 = bool(floats) and all(dtype == torch.float64 for dtype in floats)
        self._place = seed or 0
        self._pool_size = 1 << 18

    def is_wide(self, dtype: Any) -> bool:
        """Whether a kernel must work in f64 where the reference has this dtype."""
        return self._all_f64 and dtype in (torch.float64, torch.complex128)

    def unit(self, dtype: Any) -> float:
        # The true value is itself worked out in f64, which doubles that type's unit.
        return 2.0**-52 if self.is_wide(dtype) else 2.0**-24

    def inner_unit(self, dtype: Any) -> float:
        """For a function of several steps, which `fast` lets round some to the narrow type."""
        if self.fast and self.narrow is not None:
            return rounding_of(self.narrow)[0] / 3
        return self.unit(dtype)

    def largest(self, dtype: Any) -> float:
        return 2.0**1022 if self.is_wide(dtype) else LARGEST

    def largest_factor(self, dtype: Any) -> float:
        return 2.0**340 if self.is_wide(dtype) else LARGEST_FACTOR

    def least_normal(self, dtype: Any) -> float:
        return 2.0**-1022 if self.is_wide(dtype) else 2.0**-126

    def full(self, estimate: Estimate) -> Estimate:
        """With all layers. It may be a view that cannot be written to."""
        if len(estimate) == self.layers:
            return estimate
        return estimate.expand(self.layers, *estimate.shape[1:])

    def noise(self, shape: Any) -> Any:
        """A fresh error for each run and element."""
        count = math.prod(shape)
        needed = count + RUN_COUNT * _RUN_STEP
        while self._pool_size < 2 * needed:
            self._pool_size *= 2
        self._place = (self._place * 6364136223846793005 + 1442695040888963407) % 2**64
        start = (self._place >> 24) % (self._pool_size - needed)
        pool = _noise_pool(self._pool_size)
        return pool.as_strided((RUN_COUNT, count), (_RUN_STEP, 1), start).view(RUN_COUNT, *shape)

    def widen(self, estimate: Estimate, error: Any, typical: Any = None) -> Estimate:
        """Adds an error of at most `error`, which has one layer or all.

        In the noisy runs it is at most `typical`, where errors are known to cancel in part.
        """
        error = error.nan_to_num(0, 0, 0).abs_()
        widened = torch.addcmul(estimate, error, _directions(self.layers, estimate.dim() - 1))
        if self.noisy:
            size = error[0] if typical is None else typical.nan_to_num(0, 0, 0)
            widened[3:].addcmul_(size, self.noise(widened.shape[1:]))
        return widened

    def rounded(self, estimate: Estimate, dtype: Any, roundings: float) -> Estimate:
        """After so many roundings in the type that a kernel computes `dtype` in."""
        size = estimate.abs()
        error = size.clamp(max=self.least_normal(dtype))
        return self.widen(estimate, error.add_(size, alpha=roundings * self.unit(dtype)))

    def narrowed(self, estimate: Estimate, dtype: Any, even_exact: bool = False) -> Estimate:
        """It may, but need not, have been rounded to a type with fewer digits."""
        relative, least = rounding_of(dtype)
        size = estimate.abs()
        error = size.clamp(max=least).add_(size, alpha=relative)
        if not even_exact:
            stored = low(estimate).to(dtype).double()
            held = (stored == high(estimate)).logical_and_(stored == low(estimate))
            if len(estimate) == 1 and held.all():
                return estimate
            error.masked_fill_(held, 0)
        widened = self.widen(estimate, error)
        if self.noisy and not even_exact:
            # One run really rounds. Values that lie close together then err alike, as they do.
            run = self.full(estimate)[3]
            widened[3] = torch.where(run.abs() < torch.finfo(dtype).max, run.to(dtype), run)
        return widened

    def void(self, estimate: Estimate, where: Any) -> Estimate:
        """With these elements unspecified."""
        if not where.any():
            return estimate
        self.has_unknowns = True
        voided = self.full(estimate).masked_fill(where, math.nan)
        voided[0].masked_fill_(where, 0)
        return voided

    def in_range(self, estimate: Estimate, limit: float, special: Any) -> Estimate:
        """Voids what leaves the range, but for the NaNs and infinities that are `special`."""
        beyond = ~(estimate[0].abs() <= limit)
        estimate = self.void(estimate, beyond & ~special)
        if len(estimate) == 1:
            return estimate
        value, ends = estimate[0], estimate[1:3]
        loose = ~((ends.abs() <= limit * _END_SLACK) | (ends == value)).all(0)
        return self.unbounded(estimate, loose & ~value.isnan())

    def unbounded(self, estimate: Estimate, where: Any) -> Estimate:
        """With no worst case for these elements. Their typical error is still known."""
        if not where.any():
            return estimate
        self.has_unknowns = True
        estimate = self.full(estimate).clone()
        estimate[1:3].masked_fill_(where, math.nan)
        return estimate

    def between(self, value: Any, least: Any, most: Any) -> Estimate:
        """Of an index or the like, which has no typical error."""
        certain = least == most
        if certain.all():
            return value.double()[None]
        self.has_unknowns = True
        run = value.double().masked_fill(~certain, math.nan)
        return torch.stack([value.double(), least, most, *[run] * (self.layers - 3)]).double()
