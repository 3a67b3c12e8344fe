"""`tqdist report`: a stack's or an archive's results, as one page."""

from typing import Annotated

import typer

from tqdist.cli.reading import Overwrite, StoreOrArchive


def report(
    store: StoreOrArchive,
    output: Annotated[
        str | None,
        typer.Option("--output", "-o", metavar="FILE", help="By default NAME.report.html, here."),
    ] = None,
    overwrite: Overwrite = False,
) -> None:
    """Write one HTML file with what needs attention, pictures, plots, tables and methods."""
    from tqdist.report.document import archive_page, report_name, stack_page
    from tqdist.report.html import page_file
    from tqdist.store.archive import Archive, open_stack_or_archive

    opened = open_stack_or_archive(store)
    file = page_file(output, report_name(opened.location), overwrite=overwrite)
    file.write(archive_page(opened) if isinstance(opened, Archive) else stack_page(opened))
    print(file)
