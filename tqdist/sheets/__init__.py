"""The one place that reads tables typed by people: CSV, TSV and Excel workbooks."""

from tqdist.sheets.reading import read_sheet
from tqdist.sheets.sheet import Sheet, words

__all__ = ["Sheet", "read_sheet", "words"]
