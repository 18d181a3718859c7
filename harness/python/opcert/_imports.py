"""Acts on imports that the user's code makes, whenever it makes them."""

import importlib.machinery
import sys
from collections.abc import Callable, Sequence
from typing import Any

from ._ops import Function
from ._patches import Patches


class ImportWatch:
    """A finder that leaves finding to Python, and wraps the loading of some packages' modules."""

    def __init__(
        self,
        patches: Patches,
        packages: Sequence[str],
        wrapper_of: Callable[[str, Function], Function],
    ) -> None:
        self._prefixes = tuple(package + "." for package in packages)
        self._wrapper_of = wrapper_of
        sys.meta_path.insert(0, self)
        patches.callback(sys.meta_path.remove, self)

    def find_spec(
        self, name: str, path: Sequence[str] | None = None, target: Any = None
    ) -> importlib.machinery.ModuleSpec | None:
        if not (name + ".").startswith(self._prefixes):
            return None
        for finder in sys.meta_path[sys.meta_path.index(self) + 1 :]:
            find = getattr(finder, "find_spec", None)
            spec: importlib.machinery.ModuleSpec | None = find(name, path, target) if find else None
            if spec is None:
                continue
            # Such a loader serves this module alone.
            if type(spec.loader) is importlib.machinery.SourceFileLoader:
                vars(spec.loader)["exec_module"] = self._wrapper_of(name, spec.loader.exec_module)
            return spec
        return None
