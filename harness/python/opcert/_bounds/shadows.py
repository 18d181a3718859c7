"""Keeps the estimates of the reference's tensors.

They are kept by storage and read through a tensor's strides, so views and writes to views need no
rule. A storage without a shadow holds exact values.
"""

import math
import weakref
from dataclasses import dataclass, field
from typing import Any

import torch

from .model import NARROW, ErrorModel, Estimate, NoRule, as_computed, computed_as


@dataclass
class _Shadow:
    # By layer and place in the storage; a complex element takes two places. The rounding to a
    # narrow dtype is left to whoever computes with it, since the judge rounds a result itself.
    layers: Any
    dtype: Any
    is_narrowed: bool = False  # it is a wider copy of a narrow tensor
    stored_as: Any = None  # the narrow dtype that the forward pass cast it to
    # Of a matrix product: what rounding a factor would do to it, at worst and typically.
    factor_error: Any = None
    narrowed: dict[Any, Any] = field(default_factory=dict)
    views: dict[Any, "_Shadow"] = field(default_factory=dict)  # of its bits as other dtypes


def in_backward() -> bool:
    return bool(torch._C._current_graph_task_id() != -1)


def _part_of(dtype: Any) -> Any:
    return dtype.to_real() if dtype.is_complex else dtype


def _view(layers: Any, tensor: Any) -> Any:
    if tensor.is_complex():
        layers = torch.view_as_complex(layers.view(len(layers), -1, 2))
    shape, strides = (len(layers), *tensor.shape), (layers.stride(0), *tensor.stride())
    return layers.as_strided(shape, strides, layers.storage_offset() + tensor.storage_offset())


def _same_bits(model: ErrorModel, shadow: _Shadow, dtype: Any) -> _Shadow:
    """Among numbers of one size and sign, the order of the bits is that of the values."""
    old, new = computed_as(shadow.dtype), computed_as(dtype)
    if max(old.itemsize, new.itemsize) > 4:
        raise NoRule(f"a view of computed {shadow.dtype} values as {dtype}")
    layers = shadow.layers[:3]
    is_vague = layers.isnan().any(0)
    raw = layers.nan_to_num(0, math.inf, -math.inf).to(old).contiguous().view(torch.uint8)
    ends = raw[1:].view(2, -1, old.itemsize)
    if old.itemsize == new.itemsize:
        is_vague |= (ends[0, :, -1] ^ ends[1, :, -1]) >= 128
    else:
        is_vague = (is_vague | (ends[0] != ends[1]).any(-1)).repeat_interleave(old.itemsize)
        spare = -len(is_vague) % new.itemsize
        raw = torch.nn.functional.pad(raw, (0, spare))
        is_vague = torch.nn.functional.pad(is_vague, (0, spare)).view(-1, new.itemsize).any(-1)
    values = raw.view(new).double()
    estimate = model.between(values[0], values[1:].amin(0), values[1:].amax(0))
    estimate = model.void(estimate, is_vague | values.isnan().any(0))
    return _Shadow(model.full(estimate).contiguous(), dtype)


class Shadows:
    def __init__(self, model: ErrorModel) -> None:
        self._model = model
        self._by_storage: weakref.WeakKeyDictionary[Any, _Shadow] = weakref.WeakKeyDictionary()

    def has(self, tensor: Any) -> bool:
        return tensor.untyped_storage() in self._by_storage

    def held(self, tensor: Any) -> Estimate:
        """Before any rounding to its dtype. A complex tensor has complex layers."""
        return self._read(tensor, self._find(tensor), None)

    def read(self, tensor: Any, as_factor: bool = False) -> Estimate:
        """As a kernel may have it when it computes with it, or multiplies matrices."""
        shadow, model = self._find(tensor), self._model
        # The units that multiply bf16 matrices on CPUs take a subnormal factor for zero.
        flushes = model.fast or (as_factor and tensor.dtype == torch.bfloat16)
        if shadow is None and flushes and tensor.is_floating_point():
            exact = self._read(tensor, None, None)
            flushed = exact.abs().masked_fill_(exact.abs() >= model.least_normal(tensor.dtype), 0)
            return model.widen(exact, flushed) if flushed.nan_to_num_(0).any() else exact
        if shadow is None or not shadow.dtype.is_floating_point or shadow.is_narrowed:
            return self._read(tensor, shadow, None)
        if shadow.dtype in NARROW:
            return self._read(tensor, shadow, shadow.dtype)
        if as_factor or model.fast:
            return self._read(tensor, shadow, model.narrow)
        return self._read(tensor, shadow, shadow.stored_as if in_backward() else None)

    def attach(self, tensor: Any, estimate: Estimate, is_narrowed: bool = False) -> None:
        """To a tensor that has a new storage to itself."""
        if len(estimate) == 1 and self._holds(tensor, estimate):
            return
        storage = tensor.untyped_storage()
        estimate = self._model.full(estimate)
        if tensor.is_complex() or not tensor.is_contiguous() or storage.nbytes() != tensor.nbytes:
            return self.write(tensor, estimate)
        layers = estimate.expand(len(estimate), *tensor.shape).reshape(len(estimate), -1)
        # A rule may hand on its operand's estimate, and either tensor can be written to later.
        layers = layers.clone(memory_format=torch.contiguous_format)
        self._by_storage[storage] = _Shadow(layers, tensor.dtype, is_narrowed)

    def write(self, tensor: Any, estimate: Estimate) -> None:
        """To any view."""
        shadow = self._find(tensor)
        if shadow is None:
            if len(estimate) == 1 and self._holds(tensor, estimate):
                return
            part = _part_of(tensor.dtype)
            exact = torch.empty(0, dtype=computed_as(part)).set_(tensor.untyped_storage()).double()
            shadow = _Shadow(exact.repeat(self._model.layers, 1), part)
        self._by_storage[tensor.untyped_storage()] = shadow
        shadow.is_narrowed, shadow.factor_error = False, None
        shadow.narrowed.clear()
        shadow.views.clear()
        _view(shadow.layers, tensor).copy_(estimate.clone())

    def factor_error(self, tensor: Any) -> Any:
        shadow = self._find(tensor)
        if shadow is None or shadow.factor_error is None:
            return None
        return _view(shadow.factor_error, tensor)

    def note_factor_error(self, tensor: Any, error: Any) -> None:
        if (shadow := self._find(tensor)) is not None and not tensor.is_complex():
            shadow.factor_error = shadow.layers.new_zeros(2, shadow.layers.shape[1])
            _view(shadow.factor_error, tensor).copy_(error)

    def note_stored(self, tensor: Any, dtype: Any) -> None:
        """A backward kernel may have only the rounded copy."""
        if (shadow := self._find(tensor)) is not None:
            shadow.stored_as = dtype

    def _find(self, tensor: Any) -> _Shadow | None:
        shadow = self._by_storage.get(tensor.untyped_storage())
        if shadow is None or shadow.dtype == (dtype := _part_of(tensor.dtype)):
            return shadow
        if dtype not in shadow.views:
            shadow.views[dtype] = _same_bits(self._model, shadow, dtype)
        return shadow.views[dtype]

    def _read(self, tensor: Any, shadow: _Shadow | None, narrow: Any) -> Estimate:
        if shadow is None:
            wide = torch.complex128 if tensor.is_complex() else torch.float64
            return as_computed(tensor.detach()).to(wide).resolve_conj()[None]
        layers = shadow.layers
        if narrow is not None:
            if narrow not in shadow.narrowed:
                shadow.narrowed[narrow] = self._model.narrowed(layers, narrow)
            layers = shadow.narrowed[narrow]
        estimate = _view(layers, tensor)
        if not tensor.is_conj() and not tensor.is_neg():
            return estimate
        swapped = estimate[[0, 2, 1, *range(3, len(estimate))]]
        return torch.complex(estimate.real, -swapped.imag) if tensor.is_conj() else -swapped

    @staticmethod
    def _holds(tensor: Any, estimate: Estimate) -> bool:
        """Makes an exact value the tensor's own, if its dtype has it."""
        tensor = as_computed(tensor)
        value = estimate[0].expand(tensor.shape)
        stored = value.to(tensor.dtype)
        back = stored.to(value.dtype)
        if not torch.equal(back, value) and not ((back == value) | value.isnan()).all():
            return False
        tensor.detach().copy_(stored)
        return True
