"""Keeps the folders to their jobs: what each may include, and no op's name in harness/."""

import json
import os
import re
import subprocess
import unittest
from collections.abc import Iterator
from pathlib import Path, PurePosixPath

ROOT = Path(__file__).resolve().parents[2]
SUFFIXES = {".h", ".hpp", ".c", ".cpp", ".cu", ".cuh", ".py"}

# The starts of the paths that each folder may include.
MAY_USE = {
    "specs": ("specs/",),
    "reference": ("specs/", "reference/"),
    "kernels": ("kernels/", "specs/backend.h", "specs/dtype.h", "specs/dims.h", "specs/layout.h"),
    "harness": ("specs/", "reference/", "kernels/", "harness/"),
}
# Inside these, a folder may include only those before it. "" is the top of the folder.
HARNESS_FOLDERS = re.findall(r"set\(folders([^)]*)", (ROOT / "harness/CMakeLists.txt").read_text())
ORDER = {
    "specs": ["", "signature", "files", "traits", "ops", "simplify", "generate", "plan"],
    "reference": ["", "arrays", "bounds", "pointwise", "ops"],
    "harness": HARNESS_FOLDERS[0].split(),
}
# Users include these from the top of a folder, but they belong further down.
BELONGS_TO = {"harness/tensor.h": "tensor", "reference/bounded": "bounds"}
WITHOUT_CUDA = {"specs", "reference"}
CUDA_HEADER = re.compile(r"cuda|cublas|cub/|thrust/")
INCLUDE = re.compile(r'^\s*#\s*include\s*([<"])([^>"]+)', re.M)

# Names of ops that are also plain words in messages, an HTML element or an SVG attribute.
PLAIN_WORDS = {"all", "any", "div", "fill", "index", "max"}
# The error rules of PyTorch's ops. They are references, which have to ship in the Python package.
PYTORCH_RULES = "harness/python/opcert/_bounds"
# The names of the kernels and methods behind some ops, which PyTorch gives no way to ask for.
PYTORCH_NAMES = "harness/python/opcert/_torch_names.py"
TOKEN = re.compile(
    r"""//[^\n]*|/\*.*?\*/|^\s*\#\ [^\n]*|\"\"\".*?\"\"\"|'(?:\\.|[^'\\])'"""
    r"""|"(?P<literal>(?:\\.|[^"\\\n])*)\"""",
    re.S | re.M,
)


def sources(folder: str) -> Iterator[tuple[PurePosixPath, str]]:
    for path in sorted((ROOT / folder).rglob("*")):
        if path.suffix in SUFFIXES:
            yield PurePosixPath(path.relative_to(ROOT)), path.read_text()


def place_of(path: str) -> int:
    top, first, *rest = path.split("/")
    inner = next((to for start, to in BELONGS_TO.items() if path.startswith(start)), None)
    return ORDER[top].index(inner or (first if rest else ""))


def is_against_order(file: PurePosixPath, target: str) -> bool:
    top = file.parts[0]
    return top in ORDER and target.startswith(top) and place_of(target) > place_of(str(file))


def forbidden_includes(file: PurePosixPath, text: str) -> list[str]:
    folder = file.parts[0]
    found = []
    for bracket, header in INCLUDE.findall(text):
        if header == "opcert/backend.h":
            target = "specs/backend.h"
        elif header.startswith("opcert/"):
            target = header.removeprefix("opcert/")
        elif bracket == '"':
            target = str(file.parent / header)
        else:
            if folder in WITHOUT_CUDA and CUDA_HEADER.match(header):
                found.append(header)
            continue
        target = os.path.normpath(target)
        if not target.startswith(MAY_USE[folder]) or is_against_order(file, target):
            found.append(header)
    return found


def named_ops(text: str, names: set[str]) -> list[str]:
    """Comments may use an op as an example; code that knows one has it in a string."""
    return [token["literal"] for token in TOKEN.finditer(text) if token["literal"] in names]


class Structure(unittest.TestCase):
    def test_folders_include_only_what_they_may(self) -> None:
        for folder in MAY_USE:
            files = list(sources(folder))
            self.assertTrue(files)
            for file, text in files:
                with self.subTest(file=str(file)):
                    self.assertEqual(forbidden_includes(file, text), [])

    def test_harness_names_no_op(self) -> None:
        command = [os.environ["OPCERT"], "list", "ops", "--json", "--no-config"]
        ops = json.loads(subprocess.check_output(command))
        names = {op["name"] for op in ops} | {op["torch"] for op in ops}
        self.assertIn("round", names)
        for file, text in sources("harness"):
            if file.is_relative_to(PYTORCH_RULES) or file.is_relative_to(PYTORCH_NAMES):
                continue
            with self.subTest(file=str(file)):
                self.assertEqual(named_ops(text, names - PLAIN_WORDS - {""}), [])

    def test_the_op_table_is_current(self) -> None:
        command = [os.environ["OPCERT"], "list", "ops", "--markdown", "--no-config"]
        table = subprocess.check_output(command, text=True)
        self.assertIn("| `torch.cat` | `tensors[]` | `dim=0` | new, out |", table)
        page = (ROOT / "docs/reference/ops.md").read_text()
        self.assertEqual(page, table, "run: opcert list ops --markdown > docs/reference/ops.md")

    def test_the_checks_see_a_breach(self) -> None:
        for file, line in [
            ("specs/a.h", "#include <opcert/harness/run/runner.h>"),
            ("specs/a.h", "#include <opcert/specs/plan/plan.h>"),
            ("harness/triage/a.h", "#include <opcert/harness/run/runner.h>"),
            ("harness/report/text/a.h", '#include "../../stored/reader.h"'),
            ("harness/memory/a.h", "#include <opcert/harness/tensor.h>"),
            ("specs/a.h", "#include <cuda_runtime.h>"),
            ("reference/a.cpp", '#include "../kernels/builtin.h"'),
            ("kernels/a.cu", "#  include <opcert/specs/case.h>"),
            ("harness/a.cpp", '#include "../tests/zoo/zoo.h"'),
        ]:
            self.assertEqual(len(forbidden_includes(PurePosixPath(file), line)), 1, line)
        code = """if (c == '"' && op == "cat") {}  // such as "round"\n"""
        self.assertEqual(named_ops(code, {"cat", "round"}), ["cat"])


if __name__ == "__main__":
    unittest.main()
