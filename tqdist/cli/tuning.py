"""What the commands that fine-tune a network have in common."""

import logging
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Option

if TYPE_CHECKING:
    from tqdist.steps.networks import Card

LEAST_USEFUL_F1 = 0.5

logger = logging.getLogger(__name__)

Start = Annotated[
    Path | None, Option("--from", metavar="MODEL", help="Start from this, not the shipped one.")
]
Seed = Annotated[int, Option(min=0, max=2**32, help="Seeds every random choice.")]


def advise(card: "Card", step: str, output: Path) -> None:
    """Say how to use a new model, after a warning if its figures speak against that."""
    f1 = card.held_out["f1"]
    if f1 < LEAST_USEFUL_F1:
        logger.warning(
            "The model does poorly. Check that the marks lie on the cells of these very scans and "
            "this channel, and that every cell is marked. If they do, raise --steps."
        )
    elif f1 < card.held_out.get("f1_before", 0):
        logger.warning("The model that it started from did better. Keep that, or mark more cells.")
    logger.info("Use it with: tqdist run %s SCANS -o STORE --set %s.model=%s", step, step, output)
