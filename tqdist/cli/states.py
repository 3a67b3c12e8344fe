"""What `tqdist status` prints."""

from collections import Counter, defaultdict

from tqdist.cli.terminal import print_table
from tqdist.store.archive import Archive
from tqdist.store.display import some_of
from tqdist.store.status import FailureStatus, State, Status

STATES: tuple[State, ...] = ("done", "stale", "failed", "missing")


def print_stack(found: Status) -> None:
    """Print how many images are in each state for each step, then what is stale or failed."""
    print(f"{found.store}: {len(found.images)} image(s)")
    if not found.settled:
        print("A run is under way, or was cut short. The same command finishes it.")
    steps = list(found.images[0].steps) if found.images else []
    counts = {step: Counter(image.steps[step] for image in found.images) for step in steps}
    if steps:
        print_table(("step", *STATES), ((s, *(counts[s][each] for each in STATES)) for s in steps))
    for step in steps:
        if stale := [image.name for image in found.images if image.steps[step] == "stale"]:
            print(f"stale {step}: {some_of(stale)}")
    for name, rows in found.tables.items():
        print(f"table {name}: {rows} row(s)")
    _print_failures(found.failures)


def _print_failures(failures: list[FailureStatus]) -> None:
    for each in failures:
        print(f"failed {each.scan}{f' ({each.step})' if each.step else ''}: {each.cause}")


def print_archive(archive: Archive) -> None:
    """Print the same for a whole archive, with what its last sweep left undone."""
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
