"""`tqdist report`: one HTML file for a stack or an archive. Its templates are in `page/`."""

from tqdist.report.document.writing import archive_page, is_report_of, report_name, stack_page

__all__ = ["archive_page", "is_report_of", "report_name", "stack_page"]
