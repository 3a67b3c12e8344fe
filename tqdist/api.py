"""Running from Python."""

import os
from collections.abc import Mapping
from typing import Any

from tqdist.runner.recipe import RecipeLike
from tqdist.runner.request import Options, Paths, Request, make_request
from tqdist.runner.run import execute
from tqdist.runner.validation import validated
from tqdist.store.stack import Stack


def run(
    recipe: RecipeLike,
    scans: Paths | None,
    store: str | os.PathLike[str],
    *,
    settings: Mapping[str, Any] | None = None,
    **options: Any,
) -> Stack:
    """Convert what is new among the scans, run a recipe on the store's images, and open it.

    `recipe` is a built-in name, a YAML file, or a list of steps as in such a file. `settings`
    changes its parameters, as `{"focus.method": "paper"}`. The options are `pixel_size_um`,
    `channel_names`, `channels_from`, `keep`, `chunk_px`, `workers`, `cluster` and `retry_failed`.
    If some scans fail, the rest are finished and then ScansFailedError names each with its cause.
    """
    return _execute(
        make_request(recipe, scans, store, validated(Options, options, "run"), settings)
    )


def convert(scans: Paths, store: str | os.PathLike[str], **options: Any) -> Stack:
    """Convert what is new among the scans, and open the store. The options are those of `run`."""
    return _execute(make_request(None, scans, store, validated(Options, options, "convert")))


def _execute(request: Request) -> Stack:
    outcome = execute(request)
    outcome.raise_failures()
    return outcome.stack
