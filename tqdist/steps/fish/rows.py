"""Which rows of a count sheet are used, which sample each belongs to, and how large it is."""

import logging
from collections.abc import Iterator, Sequence
from math import pi

import numpy as np

from tqdist.errors import RequestError
from tqdist.raster import Array
from tqdist.sheets import Sheet
from tqdist.steps.fish.columns import USED, area_unit

YES, NO = ("1", "yes", "y", "true"), ("0", "no", "n", "false")
SAMPLE_HEADINGS = ("sample", "sample id", "patient", "patient id", "case", "specimen")
DOUBTFUL_MISMATCH, IMPOSSIBLE_MISMATCH = 5, 50
"""How many times larger or smaller than a nucleus the median area is, when units are mixed up."""

logger = logging.getLogger(__name__)


def used_rows(sheet: Sheet) -> Sheet:
    """Return the sheet without the rows that a column such as `used` rules out."""
    if (heading := sheet.find(*USED)) is None:
        return sheet
    marks = [text.casefold().removesuffix(".0") for text in sheet.text(heading)]
    sheet.refuse(~np.isin(marks, YES + NO), heading, "Type 1 to use the row, or 0 to leave it out.")
    used = np.isin(marks, YES)
    logger.info("Using the %d of %d rows that %r marks.", used.sum(), len(used), heading)
    return sheet.where(used)


def samples(
    sheet: Sheet, by: Sequence[str], scored: Array
) -> Iterator[tuple[dict[str, str], Array]]:
    """Yield each sample's names and row indices, in the sheet's order. Letter case is ignored."""
    if not by:
        _warn_of_pooling(sheet)
    names = [sheet.text(heading) for heading in by]
    # A lone cell without counts is a remark under the table, not a sample.
    unnamed = ~scored & [sum(cell != "" for cell in row) < 2 for row in sheet.rows]
    for heading, column in zip(by, names, strict=True):
        unnamed |= np.equal(column, "")
        sheet.refuse(unnamed & scored, heading, "Type the sample's name in each of its rows.")
    groups: dict[tuple[str, ...], list[int]] = {}
    for row in np.flatnonzero(~unnamed).tolist():
        groups.setdefault(tuple(column[row].casefold() for column in names), []).append(row)
    for rows in groups.values():
        first = (column[rows[0]] for column in names)
        yield dict(zip(map(str.casefold, by), first, strict=True)), np.array(rows)


def _warn_of_pooling(sheet: Sheet) -> None:
    heading = sheet.find(*SAMPLE_HEADINGS)
    if heading and len({name.casefold() for name in sheet.text(heading) if name}) > 1:
        logger.warning("Several samples are pooled. To keep them apart, give --by %r.", heading)


def areas(sheet: Sheet, heading: str, scored: Array) -> Array:
    """Return each row's area in the sheet's own unit."""
    values = sheet.numbers(heading)
    sheet.refuse(scored & ~(values > 0), heading, "Give the area, above 0, or delete the row.")
    return values


def area_scale(
    heading: str, typical: float, radius_um: float, pixel_size_um: float | None
) -> float:
    """Return the µm² in one unit of a column's areas, whose median is `typical`.

    Areas in pixels need no pixel size if the radius is evidently in pixels too.
    """
    unit, scale = area_unit(heading), (pixel_size_um or 1.0) ** 2
    if unit == "um" and pixel_size_um:
        raise RequestError(f"The column {heading!r} is not in pixels. Leave out --pixel-size.")
    discs = typical * scale / (pi * radius_um**2)
    mismatch, unscaled = max(discs, 1 / discs), unit == "px" and not pixel_size_um
    advice = (
        f"The median of {heading!r} is {discs:.3g} times the area of a nucleus of radius "
        f"{radius_um:g}. Check --radius-um, and give the right --pixel-size if areas are in pixels."
    )
    if mismatch > (DOUBTFUL_MISMATCH if unscaled else IMPOSSIBLE_MISMATCH):
        raise RequestError(advice)
    if mismatch > DOUBTFUL_MISMATCH:
        logger.warning(advice)
    elif unscaled:
        logger.warning(
            "%r is in pixels. Without --pixel-size, radius and thickness are taken as pixels too.",
            heading,
        )
    return scale
