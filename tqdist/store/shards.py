"""One shard of a Zarr 3 array: chunks in zstd, then an index of where each lies.

Zarr libraries copy each pixel several times on its way, and compress blank chunks afresh. Here a
chunk stays in the CPU's cache from its file to its place. Tests read the result with zarr-python.
"""

from collections.abc import Iterable, Iterator, Sequence
from functools import lru_cache
from typing import Any

import numpy as np
from google_crc32c import value as crc32c
from numcodecs import Zstd

from tqdist.location import Location
from tqdist.raster import Array

_BYTES = {"name": "bytes", "configuration": {"endian": "little"}}
# Without the checksum, a flipped bit comes back as wrong pixels and no error.
_SETTINGS: dict[str, Any] = {"level": 1, "checksum": True}
_ZSTD = Zstd(**_SETTINGS)
_SEALED_CRC = 0x48674BC7
"""The checksum of any bytes that end in their own."""
_ABSENT = 2**64 - 1
_LONGEST_FLAT_BYTES = 256
"""A chunk of one value shrinks to less than this."""


def codec(chunk_shape: Sequence[int]) -> dict[str, Any]:
    """Return how an array's metadata names this format."""
    configuration = {
        "chunk_shape": chunk_shape,
        "codecs": [_BYTES, {"name": "zstd", "configuration": _SETTINGS}],
        "index_codecs": [_BYTES, {"name": "crc32c"}],
        "index_location": "end",
    }
    return {"name": "sharding_indexed", "configuration": configuration}


def encode(chunks: Iterable[tuple[int, Array]], slots: int, blank: Array) -> Iterator[bytes]:
    """Yield a shard's bytes, given each chunk's slot and its pixels, which may be cut short."""
    index, offset, whole = np.full((slots, 2), _ABSENT, "<u8"), 0, np.empty_like(blank)
    for slot, pixels in chunks:
        if pixels.shape != whole.shape:
            whole[:] = blank
        np.copyto(whole[: pixels.shape[0], : pixels.shape[1]], pixels, "safe")
        yield (frame := _compress(whole))
        index[slot], offset = (offset, len(frame)), offset + len(frame)
    yield sealed(index.tobytes())


def decode(shard: Location, wanted: Sequence[int], slots: int, blank: Array) -> Iterator[Array]:
    """Yield the chunks in some slots, each valid until the next. Damage raises ValueError."""
    index = np.frombuffer(unsealed(shard.read_tail(16 * slots + 4)), "<u8").reshape(slots, 2)
    places = index[list(wanted)].tolist()
    if any(offset == _ABSENT for offset, _ in places):
        raise ValueError("a chunk is missing")
    whole = np.empty_like(blank)
    for frame in shard.read_spans([(offset, offset + size) for offset, size in places]):
        try:
            if len(frame) < _LONGEST_FLAT_BYTES:
                yield _expand(frame, whole.shape, whole.dtype)
            else:
                yield _ZSTD.decode(frame, whole)
        except RuntimeError as error:
            raise ValueError(error) from error


def sealed(data: bytes) -> bytes:
    """Return some bytes with their checksum after them."""
    return data + crc32c(data).to_bytes(4, "little")


def unsealed(data: bytes) -> memoryview:
    """Return what was sealed, or raise ValueError if it has changed."""
    if crc32c(data) != _SEALED_CRC:
        raise ValueError("a checksum does not match")
    return memoryview(data)[:-4]


def _compress(chunk: Array) -> bytes:
    bits = chunk.view(f"u{chunk.itemsize}").ravel()
    # The first test spares a pass over nearly every chunk that has something in it.
    if not (bits[::97] != bits[0]).any() and bits.min() == bits.max():
        return _flat(bits[:1].tobytes(), bits.size)
    return bytes(_ZSTD.encode(bits))


@lru_cache(maxsize=1024)
def _flat(value: bytes, count: int) -> bytes:
    return bytes(_ZSTD.encode(value * count))


@lru_cache(maxsize=8)
def _expand(frame: bytes, shape: tuple[int, ...], dtype: np.dtype[Any]) -> Array:
    chunk: Array = _ZSTD.decode(frame, np.empty(shape, dtype))
    return chunk
