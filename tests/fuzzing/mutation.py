"""Damages a file in a few places, as a bad copy, a faulty exporter or a typist would."""

import io
import re
import zipfile
import zlib

SIZES = (0, 1, 2, 3, 255, 256, 4096, 30_000, 65_535, 2**20, 2**31 - 1, 2**32 - 1, 2**63)
WORDS = [
    *(b"-1", b"0", b"1e308", b"1e999", b"nan", b"1,5", b"007", b"99999999999999999999", b"40000"),
    *(b"null", b"true", b"[]", b"{}", b"[[1]]", b"{a: [1]}", b'""', b"&a [*a]", b"!!int x"),
    *(b"s3://[", b'"\\0"', b'"\\ud800"', b"~x", b"../..", b"XFD1048576", b"1" * 30_000 + b"x"),
    *(b"a-" * 2000, b"[" * 2000, b"," * 20_000, b"\n1" * 20_000, b"/" * 2000, b"(" * 300),
    *(each.encode() for each in "\0\t\r\n\"',;:#+-/*<>&“”µ²−\ufeff\xa0"),
]
_WORD = re.compile(rb"[\w.]+")
_NUMBER = re.compile(rb"\d+")


def mutated(data, rng):
    """Return a file with one to three faults. A zip mostly gets them inside one of its members."""
    if data.startswith(b"PK") and rng.random() < 0.8:
        return _rezipped(data, rng)
    changes = _BINARY if b"\0" in data else _TEXT
    for change in rng.choices(changes, k=rng.choice((1, 1, 2, 3))):
        data = change(data, rng)
    if data.startswith(b"\x89PNG"):  # Or the checksum would stop every change to the header.
        data = data[:29] + zlib.crc32(data[12:29]).to_bytes(4) + data[33:]
    return data


def _rezipped(data, rng):
    with zipfile.ZipFile(io.BytesIO(data)) as old, zipfile.ZipFile(out := io.BytesIO(), "w") as new:
        names = old.namelist()
        chosen = rng.choice([name for name in names if "worksheets" in name] * 9 + names)
        for name in names:
            member = mutated(old.read(name), rng) if name == chosen else old.read(name)
            new.writestr(zipfile.ZipInfo(name), member)
    return out.getvalue()


def _place(data, rng):
    """Choose an offset, most often in the header."""
    return rng.randrange(1 + min(len(data), rng.choice((64, 400, len(data), len(data)))))


def _set_byte(data, rng):
    at = _place(data, rng)
    return data[:at] + rng.randbytes(1) + data[at + 1 :]


def _set_size(data, rng):
    at, width = _place(data, rng), rng.choice((1, 2, 4, 4, 8))
    value = (rng.choice(SIZES) % 256**width).to_bytes(width, rng.choice(("big", "little")))
    return data[:at] + value + data[at + width :]


def _resize(data, rng):
    """Change most mentions of a side of the sound pictures, so that a header stays consistent."""
    order, side = rng.choice(("big", "little")), rng.choice((16, 32))
    old, new = (
        each.to_bytes(2, order) for each in (side, rng.choice((0, 1, 4096, 24_000, 65_520)))
    )
    return re.sub(re.escape(old), lambda _: new if rng.random() < 0.8 else old, data)


def _set_digits(data, rng):
    """Change a number in embedded text, without moving what follows."""
    if not (numbers := list(_NUMBER.finditer(data))):
        return data
    start, end = rng.choice(numbers).span()
    digits = rng.choice((b"0", b"9", b"-", b"1", b" ")) * (end - start)
    return data[:start] + digits + data[end:]


def _cut(data, rng):
    at = _place(data, rng)
    return data[:at] + data[at + rng.choice((1, 8, 100, len(data))) :]


def _repeat(data, rng):
    at = _place(data, rng)
    return data[:at] + data[at : at + rng.choice((1, 12, 60))] * rng.choice((1, 200)) + data[at:]


def _insert_word(data, rng):
    at = rng.randrange(1 + len(data))
    return data[:at] + rng.choice(WORDS) + data[at:]


def _replace(pattern):
    def replace(data, rng):
        if not (found := list(pattern.finditer(data))):
            return data
        start, end = rng.choice(found).span()
        return data[:start] + rng.choice([*WORDS, rng.choice(found)[0]]) + data[end:]

    return replace


_VALUE = re.compile(rb"(?<=: )[^\n,}]+|(?<==\")[^\"]*")
_BINARY = (*[_set_byte] * 3, *[_set_size] * 5, _resize, _set_digits, _set_digits, _cut, _repeat)
_TEXT = (_set_byte, _cut, _repeat, _insert_word, *map(_replace, (_WORD, _NUMBER, _VALUE, _VALUE)))
