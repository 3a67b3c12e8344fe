"""Every folder of scans makes one stack with a store of its own, whatever the tree."""

from pathlib import PurePosixPath

from hypothesis import given, settings
from hypothesis import strategies as st

from tests.service.archives import states
from tqdist.store.tree import stack_name, store_path

_WORDS = ["a", "a.zarr", "a.ZARR", "a.zarr_", "a.zarr.zarr", "_root", "_root_", "_root.zarr"]
_STACKS = st.just(".") | st.lists(st.sampled_from(_WORDS), min_size=1, max_size=3).map("/".join)


@settings(max_examples=300)
@given(st.sets(_STACKS, min_size=2, max_size=20))
def test_no_store_lies_in_or_on_another(stacks):
    assert {stack_name(store_path(stack)) for stack in stacks} == stacks
    paths = {PurePosixPath(store_path(stack)) for stack in stacks}
    assert not paths & {above for path in paths for above in path.parents}


def test_awkward_folders_each_get_their_own_results(lab):
    stacks = [".", "_root", "a", "a.zarr", "a.zarr/b", "a/b", "tables", "é {x} #1%20"]
    lab.add(*(f"{stack}/s{number}.tif" for number, stack in enumerate(stacks)))
    lab.sweep().raise_failures()
    table = lab.open().table("tissue")
    found = dict(zip(table["stack"], table["image"], strict=True))
    assert found == {stack: f"s{number}" for number, stack in enumerate(stacks)}


def test_stores_among_the_scans_are_not_taken_for_scans(lab):
    lab.add("1.tif", "a/1.tif")
    lab.sweep(stores="scans/a/results")
    (lab.scans / "shortcut").symlink_to(lab.scans / "a/results/a.zarr/1")
    report = lab.sweep()
    assert states(report) == {".": "current", "a": "current"}


def test_links_are_followed_but_never_round_a_loop_or_to_a_folder_twice(lab):
    lab.add("real/1.tif", "../elsewhere/b/1.tif", "../outside.tif")
    links = {"alias": "real", "real/up": "..", "above": "..", "self": "self", "dead": "nowhere"}
    for name, target in (links | {"linked": "../elsewhere"}).items():
        (lab.scans / name).symlink_to(target)
    (lab.folder / "elsewhere/b/back").symlink_to(lab.scans)
    assert states(lab.sweep()) == {"linked/b": "updated", "real": "updated"}


def test_hidden_and_skipped_folders_are_left_and_a_rule_for_no_folder_is_named(lab, caplog):
    lab.add("a/1.tif", ".snapshot/a/1.tif", "scratch/deep/1.tif")
    report = lab.sweep(folders={"scratch": {"skip": True}, "mcie": {"recipe": "focus"}})
    assert states(report) == {"a": "updated"}
    assert [each.args[0] for each in caplog.records if each.levelname == "WARNING"] == ["mcie"]
