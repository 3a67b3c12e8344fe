"""Spectral unmixing: from a cube of bands to one channel per fluorophore."""
