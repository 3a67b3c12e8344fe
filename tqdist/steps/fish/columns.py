"""Tells the probes of a count sheet from its nucleus numbers, diameters and notes."""

import logging
import re
from collections.abc import Sequence

import numpy as np

from tqdist.errors import InputError
from tqdist.raster import Array
from tqdist.sheets import Sheet, words

USED = ("used", "use", "include", "included")
EXPECTED = ("area", "area of nucleus", "nucleus", *USED)
MOST_SPOTS = 1e9
FEWEST_ROWS_FOR_A_PATTERN = 5
IMPLAUSIBLE_FEWEST_SPOTS = 40
"""Even in an amplified tumour, some nucleus shows fewer spots than this."""

# A heading made only of these words is bookkeeping; `red spots per nucleus` is not.
_BOOKKEEPING = re.compile(
    r"nucle(us|i|o)|nuc|cells?|blob|object|roi|kern|zelle|noyau|cellule|label|row|index|idx|id"
    r"|n[or°]?|num|number|of|serial|unnamed|field|fov|view|image|file(name)?|name|sample|patient"
    r"|case|specimen|slide|section|block|core|region|group|batch|run|replicate|observer|scorer"
    r"|reader|date|day|year|time|age|page|sheet|used?|included?|d|\d+"
)
# Any one of these words marks a measurement or a remark.
_NOT_A_COUNT = re.compile(
    r"dia|diam\w*|diám\w*|durchmesser|ø|radius|radii|perimeter|area|volume|size|width|height"
    r"|length|axis|feret|thickness|eccentricity|circularity|intensity|centroid|position|ratio"
    r"|mean|average|px|pixels?|[uμ]m|microns?|notes?|comments?|remarks?|quality"
)
_SURELY_A_PROBE = re.compile(r"red|green|blue|aqua|orange|gold|yellow|cep|probe|spots?|signals?")
_TOTALS = {("total",), ("sum",), ("total", "spots"), ("total", "signals")}
_FISHALYSER = re.compile(r"num[ ._]of[ ._](.+)[ ._]probes", re.IGNORECASE)
_AREA_WORDS = re.compile(
    r"area|of|nucle(us|i|ar)|blob|total|in|sq|square|px|pixels?|[uμ]m|microns?|2"
)

logger = logging.getLogger(__name__)


def area_column(sheet: Sheet) -> str | None:
    """Return the heading of the nuclear areas, or None for a sheet of manual counts."""
    mentions = [heading for heading in sheet.columns if "area" in words(heading)]
    areas = [each for each in mentions if all(map(_AREA_WORDS.fullmatch, words(each)))]
    if len(areas) > 1 or (mentions and not areas):
        raise InputError(
            f"{sheet.name}: it is unclear whether {' or '.join(map(repr, areas or mentions))} is "
            "the nuclear area. Name that column `area`, and no other after an area."
        )
    return areas[0] if areas else None


def area_unit(heading: str) -> str | None:
    """Return `px` or `um` if a heading gives its areas' unit. FISHalyseR's are always pixels."""
    named = words(heading)
    if {"px", "pixel", "pixels"} & set(named) or named == ("area", "of", "nucleus"):
        return "px"
    return "um" if {"um", "μm", "micron", "microns"} & set(named) else None


def probe_counts(sheet: Sheet, probes: Sequence[str], others: Sequence[str]) -> dict[str, Array]:
    """Return each probe's counts, NaN where missing: `probes`, or else those that are found.

    `others` are headings that are known not to be probes.
    """
    if probes:
        headings = [sheet.require(probe, f"num of {probe} probes") for probe in probes]
    else:
        headings = list(filter(_FISHALYSER.fullmatch, sheet.columns)) or _find(sheet, others)
    counts = {_FISHALYSER.sub(r"\1", heading): _counts(sheet, heading) for heading in headings}
    _refuse_unlabelled_totals(sheet, list(counts.values()), headings[0])
    return counts


def _find(sheet: Sheet, others: Sequence[str]) -> list[str]:
    rest = [heading for heading in sheet.columns if heading not in others]
    probes = [each for each in rest if _may_name_a_probe(each) and _holds_counts(sheet, each)]
    if not any(map(sheet.has_numbers, probes)):
        raise InputError(
            f"{sheet.name} has no column of spot counts among {', '.join(sheet.columns)}. "
            "Give each probe a column of numbers, or name the columns with --probe."
        )
    if ignored := [heading for heading in rest if heading not in probes]:
        logger.info("Not taken for probes: %s. Use --probe to choose.", ", ".join(ignored))
    return probes


def _may_name_a_probe(heading: str) -> bool:
    named = words(heading)
    is_code = bool(named) and all(map(str.isdigit, named))  # Such as 488, or 13/21.
    return is_code or not (
        all(map(_BOOKKEEPING.fullmatch, named))
        or any(map(_NOT_A_COUNT.fullmatch, named))
        or named in _TOTALS
    )


def _holds_counts(sheet: Sheet, heading: str) -> bool:
    """Judge a column of unknown name by its cells. One with none is a probe that failed."""
    if any(map(_SURELY_A_PROBE.fullmatch, words(heading))) and sheet.has_numbers(heading):
        return True
    if not sheet.has_numbers(heading):
        return bool(sheet.missing(heading).all())
    values = sheet.numbers(heading)
    present = values[~np.isnan(values)]
    if len(present) >= FEWEST_ROWS_FOR_A_PATTERN and _counts_up(present):
        return False
    sheet.refuse(
        (values >= IMPLAUSIBLE_FEWEST_SPOTS) & (present.min() >= IMPLAUSIBLE_FEWEST_SPOTS),
        heading,
        "The whole column is too high for spot counts. Name the probes with --probe.",
    )
    return True


def _counts_up(values: Array) -> bool:
    """Return whether values number the rows, perhaps with gaps or anew for each field."""
    steps = np.diff(values)
    restarts = (steps < 0) & (values[1:] == values[0])
    return bool(((steps > 0) | restarts).mean() >= 0.95 and (steps == 1).mean() >= 0.7)


def _counts(sheet: Sheet, heading: str) -> Array:
    values = sheet.numbers(heading)
    sheet.refuse(
        (values < 0) | (values % 1 > 0) | (values > MOST_SPOTS),
        heading,
        "A count is a whole number from 0. Correct it, or name the probes with --probe.",
    )
    return values


def _refuse_unlabelled_totals(sheet: Sheet, counts: list[Array], heading: str) -> None:
    table = np.nan_to_num(counts)
    above, last = table[:, :-1], table[:, -1]
    if (above > 0).sum() >= FEWEST_ROWS_FOR_A_PATTERN and (above.sum(axis=1) == last).all():
        sheet.refuse(
            np.arange(len(sheet)) == len(sheet) - 1,
            heading,
            "That row is the sum of those above. Delete it, or move it up if it is a nucleus.",
        )
