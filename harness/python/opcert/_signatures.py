"""The parameters of a kernel, also where it hides them behind (*args, **kwargs)."""

import inspect
import re
import sys
from typing import Any

from ._ops import Function

_Parameter = inspect.Parameter


def signature_of(function: Function) -> inspect.Signature | None:
    try:
        return _of_wrapper(function) or inspect.signature(function)
    except (TypeError, ValueError):
        return None


def _of_wrapper(function: Any) -> inspect.Signature | None:
    if inspect.isbuiltin(function) and (signature := _of_pybind11(function)):
        return signature
    if (torch := sys.modules.get("torch")) is None:
        return None
    owner = getattr(function, "__self__", None)
    if inspect.isclass(owner) and issubclass(owner, torch.autograd.Function):
        return _of_autograd(owner) if function.__name__ == "apply" else None
    if isinstance(function, torch.nn.Module) and not isinstance(function, torch.jit.ScriptModule):
        return inspect.signature(function.forward)
    if isinstance(function, torch.library.CustomOpDef):
        function = function._opoverload
    if isinstance(function, torch._ops.OpOverloadPacket) and len(function.overloads()) == 1:
        function = getattr(function, function.overloads()[0])
    if isinstance(function, torch._ops.OpOverload):
        return inspect.Signature([_of_argument(one) for one in function._schema.arguments])
    if isinstance(function, torch.jit.ScriptFunction):
        return inspect.Signature([_of_argument(one) for one in function.schema.arguments])
    return None


def _of_pybind11(function: Any) -> inspect.Signature | None:
    """It gives them in the docstring, as `gelu(x: torch.Tensor, fast: bool = False) -> ...`."""
    heading = re.match(rf"{function.__name__}\((\w+: .*)\) -> ", function.__doc__ or "")
    if heading is None or re.search(r"\*(kw)?args", heading[1]):
        return None
    parameters = []
    for text in re.split(r", (?=\w+: )", heading[1]):
        name = text.partition(":")[0]
        unnamed = re.fullmatch(r"arg\d+", name)
        kind = _Parameter.POSITIONAL_ONLY if unnamed else _Parameter.POSITIONAL_OR_KEYWORD
        parameters.append(
            _Parameter(name, kind, default=... if " = " in text else _Parameter.empty)
        )
    return inspect.Signature(parameters)


def _of_autograd(owner: Any) -> inspect.Signature:
    """`apply` takes what `forward` does after the context, and by position alone."""
    parameters = list(inspect.signature(owner.forward).parameters.values())
    takes_context = owner.setup_context is sys.modules["torch"].autograd.Function.setup_context
    if takes_context and parameters and parameters[0].kind != _Parameter.VAR_POSITIONAL:
        del parameters[0]
    return inspect.Signature(
        [
            one if one.kind == one.VAR_POSITIONAL else one.replace(kind=one.POSITIONAL_ONLY)
            for one in parameters
            if one.kind <= one.VAR_POSITIONAL
        ]
    )


def _of_argument(argument: Any) -> inspect.Parameter:
    kind = _Parameter.KEYWORD_ONLY if argument.kwarg_only else _Parameter.POSITIONAL_OR_KEYWORD
    default = argument.default_value if argument.has_default_value() else _Parameter.empty
    return _Parameter(argument.name, kind, default=default)
