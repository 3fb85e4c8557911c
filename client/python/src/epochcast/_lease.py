"""One term as the holder of an election."""

import threading
from collections.abc import Callable
from typing import Any

from ._clock import now
from ._query import Query, answer

Raise = Callable[["Lease"], Query[Any, str]]


class Lease:
    """It is judged on this machine's clock, so a process that wakes from a pause knows at once.

    Once it is invalid it stays so. Any thread may use it.
    """

    def __init__(self, token: int, ttl: float, expires: float, lock: "threading.RLock", raise_fence: Raise) -> None:
        self.token = token
        """The fencing token. Each new holder's is higher."""
        self.ttl = ttl
        self._expires = expires
        # Keeps a renewal from overtaking a reader that has seen the lease expire.
        self._lock = lock
        self._raise_fence = raise_fence

    def valid(self) -> bool:
        return self.time_left() > 0

    def time_left(self) -> float:
        """The seconds for which it stays valid if it is never renewed again."""
        with self._lock:
            return max(self._expires - now(), 0.0)

    def fence(self) -> str:
        """Raises the election's fence, and returns it as text, for `broadcast`. With asyncio, await it.

        From then on no message under an earlier holder's fence gets through, and a subscription without `follow` reads
        all that did. It raises AbortedError if the lease is lost.
        """
        return answer(self._raise_fence(self))

    def __repr__(self) -> str:
        return f"Lease(token={self.token}, time_left={self.time_left():.3f})"

    def _renew(self, expires: float) -> bool:
        """Whether that made it longer."""
        with self._lock:
            if not now() < self._expires < expires:
                return False
            self._expires = expires
            return True

    def _invalidate(self) -> None:
        with self._lock:
            self._expires = 0.0
