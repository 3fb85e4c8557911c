"""Tells a frozen node from a slow link.

A connection carries a small call each second, the probe. On a slow link the probe waits behind other bytes, so while it
is late, bytes that move count as its answer.
"""

from collections.abc import Callable
from typing import NamedTuple

TICK = 0.5
_TICKS_PER_PROBE = 2
_MOST_SILENT_TICKS = 4
# More than probes and idle streams move in a tick.
_BULK_BYTES = 4096


class Traffic(NamedTuple):
    """What the kernel has counted on a connection."""

    received: int = 0
    acknowledged: int = 0
    # Some bytes wait for room on the link.
    backlog: bool = False


class Pulse:
    """It counts ticks and not time, so a pause of this process is never blamed on the node."""

    def __init__(self, measure: Callable[[], Traffic]) -> None:
        # How long the link has spent on queues of bytes, which counts against no call's timeout.
        self.time_in_transit = 0.0
        self.dead = False
        self._measure = measure
        self._ticks_since_probe = 0
        self._silent_ticks = 0
        # Set from when a probe is late until one is prompt.
        self._traffic: Traffic | None = None

    def on_tick(self, probe_unanswered: bool) -> bool:
        """Returns whether to send a probe."""
        alive = not probe_unanswered
        self._ticks_since_probe += 1
        if self._ticks_since_probe == 1 and alive:
            self._traffic = None
        if self._traffic or probe_unanswered:
            after = self._measure()
            before, self._traffic = self._traffic or after, after
            # A frozen node's kernel acknowledges too, but either at once or, when it is full, not at all.
            sending = after.backlog and after.acknowledged >= before.acknowledged + _BULK_BYTES
            if sending or after.received >= before.received + _BULK_BYTES:
                self.time_in_transit += TICK
            alive |= sending or after.received > before.received
        self._silent_ticks = 0 if alive else self._silent_ticks + 1
        self.dead |= self._silent_ticks >= _MOST_SILENT_TICKS
        if probe_unanswered or self._ticks_since_probe < _TICKS_PER_PROBE:
            return False
        self._ticks_since_probe = 0
        return True
