"""What the stacks of a sweep share: a few threads and one engine."""

from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import FIRST_COMPLETED, Future, ThreadPoolExecutor, as_completed, wait
from contextlib import ExitStack
from contextvars import copy_context
from threading import Lock
from typing import TypeVar

from tqdist.errors import RequestError, StoppedError
from tqdist.runner.engine import Engine, start_engine
from tqdist.runner.request import Options

A = TypeVar("A")
B = TypeVar("B")


class LazyEngine:
    """Starts the engine for the first stack that has work, so that an idle sweep needs none."""

    def __init__(self, options: Options) -> None:
        self._options, self._stack, self._lock = options, ExitStack(), Lock()
        self._engine: Engine | None = None
        self._refusal: str | None = None

    def get(self) -> Engine:
        """Return the engine, or raise StoppedError if there can be none."""
        with self._lock:
            if not self._engine and not self._refusal:
                try:
                    self._engine = self._stack.enter_context(start_engine(self._options))
                except RequestError as error:  # This is no stack's fault, so it ends the sweep.
                    self._refusal = str(error)
            if self._refusal or not self._engine:
                raise StoppedError(self._refusal)
            return self._engine

    def close(self) -> None:
        """Stop the engine, and with it all work."""
        with self._lock:
            self._refusal = "The sweep was interrupted."
            self._stack.close()


def bounded_map(
    pool: ThreadPoolExecutor, work: Callable[[A], B], items: Iterable[A], at_once: int
) -> Iterator[B]:
    """Yield results as they come, taking each item only when there is a thread for it."""
    running: set[Future[B]] = set()
    for item in items:
        running.add(pool.submit(copy_context().run, work, item))
        if len(running) == at_once:
            done, running = wait(running, return_when=FIRST_COMPLETED)
            yield from (future.result() for future in done)
    yield from (future.result() for future in as_completed(running))
