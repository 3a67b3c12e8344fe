"""Foci on fresh phantoms: accuracy, and recall by depth with and without the flow branch."""

import cv2
import numpy as np
import pandas as pd
from scipy import stats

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

TRAINING_SEEDS, FRESH_SEED = range(3), 7000
SETS = {
    "The paper's phantom": (Phantom(), 10),
    "Focused on the surface": (Phantom(refocused=False), 3),
    "Small pieces on glass": (Phantom(side_mm=5, glass=True), 12),
}
TILES = Tiles(4096)
ABLATIONS = {
    "intensity and flow": design_of("paper"),
    "intensity alone": design_of("paper", ("intensity",)),
    "all but flow": design_of("curvature", ("intensity", "curvature", "detail")),
    "all branches": design_of("curvature"),
}


def phantom(settings, seed):
    """Return a phantom as a marked image, with its pixels and truth."""
    pixels, foci, _ = simulate(settings, seed)
    image = with_all_levels(Image.from_array(pixels, pixel_size_um=PIXEL_SIZE_UM))
    return Marked(image, [0], foci[["y", "x"]].to_numpy()), pixels, foci


def built_in(method, fresh):
    """Return the step's points on each image."""
    tables = (Foci(method=method).measure(each.image, {}, TILES).objects for each in fresh)
    return [table[["y_px", "x_px"]].to_numpy() for table in tables]


def ablated(design, training, fresh):
    """Train a design on a few phantoms, and return its points on the fresh ones."""
    learner = Learner(lessons_from(training, design, TILES, WITHIN_PX), ignored=["tissue"])
    model = finish(learner, learner.best([2], [0.5]), design, "", ())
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
    for sigma_px in (4, 6, 8, 10, 12, 14, 16, 19, 22, 26, 32):
        peaks = [log_peaks(pixels, sigma_px) for _, pixels, _ in fresh]
        for least in np.geomspace(4, 256, 85):
            points = [places[heights > least] for places, heights in peaks]
            trials.append(
                (accuracy(Score.pooled(graded(points, fresh)[0])), sigma_px, least, points)
            )
    _, sigma_px, least, points = max(trials, key=lambda trial: trial[0])
    return f"best LoG (σ {sigma_px} px, above {least:.1f})", points


def graded(points, fresh):
    """Return each image's score, and whether each true focus was found."""
    matchings = [
        match_points(ours, marked.points, within=WITHIN_PX)
        for ours, (marked, _, _) in zip(points, fresh, strict=True)
    ]
    hits = [np.bincount(each.pairs[:, 1], minlength=each.score.true) for each in matchings]
    return [each.score for each in matchings], np.concatenate(hits)


def lead(scores, rival):
    """Return the lead in accuracy on the same images, with its 95% interval by the jackknife."""

    def difference(left_out=None):
        ours, theirs = (
            Score.pooled(each for index, each in enumerate(side) if index != left_out)
            for side in (scores, rival)
        )
        return accuracy(ours) - accuracy(theirs)

    freedom = len(scores) - 1
    error = np.std([difference(index) for index in range(len(scores))]) * np.sqrt(freedom)
    return f"{difference():+.3f} ± {stats.t.ppf(0.975, freedom) * error:.3f}"


def rows(settings, fresh):
    """Yield each detector's name and its points in every image, beginning with the LoG."""
    images = [marked for marked, _, _ in fresh]
    yield best_log(fresh)
    yield "built-in `curvature`", built_in("curvature", images)
    yield "built-in `paper`", built_in("paper", images)
    if not settings.glass:
        training = [phantom(settings, seed)[0] for seed in TRAINING_SEEDS]
        for name, design in list(ABLATIONS.items())[0 if settings.refocused else -1 :]:
            yield f"retrained: {name}", list(ablated(design, training, images))


def table(title, settings, count):
    """Print the figures for one kind of phantom."""
    fresh = [phantom(settings, FRESH_SEED + index) for index in range(count)]
    truth = pd.concat(foci for _, _, foci in fresh)
    layers, rival = (truth["depth_um"] // 100).to_numpy(int), None
    depths = "0-100 µm | -200 | -300 | -400 | -500"
    print(f"| {title}: {len(truth)} foci | Accuracy | Lead | Precision | Recall | {depths} |")
    print("|---" * 10 + "|")
    print("| visible if alone | | | |", by_depth(truth["visible"], layers), "|")
    for detector, points in rows(settings, fresh):
        scores, hit = graded(points, fresh)
        score, gain = Score.pooled(scores), lead(scores, rival) if rival else ""
        figures = f"{accuracy(score):.3f} | {gain} | {score.precision:.3f}"
        print(f"| {detector} | {figures} | {by_depth(hit, layers)} |", flush=True)
        rival = rival or scores
    print()


def by_depth(flags, layers):
    """Return the cells for the share of all foci that are flagged, then of each layer's."""
    shares = np.bincount(layers, flags) / np.bincount(layers)
    return " | ".join(f"{each:.3f}" for each in (np.mean(flags), *shares))


if __name__ == "__main__":
    for heading, kind in SETS.items():
        table(heading, *kind)
