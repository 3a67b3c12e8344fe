"""`tqdist report`: a stack's or an archive's results, as one page."""

from typing import Annotated

import typer


def report(
    store: Annotated[str, typer.Argument(help="A store, or an archive's folder of stores.")],
    output: Annotated[
        str | None,
        typer.Option("--output", "-o", metavar="FILE", help="By default NAME.report.html, here."),
    ] = None,
) -> None:
    """Write one HTML file with what needs attention, pictures, plots, tables and methods."""
    from tqdist.location import Location
    from tqdist.report.document import archive_page, report_name, stack_page
    from tqdist.report.html import require_writable
    from tqdist.store.archive import open_archive
    from tqdist.store.layout import is_store
    from tqdist.store.stack import open_stack

    root = Location.of(store)
    file = Location.of(output or report_name(root))
    require_writable(file, is_asked_for=bool(output))
    file.write(stack_page(open_stack(root)) if is_store(root) else archive_page(open_archive(root)))
    print(file)
