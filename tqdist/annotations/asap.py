"""ASAP's XML."""

from collections.abc import Iterator
from xml.etree.ElementTree import Element

import numpy as np
import shapely

from tqdist.annotations.shapes import Annotation, area


def read_asap(root: Element) -> Iterator[Annotation]:
    """Yield each shape. A spline has straight edges, as it has when ASAP measures it."""
    for node in root.iter("Annotation"):
        vertices = sorted(node.iter("Coordinate"), key=lambda each: int(each.get("Order", 0)))
        # ASAP writes numbers with the decimal mark of the computer's locale.
        xy = np.array(
            [[float(each.attrib[axis].replace(",", ".")) for axis in "XY"] for each in vertices]
        ).reshape(-1, 2)
        kind, group = node.get("Type"), node.get("PartOfGroup", "None")
        if kind in ("Dot", "PointSet"):
            geometry = shapely.MultiPoint(xy)
        else:
            geometry = shapely.LineString(xy) if kind == "Measurement" else area(xy)
        yield Annotation(geometry, "" if group == "None" else group, node.get("Name", ""))
