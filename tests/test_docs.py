"""The demo runs, and so does the Python in the pages that build on it."""

import re
from pathlib import Path

import pytest

import tqdist
from tests.labs import tqdist_process
from tqdist.runner.recipe import built_in_recipes

ROOT = Path(__file__).resolve().parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").rglob("*.md"))]
BUILD_ON_THE_DEMO = [
    "README.md",
    "docs/reference.md",
    "docs/architecture.md",
    "docs/methods/focus.md",
]


def test_the_demo_runs_every_recipe_and_the_docs_read_it(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    done = tqdist_process("demo")
    assert done.returncode == 0, done.stderr
    for recipe in built_in_recipes():
        assert len(tqdist.open(f"tqdist-demo/{recipe}.zarr").table(recipe))
    rescans = tqdist.open("tqdist-demo/focus.zarr").table("focus.rescan")
    assert rescans["reason"].tolist() == ["blurred throughout", "partly blurred"]
    assert Path("tqdist-demo/focus.png").read_bytes().startswith(b"\x89PNG")
    for page in BUILD_ON_THE_DEMO:
        (snippet,) = re.findall(r"```python\n(.*?)```", (ROOT / page).read_text("utf-8"), re.S)
        exec(compile(snippet, page, "exec"), {"__name__": "snippet"})


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_between_pages_lead_somewhere(page):
    prose = re.sub("`[^`]*`", "", page.read_text("utf-8"))
    targets = re.findall(r"\]\((?!https?:)([^)#]+)", prose)
    assert [target for target in targets if not (page.parent / target).exists()] == []
