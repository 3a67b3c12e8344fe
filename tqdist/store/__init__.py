"""OME-Zarr in and out: the store's layout, its records, and changes that are complete or absent."""
