"""Where one axis of an image is cut into pieces."""

from collections.abc import Sequence
from itertools import pairwise


def tile_edges(stops: tuple[int, int, int, int], chunk_px: int, halo_px: int) -> list[int]:
    """Cut one axis at the window and the chunk grid, leaving no block thinner than the halo.

    `map_overlap` would otherwise rechunk by itself, and tiles would not lie where we think.
    """
    first, start, stop, last = stops
    least = max(halo_px, 1)
    edges = [first]
    for edge in grid(start, stop, chunk_px):
        if edge - edges[-1] >= least and last - edge >= least:
            edges.append(edge)
    return [*edges, last]


def grid(start: int, stop: int, step: int) -> list[int]:
    """Return both ends of a span, and the multiples of `step` between them."""
    return [start, *range(start // step * step + step, stop, step), stop]


def snapped(edges: list[int], grain_px: int) -> list[int]:
    """Move the inner edges back to a whole grain.

    Dask works from the last tile to the first, so this way only slivers wait for a neighbour.
    """
    inner = (max(edge // grain_px * grain_px, edges[0]) for edge in edges[:-1])
    return sorted({edges[0], *inner, edges[-1]})


def lengths(edges: Sequence[int]) -> tuple[int, ...]:
    """Return the length of each piece between some edges."""
    return tuple(stop - start for start, stop in pairwise(edges))


def round_up(length: int, unit: int) -> int:
    """Return the least positive multiple of `unit` that covers a length."""
    return max(1, -(-length // unit)) * unit
