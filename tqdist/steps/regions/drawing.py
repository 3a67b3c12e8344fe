"""From the shapes in a file to named regions: groups included, excluded and banded."""

import re
from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass
from difflib import get_close_matches
from pathlib import Path
from typing import Literal

import shapely

from tqdist.annotations import Annotation, read_annotations
from tqdist.errors import InputError, suggest
from tqdist.image import ImageInfo
from tqdist.steps.regions.areas import EVERYTHING

By = Literal["group", "outline", "all"]

UNGROUPED = "unclassified"


@dataclass(frozen=True)
class Drawing:
    """The shapes in one image's file."""

    file: Path
    shapes: Sequence[Annotation]

    @classmethod
    def read(cls, file: Path) -> "Drawing":
        """Read a file, without the cells that QuPath may export along with the outlines."""
        shapes = read_annotations(file)
        return cls(file, [shape for shape in shapes if not shape.detected] or shapes)

    @property
    def groups(self) -> list[str]:
        """Every group, in the order of the file."""
        return list({each: None for shape in self.shapes for each in _groups(shape)})

    def called(self, name: str) -> list[Annotation]:
        """Return the shapes of a group and of those within it, or else the shapes of that name."""
        key = _key(name)
        grouped = [shape for shape in self.shapes if key in map(_key, _groups(shape))]
        return grouped or [shape for shape in self.shapes if _key(shape.name) == key]

    def absent(self, names: Collection[str], *, may_lack: bool) -> list[str]:
        """Return the names that have no shapes, or raise InputError if one looks like a slip.

        One biopsy may have no arteries, but a misspelt group would silently be left in.
        """
        unasked = [group for group in self.groups if _key(group) not in map(_key, names)]
        absent = [name for name in names if not self.called(name)]
        for name in absent:
            alike = [_key(group) for group in unasked if _digits(group) == _digits(name)]
            if not may_lack or get_close_matches(_key(name), alike, cutoff=0.75):
                raise InputError(f"{self.file} has no group {name!r}. {suggest(name, self.groups)}")
        return absent

    def regions(
        self, include: Sequence[str] | None, omit: Iterable[str], by: By
    ) -> dict[str, shapely.Geometry]:
        """Return the areas of the included groups, or of all but those to omit, by region."""
        if include is None:
            omitted = {id(shape) for name in omit for shape in self.called(name)}
            kept = [(_groups(each)[0], each) for each in self.shapes if id(each) not in omitted]
        else:
            kept = [(name, shape) for name in include for shape in self.called(name)]
        areas = [(group, shape) for group, shape in kept if shape.geometry.area]
        parts: dict[str, list[shapely.Geometry]] = defaultdict(list)
        if areas and by == "group":
            parts.update({name: [] for name in include or ()})
        for name, (_, shape) in zip(_region_names(areas, by), areas, strict=True):
            parts[name].append(shape.geometry)
        return {name: polygons(shapely.union_all(each)) for name, each in parts.items()}

    def left_out(
        self, exclude: Iterable[str], bands_um: Mapping[str, float], info: ImageInfo
    ) -> shapely.Geometry:
        """Return the excluded groups, and all that is within each band's width of its outlines."""
        cuts = [shape.geometry for name in exclude for shape in self.called(name)]
        for name, width_um in bands_um.items():
            drawn = [shape.geometry for shape in self.called(name)]
            lines = [each for each in drawn if not each.area]
            rim = polygons(shapely.union_all(drawn)).boundary
            cuts += [_band(each, width_um, info) for each in (rim, *lines) if not each.is_empty]
        return polygons(shapely.union_all(cuts))


def polygons(geometry: shapely.Geometry) -> shapely.Geometry:
    """Return a geometry's areas, without the lines and points that a cut can leave."""
    parts = shapely.get_parts(shapely.get_parts(geometry))
    return shapely.MultiPolygon(list(parts[shapely.area(parts) > 0]))


def _band(line: shapely.Geometry, width_um: float, info: ImageInfo) -> shapely.Geometry:
    size = info.pixel_size_um.x, info.pixel_size_um.y
    band = shapely.transform(line, lambda xy: xy * size).buffer(width_um, quad_segs=64)
    return shapely.make_valid(shapely.transform(band, lambda xy: xy / size))


def _region_names(areas: Sequence[tuple[str, Annotation]], by: By) -> list[str]:
    if by == "all":
        return [EVERYTHING] * len(areas)
    if by == "group":
        spelling = {_key(group): group for group, _ in reversed(areas)}
        return [spelling[_key(group)] for group, _ in areas]
    names = [shape.name.strip() or group for group, shape in areas]
    repeats, seen = Counter(names), Counter[str]()
    for index, name in enumerate(names):
        seen[name] += 1
        names[index] = f"{name} #{seen[name]}" if repeats[name] > 1 else name
    return names


def _groups(shape: Annotation) -> tuple[str, ...]:
    return (shape.group.strip() or UNGROUPED, *shape.parents)


def _key(name: str) -> str:
    return name.strip().casefold()


def _digits(name: str) -> list[str]:
    return re.findall(r"\d+", name)
