"""Autofluorescence removal (AFid)."""
