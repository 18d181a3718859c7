"""The catalogue's signatures, and PyTorch's own function for each."""

import functools
import importlib
import importlib.util
import inspect
import json
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from ._native import Array, Form, library

Function = Callable[..., Any]


@dataclass(frozen=True)
class Param:
    name: str
    kind: str  # "tensor", "tensors", "dtype" or "attr"
    keyword_only: bool = False
    required: bool = True
    is_index: bool = False
    default: Any = None
    is_value: bool = False  # an input that is no index or mask
    everyday: list[float] | None = None  # the range of its values, unless that is the usual one

    @property
    def is_input(self) -> bool:
        return self.kind in ("tensor", "tensors")


class Op:
    def __init__(
        self,
        name: str,
        torch_path: str,
        forms: list[Form],
        params: list[Param],
        dtypes: int = 0,
        storage_only: bool = False,
        framework: str = "torch",
    ) -> None:
        self.name = name
        self.dtypes = dtypes  # all that its operands may have, as a domain's bits
        self.storage_only = storage_only  # its first input always has a storage dtype
        self.torch_path = torch_path
        self._framework = framework
        self.forms = forms
        self.params = params
        self._inputs = [param.name for param in params if param.is_input]
        kinds = [param.kind for param in params if param.is_input]
        self._list_at = kinds.index("tensors") if "tensors" in kinds else -1
        self._dtype_attrs = {param.name for param in params if param.kind == "dtype"}

    @property
    def is_method_of_out(self) -> bool:
        """Whether PyTorch spells the `out` form as a method of `out`."""
        return self.forms == [Form.OUT] and self.torch_path.endswith("_")

    def arguments(self, inputs: list[Any], attrs: dict[str, Any]) -> dict[str, Any]:
        """A call's arguments by PyTorch's names, without the absent tensors."""
        if self._list_at >= 0:
            begin = self._list_at
            end = len(inputs) - len(self._inputs) + begin + 1
            inputs = [*inputs[:begin], inputs[begin:end], *inputs[end:]]
        named = {}
        for name, value in zip(self._inputs, inputs):  # noqa: B905 (a keyword costs time here)
            if value is not None:
                named[name] = value
        for name, value in attrs.items():
            named[name] = self.attribute(name, value)
        return named

    def attribute(self, name: str, value: Any) -> Any:
        if type(value) is list:
            return tuple(value)
        if name in self._dtype_attrs and value is not None:
            return catalogue(self._framework).dtype_by_name[value]
        return value


def _dtype_named(name: str, framework: str) -> Any:
    """None if the framework lacks it. `name` is PyTorch's, which NumPy and ml_dtypes share."""
    if framework == "torch":
        return getattr(importlib.import_module("torch"), name, None)
    homes = ["numpy", *(["ml_dtypes"] if importlib.util.find_spec("ml_dtypes") else [])]
    kinds = [getattr(importlib.import_module(home), name, None) for home in homes]
    return next((importlib.import_module("numpy").dtype(kind) for kind in kinds if kind), None)


class Catalogue:
    def __init__(self, framework: str) -> None:
        described = json.loads(library().opcert_py_ops())
        # By number, with None for those that the framework lacks. The tables below leave them out.
        self.dtypes: list[Any] = [
            _dtype_named(long, framework) for _, long, _ in described["dtypes"]
        ]
        self.usual_dtypes: int = described["usual_dtypes"]  # a domain's bits, if it names none
        self.dtype_by_name, self.dtype_number, self.dtype_bit = {}, {}, {}
        for number, (name, _, bit) in enumerate(described["dtypes"]):
            if (dtype := self.dtypes[number]) is not None:
                self.dtype_by_name[name] = dtype
                self.dtype_number[dtype] = number
                self.dtype_bit[dtype] = bit
        self.ops = {
            op["name"]: Op(
                op["name"],
                op["torch_path"],
                [Form(form) for form in op["forms"]],
                [Param(**param) for param in op["params"]],
                op["dtypes"],
                op["storage_only"],
                framework,
            )
            for op in described["ops"]
        }


_catalogue_of = functools.cache(Catalogue)


def catalogue(framework: str = "torch") -> Catalogue:
    return _catalogue_of(framework)


def array_like(tensor: Any) -> Array:
    """Its dtype and shape."""
    return Array(catalogue().dtype_number[tensor.dtype], tensor.dim(), tuple(tensor.shape))


def resolve(path: str) -> Any:
    """The object at a dotted path, or None."""
    first, *rest = path.split(".")
    found = importlib.import_module(first) if first else None
    for name in rest:
        found = getattr(found, name, None)
    return found


def torch_spelling(op: Op, form: Form) -> tuple[str, dict[str, Any]] | None:
    """The path of PyTorch's function for one form of an op, and keywords that select the form."""
    main = resolve(op.torch_path)
    if main is None:
        return None
    if form == Form.NEW or Form.NEW not in op.forms:
        return op.torch_path, {}
    # The wrappers in torch.nn.functional have no `out`, and may have a flag for the in-place form.
    name = op.torch_path.rpartition(".")[2]
    keywords = inspect.signature(main).parameters if inspect.isfunction(main) else None
    if form == Form.OUT:
        takes_out = keywords is None or "out" in keywords
        paths = [op.torch_path if takes_out else f"torch.ops.aten.{name}"]
    elif keywords is not None and "inplace" in keywords:
        return op.torch_path, {"inplace": True}
    else:
        paths = [f"torch.Tensor.{name}_", f"{op.torch_path}_", f"torch.ops.aten.{name}_"]
    return next(((path, {}) for path in paths if resolve(path) is not None), None)
