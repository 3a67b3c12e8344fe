"""The commands that read a store: `table`, `plot`, `status` and `verify`."""

import csv
import logging
from collections import Counter, defaultdict
from pathlib import Path, PurePosixPath
from typing import TYPE_CHECKING, Annotated

import typer

from tqdist.cli.running import Cluster, Json, Workers, options_from
from tqdist.errors import RequestError, StoreError, suggest

if TYPE_CHECKING:
    from tqdist.location import Location
    from tqdist.store.archive import Archive
    from tqdist.store.stack import Stack
    from tqdist.store.status import FailureStatus, State, Status

MOST_NAMES = 20
STATES: "tuple[State, ...]" = ("done", "stale", "failed", "missing")

logger = logging.getLogger(__name__)

Store = Annotated[str, typer.Argument(help="A store's path or URL.")]
StoreOrArchive = Annotated[str, typer.Argument(help="A store, or an archive's folder of stores.")]
Name = Annotated[str | None, typer.Argument(help="A step's name; by default, the last step run.")]
Where = Annotated[
    list[str] | None,
    typer.Option(
        metavar="FILTER", help="Keep the rows that pass, as in 'area_px > 20 and x_px < 9'."
    ),
]
Overwrite = Annotated[bool, typer.Option("--overwrite", help="Replace files that are there.")]


def table(
    store: StoreOrArchive,
    name: Name = None,
    objects: Annotated[bool, typer.Option("--objects", help="One row per object.")] = False,
    column: Annotated[
        list[str] | None,
        typer.Option("--column", "--columns", help="Keep these columns: A,B or one at a time."),
    ] = None,
    where: Where = None,
    output: Annotated[
        Path | None,
        typer.Option("--output", "-o", help="A csv, tsv, xlsx, parquet, json, fcs or h5ad file."),
    ] = None,
    overwrite: Overwrite = False,
) -> None:
    """Print a step's table for a stack, or for every stack of an archive, as CSV."""
    from tqdist.report.export import check_output, write_table
    from tqdist.store.stack import Stack

    check_output(output, overwrite=overwrite)
    opened = _open(store)
    name = name or (_last_step(opened) if isinstance(opened, Stack) else _common_step(opened))
    read = opened.stream if objects else opened.table
    write_table(read(name, columns=listed(column), where=all_of(where)), output)


def listed(options: list[str] | None) -> list[str] | None:
    """Split a repeated option's values at commas. A name with a comma goes in double quotes."""
    return [
        name for row in csv.reader(options or (), skipinitialspace=True) for name in row
    ] or None


def all_of(filters: list[str] | None) -> str | None:
    """Join the values of a repeated `--where`."""
    if filters and len(filters) > 1:
        return " and ".join(f"({each})" for each in filters)
    return filters[0] if filters else None


def _open(store: str) -> "Stack | Archive":
    from tqdist.location import Location
    from tqdist.store.archive import open_archive
    from tqdist.store.layout import is_store
    from tqdist.store.stack import open_stack

    return open_stack(store) if is_store(Location.of(store)) else open_archive(store)


def _common_step(archive: "Archive") -> str:
    """Return the step that ends every stack's recipe."""
    last = {list(each.steps)[-1] for each in archive.index.stacks.values() if each.steps}
    if len(last) != 1:
        raise RequestError(
            f"Name a table of {archive.location}. {suggest('', archive.table_names)}"
        )
    return last.pop()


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


def status(store: StoreOrArchive, as_json: Json = False) -> None:
    """Show what is done, what is out of date and what failed."""
    from tqdist.store.stack import Stack
    from tqdist.store.status import status_of

    opened = _open(store)
    if as_json:
        found = status_of(opened) if isinstance(opened, Stack) else opened.index
        print(found.model_dump_json(indent=1))
    elif isinstance(opened, Stack):
        _print_status(status_of(opened))
    else:
        _print_archive(opened)


def _print_status(found: "Status") -> None:
    from tqdist.cli.terminal import print_table

    print(f"{found.store}: {len(found.images)} image(s)")
    if not found.settled:
        print("A run is under way, or was cut short. The same command finishes it.")
    steps = list(found.images[0].steps) if found.images else []
    counts = {step: Counter(image.steps[step] for image in found.images) for step in steps}
    if steps:
        print_table(("step", *STATES), ((s, *(counts[s][each] for each in STATES)) for s in steps))
    for step in steps:
        if stale := [image.name for image in found.images if image.steps[step] == "stale"]:
            print(f"stale {step}: {', '.join(stale[:MOST_NAMES])}{'…' * (len(stale) > MOST_NAMES)}")
    for name, rows in found.tables.items():
        print(f"table {name}: {rows} row(s)")
    _print_failures(found.failures)


def _print_failures(failures: "list[FailureStatus]") -> None:
    for each in failures:
        print(f"failed {each.scan}{f' ({each.step})' if each.step else ''}: {each.cause}")


def _print_archive(archive: "Archive") -> None:
    from tqdist.cli.terminal import print_table

    stacks, sweep = archive.index.stacks, archive.index.last_sweep
    images = sum(each.images for each in stacks.values())
    print(f"{archive.location}: {len(stacks)} stack(s), {images} image(s)")
    print(f"last sweep: {f'ended {sweep.ended:%Y-%m-%d %H:%M} UTC' if sweep else 'none has ended'}")
    counts: defaultdict[str, Counter[State]] = defaultdict(Counter)
    for summary in stacks.values():
        for step, states in summary.steps.items():
            counts[step].update(states)
    if counts:
        print_table(("step", *STATES), ((s, *(counts[s][each] for each in STATES)) for s in counts))
    for name, summary in stacks.items():
        if summary.unreadable or not summary.stamp:
            print(
                f"unfinished {name}: {summary.unreadable or 'a run is under way or was cut short'}"
            )
        elif summary.outdated_tables:
            print(f"stale {name}: {', '.join(summary.outdated_tables)}")
        _print_failures(summary.failures)
    for name, count in sweep.waiting.items() if sweep else ():
        print(f"waiting {name}: {count} scan(s) may still be being copied")
    for name, problem in sweep.problems.items() if sweep else ():
        print(f"failed {name}: {problem}")


def verify(
    store: StoreOrArchive,
    repair: Annotated[
        bool, typer.Option("--repair", help="Have the next run redo what is damaged.")
    ] = False,
    workers: Workers = None,
    cluster: Cluster = None,
) -> None:
    """Read every shard and table, and list those that are missing or corrupt."""
    options = options_from(locals())
    from tqdist.runner import verify as checking

    damaged = unchecked = False
    for stack, root in _stores_in(store).items():
        try:
            for each in checking.verify(root, options, repair=repair):
                damaged, where = True, PurePosixPath(stack, each.image or "stack table")
                print(f"{where} ({each.part}): {each.cause}")
        except StoreError as error:
            if not stack:
                raise
            unchecked = True
            print(f"{stack} (not checked): {error}")
    if unchecked or (damaged and not repair):
        raise typer.Exit(1)
    logger.info("%s", "Run or sweep again to redo these." if damaged else f"{store} is whole.")


def _stores_in(store: str) -> "dict[str, Location]":
    """Return an archive's stores by their stacks' names, or one store under no name."""
    from tqdist.location import Location
    from tqdist.store.archive import open_archive
    from tqdist.store.layout import is_store

    if is_store(root := Location.of(store)):
        return {"": root}
    return {name: root / each.path for name, each in open_archive(root).index.stacks.items()}
