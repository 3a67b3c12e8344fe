"""Measures tqdist beside its peers and floors. `make bench` runs it.

    python -m benchmarks.speed [--inputs FOLDER] [GROUP...]

With no GROUP it measures everything, and writes the table into docs/performance.md.
Each group is a module whose `rows` checks that both sides agree, and yields its lines.
"""

import re
from argparse import ArgumentParser
from importlib import import_module
from pathlib import Path
from tempfile import TemporaryDirectory, gettempdir

from benchmarks.speed.bench import Bench, Row

GROUPS = ("conversion", "focus", "labelling", "methods", "sections", "workers", "scaling")
PAGE = Path(__file__).resolve().parents[2] / "docs" / "performance.md"


def main() -> None:
    """Print each row as it is measured."""
    parser = ArgumentParser(description=__doc__)
    parser.add_argument("groups", nargs="*", metavar="GROUP", help=", ".join(GROUPS))
    parser.add_argument("--inputs", type=Path, default=Path(gettempdir()) / "tqdist-bench")
    options = parser.parse_args()
    options.inputs.mkdir(parents=True, exist_ok=True)
    lines = [f"| {' | '.join(Row._fields)} |", "|---" * len(Row._fields) + "|"]
    print(*lines, sep="\n")
    for group in options.groups or GROUPS:
        with TemporaryDirectory(dir=options.inputs) as scratch:
            bench = Bench(options.inputs, Path(scratch))
            for row in import_module(f"benchmarks.speed.{group}").rows(bench):
                lines.append(f"| {' | '.join(row)} |")
                print(lines[-1], flush=True)
    if not options.groups:
        table = re.compile(r"^\| work \| beside \|.*\n(\|.*\n)*", re.MULTILINE)
        PAGE.write_text(table.sub("\n".join(lines) + "\n", PAGE.read_text("utf-8")), "utf-8")


main()
