"""opcert.check(isolate=True): the cases run in copies of the caller's process."""

import contextlib
import multiprocessing
import os
import pickle
import signal
import sys
import tempfile
import threading
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any, NoReturn

from . import _native
from ._calls import PythonBackend
from ._kernels import OwnOp
from ._native import Request, SetupError
from ._variants import lock_file
from ._worker import serve

_DENIED = 77  # an exit status
_SECONDS_TO_DENY = 60


def true_unless_denied(question: Callable[[], bool]) -> bool:
    """Asks in a copy of this process, which may crash or hang."""
    copy = multiprocessing.get_context("fork").Process(
        target=lambda: os._exit(0 if question() else _DENIED)
    )
    copy.start()
    copy.join(_SECONDS_TO_DENY)
    copy.kill()
    copy.join()
    return copy.exitcode != _DENIED


def _open_descriptors() -> set[int]:
    names = os.listdir("/proc/self/fd")
    return {int(name) for name in names if os.path.exists(f"/proc/self/fd/{name}")}


class _SharedLedger:
    """Hands an op's ledger from each process to the next, and in the end to the caller."""

    def __init__(self, op: OwnOp | None, file: Path) -> None:
        self._op, self._file = op, file

    def save(self) -> str:
        if self._op is not None:
            staged = self._file.with_suffix(".new")
            error = self._op.error and RuntimeError(repr(self._op.error))
            staged.write_bytes(pickle.dumps((self._op.ledger, error)))
            staged.replace(self._file)
        return ""

    def restore(self) -> None:
        if self._op is not None and self._file.exists():
            self._op.ledger, self._op.error = pickle.loads(self._file.read_bytes())


def _become_worker(
    moves: dict[int, int], kept: set[int], load: Callable[[], PythonBackend]
) -> NoReturn:
    try:
        os.setpgid(0, 0)
        for theirs, ours in moves.items():
            os.dup2(ours, theirs)
        for number in _open_descriptors() - kept - moves.keys():
            os.close(number)
        sys.stdout, sys.stderr = sys.__stdout__, sys.__stderr__
        # A test runner's handlers would report each crash as their own.
        for number in (signal.SIGSEGV, signal.SIGBUS, signal.SIGABRT, signal.SIGFPE, signal.SIGILL):
            signal.signal(number, signal.SIG_DFL)
        # OpenMP would wait for the threads that this one had before the fork. A new one has none.
        thread = threading.Thread(target=serve, args=(load,))
        thread.start()
        thread.join()
    finally:
        os._exit(2)


@contextlib.contextmanager
def isolated(
    request: Request, op: OwnOp | None, make: Callable[[Callable[[], str]], PythonBackend]
) -> Iterator[None]:
    """Has `request` start workers. `make` gives the backend there, and takes what to do after
    each batch of cases."""
    if "torch" in sys.modules and sys.modules["torch"].cuda.is_initialized():
        raise SetupError(
            "isolate=True copies this process, and CUDA does not work in a copy once it has "
            'started: give inputs on the CPU with device="cuda", or put an opcert.Op in a file '
            "for `opcert run`"
        )
    lock_file()
    kept = _open_descriptors()
    interrupts: list[bool] = []

    def load() -> PythonBackend:
        ledger.restore()
        return make(ledger.save)

    def start(descriptors: Any, pairs: int) -> int:
        numbers = descriptors[: 2 * pairs]
        sys.stdout.flush()
        sys.stderr.flush()
        try:
            child = os.fork()
        except OSError:
            return -1
        if child == 0:
            _become_worker(dict(zip(numbers[::2], numbers[1::2], strict=True)), kept, load)
        return child

    request.start_worker = _native.StartWorker(start)
    request.is_interrupted = _native.IsInterrupted(lambda: len(interrupts))
    with contextlib.ExitStack() as stack:
        ledger = _SharedLedger(op, Path(stack.enter_context(tempfile.TemporaryDirectory()), "l"))
        if threading.current_thread() is threading.main_thread():
            before = signal.signal(signal.SIGINT, lambda *_: interrupts.append(True))
            stack.callback(signal.signal, signal.SIGINT, before)
        yield
        ledger.restore()
    if interrupts:
        raise KeyboardInterrupt
