"""Picks a step's plot, and saves it."""

from pathlib import Path

from matplotlib.figure import Figure

from tqdist.errors import RequestError, suggest
from tqdist.report.export import format_of
from tqdist.report.focus import focus_curve, focus_map
from tqdist.store.stack import Stack

_SUFFIXES = (".png", ".svg", ".pdf")


def plot_step(stack: Stack, step: str, image: str | None = None) -> Figure:
    """Return a `focus` step's curve over the stack, or its map of one image."""
    plotted = [name for name, record in stack.catalog.tables.items() if record.kind == "focus"]
    if step not in plotted:
        raise RequestError(f"There is no plot for {step!r}. {suggest(step, plotted)}")
    if image is None:
        return focus_curve(stack.table(step), stack.location.name)
    stored = stack[image]
    tiles = stored.objects(step)
    derived = [name for name in stored.results[step].inputs if name in stored.derived_names]
    shown = stored.derived(derived[0]) if derived else stored.image()
    level = max(stored.info.overview_level, stored.record.first_level)
    return focus_map(shown.pixels(level).to_numpy(), 2**level, tiles)


def save_figure(figure: Figure, path: Path) -> None:
    """Write a figure in the format that the path's suffix names."""
    figure.savefig(path, format=format_of(path, _SUFFIXES)[1:], dpi=150)
