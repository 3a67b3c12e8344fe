"""Makes the stack's tables from its images' results. No pixels are read."""

from collections.abc import Iterator, Mapping
from typing import TYPE_CHECKING

from tqdist import __version__
from tqdist.store.catalog import Catalog
from tqdist.store.records import TableRecord
from tqdist.store.stack import Stack
from tqdist.store.tables import write_table
from tqdist.store.writer import Writer

if TYPE_CHECKING:
    import pandas as pd

    from tqdist.steps import Step


def due_summaries(
    recipe: "tuple[Step, ...]", catalog: Catalog, keys: Mapping[str, Mapping[str, str]]
) -> Iterator[tuple["Step", list[str]]]:
    """Yield each step whose stack table is out of date, with the images that belong in it.

    `keys` says what the recipe gives for each image, so that a result left from other parameters
    is never pooled with the rest.
    """
    for step in recipe:
        inputs = {
            name: key
            for name in catalog.names
            if (key := catalog.images[name].key_of(step.name))
            and key == keys.get(name, {}).get(step.name)
        }
        old = catalog.tables.get(step.name)
        made_from = (step.kind, step.version, step.model_dump(mode="json"), inputs)
        if (
            not old
            or old.damaged
            or (old.kind, old.version, old.parameters, old.inputs) != made_from
        ):
            yield step, list(inputs)
    # Another recipe's table loses the images whose results this run withdrew.
    for name in catalog.tables.keys() - {step.name for step in recipe}:
        if not catalog.is_current(name) and catalog.summarised(name):
            from tqdist.steps.registry import step_class, step_kinds

            if (old := catalog.tables[name]).kind in step_kinds():
                yield step_class(old.kind).model_validate(old.parameters), catalog.summarised(name)


def summarise(step: "Step", images: list[str], catalog: Catalog, writer: Writer) -> TableRecord:
    """Publish a step's stack table and its worklists."""
    stack = Stack(writer.root, catalog)
    summary = _summary(step, images, stack)
    tables = {step.name: summary}
    for key, rows in step.worklists(summary).items() if images else ():
        scans = {name: record.scan.url for name, record in catalog.images.items()}
        tables[f"{step.name}.{key}"] = rows.assign(scan=rows["image"].map(scans).astype("str"))
    draft = writer.draft()
    for name, table in tables.items():
        write_table(draft.staging / f"tables/{name}", table)
    record = TableRecord(
        kind=step.kind,
        version=step.version,
        software=__version__,
        parameters=step.model_dump(mode="json"),
        inputs={name: stack[name].results[step.name].key for name in images},
        tables={name: len(table) for name, table in tables.items()},
    )
    writer.publish_tables(draft, step.name, catalog.tables.get(step.name), record)
    return record


def _summary(step: "Step", images: list[str], stack: Stack) -> "pd.DataFrame":
    import pandas as pd

    from tqdist.steps import Tables

    rows = [
        {"image": name, **row} for name in images for row in stack[name].results[step.name].totals
    ]
    if not rows:
        return pd.DataFrame(columns=["image", *step.columns])
    tables = Tables(pd.DataFrame(rows), images, lambda name: stack[name].objects(step.name))
    return step.summarise(tables)
