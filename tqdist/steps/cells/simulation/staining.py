"""How much of each stain a section holds. A usual positive cell, or nucleus, holds about 1."""

import numpy as np

from tqdist.raster import Array
from tqdist.steps.cells.markers import KINDS
from tqdist.steps.cells.simulation.chance import Chance, ramp
from tqdist.steps.cells.simulation.layout import MACROPHAGE
from tqdist.steps.cells.simulation.section import Section


def counterstain(section: Section, chance: Chance) -> Array:
    """Return the nuclear stain: dense in lymphocytes, paler and rimmed in larger nuclei."""
    lineage = section.cells["lineage"].to_numpy()
    usual = np.take([1, 0.6, chance.setting(0.3, 0.6, 1), 0.75], lineage)
    level = section.painted(usual * chance.rng.lognormal(0, 0.22, len(lineage)))
    return level * _chromatin(section, chance)


def marker_stain(section: Section, chance: Chance, marker: str, *, chromogen: bool) -> Array:
    """Return a marker's stain on its cells, with the debris and diffuse stain that go with it."""
    kind, cells = KINDS[marker], section.cells
    spread = chance.setting(0.15, 0.28, 0.65)
    level = cells[marker].to_numpy() * np.exp(spread * chance.rng.normal(size=len(cells)).clip(-2))
    if kind == "nuclear":
        pattern = _chromatin(section, chance) + chance.setting(0, 0.02, 0.2) * _body(section)
    else:
        pattern = (_rims if kind == "lymphocyte" else _granules)(section, chance, chromogen)
    stain = section.painted(level) * pattern
    seeped = chance.setting(0, 0.08, 0.5 if chromogen else 0.3)
    stain += seeped * chance.blurred(stain, chance.setting(1.5, 3, 6)) * section.matrix
    debris = _debris(section, chance, chromogen) * (0.4 if kind == "nuclear" else 1)
    return np.asarray(stain + debris + _unspecific(section, chance, marker))


def _body(section: Section) -> Array:
    return ramp(section.depth_um / 0.6 + 0.3)


def _chromatin(section: Section, chance: Chance) -> Array:
    clumps = chance.setting(0.05, 0.18, 0.45) * chance.texture(chance.setting(0.7, 1.2, 2.2))
    inner = ramp(-section.beyond_um / 1.2 - 0.8)
    return np.asarray(section.nuclei * np.exp(clumps - chance.setting(-0.3, 0.1, 0.6) * inner))


def _rims(section: Section, chance: Chance, chromogen: bool) -> Array:
    """Return uneven rims. A thick section also shows the membrane that lies over the nucleus."""
    width_um = np.hypot(chance.setting(0.2, 0.45, 0.9), 0.5 * chance.pixel_size_um)
    rim = np.exp(-0.5 * ((section.depth_um - 0.6 * width_um) / width_um).clip(-6, 6) ** 2)
    gaps = chance.setting(0.1, 0.3, 0.7) * chance.texture(chance.setting(2, 4, 6))
    beads = chance.setting(0, 0.12, 0.4) * chance.texture(1)
    usual = chance.setting(0.1, 0.55, 1) if chromogen else chance.setting(0, 0.12, 0.45)
    cover = section.painted((usual * chance.rng.lognormal(0, 0.35, len(section.cells))).clip(0, 1))
    filled = _body(section) * np.maximum(cover, chance.setting(0, 0.4, 1) * (1 - section.nuclei))
    return np.asarray(np.maximum(rim * np.exp(gaps), filled * np.exp(gaps / 2)) * np.exp(beads))


def _granules(section: Section, chance: Chance, chromogen: bool) -> Array:
    """Return grainy cytoplasm round a nucleus that is mostly spared."""
    grain = chance.setting(0.1, 0.35, 0.8) * chance.texture(chance.setting(0.7, 1.2, 2))
    uneven = chance.setting(0.1, 0.25, 0.6) * chance.texture(5)
    spared = chance.setting(0.2, 0.7 if chromogen else 0.85, 1) * section.nuclei
    outline = ramp(section.depth_um / chance.setting(0.5, 1, 2.5))
    return np.asarray(outline * (1 - spared) * np.exp(grain + uneven))


def _debris(section: Section, chance: Chance, chromogen: bool) -> Array:
    """Return stained scraps without a nucleus: slivers of cells outside the section, and specks."""
    rarity = chance.setting(1.5 if chromogen else 2, 2.7, 3.5)
    shape = chance.texture(chance.setting(2, 3, 5)) + 0.45 * chance.texture(1)
    scraps = ramp((shape - rarity - 0.2 + 0.4 * chance.texture(30)) / 0.6)
    if chance.rarely(0.3):
        scraps += ramp((chance.streaks(chance.setting(2, 3, 5), 14) - 2.4) / 0.5)
    if chance.rarely(0.3):
        scraps += chance.patches(1, 1, 1) * chance.patches(chance.setting(5, 9, 20), 1.3)
    return chance.setting(0.4, 0.7, 1.2) * scraps * (1 - section.nuclei) * section.matrix.clip(0, 1)


def _unspecific(section: Section, chance: Chance, marker: str) -> Array:
    """Return diffuse stain in patches, and a trace on cells that do not carry the marker."""
    strength = chance.setting(0, 0.04, 0.08) * (4 if chance.rarely(0.3) else 1)
    patches = chance.patches(70, chance.setting(-2, 0.6, 1.5), 1.5)
    stain = strength * patches * section.matrix * (1 - chance.setting(0, 0.5, 1) * section.nuclei)
    trace = chance.rng.exponential(chance.setting(0, 0.01, 0.04), len(section.cells))
    if KINDS[marker] != "macrophage" and chance.rarely(0.2):
        trace += 0.25 * chance.rng.random(len(trace)) * (section.cells["lineage"] == MACROPHAGE)
        return np.asarray(stain + section.painted(trace) * _granules(section, chance, False))
    return np.asarray(stain + section.painted(trace) * _body(section))
