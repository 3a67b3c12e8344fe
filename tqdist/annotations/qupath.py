"""QuPath's GeoJSON."""

from collections.abc import Iterator
from typing import Any

from shapely.geometry import shape

from tqdist.annotations.shapes import Annotation, valid_area

_DETECTIONS = ("detection", "cell", "tile")


def read_geojson(document: Any) -> Iterator[Annotation]:
    """Yield the shapes of a collection, a list of features, one feature or a bare geometry."""
    features = document if isinstance(document, list) else document.get("features", [document])
    for feature in features:
        properties = feature.get("properties") or {}
        if (drawn := feature.get("geometry", feature)) is None:
            continue
        kind = properties.get("classification") or {}
        if isinstance(kind, dict):
            kind = kind.get("name") or ": ".join(kind.get("names", ()))
        geometry = shape(drawn)
        repaired = valid_area(geometry) if "Polygon" in geometry.geom_type else geometry
        detected = properties.get("objectType", properties.get("object_type")) in _DETECTIONS
        yield Annotation(repaired, str(kind), str(properties.get("name") or ""), detected=detected)
