"""Sharded Zarr arrays, read and written through TensorStore."""

import json
import os
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache
from threading import get_ident
from typing import Any

import numpy as np
import tensorstore as ts
from pydantic_core import to_json

from tqdist.errors import StoreError
from tqdist.image import Shape, Source
from tqdist.location import Location
from tqdist.raster import Array, Raster, Window
from tqdist.store.layout import GROUP

SHARD_PX = 2048
CHUNK_PX = 512

_BYTES = {"name": "bytes", "configuration": {"endian": "little"}}
# Without the checksum, a flipped bit comes back as wrong pixels and no error.
_ZSTD = {"name": "zstd", "configuration": {"level": 1, "checksum": True}}


@dataclass(frozen=True)
class StoredArray:
    """An array in a store. Every shard is written, so that a missing one is an error, not zeros."""

    location: Location
    metadata: dict[str, Any]

    @classmethod
    def create(
        cls, location: Location, lengths: dict[str, int], dtype: np.dtype[Any], shard_c: int = 1
    ) -> "StoredArray":
        """Begin an array with these axes and lengths, whose shards hold `shard_c` channels."""
        chunk = [min(CHUNK_PX, n) if axis in "yx" else 1 for axis, n in lengths.items()]
        shard = [
            min(SHARD_PX, -(-n // side) * side) if axis in "yx" else shard_c if axis == "c" else 1
            for (axis, n), side in zip(lengths.items(), chunk, strict=True)
        ]
        sharding = {
            "chunk_shape": chunk,
            "codecs": [_BYTES, _ZSTD],
            "index_codecs": [_BYTES, {"name": "crc32c"}],
            "index_location": "end",
        }
        metadata = {
            "zarr_format": 3,
            "node_type": "array",
            "shape": list(lengths.values()),
            "dimension_names": list(lengths),
            "data_type": dtype.name,
            "fill_value": False if dtype.kind == "b" else 0,
            "chunk_grid": {"name": "regular", "configuration": {"chunk_shape": shard}},
            "chunk_key_encoding": {"name": "default", "configuration": {"separator": "/"}},
            "codecs": [{"name": "sharding_indexed", "configuration": sharding}],
            "attributes": {},
        }
        (location / GROUP).write(to_json(metadata, indent=1))
        return cls(location, metadata)

    @classmethod
    def open(cls, location: Location) -> "StoredArray":
        """Open an array that tqdist wrote."""
        try:
            array = cls(location, json.loads((location / GROUP).read()))
            _ = array.lengths, array.dtype  # Each raises if the metadata lacks it.
        except (FileNotFoundError, KeyError, TypeError, ValueError) as error:
            raise _damaged(location, error) from error
        return array

    @property
    def lengths(self) -> dict[str, int]:
        """Each axis's length, by its name."""
        return dict(zip(self.metadata["dimension_names"], self.metadata["shape"], strict=True))

    @property
    def dtype(self) -> np.dtype[Any]:
        """The pixels' type."""
        return np.dtype(str(self.metadata["data_type"]))

    def at(self, **position: int | Sequence[int]) -> "StoredPlanes":
        """Return the planes at some t, c and z. Axes that the array lacks are passed over."""
        return StoredPlanes(self, [position.get(axis, range(n)) for axis, n in self._lead()])

    def _lead(self) -> list[tuple[str, int]]:
        return list(self.lengths.items())[:-2]

    def handle(self) -> ts.TensorStore:
        """Open the array in this process. It makes no request."""
        spec = {
            "driver": "zarr3",
            "kvstore": self.location.kvstore(),
            "metadata": self.metadata,
            "store_data_equal_to_fill_value": True,
            "fill_missing_data_reads": False,
        }
        aws_settings = tuple(item for item in os.environ.items() if item[0][:4] == "AWS_")
        context = _thread_context(get_ident(), aws_settings)
        return ts.open(spec, open=True, assume_metadata=True, context=context).result()


class StoredPlanes(Raster):
    """One plane, or some channels of one plane, of a stored array."""

    shard_px = SHARD_PX

    def __init__(self, array: StoredArray, lead: list[int | Sequence[int]]) -> None:
        self.array, self.index = array, tuple(_as_index(each) for each in lead)
        planes = (len(each) for each in lead if not isinstance(each, int))
        self.shape, self.dtype = (*planes, *array.metadata["shape"][-2:]), array.dtype
        self.grain = (CHUNK_PX, CHUNK_PX)

    def read(self, window: Window) -> Array:
        """Return a window's pixels, or raise StoreError if they are missing or corrupt."""
        try:
            return self._view(window).read().result()
        except ValueError as error:
            raise _damaged(self.array.location, error) from error

    def write(self, window: Window, pixels: Array) -> None:
        """Store whole shards."""
        try:
            self._view(window).write(pixels, can_reference_source_data_indefinitely=True).result()
        except ValueError as error:
            raise OSError(f"Cannot write {self.array.location}: {_gist(error)}") from error

    def raster(self) -> Raster:
        """Return what was written."""
        return self

    def _view(self, window: Window) -> ts.TensorStore:
        return self.array.handle().oindex[(*self.index, *window.slices)]


class StoredSource(Source):
    """One level of a stored image."""

    def __init__(self, array: StoredArray) -> None:
        self.array, self.dtype, self.grain = array, array.dtype, (CHUNK_PX, CHUNK_PX)
        self.shape = Shape(*(array.lengths.get(axis, 1) for axis in Shape._fields))

    def read(self, t: int, z: int, channels: Sequence[int], window: Window) -> Array:
        """Return a (channel, y, x) window."""
        pixels = self.array.at(t=t, c=channels, z=z).read(window)
        return pixels if pixels.ndim == 3 else pixels[None]  # Labels have no channel axis.


def _as_index(position: int | Sequence[int]) -> int | slice | list[int]:
    if isinstance(position, int):
        return position
    first, count = position[0], len(position)
    is_run = list(position) == list(range(first, first + count))
    # TensorStore copies a slice far faster than a list of the same channels.
    return slice(first, first + count) if is_run else list(position)


@cache
def _thread_context(thread: int, aws_settings: tuple[tuple[str, str], ...]) -> ts.Context:
    """Return a context that keeps one thread's compression to one core.

    It is never dropped, since its own thread may still be finishing when a read returns.
    """
    return ts.Context({"data_copy_concurrency": {"limit": 1}}, _context(aws_settings))


@cache
def _context(aws_settings: tuple[tuple[str, str], ...]) -> ts.Context:
    """Return this process's context, which holds on to the credentials that it first saw."""
    return ts.Context({"file_io_sync": False, "s3_request_retries": {"max_retries": 6}})


def _damaged(location: Location, error: Exception) -> StoreError:
    return StoreError(
        f"Cannot read {location}: {_gist(error)}. If this lasts, run `tqdist verify --repair`."
    )


def _gist(error: Exception) -> str:
    """Leave out the source lines, the spec and the server's reply that TensorStore appends."""
    return str(error).partition(" [")[0].partition("<")[0]
