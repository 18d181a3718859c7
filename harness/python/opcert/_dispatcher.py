"""Shows observers the operators that a kernel calls, from Python or from C++.

Each operator gets a kernel under a dispatch key that PyTorch keeps for tests, and that is on only
in the thread of a call. A TorchDispatchMode would change what is tested: Dynamo does not compile
under one, composite ops take other paths, and kernels below it ignore the conjugate bit.
"""

import functools
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, Protocol

import torch

from ._aten import Operator, operators, tensors_in
from ._ops import Function
from ._patches import Patches

_KEY_NAME = "TESTING_ONLY_GenericMode"
_KEY = torch._C._dispatch_key_parse(_KEY_NAME)
_KEYS = torch._C.DispatchKeySet(_KEY)
_switch = torch._C._dispatch_tls_set_dispatch_key_included


class Dispatch(NamedTuple):
    """One call of an operator, which has returned."""

    operator: Operator
    arguments: tuple[Any, ...]
    result: Any
    grown: list[tuple[Any, int]]  # the tensors that it gave more elements, and how many they had
    overridden: bool  # a kernel that a library registered from Python ran during it
    opaque: bool  # what it called and allocated was not seen


class Observer(Protocol):
    def see(self, dispatch: Dispatch) -> None: ...


class Dispatcher:
    """There is one in a process: see `dispatcher`."""

    def __init__(self) -> None:
        self.overrides_run = 0  # calls of the kernels that libraries registered from Python
        self.in_override = False
        self.custom_op_ran = False
        self._observers: Sequence[Observer] = ()
        self._device_key = ""
        self._patches = Patches()
        self._handle = self._dispatch
        fallback = torch.library.Library("_", "IMPL")
        fallback.fallback(torch.library.fallthrough_kernel, _KEY_NAME)
        # Not a torch.library.Library, which takes several times as long and lists its kernels.
        kernels = torch._C._dispatch_library("IMPL", "aten", "")
        for operator in operators():
            name = operator.name.removeprefix("aten::")
            kernels.impl(name, _KEY_NAME, functools.partial(self._kernel, operator), True)
        self._registrations = fallback, kernels

    def hook(self, patches: Patches) -> None:
        """Before the user's code is imported, where that is possible."""
        self._patches = patches
        patches.wrap(torch.library.Library, "impl", self._registering)
        # Higher-order ops, such as flex_attention, are dispatched in Python and refuse other keys.
        patches.wrap(torch._ops, "key_extractor", _without_the_key)
        for kind in (torch._ops.OpOverload, torch._ops.OpOverloadPacket):
            patches.wrap(kind, "__call__", self._noticing_custom_ops)

    def hide_from_dynamo(self, patches: Patches, skip_code: Function, disable: Function) -> None:
        """Between two graphs it compiles every function that is entered."""
        for entry in (self._kernel, self._noticed(print), self._noticing_custom_ops(print)):
            skip_code(entry.__code__)
        patches.set(self, "_handle", disable(self._dispatch))

    def observed(
        self, observers: Sequence[Observer], device_key: str, call: Callable[[], Any]
    ) -> Any:
        self._observers, self._device_key = observers, device_key
        self.overrides_run, self.custom_op_ran = 0, False
        _switch(_KEY, True)
        try:
            return call()
        finally:
            _switch(_KEY, False)
            self._observers = ()

    def unobserved(self, tool: Function) -> Function:
        """For a compiler or a launcher. The key stays on, since Dynamo's guards include it."""

        @functools.wraps(tool)
        def unobserved(*arguments: Any, **keywords: Any) -> Any:
            observers, self._observers = self._observers, ()
            try:
                return tool(*arguments, **keywords)
            finally:
                self._observers = observers

        return unobserved

    def _kernel(self, operator: Operator, keys: Any, /, *arguments: Any, **keywords: Any) -> Any:
        return self._handle(operator, keys, arguments, keywords)

    def _dispatch(
        self, operator: Operator, keys: Any, arguments: tuple[Any, ...], keywords: dict[str, Any]
    ) -> Any:
        observers = self._observers
        if not observers:
            return _run_whole(operator, arguments, keywords)
        sizes = [(one, one.numel()) for one in _resizable(operator, arguments, keywords)]
        overrides_run = self.overrides_run
        whole = not operator.is_composite and not operator.is_replaced(self._device_key)
        if whole:
            result = _run_whole(operator, arguments, keywords)
        else:
            result = _run_open(operator, keys, arguments, keywords)
        grown = [(one, count) for one, count in sizes if one.numel() > count]
        overridden = self.overrides_run > overrides_run
        dispatch = Dispatch(
            operator, arguments, result, grown, overridden, whole and not overridden
        )
        self._observers = ()
        try:
            for observer in observers:
                observer.see(dispatch)
        except AttributeError as error:
            self._patches.fail(str(error))
        finally:
            self._observers = observers
        return result

    def _registering(self, register: Function) -> Function:
        @functools.wraps(register)
        def impl(library: Any, op_name: Any, fn: Function, *arguments: Any, **keywords: Any) -> Any:
            home = getattr(fn, "__module__", None) or ""
            is_pytorchs = home.startswith(("torch._", "torch.library"))
            if library.ns == "aten" and callable(fn) and not is_pytorchs:
                fn = self._noticed(fn)
            return register(library, op_name, fn, *arguments, **keywords)

        return impl

    def _noticed(self, override: Function) -> Function:
        """One of PyTorch's kernels may call it, and the key is off in those."""

        @functools.wraps(override)
        def noticed(*arguments: Any, **keywords: Any) -> Any:
            if not self._observers:
                return override(*arguments, **keywords)
            self.overrides_run += 1
            outer, self.in_override = self.in_override, True
            try:
                with torch._C._SetExcludeDispatchKeyGuard(_KEY, False):
                    return override(*arguments, **keywords)
            finally:
                self.in_override = outer

        return noticed

    def _noticing_custom_ops(self, call: Function) -> Function:
        @functools.wraps(call)
        def noticing(op: Any, /, *arguments: Any, **keywords: Any) -> Any:
            if self._observers and op.__module__ != "torch._ops.aten":
                self.custom_op_ran = True
            return call(op, *arguments, **keywords)

        return noticing


@functools.cache
def dispatcher() -> Dispatcher:
    """Its kernels stay registered, and do nothing while the key is off."""
    return Dispatcher()


def _without_the_key(keys_of: Function) -> Function:
    return lambda *arguments, **keywords: keys_of(*arguments, **keywords) - _KEYS


def _resizable(
    operator: Operator, arguments: tuple[Any, ...], keywords: dict[str, Any]
) -> Sequence[Any]:
    if operator.outs:
        return list(tensors_in([keywords[name] for name in operator.outs]))
    return arguments[:1] if operator.resizes else ()


def _run_whole(operator: Operator, arguments: tuple[Any, ...], keywords: dict[str, Any]) -> Any:
    """What one of PyTorch's kernels does inside is not the caller's doing."""
    with torch._C._ExcludeDispatchKeyGuard(_KEYS):
        return operator.overload._op(*arguments, **keywords)


def _run_open(
    operator: Operator, keys: Any, arguments: tuple[Any, ...], keywords: dict[str, Any]
) -> Any:
    """So that the operators which it calls are seen too."""
    if not operator.has_number_for_tensor(arguments):
        return operator.overload.redispatch(keys - _KEYS, *arguments, **keywords)
    # redispatch cannot wrap a number again.
    below = "CompositeImplicitAutograd" if operator.is_composite else "Autograd"
    return operator.overload._op_dk(torch._C._dispatch_key_parse(below), *arguments, **keywords)
