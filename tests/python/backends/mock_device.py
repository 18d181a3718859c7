"""A PyTorch device named "mock", in host memory. Its one kernel is round; other ops fall back.

MOCK_FAULT plants a fault: "transfer" drops the last byte of a download, "ties" rounds them up.
"""

import os
from typing import Any

import torch
from torch import Tensor
from torch.utils._pytree import tree_map_only
from torch.utils.backend_registration import _setup_privateuseone_for_python_backend

_setup_privateuseone_for_python_backend("mock")
aten = torch.ops.aten
CPU = torch._C.DispatchKeySet(torch._C.DispatchKey.CPU)
FAULT = os.environ.get("MOCK_FAULT")


def allocate(shape: Any, strides: Any, dtype: Any = None, **_: Any) -> Tensor:
    host = torch._C._VariableFunctions.empty_strided(shape, strides, dtype=dtype).untyped_storage()
    device = torch.device("mock:0")
    storage = torch._C._construct_storage_from_data_pointer(host.data_ptr(), device, host.nbytes())
    storage.host = host
    tensor = torch._C._acc.create_empty_tensor((0,), dtype or torch.float32)
    return aten.set_.source_Storage_storage_offset.redispatch(
        CPU, tensor, storage, 0, shape, strides
    )


def allocate_dense(shape: Any, **options: Any) -> Tensor:
    return allocate(shape, torch.empty(shape, device="meta").stride(), **options)


def on_host(tensor: Tensor) -> Tensor:
    """The same memory, as a CPU tensor."""
    if tensor.is_cpu:
        return tensor
    own = tensor.untyped_storage()
    cpu = torch.device("cpu")
    storage = torch._C._construct_storage_from_data_pointer(own.data_ptr(), cpu, own.nbytes())
    view = (tensor.storage_offset(), tensor.shape, tensor.stride())
    return torch.tensor([], dtype=tensor.dtype).set_(storage, *view)


def transfer(source: Tensor, target: Tensor, non_blocking: bool = False) -> Tensor:
    on_host(target).copy_(on_host(source))
    if FAULT == "transfer" and target.is_cpu:
        target[-1] = 0
    return target


def round_out(x: Tensor, *, out: Tensor) -> Tensor:
    if FAULT == "ties" and x.is_floating_point() and out.dtype == x.dtype:
        torch.floor(on_host(x) + 0.5, out=on_host(out))
    else:
        torch.round(on_host(x), out=on_host(out))
    return out


def fall_back(op: Any, *args: Any, **kwargs: Any) -> Any:
    host_args, host_kwargs = tree_map_only(Tensor, on_host, (args, kwargs))
    result = op(*host_args, **host_kwargs)
    if op._schema.is_mutable:
        return kwargs.get("out", args[0])
    return tree_map_only(Tensor, lambda tensor: tensor.to("mock"), result)


kernels = torch.library.Library("aten", "IMPL", "PrivateUse1")
kernels.impl("empty.memory_format", allocate_dense)
kernels.impl("empty_strided", allocate)
kernels.impl("_copy_from", transfer)
kernels.impl("round.out", round_out)
for view in (aten.as_strided.default, aten.view.default, aten.set_.source_Storage_storage_offset):
    kernels.impl(view, lambda *args, op=view: op.redispatch(CPU, *args))
fallbacks = torch.library.Library("_", "IMPL")
fallbacks.fallback(fall_back, "PrivateUse1")
