"""Limits on `learn`, and a deadline that long loops heed without having it passed down to them."""

import math
import signal
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from typing import Any

from .checks import positive, whole

_deadline = ContextVar("deadline", default=math.inf)


class OutOfTime(BaseException):
    """Like Ctrl-C, it passes through code that catches errors."""


def ceilings(total_timesteps: Any, time_limit: Any) -> tuple[float, float]:
    """As a count and a deadline on `time.monotonic`. None means infinity."""
    count = math.inf if total_timesteps is None else whole("total_timesteps", total_timesteps, 0)
    seconds = math.inf if time_limit is None else positive("time_limit", time_limit)
    return count, time.monotonic() + seconds


@contextmanager
def until(deadline: float) -> Iterator[None]:
    """Abandon the block if it is still running at the deadline."""
    earlier = _deadline.get()
    try:
        _deadline.set(deadline)  # in here, so that no Ctrl-C can leave it in force
        with suppress(OutOfTime):
            yield
    finally:
        _deadline.set(earlier)


def heed_deadline() -> None:
    if time.monotonic() > _deadline.get():
        raise OutOfTime


@contextmanager
def postponing_interrupts() -> Iterator[list[int]]:
    """For a library that would swallow Ctrl-C. The list is filled at once, so that it can stop."""
    caught: list[int] = []
    if threading.current_thread() is not threading.main_thread():  # which alone is interrupted
        yield caught
        return
    usual = signal.signal(signal.SIGINT, lambda number, _: caught.append(number))
    try:
        yield caught
    finally:
        signal.signal(signal.SIGINT, usual)
        if caught:
            signal.raise_signal(signal.SIGINT)
