"""Makes a function on NumPy's, JAX's or CuPy's arrays into one on tensors, beside its reference."""

import contextlib
import functools
from typing import Any

import torch
from torch.utils import _pytree as trees

from ._binding import Unsupported
from ._frameworks import JAX, NumPy
from ._native import MemoryKind, SetupError
from ._ops import Function, catalogue

_NAN_WORD = 0xFFFF  # in every floating dtype


class Bridge:
    def __init__(self, framework: NumPy) -> None:
        self._framework = framework
        self.device = "cuda" if framework.memory_kind == MemoryKind.CUDA else "cpu"

    def tensors(self, values: Any) -> Any:
        """With a copy of each array, wherever it stands. NumPy's scalars become plain numbers."""

        def converted(value: Any) -> Any:
            if isinstance(value, self._framework.numpy.generic):
                return value.item()
            return self._tensor(value) if self._framework.is_array(value) else value

        return trees.tree_map(converted, values)

    def function(self, function: Function, reference: Function | None, example: Any) -> Function:
        framework = self._framework
        wanted = {} if framework.has_views else self._integer_results(reference, example)

        @functools.wraps(function)
        def on_tensors(*arguments: Any, **keywords: Any) -> Any:
            leaves, shape = trees.tree_flatten((arguments, keywords))
            stream = torch.cuda.current_stream().cuda_stream if self.device == "cuda" else 0

            def call(arrays: list[Any]) -> Any:
                own, named = trees.tree_unflatten(arrays, shape)
                return function(*own, **named)

            with framework.on_stream(stream):
                arrays = [self._array(one) for one in leaves]
                marked = [
                    at for at, one in enumerate(leaves) if getattr(one, "requires_grad", False)
                ]
                if isinstance(framework, JAX) and marked and torch.is_grad_enabled():
                    return self._differentiable(framework.jax, call, leaves, arrays, marked, wanted)
                with framework.guarding(_NAN_WORD):
                    results, layout = trees.tree_flatten(call(arrays))
                # An input that was updated and returned is still that input.
                same = {
                    id(a): one for a, one in zip(arrays, leaves, strict=True) if framework.has_views
                }
                tensors = [
                    same[id(one)] if id(one) in same else self._tensor(one, wanted.get(at))
                    for at, one in enumerate(results)
                ]
            return trees.tree_unflatten(tensors, layout)

        return on_tensors

    def _differentiable(
        self,
        jax: Any,
        call: Function,
        leaves: list[Any],
        arrays: list[Any],
        marked: list[int],
        wanted: dict[int, Any],
    ) -> Any:
        def of_marked(*own: Any) -> Any:
            given = dict(zip(marked, own, strict=True))
            return call([given.get(at, one) for at, one in enumerate(arrays)])

        returned, pull_back = jax.vjp(of_marked, *(arrays[at] for at in marked))
        results, layout = jax.tree.flatten(returned)

        def forward(_: Any, *_inputs: Any) -> tuple[Any, ...]:
            return tuple(self._tensor(one, wanted.get(at)) for at, one in enumerate(results))

        def backward(_: Any, *incoming: Any) -> tuple[Any, ...]:
            cotangents = [
                self._array(gradient)
                if gradient.is_floating_point()
                else self._framework.numpy.zeros(gradient.shape, jax.dtypes.float0)
                for gradient in incoming
            ]
            return tuple(map(self._tensor, pull_back(jax.tree.unflatten(layout, cotangents))))

        methods = {"forward": staticmethod(forward), "backward": staticmethod(backward)}
        node: Any = type("ThroughJax", (torch.autograd.Function,), methods)
        return jax.tree.unflatten(layout, node.apply(*(leaves[at] for at in marked)))

    def _integer_results(self, reference: Function | None, example: Any) -> dict[int, Any]:
        """Their dtypes by position, which JAX may have narrowed."""
        # What is wrong with the reference is reported when it is studied.
        with contextlib.suppress(Exception), torch.no_grad():
            assert reference is not None
            results = trees.tree_leaves(
                reference(*trees.tree_map_only(torch.Tensor, torch.clone, example))
            )
            long = self._framework.numpy.dtype("int64")
            return {at: long for at, one in enumerate(results) if one.dtype == torch.int64}
        return {}

    def _array(self, value: Any) -> Any:
        if not isinstance(value, torch.Tensor):
            return value
        storage, dtype = value.untyped_storage(), catalogue().dtype_number[value.dtype]
        place = (storage.data_ptr(), storage.nbytes(), dtype, value.storage_offset())
        try:
            return self._framework.operand(*place, value.shape, value.stride())
        except Unsupported as error:
            raise NotImplementedError(str(error)) from None

    def _tensor(self, value: Any, wanted: Any = None) -> Any:
        framework = self._framework
        if not framework.is_array(value):
            return value
        array = framework.readable(value, wanted)
        number = framework.catalogue.dtype_number.get(array.dtype)
        if number is None or catalogue().dtypes[number] is None:
            raise SetupError(f"PyTorch has no dtype {array.dtype}")
        tensor = torch.empty(array.shape, dtype=catalogue().dtypes[number], device=self.device)
        place = (tensor.data_ptr(), tensor.nbytes, number, 0, array.shape, tensor.stride())
        NumPy.operand(framework, *place)[...] = array
        return tensor
