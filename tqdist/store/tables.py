"""Parquet tables in the Fractal layout, which ngio reads."""

from io import BytesIO
from typing import TYPE_CHECKING, Any

from tqdist.errors import StoreError
from tqdist.location import Location
from tqdist.store.layout import GROUP, group_document

if TYPE_CHECKING:
    import pandas as pd

_FILE = "table.parquet"


def write_table(group: Location, table: "pd.DataFrame", labels: str | None = None) -> None:
    """Store a table. With `labels`, each row is the object with its `label` in that label image."""
    attributes: dict[str, Any] = {
        "type": "generic_table",
        "table_version": "1",
        "backend": "parquet",
    }
    if labels:
        attributes |= {
            "type": "feature_table",
            "region": {"path": f"../labels/{labels}"},
            "instance_key": "label",
            "index_key": "label",
            "index_type": "int",
        }
    parquet = table.to_parquet(index=False, compression="zstd", write_page_checksum=True)
    (group / _FILE).write(parquet)
    (group / GROUP).write(group_document(attributes))


def read_table(group: Location) -> "pd.DataFrame":
    """Return a stored table, or raise StoreError if it is missing or corrupt."""
    import pyarrow.parquet as pq

    try:
        file = pq.ParquetFile(BytesIO((group / _FILE).read()), page_checksum_verification=True)
        return file.read(use_threads=False).to_pandas(use_threads=False)
    except (OSError, ValueError, KeyError) as error:
        raise StoreError(
            f"Cannot read {group}: {error}. If this lasts, run `tqdist verify --repair`."
        ) from error
