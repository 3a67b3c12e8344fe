"""The work that no converter can avoid, on a tiled TIFF. It prints the CPU seconds that it took.

python -m benchmarks.speed.floor decode|convert SLIDE
"""

import sys
import time
from collections.abc import Iterator

import cv2
import numpy as np
import tifffile

from tqdist.store.shards import Compressor

LEVELS = 5
CHUNK_PX = 512


def tiles(path: str) -> Iterator[np.ndarray]:
    """Decode every tile, as (y, x, sample)."""
    with tifffile.TiffFile(path) as tiff:
        for page in tiff.series[0].pages:
            for pixels, _, _ in page.aspage().segments(maxworkers=1, buffersize=2**22):
                yield pixels[0]


def convert(path: str) -> None:
    """Decode, halve and compress, writing nothing. Tiles are compressed in chunks' worth."""
    compress, waiting = Compressor(1), [[] for _ in range(LEVELS)]
    for tile in tiles(path):
        for plane in cv2.split(tile):
            for level, planes in enumerate(waiting):
                if level:
                    plane = cv2.resize(plane, None, fx=0.5, fy=0.5, interpolation=cv2.INTER_AREA)
                planes.append(plane)
                if len(planes) * plane.size >= CHUNK_PX**2:
                    compress(np.concatenate(planes))
                    planes.clear()


if __name__ == "__main__":
    cv2.setNumThreads(0)
    job, slide = sys.argv[1:]
    start_s = time.process_time()
    convert(slide) if job == "convert" else sum(1 for _ in tiles(slide))
    print(time.process_time() - start_s)
