"""Tables as files that other programs open. Users' text never becomes a formula."""

from tqdist.report.export.files import format_of, require_new
from tqdist.report.export.tables import check_output, write_table

__all__ = ["check_output", "format_of", "require_new", "write_table"]
