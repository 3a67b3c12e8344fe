"""Files that are written for users: named well, whole or absent, and never over another."""

from collections.abc import Collection, Iterator
from contextlib import contextmanager
from pathlib import Path
from uuid import uuid4

from tqdist.errors import RequestError, suggest


def format_of(path: Path, suffixes: Collection[str]) -> str:
    """Return the suffix of a file to write; RequestError if it is unknown or has no folder."""
    if path.suffix.lower() not in suffixes:
        raise RequestError(
            f"Cannot tell a format from {path.name}. {suggest(path.suffix, suffixes)}"
        )
    if not path.parent.is_dir():
        raise RequestError(f"There is no folder {path.parent} to write {path.name} in.")
    return path.suffix.lower()


def require_new(path: Path, *, overwrite: bool = False) -> None:
    """Raise RequestError if writing here would replace something without leave."""
    if path.is_dir():
        raise RequestError(f"{path} is a folder. Give the name of a file.")
    if path.exists() and not overwrite:
        raise RequestError(f"{path} exists. Give a new name, or --overwrite.")


@contextmanager
def drafted(path: Path) -> Iterator[Path]:
    """Lend a hidden file beside `path`, which takes its place only if all goes well."""
    draft = path.with_name(f".{uuid4().hex}.draft")
    try:
        yield draft
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)
