"""An image's cells, sorted into the few sorts that have the same markers."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from tqdist.raster import Array
from tqdist.steps.phenotypes.joining import Detections, join, markers_nearby
from tqdist.steps.phenotypes.notation import Phenotype
from tqdist.steps.phenotypes.usual import short_names

BETWEEN_NAMES = "; "


@dataclass(frozen=True)
class Sort:
    """What some cells have in common."""

    markers: tuple[str, ...]
    detected_by: str | None = None
    """Under the paper's rule, every detection counts for the phenotypes that begin with it."""

    def is_of(self, phenotype: Phenotype) -> bool:
        """Return whether these cells count as a phenotype."""
        return phenotype.fits(self.markers) and self.detected_by in (None, phenotype.positive[0])


@dataclass(frozen=True)
class Census:
    """Where each cell is, and its sort."""

    points_px: Array
    sort_of: Array
    sorts: list[Sort]

    @classmethod
    def one_to_one(cls, points_px: Array, found: Detections, panel: Sequence[str]) -> "Census":
        """Join detections into cells, each at the mean of its detections."""
        cell_of, sets = join(found)
        sums = np.column_stack([np.bincount(cell_of, axis) for axis in points_px.T])
        sort_of, distinct = pd.factorize(sets)
        sorts = [Sort(_named(each, panel)) for each in distinct]
        return cls(sums / np.bincount(cell_of)[:, None], sort_of, sorts)

    @classmethod
    def as_published(cls, points_px: Array, found: Detections, panel: Sequence[str]) -> "Census":
        """Take each detection as a cell that has every marker detected within its reach."""
        set_of, sets = pd.factorize(markers_nearby(found))
        sort_of, distinct = pd.factorize(set_of * len(panel) + found.markers)
        rows = zip(*np.divmod(distinct, len(panel)), strict=True)
        return cls(points_px, sort_of, [Sort(_named(sets[a], panel), panel[b]) for a, b in rows])

    def having(self, phenotype: Phenotype) -> Array:
        """Return which cells are of a phenotype."""
        return np.array([sort.is_of(phenotype) for sort in self.sorts], bool)[self.sort_of]

    def table(self, phenotypes: Mapping[str, Phenotype], panel: Sequence[str]) -> pd.DataFrame:
        """Return each cell's position, its most exact phenotype, all that fit, and its markers."""
        short, rows = short_names(panel), []
        for sort in self.sorts:
            names = [name for name, phenotype in phenotypes.items() if sort.is_of(phenotype)]
            exact = max(names, key=lambda name: sum(map(len, phenotypes[name])), default="other")
            markers = " ".join(f"{short[marker]}+" for marker in sort.markers)
            rows.append((exact, BETWEEN_NAMES.join(names), markers))
        words = pd.DataFrame(rows, columns=["phenotype", "phenotypes", "markers"], dtype="str")
        places = pd.DataFrame(self.points_px, columns=["y_px", "x_px"])
        return places.join(words.take(self.sort_of).reset_index(drop=True))


def _named(markers: int, panel: Sequence[str]) -> tuple[str, ...]:
    return tuple(marker for bit, marker in enumerate(panel) if markers >> bit & 1)
