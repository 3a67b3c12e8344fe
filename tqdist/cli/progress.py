"""A run's progress: a bar on a terminal, and a line now and then in a log file."""

import logging
import time

from rich.progress import (
    BarColumn,
    Progress,
    SpinnerColumn,
    TaskID,
    TaskProgressColumn,
    TextColumn,
)

from tqdist.cli.terminal import stderr
from tqdist.runner.plan import Job, Plan
from tqdist.runner.run import Watcher
from tqdist.store.records import Failure

LOG_EVERY_S = 30

logger = logging.getLogger(__name__)


class ProgressBar(Watcher):
    """Counts images as they finish, with a bar for each large one. Enter `bar` to show it."""

    def __init__(self) -> None:
        self.bar = Progress(
            SpinnerColumn(),
            BarColumn(),
            TaskProgressColumn(),
            TextColumn("{task.description}", markup=False),
            console=stderr,
            transient=True,
            redirect_stdout=False,
            disable=not stderr.is_terminal,
        )
        self._task = self.bar.add_task("Reading the scans' headers", total=None)
        self._passes: dict[str, TaskID] = {}
        self._done, self._total, self._logged_s = 0, 0, time.monotonic()

    def planned(self, plan: Plan) -> None:
        """Give the bar its length."""
        super().planned(plan)
        self._total = len(plan.jobs)
        self._show_count()

    def advanced(self, job: Job, doing: str, share: float) -> None:
        """Move a large image's own bar."""
        if job.name not in self._passes:
            self._passes[job.name] = self.bar.add_task("", total=1)
        self.bar.update(self._passes[job.name], completed=share, description=f"{job.name}: {doing}")

    def finished(self, job: Job, failure: Failure | None) -> None:
        """Count an image."""
        self._done += 1
        if job.name in self._passes:
            self.bar.remove_task(self._passes.pop(job.name))
        self._show_count()

    def _show_count(self) -> None:
        count = f"{self._done} of {self._total} images done"
        self.bar.update(self._task, completed=self._done, total=self._total, description=count)
        if self.bar.disable and time.monotonic() - self._logged_s > LOG_EVERY_S:
            self._logged_s = time.monotonic()
            logger.info("%s.", count)
