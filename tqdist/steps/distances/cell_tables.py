"""Finds the positions, phenotypes and images in a table of cells from any program."""

import re
from collections.abc import Collection
from pathlib import Path

import numpy as np
import pandas as pd
from python_calamine import CalamineError

from tqdist.errors import InputError
from tqdist.raster import Array
from tqdist.steps.distances.labels import Labels

_MICRONS = ("{}um", "centroid{}um", "cell{}positionum", "cell{}positionmicrons")
_PIXELS = ("{}px", "centroid{}px", "cell{}positionpixels")
_UNSTATED = ("cell{}position", "{}", "{}centroid", "centroid{}")
_IMAGES = (
    *("image", "imagename", "imageid", "imagenumber", "samplename", "annotationid", "filename"),
    *("file", "sample", "sampleid", "slide", "slideid", "fov", "field", "core", "stack", "path"),
)
_IDS = ("cellid", "label")
_CLASSES = ("celltype", "classification", "class", "type")
_WANTED = {
    *(each.format(axis) for each in (*_MICRONS, *_PIXELS, *_UNSTATED) for axis in "yx"),
    *(*_IMAGES, *_IDS, *_CLASSES, "markers"),
}


def read_cells(path: Path, also: Collection[str]) -> pd.DataFrame:
    """Return a Parquet, Excel or text table. Of text, only known columns and `also` are read."""
    try:
        if path.suffix.lower() == ".parquet":
            return pd.read_parquet(path)
        if path.suffix.lower() in (".xlsx", ".xls"):
            return pd.read_excel(path, engine="calamine")
        return _read_text(path, {*_WANTED, *map(_key, also)})
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror or error}.") from None
    except (ValueError, CalamineError) as error:
        raise InputError(f"Cannot read {path}: {error}. Export it as UTF-8 CSV.") from None


def _read_text(path: Path, wanted: Collection[str]) -> pd.DataFrame:
    with path.open(encoding="utf-8-sig") as file:
        separator = max("\t;,", key=file.readline(1_000_000).count)
    headings = pd.read_csv(path, sep=separator, nrows=0).columns
    kept = [each for each in headings if _key(each) in wanted or _is_phenotype(each)]
    table = pd.read_csv(path, sep=separator, usecols=kept, dtype="str", index_col=False)
    table.attrs["headings"] = list(headings)
    return table


def find(table: pd.DataFrame, *names: str) -> list[str]:
    """Return the headings that spell these names, whatever their case and punctuation."""
    return [heading for name in names for heading in table if _key(heading) == _key(name)]


def headings_of(table: pd.DataFrame) -> list[str]:
    """Return every heading, with those of a file's columns that were not read."""
    return [str(each) for each in table.attrs.get("headings", table)]


def image_columns(table: pd.DataFrame) -> list[str]:
    """Return the column that names images, then any others that tell some apart."""
    found = find(table, *_IMAGES)
    return found[:1] + [each for each in found[1:] if table[each].nunique(dropna=False) > 1]


def refuse_mixed_images(table: pd.DataFrame) -> None:
    """Raise InputError if one image has two cells of one id, as when tables are joined unnamed."""
    for heading in find(table, *_IDS)[:1]:
        numbered = table.loc[table[heading].notna(), [*image_columns(table), heading]]
        twice = numbered.loc[numbered.duplicated(), heading]
        if len(twice) and str(twice.iloc[0]).isdecimal():
            raise InputError(
                f"Two cells have the {heading} {twice.iloc[0]}, so the table seems to hold several "
                f"images. Name each cell's in a column `image`, or else drop {heading}."
            )


def positions_um(table: pd.DataFrame, pixel_size_um: float | None) -> Array:
    """Return each cell's y and x in µm; NaN where the table has none."""
    for pattern in (*_MICRONS, *_PIXELS, *_UNSTATED):
        headings = [each for axis in "yx" for each in find(table, pattern.format(axis))[:1]]
        if len(headings) == 2 and (table.empty or table[headings[0]].notna().any()):
            points = np.column_stack([_numbers(table[each]) for each in headings])
            if pattern in _MICRONS or (pattern == "cell{}position" and _is_in_microns(table)):
                return points
            if pixel_size_um is None:
                raise InputError(
                    f"{headings[1]!r} is not marked as µm. Give pixel_size_um, or 1 if it is in µm."
                )
            return np.asarray(points * pixel_size_um)
    raise InputError("The table has no positions. Call them x_um and y_um, or x_px and y_px.")


def labels_of(table: pd.DataFrame) -> Labels:
    """Return the cells' phenotypes, which inForm may spread over several columns."""
    if {"phenotypes", "markers"} <= set(table):
        return Labels.of_step(table)
    headings = [each for each in table if _is_phenotype(each)] or find(table, *_CLASSES)[:1]
    if not headings:
        raise InputError("The table has no phenotypes. Call their column `phenotype`.")
    return Labels.of_words(table[headings])


def _is_phenotype(heading: object) -> bool:
    return bool(re.match("phenotype(?!.*(confidence|score|probab))", _key(heading)))


def _is_in_microns(table: pd.DataFrame) -> bool:
    """inForm states its unit in the headings of areas and distances, not in those of positions."""
    return any(re.search(r"\((sq\w*\.? )?(microns|µm)", each) for each in headings_of(table))


def _numbers(column: pd.Series) -> Array:
    if not pd.api.types.is_numeric_dtype(column):
        text = column.astype("string").str.strip().str.replace(",", ".")
        column = text.mask(text.isin(["", "#N/A", "NA"]))
    try:
        return np.asarray(column.astype("Float64").to_numpy(float, na_value=np.nan))
    except ValueError as error:
        raise InputError(f"{column.name!r} must hold numbers: {error}.") from None


def _key(heading: object) -> str:
    return "".join(filter(str.isalnum, str(heading).casefold().replace("μ", "u")))
