"""Logs go to stderr and data to stdout. Users' text is never taken for markup."""

import logging
from collections.abc import Iterable, Sequence

from rich.console import Console
from rich.table import Column, Table
from rich.text import Text

stderr = Console(stderr=True, markup=False, highlight=False, emoji=False)


class _AboveProgress(logging.Handler):
    """Prints through the console that draws the progress bar, so that neither cuts the other."""

    def emit(self, record: logging.LogRecord) -> None:
        stderr.print(self.format(record), soft_wrap=True)


def start_logging(level: int) -> None:
    """Show tqdist's own log on stderr."""
    logger = logging.getLogger("tqdist")
    logger.handlers, logger.propagate = [_AboveProgress()], False
    logger.setLevel(level)


def print_table(header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    """Print aligned columns on stdout, never cutting a cell short."""
    table = Table(*(Column(Text(name)) for name in header), box=None, pad_edge=False)
    for row in rows:
        table.add_row(*(Text(str(cell)) for cell in row))
    Console(width=10_000).print(table, crop=False)
