"""A run's outcome in a few lines, for the terminal and for the Prefect UI."""

from collections.abc import Iterator

from tqdist.runner.run import Outcome

MOST_NAMES = 20


def summary_lines(outcome: Outcome) -> Iterator[str]:
    """Yield plain sentences: what was done, the verdicts, and what someone must act on."""
    stack = outcome.stack
    yield f"{stack.location}: {len(stack)} image(s), {len(outcome.updated)} updated."
    for step, record in stack.catalog.tables.items():
        if not stack.catalog.is_current(step):
            continue
        if "verdict" in (table := stack.table(step)):
            counts = table["verdict"].value_counts()
            yield f"{step}: {', '.join(f'{count} {name}' for name, count in counts.items())}."
        for name, rows in list(record.tables.items())[1:]:
            if rows:
                images = list(stack.table(name)["image"])
                more = f" and {rows - MOST_NAMES} more" if rows > MOST_NAMES else ""
                yield f"{name}: {', '.join(images[:MOST_NAMES])}{more}."
