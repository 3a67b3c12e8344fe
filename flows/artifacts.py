"""What a run leaves in the Prefect UI. Users' text stays text."""

import json
import re
from collections.abc import Iterable, Sequence

from prefect.artifacts import create_markdown_artifact

from tqdist.report.summary import summary_lines
from tqdist.runner.run import Outcome

MOST_ROWS = 200


def slug(name: str) -> str:
    """Return a name as an artifact's key allows it."""
    return re.sub("[^a-z0-9]+", "-", name.lower()).strip("-") or "stack"


def as_text(value: object) -> str:
    """Return a value in a form that Markdown shows as it is."""
    text = f"{value:.4g}" if isinstance(value, float) else "" if value is None else str(value)
    return re.sub(r"[\\`*_\[\]<>|&#!~:@]", r"\\\g<0>", " ".join(text.split()))


def markdown_table(header: Sequence[str], rows: Iterable[Sequence[object]]) -> str:
    """Return a table of the first rows, saying how many more there are."""
    body = list(rows)
    lines = [" | ".join(map(as_text, row)) for row in (header, *body[:MOST_ROWS])]
    lines.insert(1, " | ".join(["---"] * len(header)))
    more = f"\n\n{len(body) - MOST_ROWS} more rows are not shown." if len(body) > MOST_ROWS else ""
    return "\n".join(f"| {line} |" for line in lines) + more


def publish_summary(outcome: Outcome, steps: Sequence[str]) -> None:
    """Show the run's summary: failures first, then worklists, then each step's table."""
    stack = outcome.stack
    parts = [as_text(line) for line in summary_lines(outcome)]
    if outcome.failures:
        rows = [(each.scan.name, each.step, each.cause) for each in outcome.failures]
        parts += ["## Failed", markdown_table(("scan", "step", "cause"), rows)]
    for step in reversed(steps):
        for name, count in reversed(stack.catalog.tables[step].tables.items()):
            if count:
                table = json.loads(stack.table(name).to_json(orient="split", index=False))
                parts += [f"## {as_text(name)}", markdown_table(table["columns"], table["data"])]
    create_markdown_artifact(
        "\n\n".join(parts), f"{slug(stack.location.name)}-summary", "What the run found."
    )
