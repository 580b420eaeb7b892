"""Progress on stderr. Silent in a program that has not asked for it."""

import logging
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from datetime import timedelta

logger = logging.getLogger("watchtime")

_SECONDS_BETWEEN_LINES = 5.0


@contextmanager
def track(task: str, total: int, done: int = 0) -> Iterator[Callable[[int], None]]:
    """Yield a function that counts finished work. Long tasks log their share done and the time left."""
    started = last_line = time.monotonic()
    finished = done

    def advance(amount: int) -> None:
        nonlocal finished, last_line
        finished += amount
        now = time.monotonic()
        if now - last_line >= _SECONDS_BETWEEN_LINES and done < finished < total:
            left = (now - started) * (total - finished) / (finished - done)
            logger.info("%s: %.0f%%, about %s left", task, 100 * finished / total, timedelta(seconds=round(left)))
            last_line = now

    yield advance
