"""Builds a solution of FlashInfer-Bench or SOL-ExecBench, and finds its entry point."""

import hashlib
import importlib
import json
import os
import sys
import tempfile
from pathlib import Path, PurePosixPath
from typing import Any

from .._native import SetupError
from .._ops import Function
from .._sources import guarded
from .schema import parse_json, read_text

_COMPILED = (".cu", ".cpp", ".cc", ".cxx", ".c")


class Solution:
    def __init__(self, path: str) -> None:
        self._path = path
        found = parse_json(read_text(path), path, ("spec", "sources"), "solution")
        self.definition: str | None = found.get("definition")
        try:
            self._spec = spec = dict(found["spec"])
            self._sources = {str(one["path"]): str(one["content"]) for one in found["sources"]}
        except (KeyError, TypeError, ValueError) as error:
            raise SetupError(f"{path}: its spec or sources are malformed: {error!r}") from None
        self._file, _, self._function = str(spec.get("entry_point")).partition("::")
        if self._file not in self._sources or not self._function:
            raise SetupError(
                f"{path}: the entry point {spec.get('entry_point')} is not FILE::FUNCTION with a "
                "file of its sources"
            )
        for name in map(PurePosixPath, self._sources):
            if name.is_absolute() or ".." in name.parts:
                raise SetupError(f"{path}: the source {name} lies outside the solution's folder")
        self.writes_outputs = bool(spec.get("destination_passing_style", True))
        self.is_compiled = not self._file.endswith(".py")
        self.is_cuda = self.is_compiled and any(one.endswith(".cu") for one in self._sources)
        self.text = "\n".join(self._sources.values())

    def load(self) -> Function:
        folder = self._unpacked()
        build = self._compile if self.is_compiled else self._import
        module = guarded(f"{self._path} does not build", lambda: build(folder))
        function: Function | None = getattr(module, self._function, None)
        if not callable(function):
            raise SetupError(f"{self._path}: {self._file} has no entry point {self._function}")
        return function

    def _unpacked(self) -> Path:
        """Named by its contents, so that a compiled one is built once."""
        digest = hashlib.sha256(json.dumps([self._sources, self._spec]).encode()).hexdigest()
        cache = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache")
        folder = cache / "opcert" / "solutions" / f"solution_{digest[:20]}"
        for name, content in self._sources.items():
            file = folder / name
            if not file.exists():
                file.parent.mkdir(parents=True, exist_ok=True)
                with tempfile.NamedTemporaryFile(dir=file.parent, delete=False) as staged:
                    staged.write(content.encode())
                os.replace(staged.name, file)
        return folder

    def _import(self, folder: Path) -> Any:
        # Its files may import each other as a package's, or by their bare names.
        sys.path[:0] = [str(folder), str(folder.parent)]
        parts = PurePosixPath(self._file).with_suffix("").parts
        return importlib.import_module(".".join([folder.name, *parts]))

    def _compile(self, folder: Path) -> Any:
        files = [str(folder / name) for name in self._sources if name.endswith(_COMPILED)]
        options = self._spec.get("compile_options") or {}
        # SOL-ExecBench lists languages. The two projects have other defaults.
        is_sol = "languages" in self._spec
        if (self._spec.get("binding") or ("torch" if is_sol else "tvm-ffi")) == "torch":
            from torch.utils.cpp_extension import load

            libraries = [name for name in ("cublas", "cudnn") if name in self.text.lower()]
            return load(
                folder.name,
                files,
                extra_cflags=options.get("cflags"),
                extra_cuda_cflags=options.get("cuda_cflags", ["-O3", "--use_fast_math"] * is_sol),
                extra_ldflags=[*options.get("ld_flags", []), *(f"-l{one}" for one in libraries)],
                extra_include_paths=[str(folder)],
            )
        import tvm_ffi.cpp

        library = tvm_ffi.cpp.build(
            name=folder.name,
            cpp_files=[one for one in files if not one.endswith(".cu")],
            cuda_files=[one for one in files if one.endswith(".cu")],
            extra_include_paths=[str(folder)],
            extra_ldflags=["-lcuda", "-lcublas"] * self.is_cuda,
        )
        return tvm_ffi.load_module(library)
