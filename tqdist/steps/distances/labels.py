"""Picks cells by phenotype, from the words that a table has for them."""

import re
from collections.abc import Collection, Sequence
from contextlib import suppress
from dataclasses import dataclass

import numpy as np
import pandas as pd
from natsort import natsorted

from tqdist.errors import InputError, suggest
from tqdist.raster import Array
from tqdist.steps.phenotypes.census import BETWEEN_NAMES
from tqdist.steps.phenotypes.notation import Phenotype, parse, plain, same_name

MOST_PHENOTYPES = 200

# With no list of markers, a hyphen is a minus in `CD8-FOXP3+` and `CK-CD3+`, but not in `PD-L1+`.
_SIGN = re.compile(r"\+|-(?![^\W_])|(?<=\d)-(?=\D)|-(?=CD\d)", re.IGNORECASE)


@dataclass(frozen=True)
class Labels:
    """The phenotypes of some cells. Each distinct wording is one sort, and is read once."""

    sort_of: Array
    names_of: Sequence[Collection[str]]
    """The phenotypes that each sort is of."""
    markers_of: Sequence[Collection[str]]
    """The markers that each sort is positive for."""
    names: list[str]
    markers: list[str]

    @classmethod
    def of_step(
        cls, cells: pd.DataFrame, names: Sequence[str] = (), markers: Sequence[str] = ()
    ) -> "Labels":
        """Read the table of a `phenotypes` step. Its names and markers add those without cells."""
        sort_of, wordings = _sorts(cells[["phenotypes", "markers"]])
        names_of = [list(filter(None, listed.split(BETWEEN_NAMES))) for listed, _ in wordings]
        markers_of = [list(filter(None, f"{written} ".split("+ "))) for _, written in wordings]
        every = list(names) or _distinct(names_of), list(markers) or _distinct(markers_of)
        return cls(sort_of, names_of, markers_of, *every)

    @classmethod
    def of_words(cls, columns: pd.DataFrame) -> "Labels":
        """Read one or more columns of names such as `Helper T`, `CD8+` or `CK+ PD-L1+`."""
        sort_of, wordings = _sorts(columns)
        names = _distinct(wordings)
        if len(names) > MOST_PHENOTYPES:
            raise InputError(
                f"There are {len(names):,} phenotypes, and the limit is {MOST_PHENOTYPES}. "
                "Group them, or keep the rows of some."
            )
        markers = _distinct(
            [[each.strip(" /,&:;") for each in _SIGN.split(plain(name))[:-1]] for name in names]
        )
        meanings = _meanings(names, markers)
        markers_of = [
            {marker for word in words if word in meanings for marker in meanings[word].positive}
            for words in wordings
        ]
        names_of = [
            {*words, *(name for name, meaning in meanings.items() if meaning.fits(has))}
            for words, has in zip(wordings, markers_of, strict=True)
        ]
        return cls(sort_of, names_of, markers_of, names, markers)

    def select(self, wanted: Sequence[str] | None) -> dict[str, Array]:
        """Return the cells of each phenotype, given by name or by markers; by default, of all."""
        return {
            name: np.array(self._sorts_of(name), bool)[self.sort_of]
            for name in wanted or self.names
        }

    def _sorts_of(self, text: str) -> list[bool]:
        if name := text if text in self.names else same_name(text, self.names):
            return [name in names for names in self.names_of]
        if "," in text:
            raise InputError(f"{text!r} may be several phenotypes. Give them as a list.")
        try:
            phenotype = parse(text, self.markers)
        except InputError:
            raise InputError(
                f"There is no phenotype {text!r}. {suggest(text, self.names)}"
            ) from None
        return [phenotype.fits(markers) for markers in self.markers_of]


def _sorts(columns: pd.DataFrame) -> tuple[Array, list[list[str]]]:
    words = columns.astype("string").fillna("")
    sort_of = words.groupby(list(words), sort=False).ngroup().to_numpy()
    first = words.iloc[np.unique(sort_of, return_index=True)[1]]
    return sort_of, [[word.strip() for word in row] for row in first.itertuples(index=False)]


def _distinct(lists: Sequence[Collection[str]]) -> list[str]:
    return natsorted({each for one in lists for each in one if each})


def _meanings(names: Sequence[str], markers: Sequence[str]) -> dict[str, Phenotype]:
    meanings = {}
    for name in names:
        if "+" in plain(name):
            with suppress(InputError):
                meanings[name] = parse(name, markers)
    return meanings
