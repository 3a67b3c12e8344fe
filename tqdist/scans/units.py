"""Lengths and times, however a format spells their units."""

_UM_PER_UNIT = {
    name: factor
    for names, factor in (
        ("pm picometer", 1e-6),
        ("å angstrom", 1e-4),
        ("nm nanometer", 1e-3),
        ("um μm \\u00b5m \\u03bcm micron micrometer", 1.0),
        ("mm millimeter", 1e3),
        ("cm centimeter", 1e4),
        ("in inch inche", 25400.0),
        ("m meter", 1e6),
    )
    for name in names.split()
}
_S_PER_UNIT = {
    name: factor
    for names, factor in (
        ("us μs microsecond", 1e-6),
        ("ms msec millisecond", 1e-3),
        ("s sec second", 1.0),
        ("min minute", 60.0),
        ("h hr hour", 3600.0),
    )
    for name in names.split()
}


def to_um(length: float | str | None, unit: str | None) -> float | None:
    """Return a length in µm; None if it is absent or its unit, such as `pixel`, is no length."""
    return _convert(length, unit, _UM_PER_UNIT)


def to_s(time: float | str | None, unit: str | None) -> float | None:
    """Return a time in seconds; None if it is absent or its unit is unknown."""
    return _convert(time, unit, _S_PER_UNIT)


def _convert(
    value: float | str | None, unit: str | None, factors: dict[str, float]
) -> float | None:
    name = str(unit).strip().casefold().replace("metre", "meter")  # Folding unites both mus.
    factor = factors.get(name) or factors.get(name.removesuffix("s"))
    try:
        return abs(float(value)) * factor if value and factor else None
    except ValueError:
        return None
