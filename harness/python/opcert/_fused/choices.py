"""The other values that an example's plain arguments may have, and the arguments that may be None.

A reference takes many a value by accident, as a slice takes -1. No kernel has to agree with it
there, so such a value counts only if the reference provides for it.
"""

import itertools
import math
import re
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

from .._bounds import widened
from .._torch_names import VOCABULARIES
from .contents import Kind
from .dims import LEAST_EXTENT_NUMBER
from .example import Call, Plain, same_values
from .prober import Prober

# Past a few tiles; and past the whole numbers that f16 holds.
_LARGE = (300, 5000)
_MOST_WORDS = 6
_MOST_TRIED_WORDS = 40
_WRAPS_ROUND = re.compile(r"(?i)^(dim|axis)$|idx$|index$")
# Any other None may stand for a tensor, in whose place a reference would take a number too.
_NAMES_A_NUMBER = re.compile(
    r"(?i)window|cap(acity)?$|eps|idx$|index$|limit|clip|clamp|temperature|smoothing|size$|"
    r"^(top_?)?k$|^((sm|softmax|qk|attn|logit)_)?scal(e|ing)$"
)


class _Trial(NamedTuple):
    results: list[Any]  # with the gradients, for the example's values and then for others
    ops: int

    def equals(self, other: "_Trial | None") -> bool:
        return other is not None and all(map(same_values, self.results, other.results))

    @property
    def shapes(self) -> list[Any]:
        return [one.shape for one in self.results]


def _changed(call: Call, at: int, value: Plain) -> Call:
    return call._replace(numbers=(*call.numbers[:at], value, *call.numbers[at + 1 :]))


def _neighbours(number: float) -> list[float]:
    if isinstance(number, bool):
        return [not number]
    if isinstance(number, int) and number < 0:
        return [number - 1, 0]
    if isinstance(number, int):
        # Small ones act in small calls too.
        small = [number // 3 | 1, 2] if number >= LEAST_EXTENT_NUMBER else []
        return [number + 1, max(number - 1, 1), 2 * number, *small]
    if not math.isfinite(number):
        return []
    if number == 0:
        return [0.1]
    larger = 100 * number if abs(number) < 1e-3 else 1.7 * number
    # One below 1 may be a probability.
    return [0.3 * number, (1 + number) / 2 if 0 < number < 1 <= larger else larger]


class _Argument:
    def __init__(self, prober: Prober, call: Call, at: int) -> None:
        self._prober, self._call, self._at = prober, call, at
        self._name, self._value = prober.example.number_names[at], call.numbers[at]
        self._trials: dict[str, _Trial | None] = {}

    def trial(self, value: Plain) -> _Trial | None:
        """None if the reference refuses it."""
        if repr(value) not in self._trials:
            call = _changed(self._call, self._at, value)
            runs = list(
                itertools.takewhile(
                    bool, (self._prober.whole(call, own) for own in self._prober.samples(call))
                )
            )
            results = [one for run in runs if run for one in run[0]]
            self._trials[repr(value)] = _Trial(results, runs[0][1]) if runs and runs[0] else None
        return self._trials[repr(value)]

    def acts(self, value: Plain) -> bool:
        """An integer that the reference does not mind, such as a block size, is the kernel's."""
        usual, other = self.trial(self._value), self.trial(value)
        if usual is None or other is None or len(usual.results) != len(other.results):
            return False
        # An incoming gradient has one rank.
        if any(self._call.wanted) and [*map(len, usual.shapes)] != [*map(len, other.shapes)]:
            return False
        return isinstance(value, float) or not other.equals(usual)

    def keeps_shapes(self, value: Plain) -> bool:
        usual, other = self.trial(self._value), self.trial(value)
        return usual is not None and other is not None and usual.shapes == other.shapes

    def choices(self) -> Iterator[Plain]:
        value = self._value
        if isinstance(value, str):
            yield from self._words(value)
        elif value is None:
            yield from self._numbers_for_none()
        else:
            yield from filter(self.acts, _neighbours(value))
            if type(value) is int:
                yield from self._integers(value)
            elif type(value) is float and math.isfinite(value):
                yield from self._floats(value)

    def _integers(self, number: int) -> Iterator[int]:
        if number > 0 and self.acts(0) and (self._branches(0) or self._says_something(0)):
            yield 0
        for other in (1, 3, 4 * number + 1):
            if other > 0 and (self.acts(other) or self._needs_longer_dims(other)):
                yield other
        if number >= 2 and not number & (number - 1):
            # A group's size that is no power of two needs other extents than a round example has.
            yield from filter(self._needs_longer_dims, [max(3 * number // 4, 3)])
        if number >= 0 and self.acts(-1) and self._provides_for_minus_one():
            yield -1
        # A limit that the example stays below acts in longer calls.
        if number > 2 and self.acts(2) and not self.acts(2 * number):
            yield from filter(self.keeps_shapes, (2 * number + 1, max(_LARGE[0], 4 * number)))
        for at, large in enumerate(_LARGE):
            trial = self.trial(large) if large > 2 * number else None
            if trial is None or not self.acts(large) or not self.keeps_shapes(large):
                return
            if self._is_finite(trial) and not (at and trial.equals(self.trial(_LARGE[0]))):
                yield large

    def _floats(self, number: float) -> Iterator[float]:
        if number == 0:
            yield from filter(self._is_ordinary, [0.7])
        if number > 0 and self._prober.quantises:
            # Only such a scale leaves a tie to be judged.
            yield from filter(self.acts, [2.0 ** math.floor(math.log2(number))])
        for other in (0.0, 1.0) if number >= 1e-3 else ():
            if self.acts(other) and (self._branches(other) or self._is_ordinary(other)):
                yield other
        if number > 0 and self.acts(-1.0) and self._branches(-1.0):
            yield -1.0

    def _numbers_for_none(self) -> Iterator[float]:
        annotation = self._prober.example.annotation_of(self._name)
        if "Tensor" in annotation or not (
            re.search(r"\b(int|float)\b", annotation) or _NAMES_A_NUMBER.search(self._name)
        ):
            return
        between = self.trial(2.5)
        is_whole = between is None or any(between.equals(self.trial(one)) for one in (2, 3))
        numbers = (3, 1, 40, 0) if is_whole or "int" in annotation else (0.3, 3.0)
        yield from (one for one in numbers if self.acts(one) and self._says_something(one))

    def _words(self, word: str) -> Iterator[str]:
        """A reference takes any word for that of its last branch, but a kernel's may be another."""
        known = [one for words in VOCABULARIES if word in words for one in words]
        spelled = sorted(
            one for one in self._prober.example.spelled(str) if re.fullmatch(r"[\w-]{1,24}", one)
        )
        unknown, kept = self.trial("?"), [self.trial(word)]
        for other in [*dict.fromkeys(known + spelled)][:_MOST_TRIED_WORDS]:
            trial = self.trial(other)
            if trial is None or not self.acts(other) or len(kept) > _MOST_WORDS:
                continue
            if not any(map(trial.equals, kept)) and (other in known or not trial.equals(unknown)):
                kept.append(trial)
                yield other

    def _branches(self, value: float) -> bool:
        """Whether the reference does other work for it than for the example's and the next."""
        usual: Any = self._value
        trials = [self.trial(one) for one in (value, usual, *_neighbours(usual)[:1])]
        counts = [one.ops for one in trials if one is not None]
        return len(counts) == 3 and counts[0] != counts[1] == counts[2]

    def _provides_for_minus_one(self) -> bool:
        trial = self.trial(-1)
        if _WRAPS_ROUND.search(self._name) or self._branches(-1):
            return True
        # It may stand for no limit.
        is_endless = trial is not None and trial.equals(self.trial(_LARGE[-1]))
        return is_endless and self._says_something(-1)

    @staticmethod
    def _is_finite(trial: _Trial) -> bool:
        return all(widened(one).isfinite().all() for one in trial.results)

    def _says_something(self, value: Plain) -> bool:
        trial = self.trial(value)
        return trial is not None and self._is_finite(trial) and bool(self._inputs_used(value))

    def _is_ordinary(self, value: float) -> bool:
        """Unlike a scale of 0, it leaves each input a say in the result."""
        return self._says_something(value) and (
            self._inputs_used(value) >= self._inputs_used(self._value)
        )

    def _inputs_used(self, value: Plain) -> set[int]:
        call, prober = _changed(self._call, self._at, value), self._prober
        return {
            at
            for at, contents in enumerate(prober.contents)
            if contents.kind != Kind.CONSTANT and prober.results_of(call, at)
        }

    def _needs_longer_dims(self, number: int) -> bool:
        call = _changed(self._call, self._at, number)
        if self.trial(number) is not None:
            return False
        for extent in sorted({one for shape in call.shapes for one in shape if one > 1}):
            shapes = tuple(tuple(x * (3 if x == extent else 1) for x in own) for own in call.shapes)
            if self._prober.shapes(call._replace(shapes=shapes)) is not None:
                return True
        return False


def choices_of(prober: Prober, call: Call, at: int) -> tuple[Plain, ...]:
    """The example's comes first, and then those nearest to it."""
    value, example = call.numbers[at], prober.example
    is_limit = any((None, at) in slots for one in prober.contents for slots in one.limits)
    if is_limit or at in example.longest:
        return (value,)
    if at >= len(call.numbers) - len(example.optional):
        return (False, True)
    argument = _Argument(prober, call, at)
    others: Any = argument.choices()
    if any(one.extra_of == at for one in prober.contents):
        # It may also name a class, as that of padding.
        others = (one for one in (0, -1, -100) if argument.trial(one) is not None)
    elif any(value in one.extras for one in prober.contents):
        others = ()
    return tuple(dict.fromkeys([value, *others]))


def optional_arguments(prober: Prober, names: Sequence[str]) -> list[str]:
    """Those of `names` for which None is another call with results of the same shapes."""
    example = prober.example
    example.make_optional(names)
    call, found = example.call, []
    for at, name in enumerate(names, len(call.numbers) - len(names)):
        argument = _Argument(prober, call, at)
        if argument.acts(True) and argument.keeps_shapes(True):
            found.append(name)
    example.make_optional([])
    return found
