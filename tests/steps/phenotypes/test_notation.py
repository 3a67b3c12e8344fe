import pytest

from tqdist.errors import InputError
from tqdist.steps.phenotypes import Phenotypes
from tqdist.steps.phenotypes.notation import Phenotype, parse, parse_ratio

PANEL = ["CD3", "CD8", "CD4", "CD45", "Ki67", "PD-L1", "PD-1 (Opal 650)", "F4/80", "Opal 570 FoxP3"]


@pytest.mark.parametrize(
    ("text", "positive", "negative"),
    [
        ("CD3+CD8-", ["CD3"], ["CD8"]),
        (" cd3 +  cd8 − ", ["CD3"], ["CD8"]),
        ("CD3⁺CD8⁻", ["CD3"], ["CD8"]),
        ("CD8–CD4-CD3+", ["CD3"], ["CD8", "CD4"]),
        ("CD3+/CD8a+", ["CD3", "CD8"], []),
        ("CD45+, CD4-", ["CD45"], ["CD4"]),
        ("Ki-67-PDL1+", ["PD-L1"], ["Ki67"]),
        ("PD-L1-PD-1+Ki-67+", ["PD-1 (Opal 650)", "Ki67"], ["PD-L1"]),
        ("F4/80+FOXP3-", ["F4/80"], ["Opal 570 FoxP3"]),
        ("Ki-67", ["Ki67"], []),
    ],
)
def test_phenotypes_are_read_as_people_write_them(text, positive, negative):
    assert parse(text, PANEL) == (tuple(positive), tuple(negative))


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("CD3+CD88-", "Did you mean 'CD8'"),
        ("CD3 CD8+", "names 'CD3 CD8'"),
        ("CD3+CD8", "after each marker"),
        ("CD8-CD3", "after each marker"),
        ("CD3++", "after each marker"),
        ("CD8-", "at least one"),
        ("", "after each marker"),
        ("CD3+cd3-", "both positive and negative"),
    ],
)
def test_a_doubtful_phenotype_is_refused(text, message):
    with pytest.raises(InputError, match=message):
        parse(text, PANEL)


@pytest.mark.parametrize(
    "given", [{"helper T": "CD3+CD8-"}, [{"helper T": "CD3+CD8-"}], "helper T: CD3+CD8-"]
)
def test_a_phenotype_may_be_named(given):
    phenotypes, _ = Phenotypes(phenotypes=given).definitions(PANEL)
    assert phenotypes == {"helper T": Phenotype(("CD3",), ("CD8",))}


def test_a_ratio_is_split_at_the_slash_that_divides():
    helper, mouse = Phenotype(("CD3",), ("CD8",)), Phenotype(("F4/80",))
    assert parse_ratio("F4/80+/Helper t", {"helper T": helper}, PANEL) == (mouse, helper)
    assert parse_ratio("CD3+/CD8- / F4/80+", {}, PANEL) == (helper, mouse)
    with pytest.raises(InputError, match="two ways"):
        parse_ratio("CD3+/CD8+/CD4+", {}, PANEL)


def test_the_defaults_follow_the_panel():
    phenotypes, ratios = Phenotypes().definitions(["CD3 (Opal 520)", "cd8", "Granzyme"])
    assert list(phenotypes) == ["CD3+", "CD8+", "Granzyme+", "CD3+CD8+", "CD3+CD8-"]
    assert list(ratios) == ["CD3+CD8-/CD3+CD8+"]


def test_a_list_without_brackets_is_not_taken_for_one_phenotype():
    with pytest.raises(ValueError, match="may be several"):
        Phenotypes(phenotypes="CD3+, CD8+")


@pytest.mark.parametrize(
    "text", ["CD3(+)CD8(-)", "CD3posCD8neg", "CD3pos CD8neg", "CD3-positive CD8-negative"]
)
def test_signs_may_be_in_brackets_or_in_words(text):
    assert parse(text, ["CD3", "CD8"]) == (("CD3",), ("CD8",))


@pytest.mark.parametrize("text", ["CD3CD8+", "CD4FOXP3+"])
def test_two_markers_without_a_sign_between_are_not_read_as_the_last(text):
    with pytest.raises(InputError, match="not detected"):
        parse(text, ["CD3", "CD4", "CD8", "FOXP3"])
