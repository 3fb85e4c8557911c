"""Waits that a thread or a coroutine can sit out. They are all that the two interfaces do differently."""

import asyncio
import contextlib
import math
import queue
import threading
from collections.abc import Callable
from functools import partial
from typing import Generic, TypeVar

from ._clock import now
from ._process import Process
from .errors import DeadlineExceededError

T = TypeVar("T")

# A coroutine whose waits all succeed at once still lets the others run this often.
WAITS_PER_TURN = 256
_LONGEST_SLEEP = 3600.0


class Signal:
    """Says that something guarded by `lock` has changed. The library's threads `sleep` on it, and callers `Wait`."""

    def __init__(self, lock: "threading.RLock", process: Process) -> None:
        self.lock = lock
        self.process = process
        # Callers stay off the condition, since Ctrl-C can interrupt its wait with the lock in either state.
        self.wakers: set[Callable[[], object]] = set()
        self.waits_this_turn = 0
        self._condition = threading.Condition(lock)

    def notify(self) -> None:
        self._condition.notify_all()
        for wake in list(self.wakers):
            with contextlib.suppress(RuntimeError):  # Its event loop has closed.
                wake()
        self.wakers.clear()

    def sleep(self, until: float = math.inf) -> None:
        """Releases the lock until `notify`, or until that time."""
        self._condition.wait(_seconds_until(until))


class Wait(Generic[T]):
    """Waits for `poll`, which runs under the signal's lock, to return something other than None."""

    __slots__ = ("_poll", "_signal")

    def __init__(self, signal: Signal, poll: Callable[[], T | None]) -> None:
        self._signal = signal
        self._poll = poll

    def poll(self) -> T | None:
        """For one who holds the lock."""
        return self._poll()

    def block(self, timeout: float | None = None) -> T:
        self._signal.process.refuse_if_left()
        with self._signal.lock:
            if (result := self._poll()) is not None:
                return result
        deadline = _deadline_after(timeout)
        woken: queue.SimpleQueue[None] = queue.SimpleQueue()
        wake = partial(woken.put, None)
        try:
            while (result := self._poll_or_enrol(wake, deadline)) is None:
                with contextlib.suppress(queue.Empty):
                    woken.get(timeout=_seconds_until(deadline))
            return result
        finally:
            self._withdraw(wake)

    async def suspend(self, timeout: float | None = None) -> T:
        self._signal.process.refuse_if_left()
        self._signal.waits_this_turn += 1
        if self._signal.waits_this_turn >= WAITS_PER_TURN:
            self._signal.waits_this_turn = 0
            await asyncio.sleep(0)
        with self._signal.lock:
            if (result := self._poll()) is not None:
                return result
        deadline = _deadline_after(timeout)
        woken, loop = asyncio.Event(), asyncio.get_running_loop()
        wake = partial(loop.call_soon_threadsafe, woken.set)
        try:
            while (result := self._poll_or_enrol(wake, deadline)) is None:
                timer = loop.call_later(_seconds_until(deadline), woken.set)
                try:
                    await woken.wait()
                finally:
                    timer.cancel()
                woken.clear()
            return result
        finally:
            self._withdraw(wake)

    def _poll_or_enrol(self, wake: Callable[[], object], deadline: float) -> T | None:
        with self._signal.lock:
            if (result := self._poll()) is None:
                if now() >= deadline:
                    raise DeadlineExceededError("the wait timed out")
                self._signal.wakers.add(wake)
            return result

    def _withdraw(self, wake: Callable[[], object]) -> None:
        with self._signal.lock:
            self._signal.wakers.discard(wake)


def _deadline_after(timeout: float | None) -> float:
    return math.inf if timeout is None else now() + timeout


def _seconds_until(time: float) -> float:
    return min(max(time - now(), 0.0), _LONGEST_SLEEP)
