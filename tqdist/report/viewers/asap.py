"""ASAP's XML. It has no holes, so they are polygons in a group of their own."""

import re
from collections.abc import Iterator, Sequence
from pathlib import Path
from xml.sax.saxutils import quoteattr

import shapely

from tqdist.report.viewers.layers import Layer, color_of

_NOT_IN_XML = re.compile("[\x00-\x08\x0b\x0c\x0e-\x1f]")


def write_xml(layers: Sequence[Layer], path: Path) -> None:
    """Write every layer's objects, in a group for each class, under a group for each layer."""
    parents: dict[str, str] = {}
    with path.open("w", encoding="utf-8") as file:
        file.write('<?xml version="1.0" encoding="UTF-8"?>\n<ASAP_Annotations>\n<Annotations>\n')
        for layer in layers:
            parents[layer.name] = "None"
            for name, group, shape in _shapes(layer, parents):
                file.write(_annotation(name, group, shape))
        file.write("</Annotations>\n<AnnotationGroups>\n")
        for group, parent in parents.items():
            attributes = f"Name={_quoted(group)} PartOfGroup={_quoted(parent)} {_color(group)}"
            file.write(f"<Group {attributes}><Attributes/></Group>\n")
        file.write("</AnnotationGroups>\n</ASAP_Annotations>\n")


def _shapes(layer: Layer, parents: dict[str, str]) -> Iterator[tuple[str, str, shapely.Geometry]]:
    """Yield the name, group and shape of each dot and ring, noting each group's parent."""

    def group_of(name: str) -> str:
        # ASAP knows a group by its name alone, and `None` stands for no group.
        is_taken = name == "None" or (
            name != layer.name and parents.get(name, layer.name) != layer.name
        )
        group = f"{layer.name} {name}" if is_taken else name
        parents.setdefault(group, layer.name)
        return group

    for rows, shapes, classes in layer.drawn():
        labels = rows["label"] if "label" in rows else rows.index + 1
        for label, shape, kind in zip(labels, shapes, classes, strict=True):
            name = f"{layer.name} {label}"
            for part in getattr(shape, "geoms", [shape]):
                yield name, group_of(kind), getattr(part, "exterior", part)
                for hole in getattr(part, "interiors", ()):
                    yield name, group_of(f"{kind} holes"), hole


def _annotation(name: str, group: str, shape: shapely.Geometry) -> str:
    corners = shapely.get_coordinates(shape).tolist()
    kind, corners = ("Dot", corners) if len(corners) == 1 else ("Polygon", corners[:-1])
    points = "".join(
        f'<Coordinate Order="{order}" X="{x:.10g}" Y="{y:.10g}"/>'
        for order, (x, y) in enumerate(corners)
    )
    attributes = f'Name={_quoted(name)} Type="{kind}" PartOfGroup={_quoted(group)} {_color(group)}'
    return f"<Annotation {attributes}><Coordinates>{points}</Coordinates></Annotation>\n"


def _quoted(text: str) -> str:
    return quoteattr(_NOT_IN_XML.sub("\ufffd", text))


def _color(group: str) -> str:
    return f'Color="#{bytes(color_of(group)).hex().upper()}"'
