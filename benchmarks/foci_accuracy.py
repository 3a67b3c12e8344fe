"""Foci on fresh phantoms: accuracy, and recall by depth with and without the flow branch."""

import cv2
import numpy as np
import pandas as pd

from tqdist.image import Image
from tqdist.steps.foci import Foci
from tqdist.steps.foci.built_in import WITHIN_PX, design_of
from tqdist.steps.foci.choosing import choose, overruled
from tqdist.steps.foci.learning import Learner, accuracy
from tqdist.steps.foci.phantom import PIXEL_SIZE_UM, Phantom, simulate
from tqdist.steps.foci.training import Marked, finish, lessons_from
from tqdist.steps.matching import Score, match_points
from tqdist.tiles import Tiles
from tqdist.tiles.pyramid import halve, with_all_levels

TRAINING_SEEDS, FRESH_SEEDS = range(3), range(7000, 7005)
TILES = Tiles(4096)
ABLATIONS = {
    "intensity and flow": design_of("paper"),
    "intensity alone": design_of("paper", ("intensity",)),
    "all but flow": design_of("curvature", ("intensity", "curvature", "detail")),
    "all branches": design_of("curvature"),
}


def phantom(seed):
    """Return a phantom as a marked image, with its pixels and truth."""
    pixels, foci, _ = simulate(Phantom(), seed)
    image = with_all_levels(Image.from_array(pixels, pixel_size_um=PIXEL_SIZE_UM))
    return Marked(image, [0], foci[["y", "x"]].to_numpy()), pixels, foci


def built_in(method, fresh):
    """Return the step's points on each image."""
    tables = (Foci(method=method).measure(each.image, {}, TILES).objects for each in fresh)
    return [table[["y_px", "x_px"]].to_numpy() for table in tables]


def ablated(design, training, fresh):
    """Train a design on a few phantoms, and return its points on the fresh ones."""
    learner = Learner(lessons_from(training, design, TILES, WITHIN_PX))
    model = finish(learner, learner.best([(4, 0.5)]), design, "", ())
    for found, _, radius_px, _ in lessons_from(fresh, design, TILES, WITHIN_PX):
        margins = overruled(found, model.margins(found.features), radius_px)
        yield found.points[choose(found, margins, radius_px)]


def log_peaks(pixels, sigma_px):
    """Return the peaks of the scale-normalised Laplacian of Gaussian, and their heights."""
    blurred = cv2.GaussianBlur(halve(pixels.astype(np.float32)), (0, 0), sigma_px / 2)
    response = -cv2.Laplacian(blurred, -1) * (sigma_px / 2) ** 2
    highest = response == cv2.dilate(response, np.ones((2 * int(sigma_px / 2) + 3,) * 2))
    return 2 * np.argwhere(highest) + 0.5, response[highest]


def best_log(fresh):
    """Return the name and points of the scale and threshold that do best on these very images."""
    trials = []
    for sigma_px in (6, 8, 10, 12, 14, 16, 19, 22):
        peaks = [log_peaks(pixels, sigma_px) for _, pixels, _ in fresh]
        for least in np.geomspace(2, 40, 75):
            points = [places[heights > least] for places, heights in peaks]
            trials.append((accuracy(graded(points, fresh)[0]), sigma_px, least, points))
    _, sigma_px, least, points = max(trials, key=lambda trial: trial[0])
    return f"best Laplacian of Gaussian (σ {sigma_px} px, above {least:.1f})", points


def graded(points, fresh):
    """Return the pooled score, and whether each true focus was found."""
    matchings = [
        match_points(ours, marked.points, within=WITHIN_PX)
        for ours, (marked, _, _) in zip(points, fresh, strict=True)
    ]
    hits = [np.isin(range(each.score.true), each.pairs[:, 1]) for each in matchings]
    return Score.pooled(each.score for each in matchings), np.concatenate(hits)


def rows(fresh):
    """Yield each detector's name and its points in every image."""
    images = [marked for marked, _, _ in fresh]
    yield "built-in `curvature`", built_in("curvature", images)
    yield best_log(fresh)
    training = [phantom(seed)[0] for seed in TRAINING_SEEDS]
    for name, design in ABLATIONS.items():
        yield f"retrained: {name}", list(ablated(design, training, images))
    yield "built-in `paper`", built_in("paper", images)


if __name__ == "__main__":
    phantoms = [phantom(seed) for seed in FRESH_SEEDS]
    truth = pd.concat(foci for _, _, foci in phantoms)
    layers = (truth["depth_um"] // 100).to_numpy(int)
    print("| Detector | Accuracy | Precision | Recall | 0-100 µm | -200 | -300 | -400 | -500 |")
    print("|---" * 9 + "|")
    visible = [truth["visible"].mean(), *truth["visible"].groupby(layers).mean()]
    print("| visible if alone | | |", " | ".join(f"{each:.3f}" for each in visible), "|")
    for detector, places in rows(phantoms):
        score, hit = graded(places, phantoms)
        by_depth = np.bincount(layers, hit) / np.bincount(layers)
        figures = (accuracy(score), score.precision, score.recall, *by_depth)
        print(f"| {detector} |", " | ".join(f"{each:.3f}" for each in figures), "|", flush=True)
