"""Foci counting in thick tissue (Wadduwage et al., 2018)."""
