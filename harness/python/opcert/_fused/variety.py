"""Names what no call that the kernel took had otherwise than the example."""

from collections.abc import Collection

from .contents import Slot
from .example import Call, Example

_RANK: Slot = (None, -1)


def differences(example: Example, usual: Call, call: Call) -> set[Slot]:
    found: set[Slot] = {
        (None, at)
        for at, pair in enumerate(zip(usual.numbers, call.numbers, strict=True))
        if pair[0] != pair[1] or at in example.longest
    }
    for at, (old, new) in enumerate(zip(usual.shapes, call.shapes, strict=True)):
        found |= {(at, -n) for n in range(1, len(old) + 1) if old[-n:][:1] != new[-n:][:1]}
        found |= {_RANK} if len(old) != len(new) else set()
    return found


def unvaried(example: Example, varied: Collection[Slot]) -> list[str]:
    names = []
    for at, operand in enumerate(example.operands):
        rank = operand.tensor.dim()
        fixed = [f"{operand.name}.shape[{n}]" for n in range(rank) if (at, n - rank) not in varied]
        names += [f"{operand.name}.shape"] if 0 < rank == len(fixed) else fixed
    arguments = example.number_names[: len(example.number_names) - len(example.optional)]
    names += [name for at, name in enumerate(arguments) if (None, at) not in varied]
    return names + ["the rank"] * (_RANK not in varied)
