"""Series of sections, ways to spoil them, and the share of spoilt ones that `focus` flags."""

import cv2
import numpy as np
import pandas as pd
from scipy import ndimage as ndi

from tests.stepping import image_of, measure, summarise
from tqdist.steps import Result
from tqdist.steps.tissue import Tissue


def real_series(data, name):
    paths = sorted((data / "focus" / f"series_{name}").glob("*.png"))
    return [cv2.imread(str(path), cv2.IMREAD_UNCHANGED) for path in paths]


def dark_series(count, seed=0):
    """Sparse cells on black, in patches that drift from section to section, with noise."""
    rng = np.random.default_rng(seed)
    y, x = np.ogrid[-1:1:240j, -1:1:320j]
    patches = ndi.gaussian_filter(rng.normal(size=(count, 12, 16)), (4, 1, 1))
    sections = []
    for index, patch in enumerate(patches / patches.std()):
        inside = np.hypot(y, x) < 0.6 + 0.25 * np.sin(np.pi * index / count)
        density = 0.008 * np.exp(cv2.resize(patch, (320, 240))) * inside
        cells = (rng.random(density.shape) < density) * rng.uniform(100, 600, density.shape)
        light = ndi.gaussian_filter(cells, 0.7) * rng.uniform(0.7, 1.3)
        sections.append(_stored(light + 3 + rng.normal(0, 0.7, light.shape)))
    return sections


def blur(section, sigma_px):
    plane = section.astype(np.float32)
    return cv2.GaussianBlur(plane, (0, 0), sigma_px, borderType=cv2.BORDER_REFLECT)


def blur_left(section, share):
    """Blur the left part of the tissue, which a plain threshold finds, with σ 5."""
    glass = _glass(section)
    plane = section.astype(np.float32)
    tissue = cv2.blur(plane, (5, 5)) < glass - 8 if glass > 128 else blur(plane, 8) > glass + 1
    columns = np.nonzero(ndi.binary_fill_holes(tissue))[1]
    edge = np.quantile(columns, share) if len(columns) else 0
    return np.where(np.arange(section.shape[1]) < edge, blur(section, 5), section)


def _glass(section):
    border = np.concatenate([section[0], section[-1], section[:, 0], section[:, -1]])
    is_padded = (section == 255).mean() < 0.4 and (border < 250).any()
    return float(np.median(border[border < 250] if is_padded else border))


def _noisy(plane):
    return plane + np.random.default_rng(0).normal(0, 2, plane.shape)


def _stored(plane):
    return plane.round().clip(0, 255).astype(np.uint8)


ALTERATIONS = {
    "σ 3": lambda section: blur(section, 3),
    "σ 5": lambda section: blur(section, 5),
    "σ 7": lambda section: blur(section, 7),
    "half": lambda section: blur_left(section, 0.5),
    "quarter": lambda section: blur_left(section, 0.25),
    "pale": lambda section: 0.6 * section + 0.4 * _glass(section),
    "half, noise": lambda section: _noisy(blur_left(section, 0.5)),
}


class Trial:
    """Runs `tissue` and `focus` on a series, measuring each version of a section once."""

    def __init__(self, step, sections):
        self.step, self.sections, self.results = step, sections, {}

    def result(self, index, alteration):
        if (index, alteration) not in self.results:
            section = self.sections[index]
            image = image_of(_stored(ALTERATIONS[alteration](section)) if alteration else section)
            found = measure(self.step, image, mask=measure(Tissue(), image).labels)
            self.results[index, alteration] = Result(found.totals, found.objects)
        return self.results[index, alteration]

    def table(self, altered) -> pd.DataFrame:
        indices = range(len(self.sections))
        return summarise(self.step, {f"s{i}": self.result(i, altered.get(i)) for i in indices})

    def verdicts(self, altered):
        return self.table(altered)["verdict"].to_numpy()

    def flagged_share(self, alteration, offsets=range(10)):
        """The share of altered sections that are flagged, with every tenth one altered."""
        return self._share(alteration, [range(first, len(self.sections), 10) for first in offsets])

    def run_share(self, alteration, length):
        """The same for runs of altered sections, twenty apart, the series' ends included."""
        indices = np.arange(len(self.sections))
        runs = [indices[(indices - first) % 20 < length] for first in range(0, 20, length)]
        return self._share(alteration, runs)

    def _share(self, alteration, rounds):
        has_tissue = self.verdicts({}) != "no_tissue"
        flagged = []
        for indices in rounds:
            verdicts = self.verdicts(dict.fromkeys(indices, alteration))
            flagged += [verdicts[i] == "out_of_focus" for i in indices if has_tissue[i]]
        return float(np.mean(flagged))
