"""A run's progress: a bar on a terminal, and a line now and then in a log file."""

import logging
import time
from collections.abc import Callable

from rich.progress import (
    BarColumn,
    MofNCompleteColumn,
    Progress,
    SpinnerColumn,
    TextColumn,
    TimeElapsedColumn,
)

from tqdist.cli.terminal import stderr
from tqdist.runner.plan import Job, Plan
from tqdist.runner.run import Watcher
from tqdist.store.records import Failure

LOG_EVERY_S = 30

logger = logging.getLogger(__name__)


class ProgressBar(Watcher):
    """Counts images as they finish. Use `bar` as a context manager around the run."""

    def __init__(self) -> None:
        self.bar = Progress(
            SpinnerColumn(),
            BarColumn(),
            MofNCompleteColumn(),
            TimeElapsedColumn(),
            TextColumn("{task.description}", markup=False),
            console=stderr,
            transient=True,
            redirect_stdout=False,
            disable=not stderr.is_terminal,
        )
        self._task = self.bar.add_task("Reading the scans' headers", total=None)
        self._logged_s = time.monotonic()

    def planned(self, plan: Plan) -> None:
        """Give the bar its length."""
        super().planned(plan)
        self.bar.update(self._task, total=len(plan.jobs))

    def attempt(self, job: Job, work: Callable[[], None]) -> None:
        """Name the latest image to start."""
        self.bar.update(self._task, description=job.name)
        super().attempt(job, work)

    def finished(self, job: Job, failure: Failure | None) -> None:
        """Move the bar on."""
        self.bar.advance(self._task)
        if self.bar.disable and time.monotonic() - self._logged_s > LOG_EVERY_S:
            self._logged_s, (task,) = time.monotonic(), self.bar.tasks
            logger.info("%d of %d images done.", task.completed, task.total)
