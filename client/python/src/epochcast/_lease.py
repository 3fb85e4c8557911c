"""One term as the holder of an election."""

import threading

from ._clock import now


class Lease:
    """It is judged on this machine's clock, so a process that wakes from a pause knows at once.

    Once it is invalid it stays so. Any thread may use it.
    """

    def __init__(self, token: int, ttl: float, expires: float, lock: "threading.RLock") -> None:
        self.token = token
        """The fencing token. Each new holder's is higher."""
        self.ttl = ttl
        self._expires = expires
        # Keeps a renewal from overtaking a reader that has seen the lease expire.
        self._lock = lock

    def valid(self) -> bool:
        return self.time_left() > 0

    def time_left(self) -> float:
        """The seconds for which it stays valid if it is never renewed again."""
        with self._lock:
            return max(self._expires - now(), 0.0)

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
