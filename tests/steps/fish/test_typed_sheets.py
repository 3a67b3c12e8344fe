"""Count sheets as people type them. Each holds the same eight nuclei."""

import pytest

from tqdist.errors import InputError
from tqdist.steps.fish import fish_counts

HER2, CEP17 = [4, 6, 3, 5, 7, 2, 4, 1], [1, 2, 2, 1, 2, 1, 5, 2]
TOTALS = [["HER2", 32, 8], ["CEP17", 16, 8]]


def lines(pattern, extra=range(8)):
    rows = enumerate(zip(HER2, CEP17, extra, strict=True), 1)
    return "".join(pattern.format(n=n, a=a, b=b, x=x) + "\n" for n, (a, b, x) in rows)


HEADER, BODY = "Nucleus,HER2,CEP17\n", lines("{n},{a},{b}")


@pytest.fixture
def totals(tmp_path):
    def read(text, shown=(), **options):
        (tmp_path / "a.csv").write_text(text, encoding="utf-8")
        table = fish_counts(tmp_path / "a.csv", radius_um=4.5, thickness_um=3, **options)
        return table[[*shown, "probe", "spots", "rows"]].to_numpy().tolist()

    return read


@pytest.mark.parametrize(
    "footer",
    [
        "Total signals,32,16",
        "Mean (n=8),4,2",
        "Mittelwert,4,2",
        "Min,1,1\nMax,7,5",
        "n,8,8",
        "Total,32,16\nHER2/CEP17 ratio,2,",
        "Scored by:,AB,",
        ",32,16\n,4,2",
        "9,ND,n/d",
    ],
)
def test_what_stands_under_the_nuclei_is_not_counted(totals, footer):
    assert totals(HEADER + BODY + footer) == TOTALS


def test_a_labelled_total_is_known_without_nucleus_numbers(totals):
    body = lines("N{n},{a},{b}")
    assert totals(HEADER + body + "Total signals (n=8):,32,16\nMean per cell,4,2") == TOTALS


def test_each_samples_unlabelled_total_is_left_out(totals):
    blocks = "".join(lines(name + ",{n},{a},{b}") + f"{name},,32,16\n" for name in "AB")
    assert totals("Sample," + HEADER + blocks + ",,64,32", by="sample") == TOTALS * 2


def test_a_nucleus_with_an_odd_number_or_none_is_counted(totals):
    assert totals(HEADER + BODY.replace("\n3,", "\n2b,").replace("\n8,", "\n,")) == TOTALS


@pytest.mark.parametrize(
    "heading",
    [
        *("Dmax", "d_min", "Major", "short", "nucdiam", "nuclear d", "Größe", "Nuclear #"),
        *("Tumor cell no.", "S.No", "cellno", "Kernnummer", "Núcleo", "Animal ID", "Z-plane"),
        *("Spot size", "Total count"),
    ],
)
def test_numbers_and_diameters_are_known_by_name(totals, heading):
    body = lines("{x},{a},{b}", [9, 8, 11, 10, 9, 12, 8, 9])
    assert totals(f"{heading},HER2,CEP17\n{body}") == TOTALS


@pytest.mark.parametrize(
    ("heading", "cells"),
    [
        ("核", [3, 7, 8, 12, 15, 21, 22, 30]),
        ("r", [4.5, 4, 5.2, 4.1, 3.9, 5, 4.4, 4.8]),
        ("直径", [120, 130, 98, 111, 140, 87, 125, 101]),
        ("x", [12, 800, 431, 77, 950, 310, 622, 148]),
        ("備考", ["", "faint", 2, "", "edge", "", "", ""]),
        ("HER2/CEP17", [4, 3, 1.5, 5, 3.5, 2, "#DIV/0!", 1]),
    ],
)
def test_other_columns_are_known_by_their_cells(totals, heading, cells):
    assert totals(f"HER2,CEP17,{heading}\n" + lines("{a},{b},{x}", cells)) == TOTALS


@pytest.mark.parametrize(
    "probe", ["RAD51", "NOD2", "D13S319", "R", "BCR major", "HER2/CEP17", "No. of spots"]
)
def test_a_probe_may_resemble_bookkeeping(totals, probe):
    text = f"HER2,CEP17,{probe}\n" + lines("{a},{b},{b}")
    assert totals(text) == [*TOTALS, [probe, 16, 8]]


def test_a_column_that_is_not_used_may_hold_anything(totals):
    assert totals("Size;HER2;CEP17\n" + lines("1.234;{a};{b}")) == TOTALS


def test_a_column_of_probe_names_keeps_the_probes_apart(totals):
    text = "Cell,Probe,Count\n" + lines("{n},HER2,{a}\n{n},cep17,{b}").replace("cep", "CEP", 1)
    assert totals(text, control="CEP17") == totals(text, by="probe") == TOTALS


def test_a_sample_column_never_loses_its_name_to_a_result(totals):
    text = "Population," + HEADER + lines("stroma,{n},{a},{b}")
    assert totals(text, ["by_population"], by="population")[0] == ["stroma", *TOTALS[0]]


def test_a_sample_named_once_covers_the_rows_below(totals):
    blocks = "".join(name + lines(",{n},{a},{b}") for name in "AB")
    found = totals("Sample," + HEADER + blocks, ["sample"], by="sample")
    assert found == [[name, *row] for name in "AB" for row in TOTALS]


def test_numbered_areas_of_a_slide_are_samples_and_not_sizes(totals):
    assert totals("Area," + HEADER + lines("1,{n},{a},{b}"), by="area") == TOTALS


def test_excluded_rows_are_left_out(totals):
    header = HEADER.replace("\n", ",Exclude\n")
    assert totals(header + BODY + "9,20,20,yes\n10,20,20,x") == TOTALS
    with pytest.raises(InputError, match=r"cell D10 .* 1 to leave it out"):
        totals(header + BODY + "9,20,20,perhaps")


def test_whole_fields_are_taken_when_the_heading_gives_the_unit(totals):
    text = "Area (µm²),HER2\n9000,310\n"
    assert totals(text, probes="HER2") == [["HER2", 310, 1]]
    with pytest.raises(InputError, match="unless each row holds many nuclei"):
        totals(text)
