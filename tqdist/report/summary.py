"""A run's outcome in a few lines, for the terminal and for the Prefect UI."""

from collections.abc import Iterable, Iterator
from typing import TYPE_CHECKING

from tqdist.runner.run import Outcome

if TYPE_CHECKING:
    import pandas as pd

MOST_NAMES = 20


def summary_lines(outcome: Outcome) -> Iterator[str]:
    """Yield plain sentences: what was done, the verdicts, and what someone must act on."""
    stack = outcome.stack
    yield f"{stack.location}: {len(stack)} image(s), {len(outcome.updated)} updated."
    for step, record in stack.catalog.tables.items():
        if stale := [name for name, image in stack.items() if step in image.record.stale]:
            yield f"{step} is out of date, until its recipe is run again, for: {_listed(stale)}."
        if stack.catalog.is_current(step):
            yield from _verdict_lines(step, stack.table(step))
            for name, rows in list(record.tables.items())[1:]:
                if rows:
                    yield f"{name}: {_listed(stack.table(name)['image'])}."


def _verdict_lines(step: str, table: "pd.DataFrame") -> Iterator[str]:
    if "verdict" in table and len(table):
        counts = table["verdict"].value_counts()
        yield f"{step}: {', '.join(f'{count} {name}' for name, count in counts.items())}."
        if "reason" in table:
            for reason, rows in table[table["verdict"] == "undecided"].groupby("reason"):
                yield f"{step}, undecided ({reason}): {_listed(rows['image'])}."


def _listed(images: Iterable[str]) -> str:
    names = list(images)
    more = f" and {len(names) - MOST_NAMES} more" if names[MOST_NAMES:] else ""
    return ", ".join(names[:MOST_NAMES]) + more
