"""A trained detector: plain arrays and a JSON card in one NumPy zip, which can run no code."""

from dataclasses import dataclass
from math import isnan, sqrt
from pathlib import Path
from typing import Literal, NamedTuple
from zipfile import BadZipFile, ZipFile
from zlib import error as zlib_error

import numpy as np
from pydantic import Field

from tqdist.compiling import compiled
from tqdist.errors import InputError
from tqdist.image import Frozen, ImageInfo
from tqdist.raster import Array
from tqdist.steps.foci.features import FEATURE_COUNT
from tqdist.steps.foci.search import Branch, Search

Method = Literal["curvature", "paper"]
LARGEST_MODEL_MB = 100
MOST_VECTORS = 20_000
"""Training makes at most 8,000. The time to classify grows with their number."""
WIDEST_RADIUS_PX = 4096
_BAD_ZIP = (BadZipFile, zlib_error, EOFError, RuntimeError)


class Design(Frozen):
    """How candidates are found, and at what scale."""

    method: Method = "curvature"
    branches: tuple[Branch, ...] = Field(("intensity", "flow", "curvature"), min_length=1)
    radius_px: float = Field(gt=0, le=WIDEST_RADIUS_PX)
    pixel_size_um: float | None = Field(None, gt=0)
    """That of the images in which the radius is `radius_px`."""
    overcount: float = Field(2.0, gt=0, le=20)
    contour: bool = True
    """False if the training marks lay on what a contour took for glass."""
    channel: str | None = None

    def radius_for(self, info: ImageInfo) -> float:
        """Return the flow radius in an image's pixels; unscaled unless both sizes are known."""
        if self.pixel_size_um is None or isnan(info.pixel_area_um2):
            return self.radius_px
        return min(self.radius_px * self.pixel_size_um / sqrt(info.pixel_area_um2), 2.0**16)

    def search(self, radius_px: float) -> Search:
        """Return the search at that radius."""
        return Search.at(radius_px, self.branches, fuse=self.method == "paper")


class Card(Frozen):
    """A model's scale, its origin, and how it did on images that it had not seen."""

    format: Literal["tqdist-foci-2"] = "tqdist-foci-2"
    design: Design
    origin: str
    images: tuple[str, ...]
    points: int
    c: float
    gamma: float
    within_px: float
    held_out: dict[str, float]
    software: str


class Projection(NamedTuple):
    """Clips features to the range that training saw, then gives their principal components."""

    bounds: Array
    centre: Array
    axes: Array

    def __call__(self, features: Array) -> Array:
        """Return (candidate, component)."""
        return np.asarray((features.clip(*self.bounds) - self.centre) @ self.axes, np.float64)


@dataclass(frozen=True)
class Model:
    """Principal components, then a support vector machine with a Gaussian kernel."""

    card: Card
    projection: Projection
    vectors: Array
    weights: Array
    """One for each support vector, then the intercept."""

    def margins(self, features: Array) -> Array:
        """Return each candidate's distance from the boundary; a focus is above 0."""
        bounds, centre, axes = self.projection
        axes, vectors = (np.asarray(each, np.float32, "C") for each in (axes, self.vectors.T))
        centred = (features.clip(*bounds) - centre).astype(np.float32)
        return _margins(centred, axes, vectors, self.card.gamma, self.weights.astype(float))

    def save(self, path: Path) -> None:
        """Write the model under exactly this name."""
        card = np.frombuffer(self.card.model_dump_json(indent=1).encode(), np.uint8)
        arrays = {**self.projection._asdict(), "vectors": self.vectors, "weights": self.weights}
        with path.open("wb") as file:
            np.savez_compressed(file, card=card, **arrays)


@compiled
def _margins(centred: Array, axes: Array, vectors: Array, gamma: float, weights: Array) -> Array:
    """Take a row at a time: BLAS would round each by the company that its tile gave it."""
    margins = np.full(len(centred), weights[-1])
    for row, features in enumerate(centred):
        distances = np.zeros(vectors.shape[1], np.float32)
        for axis in range(len(vectors)):
            component, others = (features * axes[:, axis]).sum(), vectors[axis]
            for at in range(len(distances)):
                distances[at] += (others[at] - component) * (others[at] - component)
        for at in range(len(distances)):
            margins[row] += weights[at] * np.exp(np.float32(-gamma) * distances[at])
    return margins


def squared_distances(some: Array, others: Array) -> Array:
    """Return them for each pair of rows."""
    others = others.astype(some.dtype)
    return np.asarray(
        (some**2).sum(axis=1)[:, None] + (others**2).sum(axis=1) - 2 * some @ others.T
    )


def built_in(method: Method) -> Path:
    """Return the file of the model that ships for a method."""
    return Path(__file__).with_name("models") / f"{method}.npz"


def load_model(path: Path) -> Model:
    """Read a model, or raise InputError if the file is anything else."""
    try:
        with ZipFile(path) as archive:
            if sum(each.file_size for each in archive.infolist()) > LARGEST_MODEL_MB * 1e6:
                raise ValueError("too large")
        with np.load(path, allow_pickle=False) as file:
            card = Card.model_validate_json(file["card"].tobytes())
            projection = Projection(*(file[name] for name in Projection._fields))
            return _checked(Model(card, projection, file["vectors"], file["weights"]))
    except OSError as error:
        raise InputError(f"Cannot read the model {path}: {error.strerror or error}.") from None
    except (*_BAD_ZIP, ValueError, KeyError, TypeError, MemoryError):
        raise InputError(
            f"{path} is not a foci model of this version. Make one with `tqdist train foci`."
        ) from None


def _checked(model: Model) -> Model:
    count, components = model.vectors.shape
    arrays = (*model.projection, model.weights)
    shapes = [(2, FEATURE_COUNT), (FEATURE_COUNT,), (FEATURE_COUNT, components), (count + 1,)]
    finite = all(np.isfinite(each).all() for each in (*arrays, model.vectors))
    small = count <= MOST_VECTORS and components <= FEATURE_COUNT
    if not (finite and small and [each.shape for each in arrays] == shapes):
        raise ValueError("damaged")
    return model
