"""Every command that writes a file treats -o and --overwrite alike."""

import os

import pytest

COMMANDS = {
    "table.csv": "table {store} -o",
    "plot.png": "plot {store} -o",
    "report.html": "report {store} -o",
    "try.html": "try objects {scan} --set objects.channel=1 --set objects.threshold=400 -o",
    "tests.csv": "compare {store} objects --groups groups.csv -o",
    "values.csv": "compare {store} objects --groups groups.csv --values",
    "groups.svg": "compare {store} objects --groups groups.csv --plot",
    "score.csv": "score {store} objects --points points.csv -o",
    "agreement.svg": "score {store} objects --points points.csv --plot",
}


@pytest.fixture
def run(cli, spotted, tmp_path):
    (tmp_path / "groups.csv").write_text("image,group\n=1+1,a\ns2,b\n")
    (tmp_path / "points.csv").write_text("image,x,y\ns2,4,5\n")
    paths = {"store": spotted.location, "scan": spotted["s2"].record.scan.url}
    return lambda command, *more: cli(*(each.format(**paths) for each in command.split()), *more)


@pytest.mark.parametrize("name", COMMANDS)
def test_a_file_is_replaced_only_with_overwrite(run, tmp_path, name):
    (file := tmp_path / name).write_text("mine")
    code, out, said = run(COMMANDS[name], name)
    assert (code, out, file.read_text()) == (2, "", "mine")
    assert "--overwrite" in said
    assert run(COMMANDS[name], name, "--overwrite")[0] == 0
    assert file.read_bytes() != b"mine"


@pytest.mark.parametrize("name", COMMANDS)
def test_a_place_that_cannot_be_written_is_refused(run, tmp_path, monkeypatch, name):
    (tmp_path / name).mkdir()
    for path in (name, f"nowhere/{name}", f"groups.csv/{name}", "x" * 300 + name, "a.doc"):
        assert run(COMMANDS[name], path, "--overwrite")[:2] == (2, "")
    # Root may write anywhere, whatever a folder's mode.
    monkeypatch.setattr(os, "access", lambda _, mode, **__: mode != os.W_OK)
    assert "Cannot write in" in run(COMMANDS[name], f"new-{name}")[2]


def test_two_outputs_cannot_be_one_file(run, tmp_path):
    code, _, said = run(COMMANDS["tests.csv"], "a.csv", "--values", tmp_path / "a.csv")
    assert (code, "one file" in said, (tmp_path / "a.csv").exists()) == (2, True, False)


def test_a_url_never_becomes_a_local_folder(run, tmp_path):
    export = "export {store} s2 --for asap -o"
    for command, path in ((export, "s3://lab/a"), (COMMANDS["table.csv"], "s3://lab/a.csv")):
        assert "cannot go to a URL" in run(command, path)[2]
    assert run(export, "groups.csv/a")[0] == 2
    assert not (tmp_path / "s3:").exists()
