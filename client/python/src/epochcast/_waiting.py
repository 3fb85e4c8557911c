"""Waits that a thread or a coroutine can sit out. They are all that the two interfaces do differently."""

import asyncio
import contextlib
import math
import threading
from collections.abc import Callable
from typing import Generic, TypeVar

from ._clock import now
from .errors import DeadlineExceededError

T = TypeVar("T")

# A coroutine whose waits all succeed at once still lets the others run this often.
_WAITS_PER_TURN = 256


class Signal:
    """A condition variable for both threads and coroutines. The state that it stands for is guarded by `lock`."""

    def __init__(self, lock: "threading.RLock") -> None:
        self.lock = lock
        self.coroutines: dict[asyncio.Event, asyncio.AbstractEventLoop] = {}
        self.waits_this_turn = 0
        self._threads = threading.Condition(lock)

    def notify(self) -> None:
        self._threads.notify_all()
        while self.coroutines:
            event, loop = self.coroutines.popitem()
            with contextlib.suppress(RuntimeError):  # The loop has closed.
                loop.call_soon_threadsafe(event.set)

    def sleep(self, until: float = math.inf) -> None:
        """Releases the lock until `notify`, or until that time."""
        self._threads.wait(min(until - now(), threading.TIMEOUT_MAX))


class Wait(Generic[T]):
    """Waits for `poll`, which runs under the signal's lock, to return something other than None."""

    __slots__ = ("_poll", "_signal")

    def __init__(self, signal: Signal, poll: Callable[[], T | None]) -> None:
        self._signal = signal
        self._poll = poll

    def block(self, timeout: float | None = None) -> T:
        deadline = _deadline_after(timeout)
        with self._signal.lock:
            while (result := self._poll()) is None:
                _check_deadline(deadline, timeout)
                self._signal.sleep(deadline)
            return result

    async def suspend(self, timeout: float | None = None) -> T:
        deadline = _deadline_after(timeout)
        signal = self._signal
        signal.waits_this_turn += 1
        if signal.waits_this_turn >= _WAITS_PER_TURN:
            signal.waits_this_turn = 0
            await asyncio.sleep(0)
        while True:
            with signal.lock:
                if (result := self._poll()) is not None:
                    return result
                _check_deadline(deadline, timeout)
                woken, loop = asyncio.Event(), asyncio.get_running_loop()
                signal.coroutines[woken] = loop
            timer = None if deadline == math.inf else loop.call_later(deadline - now(), woken.set)
            try:
                await woken.wait()
            finally:
                if timer:
                    timer.cancel()
                with signal.lock:
                    signal.coroutines.pop(woken, None)


def _deadline_after(timeout: float | None) -> float:
    return math.inf if timeout is None else now() + timeout


def _check_deadline(deadline: float, timeout: float | None) -> None:
    if now() >= deadline:
        raise DeadlineExceededError(f"still waiting after {timeout:g} s")
