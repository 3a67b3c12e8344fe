"""Reading a store from Python. It needs no cluster, and writes nothing."""

import os
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING

from tqdist.errors import NotFoundError, suggest
from tqdist.image import Image, ImageInfo, with_coordinates
from tqdist.location import Location
from tqdist.store import layout
from tqdist.store.arrays import StoredArray, StoredSource
from tqdist.store.catalog import Catalog, read_catalog
from tqdist.store.records import Failure, ImageRecord, ResultRecord
from tqdist.store.tables import read_table

if TYPE_CHECKING:
    import pandas as pd
    import xarray as xr


@dataclass(frozen=True, repr=False)
class StoredImage:
    """One image of a stack, with its current results."""

    location: Location
    record: ImageRecord

    def __repr__(self) -> str:
        shape = " × ".join(f"{axis}={getattr(self.info.shape, axis)}" for axis in self.info.axes)
        return f"<Image {self.name}: {shape}; results: {', '.join(self.results) or 'none'}>"

    @property
    def name(self) -> str:
        """The image's name in its stack."""
        return self.info.name

    @property
    def info(self) -> ImageInfo:
        """Its shape, type, pixel size and channels."""
        return self.record.info

    @property
    def results(self) -> Mapping[str, ResultRecord]:
        """Each step's record: its parameters, fitted values, versions and inputs."""
        return self.record.results

    def pixels(self, level: int = 0) -> "xr.DataArray":
        """Return a level as a lazy xarray, with channels by name and coordinates in µm."""
        return self.image().pixels(level)

    def image(self) -> Image:
        """Return the converted image's pyramid."""
        return self._pyramid(self.location, self.info)

    def derived(self, step: str) -> Image:
        """Return the projected or cleaned image that a step made."""
        self._require("derived image", step, self.derived_names)
        return self._pyramid(
            self.location / f"derived/{step}", self.results[step].derived or self.info
        )

    @property
    def derived_names(self) -> list[str]:
        """The steps that made an image."""
        return [step for step, result in self.results.items() if result.derived]

    def labels(self, name: str, level: int = 0) -> "xr.DataArray":
        """Return a label image as a lazy (y, x) xarray, in which 0 is the background."""
        flat = self.label_image(name).pixels(level).data[0]
        return with_coordinates(flat, "yx", self.info, level).rename(name)

    def label_image(self, name: str) -> Image:
        """Return a label image's pyramid, as an image of one channel."""
        self._require("label image", name, [n for r in self.results.values() for n in r.labels])
        shape = self.info.shape._replace(t=1, c=1, z=1)
        info = self.info.model_copy(update={"shape": shape, "channels": self.info.channels[:1]})
        return self._pyramid(self.location / f"labels/{name}", info)

    def objects(self, name: str) -> "pd.DataFrame":
        """Return a step's object table, or another of its tables, named `<step>.<table>`."""
        self._require("table", name, self.table_names)
        return read_table(self.location / f"tables/{name}")

    @property
    def table_names(self) -> list[str]:
        """The names that `objects` takes."""
        return [name for result in self.results.values() for name in result.tables]

    def _pyramid(self, group: Location, info: ImageInfo) -> Image:
        stored = (StoredSource(StoredArray.open(group / str(n))) for n in self.record.levels)
        return Image(info, (*[None] * self.record.first_level, *stored))

    def _require(self, what: str, name: str, names: list[str]) -> None:
        if name.partition(".")[0] in self.record.stale:
            raise NotFoundError(f"{name} is out of date for {self.name}. Run its recipe again.")
        if name not in names:
            raise NotFoundError(f"{self.name} has no {what} {name!r}. {suggest(name, names)}")


class Stack(Mapping[str, StoredImage]):
    """A store's images by name, in natural order, and its tables, as they were when opened."""

    def __init__(self, location: Location, catalog: Catalog) -> None:
        self.location, self.catalog = location, catalog

    def __repr__(self) -> str:
        tables = ", ".join(self.table_names) or "none"
        return f"<Stack {self.location}: {len(self)} image(s); tables: {tables}>"

    def __getitem__(self, name: str) -> StoredImage:
        if name not in self.catalog.images:
            raise NotFoundError(
                f"{self.location} has no image {name!r}. {suggest(str(name), self)}"
            )
        return StoredImage(self.location / name, self.catalog.images[name])

    def __iter__(self) -> Iterator[str]:
        return iter(self.catalog.names)

    def __len__(self) -> int:
        return len(self.catalog.images)

    @property
    def failures(self) -> list[Failure]:
        """The scans that failed, each with its cause."""
        return self.catalog.failures

    @property
    def table_names(self) -> list[str]:
        """The names that `table` takes."""
        return [name for record in self.catalog.tables.values() for name in record.tables]

    def table(self, name: str) -> "pd.DataFrame":
        """Return a step's summary of the stack, or a worklist such as `focus.rescan`."""
        if name not in self.table_names:
            raise NotFoundError(
                f"{self.location} has no table {name!r}. {suggest(name, self.table_names)}"
            )
        if not self.catalog.is_current(name.partition(".")[0]):
            raise NotFoundError(
                f"The table {name} in {self.location} is out of date: what it was made from has "
                "changed. Run its recipe again, or let the run that is under way end."
            )
        return read_table(self.location / f"tables/{name}")

    def objects(self, name: str) -> "pd.DataFrame":
        """Return the objects that a step found in every image that is in its stack table."""
        import pandas as pd

        step = name.partition(".")[0]
        names = self.catalog.summarised(step) if step in self.catalog.tables else []
        tables = [self[image].objects(name) for image in names if name in self[image].table_names]
        if not tables:
            known = dict.fromkeys(each for image in self.values() for each in image.table_names)
            if name in known:
                raise NotFoundError(f"{name} is out of date in {self.location}. Run it again.")
            raise NotFoundError(f"{self.location} has no objects {name!r}. {suggest(name, known)}")
        return pd.concat([table for table in tables if len(table)] or tables[:1], ignore_index=True)


def open_stack(store: str | os.PathLike[str] | Location) -> Stack:
    """Open a store on disk or on S3, for reading."""
    root = Location.of(store)
    layout.require_store(root)
    return Stack(root, read_catalog(root))
