"""Gives our parsers damaged files. Each must give a result, or one of tqdist's own errors.

Usage: python benchmarks/fuzzing.py [--cases N] [--seed N] [--keep DIR] [TARGET...]
"""

import argparse
import sys
from collections import Counter, defaultdict
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parents[1]))

from tests.fuzzing.campaign import campaign


def main() -> int:
    """Print each target's counts and each fault, and return 1 if there are any."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("targets", nargs="*", help="Only these, named as in the table.")
    parser.add_argument("--cases", type=int, default=1500, help="For each target.")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--keep", type=Path, help="A folder for the files that cause a fault.")
    given = parser.parse_args()
    if given.keep:
        given.keep.mkdir(parents=True, exist_ok=True)
    counts, faults = defaultdict(Counter), []
    for case in campaign(
        given.cases, given.seed, given.targets, given.keep and given.keep.resolve()
    ):
        counts[case.target]["fault" if case.is_fault else case.outcome] += 1
        faults += [case] * case.is_fault
    print("| Parser | Read | Refused | Faults |\n|---|---|---|---|")
    for target, count in counts.items():
        print(f"| {target} | {count['read']} | {count['refused']} | {count['fault']} |")
    for case in faults:
        print(*case, file=sys.stderr)
    return int(bool(faults))


if __name__ == "__main__":
    sys.exit(main())
