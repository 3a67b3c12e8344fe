"""Gates such as `mean_CD11c > 500 and hiv_count >= 1`, read by a small parser and never run."""

import operator
import re
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from functools import reduce
from typing import NamedTuple

import numpy as np
import pandas as pd

from tqdist.errors import suggest
from tqdist.raster import Array

MOST_TOKENS = 200

_COMPARISONS: dict[str, Callable[[Array, Array], Array]] = {
    "<": operator.lt,
    "<=": operator.le,
    "≤": operator.le,
    ">": operator.gt,
    ">=": operator.ge,
    "≥": operator.ge,
    "=": operator.eq,
    "==": operator.eq,
    "!=": operator.ne,
}
_WORDS = {"&&": "and", "&": "and", "||": "or", "|": "or", "!": "not", "~": "not"}
_QUOTED = r"""(?:[^\s<>=!≤≥&|~()]*?(?:"[^"]*"|`[^`]*`|'[^']*'))"""
_SYMBOL = re.compile(
    rf"({_QUOTED}|[<>=!]=|&&|\|\||[<>=≤≥&|!~()]|(?<![^\s()])(?:and|or|not)(?![^\s()]))", re.I
)
_NUMBER = re.compile(r"([-+]?(?:\d+\.?\d*|\.\d+)(?:e[-+]?\d+)?) ?(%?)", re.I)
_FORM = (
    "Write comparisons such as `mean_CD3 > 500`, joined by and, or, not and brackets. "
    "Put a name that holds brackets or signs in quotes."
)


class Column(NamedTuple):
    """A column of the object table, in any letter case."""

    name: str


@dataclass(frozen=True)
class Gate:
    """A condition on cells: a function of columns, numbers and other conditions."""

    function: Callable[..., Array]
    arguments: tuple["Gate | Column | float", ...]

    def columns(self) -> Iterator[str]:
        """Yield the name of each column that the gate reads."""
        for each in self.arguments:
            if isinstance(each, Gate):
                yield from each.columns()
            elif isinstance(each, Column):
                yield each.name

    def passes(self, cells: pd.DataFrame) -> Array:
        """Return which rows meet the condition. A comparison with an empty value is false."""
        return self.function(*(_value(each, cells) for each in self.arguments))


def parse_gates(texts: Mapping[str, str]) -> dict[str, Gate]:
    """Return each gate by name, or raise ValueError. A gate may name those before it."""
    gates: dict[str, Gate] = {}
    sizes: dict[str, int] = {}
    for name, text in texts.items():
        try:
            tokens = _tokens(text)
            sizes[name.casefold()] = sum(sizes.get(_bare(each).casefold(), 1) for each in tokens)
            if sizes[name.casefold()] > MOST_TOKENS:
                raise ValueError(f"it has over {MOST_TOKENS} terms. Shorten it.")
            gates[name] = _Parser(tokens, gates).whole()
        except ValueError as error:
            raise ValueError(f"Cannot read the gate {name!r}: {error}") from None
    return gates


def spelled(name: str, names: list[str]) -> str | None:
    """Return the one of `names` that is meant, whatever the letter case."""
    if name in names:
        return name
    return next((each for each in names if each.casefold() == name.casefold()), None)


def _value(argument: Gate | Column | float, cells: pd.DataFrame) -> Array:
    if isinstance(argument, Gate):
        return argument.passes(cells)
    if isinstance(argument, Column):
        return np.asarray(cells[spelled(argument.name, list(cells))], float)
    return np.asarray(argument)


def _tokens(text: str) -> list[str]:
    pieces = (piece.strip() for piece in _SYMBOL.split(text))
    return [_WORDS.get(piece, piece) for piece in pieces if piece]


def _bare(token: str) -> str:
    """Return a name without its quotes, which may follow a prefix: mean_"CD3 (FITC)"."""
    return token[:-1].replace(token[-1], "", 1) if token[-1] in "\"'`" else token


class _Parser:
    """Recursive descent: `or` binds loosest, then `and`, then `not`."""

    def __init__(self, tokens: list[str], earlier: Mapping[str, Gate]) -> None:
        self.pending, self.earlier = tokens[::-1], earlier

    def whole(self) -> Gate:
        gate = self._either()
        if self.pending:
            raise self._unexpected()
        return gate

    def _either(self) -> Gate:
        gate = self._both()
        while self._take("or"):
            gate = Gate(np.logical_or, (gate, self._both()))
        return gate

    def _both(self) -> Gate:
        gate = self._single()
        while self._take("and"):
            gate = Gate(np.logical_and, (gate, self._single()))
        return gate

    def _single(self) -> Gate:
        if self._take("not"):
            return Gate(np.logical_not, (self._single(),))
        if not self._take("("):
            return self._comparison()
        gate = self._either()
        if not self._take(")"):
            raise self._unexpected()
        return gate

    def _comparison(self) -> Gate:
        """Read a chain such as `50 < area_px <= 200`, or the name of an earlier gate."""
        left, links = self._operand(), []
        while self.pending and self.pending[-1] in _COMPARISONS:
            function, right = _COMPARISONS[self.pending.pop()], self._operand()
            if not isinstance(left, Column) and not isinstance(right, Column):
                raise ValueError(f"it compares two numbers. {_FORM}")
            links.append(Gate(function, (left, right)))
            left = right
        if links:
            return reduce(lambda *pair: Gate(np.logical_and, pair), links)
        name = left.name if isinstance(left, Column) else f"{left:g}"
        if known := spelled(name, list(self.earlier)):
            return self.earlier[known]
        gates = f" {suggest(name, self.earlier)}" if self.earlier else ""
        raise ValueError(f"{name!r} is neither compared nor an earlier gate.{gates} {_FORM}")

    def _operand(self) -> Column | float:
        if not self.pending or self.pending[-1].lower() in (*_COMPARISONS, *_WORDS.values(), *"()"):
            raise self._unexpected()
        token = self.pending.pop()
        if number := _NUMBER.fullmatch(token):
            return float(number[1]) / (100 if number[2] else 1)
        return Column(_bare(token))

    def _take(self, word: str) -> bool:
        return bool(self.pending and self.pending[-1].lower() == word and self.pending.pop())

    def _unexpected(self) -> ValueError:
        what = f"{self.pending[-1]!r} is out of place" if self.pending else "it ends too soon"
        return ValueError(f"{what}. {_FORM}")
