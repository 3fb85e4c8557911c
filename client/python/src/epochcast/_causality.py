"""What a client's next message must follow."""

from ._locks import new_lock


class CausalPast:
    """All that a client has handed to its caller or had acknowledged. Any thread may use it."""

    def __init__(self) -> None:
        self._lock = new_lock()
        self._highest: dict[int, int] = {}

    def add(self, origin: int, seq: int) -> None:
        with self._lock:
            if seq > self._highest.get(origin, 0):
                self._highest[origin] = seq

    def positions(self) -> list[tuple[int, int]]:
        """Each origin, with the highest seq in its log."""
        with self._lock:
            return list(self._highest.items())

    def forget(self) -> None:
        with self._lock:
            self._highest.clear()
