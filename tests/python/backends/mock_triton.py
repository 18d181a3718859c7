"""Has Triton compile for a GPU that is not there. A launch runs `emulate` on the CPU."""

import os
import types
from collections.abc import Callable
from typing import Any

import triton
from triton.backends.compiler import GPUTarget

SHARED_MEMORY = 1 << 16
emulations: dict[str, Callable[..., None]] = {}  # by kernel; each gets the tensors


def note(*words: object) -> None:
    with open("events.log", "a") as log:
        log.write(" ".join(map(str, words)) + "\n")


def _launcher(source: Any, _metadata: Any) -> Callable[..., None]:
    def launch(*arguments: Any) -> None:
        emulations[source.name](*(one for one in arguments if hasattr(one, "data_ptr")))

    return launch


def _load_binary(*_: Any) -> tuple[int, ...]:
    has_thread_limit = tuple(map(int, triton.__version__.split(".")[:2])) >= (3, 4)
    return (1, 1, 32, 0, 1024)[: 4 + has_thread_limit]


triton.runtime.driver.set_active(
    types.SimpleNamespace(
        get_current_device=lambda: 0,
        get_current_stream=lambda _device: 0,
        get_current_target=lambda: GPUTarget("cuda", 80, 32),
        get_benchmarker=lambda: None,
        launcher_cls=_launcher,
        utils=types.SimpleNamespace(
            get_device_properties=lambda _device: {"max_shared_mem": SHARED_MEMORY},
            load_binary=_load_binary,
            unload_module=lambda _module: None,
        ),
    )
)

_make_ir = triton.compiler.ASTSource.make_ir
_NICENESS = os.nice(0)


def _noted_make_ir(source: Any, *arguments: Any, **keywords: Any) -> Any:
    note("ahead" if os.nice(0) > _NICENESS else "worker", source.name, source.hash())
    return _make_ir(source, *arguments, **keywords)


triton.compiler.ASTSource.make_ir = _noted_make_ir
