"""Real files give the areas that were worked out for them independently."""

import json

import pytest
from shapely import GeometryCollection, MultiPolygon, Polygon, box

from tests.steps.regions.drawn import areas_of, blank, write_geojson
from tqdist.errors import InputError

FILES = [
    "asap_camelyon_076.xml",
    "asap_classification.xml",
    "asap_classification_comma_DERIVED.xml",
    "asap_detection.xml",
    "asap_segmentation.xml",
    "halo_holes.annotations",
    "imagescope.xml",
    "qupath_05_collection.geojson",
    "qupath_list_multipolygon.json",
    "qupath_polygon.geojson",
    "qupath_single_feature_hole.geojson",
]


def expected_areas(answer):
    if "layers" in answer:
        return {
            layer["name"] or f"Layer {layer['id']}": layer["positive_minus_negative_area"]
            for layer in answer["layers"]
            if layer["regions"]
        }
    areas = answer.get("group_union_area") or answer["class_union_area"]
    return {"unclassified" if group == "None" else group: area for group, area in areas.items()}


@pytest.mark.parametrize("name", FILES)
def test_real_files_give_their_known_areas(data, name):
    answer = json.loads((data / "regions/expected.json").read_text())[name]
    found = areas_of(data / "regions" / name, blank(300_000, 300_000))
    assert found == pytest.approx(expected_areas(answer), abs=0.011)


def imagescope(path, *regions):
    text = "".join(
        f'<Region Type="{kind}" NegativeROA="{negative}"><Vertices>'
        + "".join(f'<Vertex X="{x}" Y="{y}"/>' for x, y in vertices)
        + "</Vertices></Region>"
        for kind, negative, vertices in regions
    )
    path.write_text(
        f'<Annotations><Annotation Id="1" Name="cortex">{text}</Annotation></Annotations>'
    )
    return path


def test_imagescope_ellipses_are_two_corners_and_rulers_have_no_area(tmp_path):
    ellipse, ruler = ("2", 0, [("50,5", 60), ("10,5", 40)]), ("4", 0, [(0, 0), (9, 0), (9, 9)])
    found = areas_of(imagescope(tmp_path / "a.xml", ellipse, ruler))
    assert found == {"cortex": pytest.approx(3.14159 * 20 * 10, rel=1e-3)}


def test_an_outline_inside_a_negative_one_is_an_island(tmp_path):
    squares = [("1", n % 2, [(10 * n, 10 * n), (90 - 10 * n, 90 - 10 * n)]) for n in range(3)]
    assert areas_of(imagescope(tmp_path / "a.xml", *squares)) == {"cortex": 90**2 - 70**2 + 50**2}


def test_an_asap_group_holds_the_groups_within_it(tmp_path):
    def square(group, side):
        corners = [(0, 0), (side, 0), (side, side), (0, side)]
        text = "".join(f'<Coordinate X="{x}" Y="{y}"/>' for x, y in corners)
        return f'<Annotation Type="Polygon" PartOfGroup="{group}">{text}</Annotation>'

    (file := tmp_path / "a.xml").write_text(
        f"<ASAP_Annotations>{square('cortex', 50)}{square('arteries', 10)}"
        '<Group Name="arteries" PartOfGroup="vessels"/></ASAP_Annotations>'
    )
    assert areas_of(file, exclude="vessels") == {"cortex": 2400}


@pytest.mark.parametrize("mark", [{"properties": {"objectType": "cell"}}, {"id": "PathCellObject"}])
def test_cells_exported_with_qupaths_outlines_are_not_regions(tmp_path, mark):
    file = write_geojson(tmp_path / "a.json", ("Tumor", box(0, 0, 9, 9)), ("CD8", box(0, 0, 2, 2)))
    document = json.loads(file.read_text())
    document["features"][1] |= mark
    file.write_text(json.dumps(document))
    assert areas_of(file) == {"Tumor": 81}


@pytest.mark.parametrize(
    ("drawn", "area_px"),
    [
        (Polygon(box(0, 0, 10, 10).exterior, [box(5, 2, 15, 4).exterior]), 90),
        (MultiPolygon([box(0, 0, 10, 10), box(5, 5, 15, 15)]), 175),
        (GeometryCollection([Polygon([(0, 0), (10, 10), (10, 0), (0, 10)])]), 50),
    ],
    ids=["a hole that strays outside", "parts that overlap", "a bow tie in a collection"],
)
def test_invalid_outlines_give_the_area_that_was_meant(tmp_path, drawn, area_px):
    assert areas_of(write_geojson(tmp_path / "a.json", ("a", drawn))) == {"a": area_px}


def test_json_that_is_not_geojson_is_named(tmp_path):
    (tmp_path / "a.json").write_text('{"name": 1}')
    with pytest.raises(InputError, match="not GeoJSON"):
        areas_of(tmp_path / "a.json")
