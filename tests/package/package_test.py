"""Builds each example outside the checkout against an installation, then with a fault put in."""

import json
import math
import os
import re
import shlex
import shutil
import subprocess
import tarfile
import tempfile
import unittest
from pathlib import Path
from typing import Any

ROOT = Path(__file__).resolve().parents[2]
BUILD = Path(os.environ["OPCERT_BUILD"])
NVCC = os.environ["OPCERT_NVCC"]
ONEDNN = os.environ.get("OPCERT_ONEDNN")


class PackageTest(unittest.TestCase):
    def setUp(self) -> None:
        folder = tempfile.TemporaryDirectory()
        self.addCleanup(folder.cleanup)
        self.folder = Path(folder.name)
        # Moved, and to a path with a space: nothing may depend on where it was installed.
        self.prefix = self.folder / "moved prefix"
        self.expect(0, "cmake", "--install", BUILD, "--prefix", self.folder / "prefix")
        (self.folder / "prefix").rename(self.prefix)
        self.opcert = self.prefix / "bin/opcert"

    def expect(self, status: int, *command: str | Path) -> str:
        result = subprocess.run(command, cwd=self.folder, capture_output=True, text=True)
        text = result.stdout + result.stderr
        self.assertEqual(result.returncode, status, f"{command}\n{text[-6000:]}")
        return text

    def configure(self, source: Path, *options: str) -> None:
        nvcc = f"-DCMAKE_CUDA_COMPILER={NVCC}"
        self.expect(0, "cmake", "-S", source, "-B", "build", "-G", "Ninja", nvcc, *options)

    def build(self, *targets: str) -> None:
        self.expect(0, "ninja", "-C", "build", "-j1", *targets)

    def passes_its_tests(self, example: str, *options: str) -> str:
        source = self.folder / "source"
        shutil.copytree(self.prefix / "share/doc/opcert/examples" / example, source)
        self.configure(source, f"-DCMAKE_PREFIX_PATH={self.prefix}", *options)
        self.build()
        return self.expect(0, "ctest", "--test-dir", "build", "--no-tests=error", "-V")

    def put_fault(self, file: str, right: str, wrong: str) -> None:
        path = self.folder / "source" / file
        self.assertEqual(path.read_text().count(right), 1, right)
        path.write_text(path.read_text().replace(right, wrong))

    def smallest_cases(self, target: str, *options: str) -> dict[tuple[str, str], Any]:
        """By op and kind, of a faulty plug-in. The printed commands have to show them again."""
        self.build(target)
        run = ("run", "--profile", "quick", "--jobs", "1", "--backend", f"build/lib{target}.so")
        text = self.expect(1, self.opcert, *run, *options)
        for line in text.splitlines():
            if " replay " in line:
                self.expect(1, *shlex.split(line))
        out = self.folder / "out"
        findings = reversed(json.loads((out / "report.json").read_text())["findings"])
        return {(f["op"], f["kind"]): read_case(out / f["file"]) for f in findings}


def read_case(file: Path) -> Any:
    return json.loads(file.read_text())["cases"][0]


class Installation(PackageTest):
    def test_stands_alone(self) -> None:
        self.expect(0, self.opcert, "run", "--backend", "host", "--ops", "roll", "--seconds", "2")
        self.assertNotIn(str(ROOT), self.expect(0, "ldd", self.opcert))
        headers = self.prefix / "include"
        self.assertEqual([path.name for path in headers.iterdir()], ["opcert"])
        self.assertFalse((headers / "opcert/harness/workers").exists())
        for path in self.prefix.rglob("*"):
            self.assertFalse(path.is_symlink(), path)
            if path.suffix == ".cmake":
                self.assertNotIn(str(ROOT), path.read_text())
            if path.suffix == ".h" and headers in path.parents:
                for header in re.findall(r"^#include <(opcert/.*)>", path.read_text(), re.M):
                    self.assertTrue((headers / header).exists(), f"{path} includes {header}")

    def test_refuses_another_version(self) -> None:
        text = "project(user C)\nfind_package(opcert 9.0 REQUIRED)\n"
        (self.folder / "CMakeLists.txt").write_text(text)
        text = self.expect(1, "cmake", "-B", "build", f"-DCMAKE_PREFIX_PATH={self.prefix}", ".")
        self.assertIn("opcertConfig.cmake, version: ", text)

    def test_packs(self) -> None:
        self.expect(0, "cpack", "--config", BUILD / "CPackConfig.cmake", "-B", self.folder)
        (archive,) = self.folder.glob("opcert-*.tar.gz")
        with tarfile.open(archive) as files:
            self.assertTrue(any(name.endswith("/bin/opcert") for name in files.getnames()))
        (deb,) = self.folder.glob("opcert_*.deb")
        self.assertIn("libstdc++", self.expect(0, "dpkg-deb", "--field", deb, "Depends"))
        self.expect(0, "dpkg-deb", "--extract", deb, "root")
        self.assertIn("round", self.expect(0, "root/usr/bin/opcert", "list", "ops"))


class CPlugin(PackageTest):
    def test_example(self) -> None:
        self.passes_its_tests("c_plugin")
        self.put_fault("plugin.c", "rintf(", "roundf(")
        (x,) = self.smallest_cases("mine")["round", "wrong_value"]["inputs"]
        (value,) = x["data"]
        self.assertEqual(abs(value) % 2, 0.5)


class OpenCl(PackageTest):
    def test_example(self) -> None:
        text = self.passes_its_tests("opencl")
        self.assertIn("conformance.opencl_backend.copy", text)
        self.put_fault("backend.c", "if (i >= count) return;", "if (i >= min(count, 64L)) return;")
        case = self.smallest_cases("opencl_backend")["round", "unwritten_output"]
        self.assertEqual(case["inputs"][0]["shape"], [65])


@unittest.skipUnless(ONEDNN, "OPCERT_ONEDNN names no installation of oneDNN 3")
class OneDnn(PackageTest):
    def test_example(self) -> None:
        source = self.prefix / "share/doc/opcert/examples/onednn"
        self.configure(source, f"-DCMAKE_PREFIX_PATH={self.prefix};{ONEDNN}")
        self.build()
        run = (self.opcert, "run", "--backend", "build/libonednn.so", "--jobs", "1")
        self.expect(0, *run, "--ops", "abs,add,avg_pool2d")
        report = json.loads((self.folder / "out/report.json").read_text())
        verdicts = {op: one["f32"] for op, one in report["verdicts"].items()}
        self.assertEqual({one["level"] for one in verdicts.values()}, {"dense"})
        self.assertNotIn("qualifiers", verdicts["abs"])
        self.assertIn("alpha = 1", verdicts["add"]["qualifiers"])
        self.assertRegex(" ".join(report["backend"]["library_hashes"]), "libdnnl")


class CudaGtest(PackageTest):
    def test_example(self) -> None:
        text = self.passes_its_tests("cuda_gtest")
        self.assertIn("[  PASSED  ] 3 tests", text)
        self.assertIn("[       OK ] Int4Matmul.HandlesPartialTiles", text)
        self.put_fault("int4_matmul.cu", "__syncthreads();  // all have read it", "")
        self.build("int4_host_test")
        text = self.expect(1, "build/int4_host_test")
        self.assertRegex(text, r"a race on the shared variable part.*matmul.cu:23.*matmul.cu:18")

        self.put_fault("round.cu", "256, 0, stream>>>", "256>>>")
        self.put_fault("round.cu", "rintf(", "roundf(")
        self.build("round_host_test")
        text = self.expect(1, "build/round_host_test", "--gtest_filter=-*Fuzz*")
        self.assertIn("FAIL round  wrong_stream", text)
        self.assertIn("first at [0,0]: got 1, allowed 0", text)
        for file in (self.folder / "opcert-findings").iterdir():
            self.assertEqual(math.prod(read_case(file)["inputs"][0]["shape"]), 1)


class FusedOps(PackageTest):
    def test_example(self) -> None:
        text = self.passes_its_tests("fused_ops")
        for op in ("add_rms_norm", "rotary_embedding", "silu_and_mul"):
            self.assertRegex(text, rf"conformance\.fused_host\.{op} \.+ +Passed")
        self.put_fault("kernels.cu", "x.row(row)[n + i]", "x.data[row * 2 * n + n + i]")
        self.put_fault("kernels.cu", "warp < threads / 32", "warp < 1")
        right = "rotate(k, token, cos_sin.row(positions[token]))"
        self.put_fault("kernels.cu", right, "rotate(k, token, cos_sin.row(positions[0]))")
        cases = self.smallest_cases("fused_host", "--dtypes", "f16")
        expected = {"silu_and_mul": [2, 2], "add_rms_norm": [33], "rotary_embedding": [2, 1, 2]}
        shapes = {op: cases[op, "wrong_value"]["inputs"][0]["shape"] for op in expected}
        self.assertEqual(shapes, expected)


class FetchContent(PackageTest):
    """Builds what needs few of opcert's objects. With OPCERT_FETCH_ALL=1, everything."""

    def commit_a_copy(self) -> Path:
        repository = self.folder / "repository"
        for name in ("cmake", "specs", "reference", "kernels", "harness", "examples"):
            shutil.copytree(ROOT / name, repository / name)
        shutil.copy(ROOT / "CMakeLists.txt", repository)
        git = ("git", "-C", repository, "-c", "user.name=test", "-c", "user.email=")
        self.expect(0, *git, "init", "--initial-branch=main")
        self.expect(0, *git, "add", ".")
        self.expect(0, *git, "commit", "--no-gpg-sign", "--no-verify", "-m", "A copy")
        return repository

    def test_examples(self) -> None:
        url = f"-DOPCERT_URL={self.commit_a_copy().as_uri()}"
        project = Path(__file__).parent / "fetching"
        self.configure(project, url, "-DCMAKE_EXPORT_COMPILE_COMMANDS=ON")
        commands = (self.folder / "build/compile_commands.json").read_text()
        self.assertIn("/harness/cli/", commands)
        for ours in ("-Werror", "-Wall", "/tests/"):
            self.assertNotIn(ours, commands)

        self.build("mine", "opcert_hostcc")
        run = ("run", "--profile", "quick", "--backend", "build/c_plugin/libmine.so")
        self.expect(0, self.opcert, *run)
        if os.environ.get("OPCERT_FETCH_ALL"):
            self.build()
            self.expect(0, "ctest", "--test-dir", "build", "--no-tests=error")
