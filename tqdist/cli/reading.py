"""The commands that read a store: `table`, `plot`, `status` and `verify`."""

import logging
from collections import Counter
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from tqdist.cli.running import Cluster, Json, Workers, options_from
from tqdist.errors import RequestError

if TYPE_CHECKING:
    from tqdist.store.stack import Stack
    from tqdist.store.status import Status

MOST_NAMES = 20

logger = logging.getLogger(__name__)

Store = Annotated[str, typer.Argument(help="A store's path or URL.")]
Name = Annotated[str | None, typer.Argument(help="A step's name; by default, the last step run.")]


def table(
    store: Store,
    name: Name = None,
    objects: Annotated[bool, typer.Option("--objects", help="One row per object.")] = False,
    output: Annotated[
        Path | None, typer.Option("--output", "-o", help="A csv, tsv, xlsx, parquet or json file.")
    ] = None,
) -> None:
    """Print a step's table for the stack as CSV."""
    from tqdist.report.export import write_table
    from tqdist.store.stack import open_stack

    stack = open_stack(store)
    name = name or _last_step(stack)
    write_table(stack.objects(name) if objects else stack.table(name), output)


def plot(
    store: Store,
    output: Annotated[Path, typer.Option("--output", "-o", help="A png, svg or pdf file.")],
    name: Name = None,
    image: Annotated[str | None, typer.Option(help="Map this image's sharpness instead.")] = None,
) -> None:
    """Plot a stack's focus curve, or where one image is blurred."""
    from tqdist.report.plots import plot_step, save_figure
    from tqdist.store.stack import open_stack

    stack = open_stack(store)
    save_figure(plot_step(stack, name or _last_step(stack), image), output)


def _last_step(stack: "Stack") -> str:
    """Return the step that most others came before, in whichever image has the most."""
    steps = max((list(image.results) for image in stack.values()), key=len, default=[])
    if not steps:
        raise RequestError(f"{stack.location} has no results yet. Use `tqdist run`.")
    return steps[-1]


def status(store: Store, as_json: Json = False) -> None:
    """Show what is done, what is out of date and what failed."""
    from tqdist.store.stack import open_stack
    from tqdist.store.status import status_of

    found = status_of(open_stack(store))
    if as_json:
        print(found.model_dump_json(indent=1))
    else:
        _print_status(found)


def _print_status(found: "Status") -> None:
    from tqdist.cli.terminal import print_table

    print(f"{found.store}: {len(found.images)} image(s)")
    if not found.settled:
        print("A run is under way, or was cut short. The same command finishes it.")
    states = ("done", "stale", "failed", "missing")
    steps = list(found.images[0].steps) if found.images else []
    counts = {step: Counter(image.steps[step] for image in found.images) for step in steps}
    if steps:
        print_table(("step", *states), ((s, *(counts[s][each] for each in states)) for s in steps))
    for step in steps:
        if stale := [image.name for image in found.images if image.steps[step] == "stale"]:
            print(f"stale {step}: {', '.join(stale[:MOST_NAMES])}{'…' * (len(stale) > MOST_NAMES)}")
    for name, rows in found.tables.items():
        print(f"table {name}: {rows} row(s)")
    for failure in found.failures:
        print(
            f"failed {failure.scan}{f' ({failure.step})' if failure.step else ''}: {failure.cause}"
        )


def verify(
    store: Store,
    repair: Annotated[
        bool, typer.Option("--repair", help="Have the next run redo what is damaged.")
    ] = False,
    workers: Workers = None,
    cluster: Cluster = None,
) -> None:
    """Read every shard and table, and list those that are missing or corrupt."""
    options = options_from(locals())
    from tqdist.location import Location
    from tqdist.runner import verify as checking

    damage = checking.verify(Location.of(store), options, repair=repair)
    for each in damage:
        print(f"{each.image or 'stack table'} ({each.part}): {each.cause}")
    if not damage:
        logger.info("%s is whole.", store)
    elif repair:
        logger.info("Run the same recipe again to redo these.")
    else:
        raise typer.Exit(1)
