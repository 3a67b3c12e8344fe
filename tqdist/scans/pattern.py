"""The `--channels-from` pattern, which reads an image and a channel from a file's name."""

import re

from tqdist.errors import RequestError

# A greedy image leaves the channel as the last part: mouse_1_CD3 is CD3 of mouse_1.
_WILDCARDS = {"{image}": "(?P<image>.+)", "{channel}": "(?P<channel>.+)", "*": ".*?"}


def compile_pattern(pattern: str) -> re.Pattern[str]:
    """Return the expression for `{image}_{channel}.tif`, or for a regex with those two groups."""
    text = pattern
    if "(?P<" not in pattern:
        parts = re.split(r"(\{\w*\}|\*)", pattern)
        if not all(part in _WILDCARDS for part in parts[1::2]):
            raise _refusal(pattern, "only {image}, {channel} and * can vary")
        text = "".join(_WILDCARDS.get(part) or re.escape(part) for part in parts)
    try:
        compiled = re.compile(text, re.IGNORECASE)
    except re.error as error:
        raise _refusal(pattern, error.msg) from None
    if not {"image", "channel"} <= compiled.groupindex.keys():
        raise _refusal(pattern, "it must name both the image and the channel")
    return compiled


def _refusal(pattern: str, cause: str) -> RequestError:
    return RequestError(
        f"Cannot use --channels-from {pattern!r}: {cause}. "
        "For slide1_CD3.tif and slide1_CD8.tif, give '{image}_{channel}.tif'."
    )
