"""Tissue quantification, distributed."""
