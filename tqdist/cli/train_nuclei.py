"""`tqdist train nuclei`: a model from a lab's own label images."""

import logging
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option

from tqdist.cli.running import ChannelsFrom, options_from
from tqdist.cli.train import require_free
from tqdist.errors import InputError, RequestError

if TYPE_CHECKING:
    from tqdist.image import ImageInfo
    from tqdist.steps.networks import Card

TUNING_STEPS, NEW_STEPS = 1000, 13_000

logger = logging.getLogger(__name__)


def train_nuclei(
    scans: Annotated[list[str], Argument(help="Files, folders or URLs.")],
    labels: Annotated[
        list[str],
        Option(
            metavar="FILE",
            help="A label image in which every nucleus has its own id, or a folder of them. Each "
            "has its scan's name, with or without _labels or _masks after it. Repeatable.",
        ),
    ],
    output: Annotated[Path, Option("--output", "-o", metavar="MODEL", help="The file to write.")],
    channel: Annotated[str | None, Option(help="The nuclear stain, by name or index.")] = None,
    start: Annotated[
        Path | None, Option("--from", metavar="MODEL", help="Start from this, not the shipped one.")
    ] = None,
    anew: Annotated[
        bool, Option("--anew", help="Start from random weights. It needs hundreds of images.")
    ] = False,
    steps: Annotated[
        int | None,
        Option(min=1, max=10**6, help=f"By default {TUNING_STEPS}, or {NEW_STEPS} with --anew."),
    ] = None,
    seed: Annotated[int, Option(min=0, max=2**32, help="Seeds every random choice.")] = 0,
    channels_from: ChannelsFrom = None,
    overwrite: Annotated[bool, Option("--overwrite", help="Replace MODEL if it exists.")] = False,
) -> None:
    """Fine-tune the nuclei model on label images, and print its accuracy on those left out."""
    options = options_from(locals())
    require_free(output, overwrite=overwrite)
    if start and anew:
        raise RequestError("Give --from or --anew, not both.")
    from tqdist.steps.networks import require_training

    require_training()
    from tqdist.runner.labelled import labelled_images
    from tqdist.steps.nuclei.learned import BUILT_IN, open_model
    from tqdist.steps.nuclei.training import Labelled, train
    from tqdist.tiles import Tiles

    network = None if anew else open_model(start or BUILT_IN)
    images = [
        Labelled(image.info.name, Tiles().load(image.channel(_stain(image.info, channel))), ids)
        for image, ids in labelled_images(scans, labels, options)
    ]
    output.parent.mkdir(parents=True, exist_ok=True)
    steps = steps or (NEW_STEPS if anew else TUNING_STEPS)
    _report(train(images, network, output, steps=steps, seed=seed), output)


def _stain(info: "ImageInfo", channel: str | None) -> int:
    from tqdist.steps.shared.stain import nuclear_channel

    if channel is not None:
        by_index = channel.isdecimal() and channel not in info.channel_names
        return info.channel_index(int(channel) if by_index else channel)
    if (index := nuclear_channel(info)) is None:
        raise InputError(
            f"{info.name} has no channel named like a nuclear stain. Say which it is: "
            f"--channel NAME, with one of {', '.join(info.channel_names)}."
        )
    return index


def _report(card: "Card", output: Path) -> None:
    figures, before = card.held_out, card.held_out.get("f1_before")
    print(card.origin)
    print(f"threshold {card.threshold:g}")
    change = "" if before is None else f", {before:.3f} before training"
    print(f"held-out F1 {figures['f1']:.3f} at IoU 0.5 on {figures['nuclei']:.0f} nuclei{change}")
    if before is not None and before > figures["f1"]:
        logger.warning("The model that it started from did better. Keep that, or label more.")
    logger.info("Use it with: tqdist run nuclei SCANS -o STORE --set nuclei.model=%s", output)
