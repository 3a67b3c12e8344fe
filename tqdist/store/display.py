"""How stacks, images and names look in notebooks and messages. HTML is escaped."""

from collections.abc import Iterable, Mapping, Sequence
from html import escape
from itertools import islice

from tqdist.image import ImageInfo

MOST_ROWS = 20


def some_of(names: Iterable[str], most: int = MOST_ROWS) -> str:
    """Return the first few names, and how many more there are."""
    every = list(names)
    return ", ".join(every[:most]) + f" and {len(every) - most:,} more" * (len(every) > most)


def panel(title: str, facts: Mapping[str, object], *tables: str) -> str:
    """Return HTML for a title, the facts that are not empty, and tables made by `grid`."""
    lines = "".join(
        f"<div>{escape(name)}: {escape(str(value))}</div>" for name, value in facts.items() if value
    )
    # Jupyter would take the text between two dollar signs for a formula.
    opening = '<div class="tex2jax_ignore mathjax_ignore">'
    return f"{opening}<strong>{escape(title)}</strong>{lines}{''.join(tables)}</div>"


def grid(header: Sequence[str], rows: Iterable[Sequence[object]], count: int) -> str:
    """Return an HTML table of the first of `count` rows; nothing if there are none."""

    def line(tag: str, cells: Sequence[object]) -> str:
        shown = (f'<{tag} style="text-align:left">{escape(str(cell))}</{tag}>' for cell in cells)
        return f"<tr>{''.join(shown)}</tr>"

    body = "".join(line("td", row) for row in islice(rows, MOST_ROWS))
    more = f"<div>and {count - MOST_ROWS:,} more</div>" if count > MOST_ROWS else ""
    table = f"<table><thead>{line('th', header)}</thead><tbody>{body}</tbody></table>{more}"
    return table if count else ""


def shape_text(info: ImageInfo) -> str:
    """Return an image's lengths, as in `c=3 × y=512 × x=640`."""
    return " × ".join(f"{axis}={getattr(info.shape, axis)}" for axis in info.axes)


def image_facts(info: ImageInfo) -> dict[str, str]:
    """Return an image's shape, type, pixel size and channels, in words."""
    sizes = [f"{size:g}" for size in (info.pixel_size_um.y, info.pixel_size_um.x) if size]
    return {
        "shape": shape_text(info),
        "type": info.dtype,
        "pixel size": f"{' × '.join(dict.fromkeys(sizes))} µm" if sizes else "unknown",
        "channels": ", ".join(info.channel_names),
    }


def values_text(values: Mapping[str, object]) -> str:
    """Return parameters as `name=value`, without those that are not set."""
    return ", ".join(f"{name}={value}" for name, value in values.items() if value is not None)
