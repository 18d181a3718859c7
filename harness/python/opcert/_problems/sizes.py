"""Runs a KernelBench problem's file with smaller sizes than it declares."""

import ast
import copy
import itertools
from collections.abc import Callable, Collection, Iterator
from typing import Any

# The new value of each size, by its number. Others stay as they are declared.
Sizes = dict[int, int]

# Anything less is taken for a stride, a window or a count of groups.
_LEAST_SIZE = 8
_MOST_TRIES = 80
_WORTH_HALVING = 1.3  # the work before, over that after


def _literals(tree: ast.Module) -> Iterator[tuple[ast.Constant, str]]:
    """The integers of the constants and of the two functions, each with a name."""
    for statement in tree.body:
        if isinstance(statement, ast.Assign):
            name = ast.unparse(statement.targets[0])
        elif isinstance(statement, ast.AnnAssign):
            name = ast.unparse(statement.target)
        elif isinstance(statement, ast.FunctionDef) and statement.name.startswith("get_"):
            name = statement.name
        else:
            continue
        for node in ast.walk(statement):
            if isinstance(node, ast.Constant) and type(node.value) is int:
                yield node, name


class Resizable:
    def __init__(self, text: str, path: str) -> None:
        self._tree, self._path = ast.parse(text, path), path
        self.declared: Sizes = {
            at: node.value
            for at, (node, _) in enumerate(_literals(self._tree))
            if isinstance(node.value, int) and node.value >= _LEAST_SIZE
        }

    def run(self, sizes: Sizes) -> dict[str, Any]:
        """The file's names."""
        tree = copy.deepcopy(self._tree) if sizes else self._tree
        for at, (node, _) in enumerate(_literals(tree)):
            node.value = sizes.get(at, node.value)
        names: dict[str, Any] = {"__name__": "opcert_problem", "__file__": self._path}
        exec(compile(tree, self._path, "exec", dont_inherit=True), names)
        return names

    def reduced(
        self, work_of: Callable[[Sizes], float | None], most_work: float, spared: Collection[int]
    ) -> Sizes:
        """Halves the largest sizes while the problem still runs, which `work_of` tells.

        Equal sizes go together if they can. Those with a `spared` value go last.
        """
        sizes, work = dict(self.declared), work_of({})
        by_value = sorted(sizes, key=sizes.__getitem__)
        groups = [list(same) for _, same in itertools.groupby(by_value, sizes.__getitem__)]
        # Sizes that are sums or multiples of each other can change only all at once.
        stuck: list[int] = []
        steps = [(sizes, work)]
        for _ in range(_MOST_TRIES):
            if work is None or work <= most_work:
                break
            groups = [group for group in groups if sizes[group[0]] >= _LEAST_SIZE]
            group = max(
                groups,
                key=lambda one: (self.declared[one[0]] not in spared, sizes[one[0]]),
                default=[at for at in stuck if sizes[at] >= _LEAST_SIZE],
            )
            if not group:
                break
            halvings = 2 if work > 256 * most_work and sizes[group[0]] >= 64 else 1
            for times in range(halvings, 0, -1):
                tried = {**sizes, **{at: _halved(sizes[at], times) for at in group}}
                if (less := work_of(tried)) is not None:
                    break
            if less is not None and less <= work:
                sizes, work = tried, less
                steps.append((sizes, work))
            elif group not in groups:
                break
            else:
                groups.remove(group)
                groups += [[at] for at in group] if len(group) > 1 else []
                stuck += group if len(group) == 1 else []
        if work is not None and work > most_work:
            # The weights stay, so the last steps have gained little, and smaller sizes test less.
            sizes = next(own for own, more in steps if (more or 0) <= _WORTH_HALVING * work)
        return {at: size for at, size in sizes.items() if size != self.declared[at]}

    def with_few_rows(
        self, sizes: Sizes, batch: int, rows: int, work_of: Callable[[Sizes], float | None]
    ) -> Sizes:
        """For a problem whose other sizes cannot change. `batch` is the declared count of rows."""
        fewer = {**sizes, **{at: rows for at, size in self.declared.items() if size == batch}}
        before, after = work_of(sizes), work_of(fewer)
        return fewer if before and after and before > _WORTH_HALVING * after else sizes


def _halved(size: int, times: int) -> int:
    """An odd size stays odd."""
    return size >> times | size & 1
