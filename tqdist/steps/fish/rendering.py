"""Rendered z-stacks of FISH on a tissue section, with known nuclei and spots."""

from collections.abc import Iterator
from dataclasses import dataclass
from math import ceil, sqrt
from pathlib import Path
from typing import Literal

import cv2
import numpy as np
import pandas as pd
from pydantic import Field, NonNegativeFloat, NonNegativeInt, PositiveFloat, model_validator

from tqdist.image import Frozen
from tqdist.raster import Array
from tqdist.steps.fish.fractions import why_impossible
from tqdist.steps.simulation import write_scan
from tqdist.steps.spots.simulation import add_spots

NUCLEAR_CHANNEL = "DAPI"
MOST_VOXELS = 2e9
COVERED_SHARE = 0.3
Z_STEP_UM, Z_MARGIN_UM = 0.5, 0.75
BLUR_UM, AXIAL_BLUR_UM, HAZE_UM = 0.18, 0.45, 1.5
STAIN_PHOTONS, CAMERA_OFFSET, READ_NOISE = 600, 100, 3


class Section(Frozen):
    """A field of ellipsoidal nuclei, cut by the section, under a widefield microscope."""

    copies: dict[str, NonNegativeInt] = Field({"green": 6, "red": 2}, min_length=1)
    nuclei: int = Field(500, ge=1, le=20_000)
    radius_um: PositiveFloat = Field(4.5, description="Mean radius of a sphere of equal volume.")
    radius_cv: float = Field(0.1, ge=0, le=0.5)
    elongation: float = Field(1.4, ge=1, description="Greatest ratio of a profile's two axes.")
    thickness_um: PositiveFloat = 3.0
    population: Literal["all", "avg", "centre", "uncut"] = "all"
    overlap: float = Field(1 / 3, ge=0, le=1, description="Chance of lying on another nucleus.")
    pixel_size_um: PositiveFloat = 0.2
    spot_sigma_um: PositiveFloat = 0.24
    spot_photons: PositiveFloat = Field(400.0, description="Median peak; the SD of its log is 0.3.")
    precipitate: NonNegativeFloat = Field(1.0, description="Faint specks per nucleus and probe.")
    precipitate_height: PositiveFloat = Field(0.15, description="As a share of a spot's.")
    debris: NonNegativeFloat = Field(0.3, description="Bright specks outside, per nucleus.")
    autofluorescence: NonNegativeFloat = Field(0.4, description="As a share of a spot's peak.")

    @model_validator(mode="after")
    def _can_be_drawn(self) -> "Section":
        if why := why_impossible(self.population, self.radius_um, self.thickness_um):
            raise ValueError(why)
        if NUCLEAR_CHANNEL in self.copies or max(self.copies.values()) > 1000:
            raise ValueError(f"Give probes up to 1000 copies, and no name {NUCLEAR_CHANNEL}.")
        if self.side_px**2 * (self.depth_um / Z_STEP_UM + 4) * (len(self.copies) + 1) > MOST_VOXELS:
            raise ValueError("That stack is too large. Ask for fewer nuclei or larger pixels.")
        return self

    @property
    def side_px(self) -> int:
        """The height and width of the field."""
        side_um = sqrt(self.nuclei * np.pi / COVERED_SHARE) * self.radius_um
        return ceil(side_um / self.pixel_size_um)

    @property
    def depth_um(self) -> float:
        """The thickness of what is imaged: the section, or all of an uncut nucleus."""
        whole_um = 2 * self.radius_um * (1 + 3 * self.radius_cv)
        return whole_um if self.population == "uncut" else self.thickness_um

    def draw(self, seed: int = 0) -> tuple[Array, "Truth"]:
        """Return a uint16 (channel, z, y, x) stack, the nuclear stain first, and what is in it."""
        rng = np.random.default_rng(seed)
        nuclei = _place(self, _cut(self, rng), rng)
        spots = pd.concat([_loci(self, nuclei, probe, rng) for probe in self.copies])
        pixels = Microscope(self, nuclei, rng).stack(spots)
        return pixels, Truth(self, nuclei, spots.reset_index(drop=True))

    def write(self, path: Path, seed: int = 0) -> "Truth":
        """Draw the stack and save it as a new OME-TIFF."""
        pixels, truth = self.draw(seed)
        names, size_um = [NUCLEAR_CHANNEL, *self.copies], self.pixel_size_um
        write_scan(path, pixels, channel_names=names, pixel_size_um=size_um, z_step_um=Z_STEP_UM)
        return truth


@dataclass(frozen=True)
class Truth:
    """What a rendered stack holds. Depths are from the section's mid-plane."""

    section: Section
    nuclei: pd.DataFrame
    """`y_px`, `x_px`, `z_um`, `radius_um`, `profile_um`, `stretch` and `angle`."""
    spots: pd.DataFrame
    """`probe`, `y_px`, `x_px` and `z_um` of each locus that the section holds."""


def _cut(section: Section, rng: np.random.Generator) -> pd.DataFrame:
    """Scatter nuclei through a block and keep those of the population: large ones more often."""
    count, spread = 40 * section.nuclei + 1000, sqrt(np.log1p(section.radius_cv**2))
    radius = section.radius_um * rng.lognormal(-(spread**2) / 2, spread, count)
    half = section.depth_um / 2
    reach = {"all": radius + half, "avg": radius - half, "centre": half, "uncut": 1e-9}
    limit = np.broadcast_to(reach[section.population], count)
    z = rng.uniform(-1, 1, count) * limit.max()
    kept = np.flatnonzero(np.abs(z) <= limit)[: section.nuclei]
    radius, z = radius[kept], z[kept]
    return pd.DataFrame(
        {
            "z_um": z,
            "radius_um": radius,
            "profile_um": np.sqrt(radius**2 - (np.abs(z) - half).clip(min=0) ** 2),
            "stretch": np.sqrt(rng.uniform(1, section.elongation, len(z))),
            "angle": rng.uniform(0, np.pi, len(z)),
        }
    )


def _place(section: Section, nuclei: pd.DataFrame, rng: np.random.Generator) -> pd.DataFrame:
    """Lay each profile on an earlier one, or clear of them all. The field's edge cuts some."""
    radii = nuclei["profile_um"].to_numpy() / section.pixel_size_um
    reaches = radii * nuclei["stretch"].to_numpy()
    centres = np.zeros((len(nuclei), 2))
    for index, radius in enumerate(radii):
        joins = index and rng.random() < section.overlap
        for _ in range(100):
            centres[index], room = rng.uniform(0, section.side_px - 1, 2), reaches[:index].copy()
            if joins:
                other, turn = rng.integers(index), rng.uniform(0, 2 * np.pi)
                apart = (radius + radii[other]) * rng.uniform(0.55, 0.95)
                centres[index] = centres[other] + apart * np.array([np.sin(turn), np.cos(turn)])
                room[other] = -np.inf
            clear = np.hypot(*(centres[:index] - centres[index]).T) > room + reaches[index]
            if clear.all() and ((centres[index] >= 0) & (centres[index] < section.side_px)).all():
                break
    return nuclei.assign(y_px=centres[:, 0], x_px=centres[:, 1])


def _scatter(section: Section, nuclei: pd.DataFrame, rng: np.random.Generator) -> pd.DataFrame:
    """Put one point anywhere in each nucleus, and keep those that are in the stack."""
    ball = rng.normal(size=(3, len(nuclei)))
    ball *= rng.random(len(nuclei)) ** (1 / 3) / np.linalg.norm(ball, axis=0)
    along, across, up = ball * nuclei["radius_um"].to_numpy()
    stretch, angle = nuclei["stretch"].to_numpy(), nuclei["angle"].to_numpy()
    offset = (along * stretch + 1j * across / stretch) * np.exp(1j * angle) / section.pixel_size_um
    y, x, z = nuclei["y_px"] + offset.imag, nuclei["x_px"] + offset.real, nuclei["z_um"] + up
    edge = section.side_px - 0.5
    held = y.between(-0.5, edge) & x.between(-0.5, edge) & (z.abs() <= section.depth_um / 2)
    return pd.DataFrame({"y_px": y, "x_px": x, "z_um": z})[held]


def _loci(
    section: Section, nuclei: pd.DataFrame, probe: str, rng: np.random.Generator
) -> pd.DataFrame:
    owners = nuclei.loc[nuclei.index.repeat(section.copies[probe])].reset_index(drop=True)
    return _scatter(section, owners, rng).assign(probe=probe)


class Microscope:
    """Turns nuclei and spots into camera counts, one plane at a time."""

    def __init__(self, section: Section, nuclei: pd.DataFrame, rng: np.random.Generator) -> None:
        self.section, self.nuclei, self.rng = section, nuclei, rng
        self.shape = (section.side_px, section.side_px)
        steps = ceil(section.depth_um / Z_STEP_UM + 2 * Z_MARGIN_UM / Z_STEP_UM)
        self.depths_um = (np.arange(steps + 1) - steps / 2) * Z_STEP_UM
        y, x = np.meshgrid(*[np.linspace(-1, 1, section.side_px, dtype="f4")] * 2, sparse=True)
        self.illumination = 1 - 0.12 * (y**2 + x**2)
        self.stain = self._stain()

    def stack(self, spots: pd.DataFrame) -> Array:
        """Return the (channel, z, y, x) counts."""
        probes = list(self.section.copies)
        pixels = np.empty((1 + len(probes), len(self.depths_um), *self.shape), np.uint16)
        for z, plane in enumerate(self.stain):
            pixels[0, z] = self._expose(STAIN_PHOTONS * (plane + 0.04))
        for channel, probe in enumerate(probes, 1):
            for z, plane in enumerate(self._probe(spots[spots["probe"] == probe])):
                pixels[channel, z] = self._expose(self.section.spot_photons * plane)
        return pixels

    def _stain(self) -> Array:
        """Return the chromatin in each plane, with its neighbours' out-of-focus haze."""
        from scipy.special import ndtr

        stain = np.zeros((len(self.depths_um), *self.shape), np.float32)
        half, depths = self.section.depth_um / 2, self.depths_um[:, None, None]
        for nucleus in self.nuclei.itertuples():
            window, chord = self._half_chord_um(nucleus)
            top, bottom = ((nucleus.z_um + side * chord).clip(-half, half) for side in (1, -1))
            seen = ndtr((top - depths) / AXIAL_BLUR_UM) - ndtr((bottom - depths) / AXIAL_BLUR_UM)
            stain[:, *window] += seen * self.rng.lognormal(0, 0.2)
        stain *= np.exp(0.15 * self._clouds(0.4))
        haze = self._blur(stain.max(axis=0), HAZE_UM)
        for plane in stain:
            plane[:] = 0.8 * self._blur(plane, BLUR_UM) + 0.2 * haze
        return stain

    def _half_chord_um(self, nucleus: pd.Series) -> tuple[tuple[slice, ...], Array]:
        reach = nucleus.profile_um * nucleus.stretch / self.section.pixel_size_um + 2
        window = tuple(
            slice(
                max(0, int(middle - reach)), min(self.section.side_px, max(0, int(middle + reach)))
            )
            for middle in (nucleus.y_px, nucleus.x_px)
        )
        y, x = np.ogrid[window]
        turned = (x - nucleus.x_px + 1j * (y - nucleus.y_px)) * np.exp(-1j * nucleus.angle)
        out_px = np.hypot(turned.real / nucleus.stretch, turned.imag * nucleus.stretch)
        squared = nucleus.radius_um**2 - (out_px * self.section.pixel_size_um) ** 2
        return window, np.sqrt(squared.clip(min=0))

    def _probe(self, spots: pd.DataFrame) -> Iterator[Array]:
        """Yield each plane of one probe, in units of a typical spot's peak."""
        section, nuclear = self.section, self.stain.max(axis=0).clip(max=1)
        glow = section.autofluorescence * np.exp(0.5 * self._clouds(2.5) + 0.15 * self._clouds(0.6))
        background = glow * (1 - 0.6 * nuclear) + 0.15 * nuclear
        kinds = [
            (spots, 1.0),
            (self._precipitate(), section.precipitate_height),
            (self._debris(nuclear), 2.5),
        ]
        specks = np.vstack([each[["y_px", "x_px", "z_um"]].to_numpy() for each, _ in kinds])
        heights = np.concatenate(
            [height * self.rng.lognormal(0, 0.3, len(k)) for k, height in kinds]
        )
        for depth_um in self.depths_um:
            plane = background.copy()
            seen = heights * np.exp(-0.5 * ((specks[:, 2] - depth_um) / AXIAL_BLUR_UM) ** 2)
            near, sigma_px = seen > 0.005, section.spot_sigma_um / section.pixel_size_um
            add_spots(plane, specks[near, :2], seen[near], sigma_px)
            yield plane

    def _precipitate(self) -> pd.DataFrame:
        wanted = round(self.section.precipitate * len(self.nuclei))
        owners = self.nuclei.sample(30 * wanted, replace=True, random_state=self.rng)
        return _scatter(self.section, owners.reset_index(drop=True), self.rng).head(wanted)

    def _debris(self, nuclear: Array) -> pd.DataFrame:
        wanted, half = round(self.section.debris * len(self.nuclei)), self.section.depth_um / 2
        y, x = self.rng.integers(0, self.section.side_px, (2, 10 * wanted))
        specks = pd.DataFrame({"y_px": y, "x_px": x, "z_um": self.rng.uniform(-half, half, len(y))})
        return specks[nuclear[y, x] < 0.1].head(wanted)

    def _clouds(self, scale_um: float) -> Array:
        clouds = self._blur(self.rng.standard_normal(self.shape, np.float32), scale_um)
        return np.asarray(clouds / clouds.std())

    def _blur(self, plane: Array, sigma_um: float) -> Array:
        return cv2.GaussianBlur(plane, (0, 0), sigma_um / self.section.pixel_size_um)

    def _expose(self, photons: Array) -> Array:
        """Add shot and read noise. At tens of photons and more, a normal is close enough."""
        light = photons * self.illumination
        noise = np.sqrt(light + READ_NOISE**2) * self.rng.standard_normal(self.shape, np.float32)
        return np.asarray((light + noise + CAMERA_OFFSET).round().clip(0, 65535))
