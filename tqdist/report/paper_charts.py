"""The plots that the methods' papers show: sizes, the k curve, copy numbers and distances."""

from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from tqdist.report.charts import (
    BLUE,
    COLOURS,
    GREY,
    MOST_REGIONS,
    RED,
    add_legend,
    in_words,
    name_images,
    new_axes,
    short,
)

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.axis import Axis

MOST_DOTS, MOST_PHENOTYPES = 600, 10


def size_charts(objects: pd.DataFrame) -> Iterator["Axes"]:
    """Plot the objects' areas, and their brightness against area where that was measured.

    Each row stands for `weight` objects. Areas are in pixels unless every one is known in µm².
    """
    known = (name for name in ("area_um2", "area_px") if name in objects)
    column = next((name for name in known if objects[name].notna().all()), None)
    if column is None or (objects := objects[objects[column] > 0])[column].nunique() < 5:
        return
    areas, axes = objects[column].to_numpy(float), new_axes("Sizes" + _if_sampled(objects))
    edges = np.geomspace(areas.min(), areas.max(), min(25, len(np.unique(areas)) // 2 + 2))
    axes.hist(areas, list(edges), weights=objects["weight"], color=BLUE, rwidth=0.9)
    axes.set(xlabel=in_words(column), ylabel="objects", xscale="log")
    _plain_numbers(axes.xaxis)
    yield axes
    if "brightness" in objects:
        some = objects.iloc[:: -(-len(objects) // MOST_DOTS)]
        is_all = len(some) == objects["weight"].sum()
        axes = new_axes("Brightness and size" + ("" if is_all else f", of {len(some)}"))
        axes.plot(some[column], some["brightness"], ".", color=BLUE, alpha=0.5)
        axes.set(xlabel=in_words(column), ylabel="brightness above background", xscale="log")
        _plain_numbers(axes.xaxis)
        yield axes


def _if_sampled(objects: pd.DataFrame) -> str:
    return ", estimated from a sample" if objects["weight"].gt(1).any() else ""


def _plain_numbers(axis: "Axis") -> None:
    from matplotlib.ticker import LogLocator, NullFormatter

    low, high = axis.get_view_interval()
    axis.set_major_locator(LogLocator(subs=(1, 2, 5) if high < 300 * low else (1,)))
    axis.set_major_formatter("{x:g}")
    axis.set_minor_formatter(NullFormatter())


def correlation_chart(objects: pd.DataFrame) -> "Axes":
    """Plot how alike the channels are in each object, with the removed objects apart."""
    objects, axes = (
        objects.dropna(subset="correlation"),
        new_axes("Correlation" + _if_sampled(objects)),
    )
    parts = [objects[objects["autofluorescent"] == flag] for flag in (False, True)]
    axes.hist(
        [part["correlation"].clip(-1, 1) for part in parts],
        list(np.linspace(-1, 1, 41)),
        weights=[part["weight"] for part in parts],
        color=[GREY, RED],
        stacked=True,
    )
    axes.set(xlabel="correlation between channels", ylabel="objects", xticks=[-1, -0.5, 0, 0.5, 1])
    add_legend(axes, axes.containers, ["kept", "autofluorescent"])
    return axes


def k_charts(curves: Sequence[pd.DataFrame]) -> Iterator["Axes"]:
    """Plot each image's t statistic against the number of clusters, and the BIC if that chose."""
    titles = {"t_statistic": "Separation of the top cluster", "bic": "Misfit of the clusters"}
    for column, label in (("t_statistic", "t statistic"), ("bic", "BIC, above its lowest")):
        if not (drawn := [curve for curve in curves if curve[column].notna().any()]):
            continue
        axes = new_axes(titles[column])
        for curve in drawn:
            values, chosen = (
                curve[column] - (column == "bic") * curve[column].min(),
                curve["chosen"],
            )
            line = axes.plot(curve["k"], values, ".-", color=BLUE, alpha=len(drawn) ** -0.4)
            ring = axes.plot(curve["k"][chosen], values[chosen], "o", color=RED, mfc="none", ms=10)
        axes.set(xlabel="clusters, k", ylabel=label)
        axes.locator_params("x", integer=True)
        add_legend(axes, [*line, *ring], [f"{len(drawn)} image(s)", "chosen"])
        yield axes


def copy_number_charts(table: pd.DataFrame) -> Iterator["Axes"]:
    """Plot each sample's copy numbers with their intervals, beside the normal two."""
    samples, probes = pd.Index(table["image"].unique()), list(table.groupby("probe", sort=False))
    shown = probes[: len(COLOURS)]
    more = f" ({len(shown)} of {len(probes)} probes)" * (len(shown) < len(probes))
    axes, marks = new_axes("Copy numbers, with 95% intervals" + more, 3.6), []
    axes.axhline(2, color=GREY, linestyle="--", linewidth=1)
    for index, ((_, rows), colour) in enumerate(zip(shown, COLOURS, strict=False)):
        x = samples.get_indexer(rows["image"]) + 0.6 * ((index + 0.5) / len(shown) - 0.5)
        copies, lower, upper = (
            rows[name].astype(float) for name in ("copy_number", "lower", "upper")
        )
        axes.vlines(x, lower, upper, colour)
        marks += axes.plot(x, copies, "o", color=colour, markersize=5 if len(samples) < 40 else 2)
    axes.set(ylabel="copies per nucleus", ylim=(0, None))
    name_images(axes, list(samples))
    add_legend(axes, marks, [probe for probe, _ in shown])
    yield axes


def distance_charts(table: pd.DataFrame) -> Iterator["Axes"]:
    """Plot, for each region, how far each phenotype's cells lie from the nearest of each other."""
    regions = list(table.groupby("region", sort=False))
    for region, rows in regions[:MOST_REGIONS]:
        grid = rows.pivot_table("mean_distance_um", "phenotype", "neighbour", "median", sort=False)
        if grid.empty:
            continue
        is_cut = max(grid.shape) > MOST_PHENOTYPES or len(regions) > MOST_REGIONS
        grid = grid.iloc[:MOST_PHENOTYPES, :MOST_PHENOTYPES]
        title = (
            "Mean distance (µm)" + f" in {short(region)}" * (region != "all") + ", in part" * is_cut
        )
        axes, distances_um = new_axes(title, 2 + 0.25 * len(grid)), grid.to_numpy(float)
        axes.imshow(np.log1p(distances_um), "Blues_r", alpha=0.55, aspect="auto")
        for (y, x), value in np.ndenumerate(distances_um):
            axes.text(x, y, f"{value:.0f}" if value >= 0 else "", ha="center", va="center", size=8)
        axes.set_xticks(range(grid.shape[1]), map(short, grid), rotation=90, parse_math=False)
        axes.set_yticks(range(len(grid)), map(short, grid.index), parse_math=False)
        axes.set(
            ylabel="from",
            xlabel="to the nearest" + " (median of images)" * (rows["image"].nunique() > 1),
        )
        yield axes
