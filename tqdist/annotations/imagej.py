"""ImageJ's Cell Counter XML, and its regions of interest, alone or in a zip."""

from collections.abc import Iterator
from functools import reduce
from pathlib import Path
from xml.etree.ElementTree import Element
from zipfile import ZipFile

import shapely
from roifile import ROI_TYPE, ImagejRoi

from tqdist.annotations.shapes import Annotation, area, ellipse

LARGEST_UNZIPPED_MB = 500
_LINES = (ROI_TYPE.LINE, ROI_TYPE.FREELINE, ROI_TYPE.POLYLINE, ROI_TYPE.ANGLE)


def read_cell_counter(root: Element) -> Iterator[Annotation]:
    """Yield each counter's markers, which lie on the centres of pixels."""
    image = (root.findtext(".//Image_Filename") or "").strip()
    for counter in root.iter("Marker_Type"):
        xy = [
            [float(marker.findtext(axis, "")) + 0.5 for axis in ("MarkerX", "MarkerY")]
            for marker in counter.iter("Marker")
        ]
        group, name = (counter.findtext(tag, "").strip() for tag in ("Type", "Name"))
        yield Annotation(shapely.MultiPoint(xy), group, name, image)


def read_rois(path: Path) -> Iterator[Annotation]:
    """Yield the shapes of a `.roi` file or of a zip of them."""
    if path.suffix.lower() == ".roi":
        yield _annotation(path.read_bytes(), path.stem)
        return
    with ZipFile(path) as archive:
        members = [
            each
            for each in archive.infolist()
            if each.filename.lower().endswith(".roi") and not each.filename.startswith("__MACOSX")
        ]
        if not members:
            raise ValueError("it holds no .roi files")
        if sum(each.file_size for each in members) > LARGEST_UNZIPPED_MB * 1e6:
            raise ValueError(f"it unpacks to over {LARGEST_UNZIPPED_MB} MB")
        for member in members:
            yield _annotation(archive.read(member), Path(member.filename).stem)


def _annotation(data: bytes, name: str) -> Annotation:
    roi = ImagejRoi.frombytes(data)
    return Annotation(_geometry(roi), str(roi.group or ""), name)


def _geometry(roi: ImagejRoi) -> shapely.Geometry:
    if roi.composite:  # It calls itself a rectangle, whatever its shape.
        return reduce(shapely.symmetric_difference, map(area, roi.coordinates(multi=True)))
    if roi.roitype in (ROI_TYPE.RECT, ROI_TYPE.OVAL):
        exact = roi.subpixelrect
        x, y = (roi.xd, roi.yd) if exact else (roi.left, roi.top)
        width, height = (roi.widthd, roi.heightd) if exact else (roi.right - x, roi.bottom - y)
        draw = shapely.box if roi.roitype == ROI_TYPE.RECT else ellipse
        return draw(x, y, x + width, y + height)
    xy = roi.coordinates()
    # ImageJ puts points and lines on the centres of pixels, and areas on their corners.
    if roi.roitype == ROI_TYPE.POINT:
        return shapely.MultiPoint(xy + 0.5)  # type: ignore[operator]
    return shapely.LineString(xy + 0.5) if roi.roitype in _LINES else area(xy)  # type: ignore[operator]
