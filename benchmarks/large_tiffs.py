"""Converts one-gigapixel TIFFs under a 2 GiB memory cap, counting how often pieces are decoded.

The cap is RLIMIT_DATA, which Linux applies to all of a process's heap and thread stacks. The peer
decodes every piece once with tifffile and compresses it with zstd, with no pyramid and no store.
"""

import json
import resource
import sys
import tempfile
from collections import Counter
from pathlib import Path

import imagecodecs
import numpy as np
import tifffile
from measure import cost_of

SIDE_PX = 32_768
CAP_BYTES = 2 * 2**30
PATTERN_PX = 512
LAYOUTS = {
    "grey, zlib strips of 48 rows": {"rowsperstrip": 48, "compression": "zlib"},
    "grey, one uncompressed strip": {},
    "RGB, JPEG tiles of 240 px": {"tile": (240, 240), "compression": "jpeg"},
}


def texture() -> np.ndarray:
    """Return a square of stained tissue."""
    from skimage.data import immunohistochemistry

    return immunohistochemistry()[:PATTERN_PX, :PATTERN_PX, :3]


def write_slide(path: Path, layout: dict) -> np.ndarray:
    """Write a slide whose pieces are all alike, and return one piece as it decodes."""
    if "tile" in layout:
        height, width = layout["tile"]
        stored = imagecodecs.jpeg8_encode(texture()[:height, :width].copy(), level=80)
        count = -(-SIDE_PX // height) * -(-SIDE_PX // width)
        shape, piece = (SIDE_PX, SIDE_PX, 3), imagecodecs.jpeg8_decode(stored)
    else:
        height = layout.get("rowsperstrip", PATTERN_PX)
        shape, count = (SIDE_PX, SIDE_PX), -(-SIDE_PX // height)
        piece = np.tile(texture()[:height, :, 1], (1, SIDE_PX // PATTERN_PX))
        stored = imagecodecs.zlib_encode(piece) if layout else piece
    pieces = [stored] * count
    if "rowsperstrip" in layout:
        pieces[-1] = imagecodecs.zlib_encode(piece[: SIDE_PX % height])
    tifffile.imwrite(path, iter(pieces), shape=shape, dtype="uint8", metadata=None, **layout)
    return np.atleast_3d(piece).transpose(2, 0, 1)


def convert(scan: str, store: str) -> None:
    """Convert under the cap, and print how many pieces were decoded how many times."""
    resource.setrlimit(resource.RLIMIT_DATA, (CAP_BYTES, CAP_BYTES))
    import tqdist
    from tqdist.scans.tiff import pixels

    decoded, decode = [], pixels.decode_segment
    pixels.decode_segment = lambda page, index, data: (
        decoded.append(index) or decode(page, index, data)
    )
    tqdist.convert(scan, store)
    print(json.dumps(Counter(Counter(decoded).values())))


def decode_and_compress(scan: str) -> None:
    """Do the least that any lossless conversion must."""
    with tifffile.TiffFile(scan) as tiff:
        page = tiff.pages.first
        if page.is_memmappable:
            pieces = np.split(page.asarray(out="memmap"), SIDE_PX // PATTERN_PX)
        else:
            pieces = (np.moveaxis(piece, -1, 0) for piece, *_ in page.segments(maxworkers=1))
        for piece in pieces:
            # In squares, as a store's chunks are: a whole strip would find the pattern's repeats.
            for x in range(0, piece.shape[-1], PATTERN_PX):
                imagecodecs.zstd_encode(
                    np.ascontiguousarray(piece[..., x : x + PATTERN_PX]), level=1
                )


def check_last_rows(store: Path, piece: np.ndarray) -> None:
    """Raise unless the far corner of the store holds the right pixels."""
    import tqdist

    edge = np.arange(SIDE_PX - 600, SIDE_PX)
    expected = piece[:, edge % piece.shape[1]][..., edge % piece.shape[2]]
    np.testing.assert_array_equal(tqdist.open(store)["slide"].pixels()[:, -600:, -600:], expected)


def main() -> None:
    """Print a Markdown table."""
    print(
        f"| {SIDE_PX:,} px square | peak MB | pieces decoded once | more often | CPU s | vs peer |"
    )
    print("|---|---|---|---|---|---|")
    for name, layout in LAYOUTS.items():
        with tempfile.TemporaryDirectory() as folder:
            scan, store = Path(folder, "slide.tif"), Path(folder, "slide.zarr")
            piece = write_slide(scan, layout)
            ours, peer = cost_of(__file__, "convert", scan, store), cost_of(__file__, "peer", scan)
            check_last_rows(store, piece)
        counts = json.loads(ours.output)
        once = f"{counts.pop('1'):,}" if layout else "read by rows"
        print(
            f"| {name} | {ours.peak_mb:.0f} | {once} | {sum(counts.values())} "
            f"| {ours.cpu_s:.1f} | {ours.cpu_s / peer.cpu_s:.1f}x |",
            flush=True,
        )


if __name__ == "__main__":
    role, *arguments = sys.argv[1:] or ["main"]
    {"main": main, "convert": convert, "peer": decode_and_compress}[role](*arguments)
