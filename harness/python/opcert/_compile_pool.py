"""Compiles variants in forked processes, which never touch the device.

A variant cannot be pickled, since its kernel may be generated code. So no process is kept: each is
forked with the variants that it is to compile.
"""

import gc
import multiprocessing
import os
import time
from collections import deque
from collections.abc import Callable
from dataclasses import dataclass
from multiprocessing.connection import Connection, wait
from multiprocessing.process import BaseProcess

from ._compile_order import CompileOrder, Wanted
from ._variants import Variant

# A fork costs this process some 40 ms, and it has to keep all cores busy.
_SECONDS_PER_PROCESS = 2.5
_MOST_PER_PROCESS = 16
# While more variants are on their way, a process with less than its fill starts only this often.
_PAUSE = 0.25
# A variant that takes longer is left to the worker, which can call it a hang.
_PATIENCE = 180
_NICENESS = 2  # workers come first, but they also wait for these on a machine that is busy


@dataclass
class _Job:
    process: BaseProcess
    left: deque[Wanted]
    began: float
    heard: float


class CompilePool:
    def __init__(self, order: CompileOrder, work: Callable[[Variant], str]) -> None:
        """`work` runs in the forked process, and says how it went."""
        self._order = order
        self._work = work
        self._jobs: dict[Connection, _Job] = {}
        self._last_start = 0.0

    def advance(self, processes: int, seconds: float) -> dict[int, str | None]:
        """Waits that long at most; 0 says that more variants may come. Gives the keys of those that
        have ended since, each with what `work` said, or None if it said nothing."""
        ended: dict[int, str | None] = {}
        self._fill(processes, seconds == 0)
        heard = wait(list(self._jobs), seconds)
        for pipe, job in list(self._jobs.items()):
            if pipe in heard:
                self._listen(pipe, job, ended)
            elif time.monotonic() - job.heard > _PATIENCE:
                ended[job.left.popleft().variant.key] = None
                self._end(pipe)
        return ended

    def _listen(self, pipe: Connection, job: _Job, ended: dict[int, str | None]) -> None:
        while job.left and pipe.poll():
            wanted = job.left.popleft()
            try:
                ended[wanted.variant.key], seconds = pipe.recv()
            except (EOFError, OSError):
                ended[wanted.variant.key] = None
                self._end(pipe)
                return
            self._order.took(wanted, seconds)
        job.heard = time.monotonic()
        # Its variants are slower than they seemed, and other processes may have nothing to do.
        if not job.left or job.heard - job.began > 2 * _SECONDS_PER_PROCESS:
            self._end(pipe)

    def _end(self, pipe: Connection) -> None:
        job = self._jobs.pop(pipe)
        job.process.kill()  # multiprocessing reaps it when the next one starts
        pipe.close()
        for wanted in job.left:
            self._order.put_back(wanted)

    def _fill(self, processes: int, expects_more: bool) -> None:
        order = self._order
        while len(self._jobs) < processes and (waiting := len(order)):
            is_due = time.monotonic() - self._last_start > _PAUSE
            if expects_more and waiting < _MOST_PER_PROCESS and not is_due:
                return
            most = min(waiting if expects_more else -(-waiting // processes), _MOST_PER_PROCESS)
            chosen = [order.take()]
            while len(chosen) < most and sum(one.charged for one in chosen) < _SECONDS_PER_PROCESS:
                chosen.append(order.take())
            self._start(chosen)

    def _start(self, chosen: list[Wanted]) -> None:
        ours, theirs = multiprocessing.Pipe(duplex=False)
        with theirs:
            process = multiprocessing.get_context("fork").Process(
                target=self._compile, args=(chosen, theirs)
            )
            process.start()
        self._last_start = now = time.monotonic()
        self._jobs[ours] = _Job(process, deque(chosen), now, now)

    def _compile(self, chosen: list[Wanted], pipe: Connection) -> None:
        gc.disable()  # it could free a tensor, on a device that this process cannot use
        os.nice(_NICENESS)
        for wanted in chosen:
            began = time.monotonic()
            answer = self._work(wanted.variant)
            pipe.send((answer, time.monotonic() - began))
        os._exit(0)
