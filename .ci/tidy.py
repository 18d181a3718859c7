"""Runs clang-tidy on a build's C and C++ files: tidy.py BUILD_DIR [FILE...].

Most of clang-tidy's time goes to library headers, so the files of a folder are checked joined, as
one translation unit. A file that draws a complaint there is checked again alone, and only that
answer counts. Clean files are remembered by the content of all that they include.
"""

import functools
import hashlib
import json
import os
import re
import shlex
import subprocess
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from pathlib import Path

TIDY = "clang-tidy-22"
SCAN = "clang-scan-deps-22"
ROOT = Path(__file__).resolve().parent.parent
CONFIG = ROOT / ".clang-tidy"
CACHE = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "opcert" / "tidy"
MOST_JOINED = 48

EXTRA_FLAGS = (
    "-Wno-unknown-warning-option",  # the build's flags may be GCC's
    "-Wno-shadow",  # joined files would shadow each other
    "-Wno-deprecated-declarations",  # clang sees one inside libstdc++ 12's std::stable_sort
    "-Wno-error",
    "-ferror-limit=0",
)

DIAGNOSTIC = re.compile(r"^(/[^:\n]+):\d+:\d+: (?:fatal )?(?:error|warning): ", re.M)
UNNAMED_NAMESPACE = re.compile(r"^namespace \{$(.*?)^\}  // namespace$", re.M | re.S)
DECLARED_NAME = re.compile(
    r"^(?!TEST|template|namespace|using|static_assert)[A-Za-z][^=({\n]*?(\w+) ?(?:[=({\[;]|: )",
    re.M,
)


@dataclass
class Unit:
    source: Path
    flags: tuple[str, ...]  # the compiler first
    includes: list[Path] = field(default_factory=list)  # the source too

    @functools.cached_property
    def stamp(self) -> Path:
        """The file whose presence says that this unit is clean, in any checkout."""
        words = [tidy_version(), digest(CONFIG), *self.flags, *map(digest, self.includes)]
        text = "\n".join(words).replace(str(ROOT), "")
        return CACHE / hashlib.sha256(text.encode()).hexdigest()

    @functools.cached_property
    def folder(self) -> tuple[str, str]:
        """The compiler and the top-level folder: what joined units have in common."""
        return self.flags[0], os.path.relpath(self.source, ROOT).split(os.sep)[0]

    @functools.cached_property
    def search_flags(self) -> dict[str, str]:
        """The flags that define a macro or add a search path, by the macro's name or the path."""
        text = "\0".join(self.flags).replace("-isystem\0", "-isystem")
        flags = [flag for flag in text.split("\0") if flag.startswith(("-D", "-I", "-isystem"))]
        return {flag.split("=")[0]: flag for flag in flags}

    def can_join(self, other: "Unit") -> bool:
        ours, theirs = self.search_flags, other.search_flags
        agree = all(ours[name] == theirs[name] for name in ours.keys() & theirs.keys())
        return (
            self.folder == other.folder and agree and not self.private_names & other.private_names
        )

    @functools.cached_property
    def private_names(self) -> set[str]:
        """A guess at the names that would clash if another file had them too."""
        text = self.source.read_text()
        names = {n for body in UNNAMED_NAMESPACE.findall(text) for n in DECLARED_NAME.findall(body)}
        return names | set(re.findall(r"\b(main|opcert_backend_v1)\(.*\{", text))


@functools.cache
def digest(path: Path) -> str:
    return hashlib.sha256(path.read_bytes()).hexdigest()


@functools.cache
def tidy_version() -> str:
    return subprocess.check_output([TIDY, "--version"], text=True).splitlines()[0]


def read_units(build: Path) -> list[Unit]:
    """One unit per source, leaving out nvcc's: kernels are checked as the host compiles them."""
    units: dict[Path, Unit] = {}
    for entry in json.loads((build / "compile_commands.json").read_text()):
        words = shlex.split(entry["command"])
        if Path(words[0]).name != "nvcc":
            source = Path(entry["file"]).resolve()
            units.setdefault(source, Unit(source, (*words[: words.index("-o")], *EXTRA_FLAGS)))
    return list(units.values())


def scan_includes(units: list[Unit], scratch: Path) -> None:
    database = scratch / "scan.json"
    entries = [
        {
            "directory": str(ROOT),
            "file": str(unit.source),
            "arguments": [*unit.flags, "-o", str(index), "-c", str(unit.source)],
        }
        for index, unit in enumerate(units)
    ]
    database.write_text(json.dumps(entries))
    rules = subprocess.check_output([SCAN, f"-compilation-database={database}"], text=True)
    resolve = functools.cache(lambda name: Path(name.replace("\\ ", " ")).resolve())
    for rule in rules.replace("\\\n", " ").splitlines():
        index, names = rule.split(":", 1)
        units[int(index)].includes = [resolve(n) for n in re.findall(r"(?:\\ |\S)+", names)]


def select(units: list[Unit], files: list[Path]) -> list[Unit]:
    """The units of these sources, and for each header the smallest unit that includes it."""
    chosen = [unit for unit in units if unit.source in files]
    for file in files:
        users = [unit for unit in units if file in unit.includes]
        if not users:
            print(f"clang-tidy: skipping {file}, which this build does not compile")
        elif not any(unit in chosen for unit in users):
            chosen.append(min(users, key=lambda unit: len(unit.includes)))
    return chosen


def join(units: list[Unit]) -> list[list[Unit]]:
    groups: list[list[Unit]] = []
    for unit in units:
        for group in groups:
            if len(group) < MOST_JOINED and all(map(unit.can_join, group)):
                group.append(unit)
                break
        else:
            groups.append([unit])
    return sorted(groups, key=len, reverse=True)


def run_tidy(group: list[Unit], scratch: Path) -> tuple[str, set[Path]]:
    """clang-tidy's complaints, which are empty for a clean group, and the files that they name."""
    source = group[0].source
    compiler, *flags = group[0].flags
    is_cpp = "++" in compiler
    if len(group) > 1:
        source = Path(tempfile.mkdtemp(dir=scratch)) / ("joined.cpp" if is_cpp else "joined.c")
        source.write_text("".join(f'#include "{unit.source}"\n' for unit in group))
        flags += dict.fromkeys(flag for unit in group for flag in unit.search_flags.values())
    mode = "--driver-mode=g++" if is_cpp else "--driver-mode=gcc"
    command = [TIDY, "--quiet", f"--config-file={CONFIG}", str(source), "--", mode]
    result = subprocess.run([*command, *flags], capture_output=True, text=True, check=False)
    if result.returncode == 0:
        return "", set()
    text = result.stdout or result.stderr or f"{TIDY} failed on {source}\n"
    return text, {Path(file).resolve() for file in DIAGNOSTIC.findall(text)}


def check(group: list[Unit], scratch: Path) -> bool:
    """Whether all of the group is clean. Prints what is not."""
    sources = {unit.source for unit in group}
    complaints, blamed = run_tidy(group, scratch)
    # A file that compiles alone may not do so after another.
    if len(group) > 1 and "[clang-diagnostic-error]" in complaints:
        if not blamed & sources or sources <= blamed:
            blamed = {unit.source for unit in group[len(group) // 2 :]}
        parts = [[u for u in group if (u.source in blamed) == side] for side in (False, True)]
    else:
        # A header that is at fault is so whatever it is joined with.
        if complaints and (len(group) == 1 or not blamed or blamed - sources):
            print(complaints, end="", flush=True)
            return False
        for unit in group:
            if unit.source not in blamed:
                unit.stamp.touch()
        parts = [[unit] for unit in group if unit.source in blamed]
    results = [check(part, scratch) for part in parts]
    return all(results)


def main() -> int:
    build, *files = (Path(argument).resolve() for argument in sys.argv[1:])
    CACHE.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory() as name:
        scratch = Path(name)
        units = read_units(build)
        scan_includes(units, scratch)
        if files:
            units = select(units, files)
        stale = [unit for unit in units if not unit.stamp.exists()]
        groups = join(stale)
        print(f"clang-tidy: {len(stale)} of {len(units)} files, in {len(groups)} runs", flush=True)
        with ThreadPoolExecutor(int(os.environ.get("OPCERT_JOBS", os.cpu_count() or 1))) as pool:
            results = list(pool.map(lambda group: check(group, scratch), groups))
    return 0 if all(results) else 1


if __name__ == "__main__":
    sys.exit(main())
