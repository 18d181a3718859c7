"""Answers what libraries ask about the GPU as they are imported, without starting CUDA.

CUDA does not survive a fork once it has started, even if only to count the devices. So another
process asks it, and this one stays fit to be copied.
"""

import contextlib
import functools
import multiprocessing
import os
import pickle
from collections.abc import Callable, Iterator
from multiprocessing.connection import Connection
from typing import Any, NoReturn

import torch

from ._imports import ImportWatch
from ._ops import Function
from ._patches import Patches

_TRITONS_DRIVER = "triton.backends.nvidia.driver"

GiveUp = Callable[[], NoReturn]


def _attributes(properties: Any) -> dict[str, Any]:
    """With None for those that cannot be sent."""
    values = {name: getattr(properties, name, None) for name in dir(properties)}
    return {
        name: one if isinstance(one, int | float | str) else None for name, one in values.items()
    }


def _settings() -> dict[str, str]:
    return {name: value for name, value in os.environ.items() if name.startswith("CUDA_")}


def _report(pipe: Connection) -> None:
    count = torch.cuda.device_count() if torch.cuda.is_available() else 0
    pipe.send([_attributes(torch.cuda.get_device_properties(at)) for at in range(count)])


class _Properties:
    """Stands for torch.cuda.get_device_properties(index), and a library may keep it."""

    def __init__(self, attributes: dict[str, Any], real: Callable[[], Any]) -> None:
        self._attributes = attributes
        self._real = real

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_") or name not in self._attributes:
            raise AttributeError(name)
        value = self._attributes[name]
        return getattr(self._real(), name) if value is None else value

    def __repr__(self) -> str:
        return repr(self._real())


class _Answers:
    def __init__(self, pipe: Connection, give_up: GiveUp) -> None:
        self.active = True
        self._pipe = pipe
        self._give_up = give_up
        self._settings = _settings()
        self._asked: dict[Function, Callable[[], Any]] = {}

    def catch_up(self) -> None:
        """In a forked process: starts as much of CUDA as the questions would have."""
        for ask in self._asked.values():
            with contextlib.suppress(Exception):
                ask()

    @functools.cached_property
    def _devices(self) -> list[dict[str, Any]]:
        if _settings() != self._settings:
            self._give_up()
        try:
            return list(self._pipe.recv())
        except (EOFError, pickle.UnpicklingError):
            self._give_up()

    def standing_in(self, answer: Function) -> Callable[[Function], Function]:
        """A library may keep the function, so later it is the real one again."""

        def wrapper_of(real: Function) -> Function:
            @functools.wraps(real)
            def stand_in(*arguments: Any, **keywords: Any) -> Any:
                if self.active:
                    self._asked[real] = functools.partial(real, *arguments, **keywords)
                    return answer(real, *arguments, **keywords)
                return real(*arguments, **keywords)

            return stand_in

        return wrapper_of

    def is_available(self, _: Function) -> bool:
        return bool(self._devices)

    def device_count(self, _: Function) -> int:
        return len(self._devices)

    def current_device(self, real: Function) -> int:
        return 0 if self._devices else int(real())

    def get_device_properties(self, real: Function, device: Any = None) -> Any:
        index = torch.cuda._get_device_index(device, optional=True)
        if not 0 <= index < len(self._devices):
            return real(device)
        return _Properties(self._devices[index], functools.partial(real, index))

    def needs_cuda(self, *_arguments: Any, **_keywords: Any) -> NoReturn:
        self._give_up()


@contextlib.contextmanager
def answered_elsewhere(give_up: GiveUp) -> Iterator[Callable[[], None]]:
    """Calls `give_up` as soon as something needs CUDA itself. Gives what each forked process is to
    call first."""
    ours, theirs = multiprocessing.Pipe(duplex=False)
    asker = multiprocessing.get_context("fork").Process(target=_report, args=(theirs,))
    asker.start()
    theirs.close()
    answers = _Answers(ours, give_up)
    refusing = answers.standing_in(answers.needs_cuda)

    def replace(owner: Any, name: str, wrapper_of: Callable[[Function], Function]) -> None:
        real = getattr(owner, name)
        setattr(owner, name, stand_in := wrapper_of(real))

        @patches.callback
        def restore() -> None:
            # A library for another device may have put its own there since.
            if getattr(owner, name) is stand_in:
                setattr(owner, name, real)

    # These count on PyTorch to have started CUDA, and a library may take their error for a lack.
    def guard_utilities(start: Function) -> Function:
        def started(utilities: Any) -> None:
            start(utilities)
            for name, utility in list(vars(utilities).items()):
                if callable(utility):
                    replace(utilities, name, refusing)

        return started

    def importing(_: str, execute: Function) -> Function:
        def imported(module: Any) -> None:
            execute(module)
            replace(module.CudaUtils, "__init__", guard_utilities)

        return imported

    with ours, Patches() as patches:
        for name in ("is_available", "device_count", "current_device", "get_device_properties"):
            replace(torch.cuda, name, answers.standing_in(getattr(answers, name)))
        replace(torch.cuda, "_lazy_init", refusing)
        ImportWatch(patches, [_TRITONS_DRIVER], importing)
        try:
            yield answers.catch_up
        finally:
            answers.active = False
            asker.kill()
            asker.join()
            asker.close()
