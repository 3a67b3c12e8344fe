"""Recall and false alarms of `focus` on two real series and a simulated dark-field one.

Every tenth section is altered, for each of the ten offsets, so each section is altered once.
Usage: python benchmarks/focus_accuracy.py [--paper] [SERIES...]
"""

import sys
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parents[1]))

from tests.conftest import DATA
from tests.steps.focus.protocol import ALTERATIONS, Trial, dark_series, real_series
from tqdist.steps.focus import Focus

SERIES = {
    "nissl": lambda: real_series(DATA, "nissl"),
    "ihc": lambda: real_series(DATA, "ihc"),
    "dark": lambda: dark_series(94),
}


def main() -> None:
    """Print one row for each series: the share of sections with tissue that are flagged."""
    step = Focus(method="paper" if "--paper" in sys.argv else "sharpness")
    headings = ["series", "false alarms", "undecided", *ALTERATIONS, "4 in a row"]
    print("|", " | ".join(headings), "|\n" + "|---" * len(headings) + "|")
    for name in [name for name in SERIES if name in sys.argv] or SERIES:
        trial = Trial(step, SERIES[name]())
        verdicts = trial.verdicts({})
        counts = [f"{(verdicts == word).sum()}" for word in ("out_of_focus", "undecided")]
        shares = [*map(trial.flagged_share, ALTERATIONS), trial.run_share("σ 5", 4)]
        cells = [f"{name} ({len(verdicts)})", *counts, *(f"{share:.3f}" for share in shares)]
        print("|", " | ".join(cells), "|", flush=True)


if __name__ == "__main__":
    main()
