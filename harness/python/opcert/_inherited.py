"""What a forked process would share with its siblings, where a new one would have its own.

A lock of `multiprocessing` is an example. A kernel that crashed while it held one would make every
later process hang.
"""

import ctypes
import fcntl
import mmap
import os
import stat
from dataclasses import dataclass

_MAP_FIXED = 0x10
_MOST_BYTES = 1 << 26  # of shared memory, which each child copies


class NotSeparable(Exception):
    pass


def _descriptors() -> set[int]:
    names = os.listdir("/proc/self/fd")
    return {int(name) for name in names if os.path.exists(f"/proc/self/fd/{name}")}


def _shared_mappings() -> dict[tuple[int, int], str]:
    """The writable ones, by address and size, with their files."""
    mappings = {}
    with open("/proc/self/maps", errors="replace") as lines:
        for line in lines:
            span, rights, *rest = line.rstrip("\n").split(maxsplit=5)
            if rights[1] == "w" and rights[3] == "s":
                begin, end = (int(address, 16) for address in span.split("-"))
                mappings[begin, end - begin] = "".join(rest[3:])
    return mappings


@dataclass(frozen=True)
class Holdings:
    """Those of a process at one time."""

    threads: set[str]
    descriptors: set[int]
    mappings: dict[tuple[int, int], str]

    @staticmethod
    def now() -> "Holdings":
        return Holdings(set(os.listdir("/proc/self/task")), _descriptors(), _shared_mappings())


class Inherited:
    """What this process has opened since `before`. Raises NotSeparable unless a fork can have its
    own of each."""

    def __init__(self, before: Holdings) -> None:
        now = Holdings.now()
        if now.threads - before.threads:
            raise NotSeparable("it starts a thread")
        self._files = now.descriptors - before.descriptors
        for number in self._files:
            status = os.fstat(number)
            if not stat.S_ISREG(status.st_mode) or status.st_nlink == 0:
                raise NotSeparable(f"it opens {os.readlink(f'/proc/self/fd/{number}')}")
        self._memory = [span for span in now.mappings if span not in before.mappings]
        for span in self._memory:
            if os.path.exists(now.mappings[span]):
                raise NotSeparable(f"it maps {now.mappings[span]}")
        if sum(size for _, size in self._memory) > _MOST_BYTES:
            raise NotSeparable("it maps much shared memory")

    def separate(self) -> None:
        """In each forked process, before it uses any of them."""
        for number in self._files:
            own = os.open(f"/proc/self/fd/{number}", fcntl.fcntl(number, fcntl.F_GETFL))
            os.lseek(own, os.lseek(number, 0, os.SEEK_CUR), os.SEEK_SET)
            os.dup2(own, number, os.get_inheritable(number))
            os.close(own)
        remap = ctypes.CDLL(None, use_errno=True).mmap
        remap.restype = ctypes.c_void_p
        remap.argtypes = (ctypes.c_void_p, ctypes.c_size_t, *[ctypes.c_int] * 3, ctypes.c_long)
        rights = mmap.PROT_READ | mmap.PROT_WRITE
        # Still shared with the processes that the backend itself forks.
        flags = mmap.MAP_SHARED | mmap.MAP_ANONYMOUS | _MAP_FIXED
        for address, size in self._memory:
            content = ctypes.string_at(address, size)
            if remap(address, size, rights, flags, -1, 0) != address:
                raise OSError(ctypes.get_errno(), "shared memory cannot be copied")
            ctypes.memmove(address, content, size)
