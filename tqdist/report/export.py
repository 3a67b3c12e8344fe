"""Tables as files that other programs open. Users' text never becomes a formula."""

import sys
from collections.abc import Callable, Collection
from pathlib import Path
from typing import Any

import pandas as pd

from tqdist.errors import RequestError, suggest

MOST_SHEET_ROWS = 1_048_575
_FORMULA_STARTS = ("=", "+", "-", "@", "\t", "\r")


def write_table(table: pd.DataFrame, path: Path | None) -> None:
    """Write a table in the format that the path's suffix names; with no path, CSV on stdout."""
    if path is None:
        _defused(table).to_csv(sys.stdout, index=False, lineterminator="\n")
    else:
        _WRITERS[format_of(path, _WRITERS)](table, path)


def format_of(path: Path, suffixes: Collection[str]) -> str:
    """Return the suffix of a file to write; RequestError if it is unknown or has no folder."""
    if path.suffix.lower() not in suffixes:
        raise RequestError(
            f"Cannot tell a format from {path.name}. {suggest(path.suffix, suffixes)}"
        )
    if not path.parent.is_dir():
        raise RequestError(f"There is no folder {path.parent} to write {path.name} in.")
    return path.suffix.lower()


def _defused(table: pd.DataFrame) -> pd.DataFrame:
    """Put an apostrophe before text that a spreadsheet would run."""

    def defuse(value: Any) -> Any:
        return (
            f"'{value}" if isinstance(value, str) and value.startswith(_FORMULA_STARTS) else value
        )

    text = table.select_dtypes(exclude=["number", "bool"])
    return table.assign(**{name: text[name].map(defuse) for name in text}).rename(columns=defuse)


def _write_xlsx(table: pd.DataFrame, path: Path) -> None:
    if len(table) > MOST_SHEET_ROWS:
        raise RequestError(f"{len(table):,} rows do not fit in a sheet. Use .csv or .parquet.")
    with pd.ExcelWriter(path, engine="openpyxl") as book:
        table.to_excel(book, index=False, sheet_name="table")
        for row in book.sheets["table"].iter_rows():
            for cell in row:
                if cell.data_type in ("f", "e"):
                    cell.data_type = "s"


_WRITERS: dict[str, Callable[[pd.DataFrame, Path], object]] = {
    ".csv": lambda table, path: _defused(table).to_csv(path, index=False),
    ".tsv": lambda table, path: _defused(table).to_csv(path, index=False, sep="\t"),
    ".json": lambda table, path: table.to_json(path, orient="records", double_precision=15),
    ".parquet": lambda table, path: table.to_parquet(path, index=False),
    ".xlsx": _write_xlsx,
}
