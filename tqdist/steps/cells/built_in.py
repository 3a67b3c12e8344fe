"""Trains the shipped models, on simulation alone: `python -m tqdist.steps.cells.built_in DIR`."""

import logging
from collections.abc import Iterable
from pathlib import Path
from typing import NamedTuple

import numpy as np

from tqdist.image import Image
from tqdist.steps.cells.detector import WITHIN_UM, open_model
from tqdist.steps.cells.examples import Crops, Example
from tqdist.steps.cells.markers import Kind
from tqdist.steps.cells.simulation import simulate_ihc, simulate_multiplex
from tqdist.steps.cells.step import Cells
from tqdist.steps.cells.thresholds import Trial, best_threshold, figures
from tqdist.steps.networks import Design, Zoom, require_training
from tqdist.tiles import Tiles

FIRST_SEED = 1_000_000
"""Lower seeds are left for tests and benchmarks."""
FIELD_PX = 144
ABSENT_SHARE = 0.25
"""Of fluorescence fields. With no cell to set the scale, unspecific light is rendered darker."""


class Course(NamedTuple):
    """What one model is trained on, and for how long."""

    markers: tuple[str, ...]
    pixel_size_um: float
    fields: int
    steps: int


COURSES: dict[Kind, Course] = {
    "lymphocyte": Course(("CD3", "CD3", "CD4", "CD8", "CD8", "CD20"), 0.6, 2800, 10_000),
    "nuclear": Course(("Ki67", "Ki67", "Ki67", "Tbet", "FOXP3"), 0.6, 1600, 4500),
    "macrophage": Course(("CD68", "CD68", "CD163"), 1.0, 900, 2500),
}


def simulated_example(course: Course, seed: int) -> Example:
    """Return one field at full variety: H-DAB for an even seed, and otherwise fluorescence."""
    rng = np.random.default_rng([seed, 1])
    marker, factor = str(rng.choice(course.markers)), rng.uniform(0.65, 1.1)
    size_um, shape = factor * course.pixel_size_um, (round(FIELD_PX / factor),) * 2
    if seed % 2:
        absent = [marker] if rng.random() < ABSENT_SHARE else []
        slide = simulate_multiplex(
            shape, markers=[marker], absent=absent, pixel_size_um=size_um, seed=seed, variety=1
        )
    else:
        slide = simulate_ihc(shape, marker=marker, pixel_size_um=size_um, seed=seed, variety=1)
    pixels, names, truth = slide
    image = Image.from_array(pixels, channel_names=names, pixel_size_um=size_um, rgb=not seed % 2)
    views = Cells.model_validate({"markers": marker}).views(image, Tiles())
    return Example.of(views, truth.loc[truth[marker], ["y_px", "x_px"]].to_numpy(), Zoom(factor))


def train_built_in(kind: Kind, course: Course, path: Path, start: Path | None = None) -> None:
    """Train a model afresh or from another, and set its threshold on a tenth as many new fields."""
    require_training()
    from torch.nn.functional import binary_cross_entropy_with_logits

    from tqdist.steps.networks.export import load, save
    from tqdist.steps.networks.training import Schedule, fit
    from tqdist.steps.networks.unet import UNet

    def fields(seeds: Iterable[int]) -> list[Example]:
        return [simulated_example(course, FIRST_SEED + seed) for seed in seeds]

    unet = load(open_model(start)) if start else UNet(Design(inputs=3, outputs=1))
    if not start:
        unet.start_at(-3.5)
    crops = Crops(fields(range(course.fields)))
    fit(
        unet,
        crops,
        binary_cross_entropy_with_logits,
        Schedule(course.steps, 1e-3 if start else 5e-3),
    )
    origin = f"{course.fields} simulated fields, half H-DAB and half fluorescence."
    card = {"kind": kind, "pixel_size_um": course.pixel_size_um, "origin": origin}
    save(unet, path, **card)
    network, unseen = open_model(path), range(course.fields, course.fields * 11 // 10)
    trials = [Trial.of(network, each) for each in fields(unseen)]
    threshold, score = best_threshold(trials, WITHIN_UM[kind] / course.pixel_size_um)
    save(unet, path, **card, threshold=threshold, held_out=figures(score))


def main(folder: Path, kind: Kind | None = None) -> None:
    """Write the model of one kind, or all three, into a folder. The others start from the first."""
    logging.basicConfig(level=logging.INFO, format="%(message)s")
    folder.mkdir(parents=True, exist_ok=True)
    for each in [kind] if kind else COURSES:
        start = None if each == "lymphocyte" else folder / "lymphocyte.onnx"
        train_built_in(each, COURSES[each], folder / f"{each}.onnx", start)


if __name__ == "__main__":
    import typer

    typer.run(main)
