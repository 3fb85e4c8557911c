"""One campaign: its lease, its places on its group's streams, and what its caller waits for."""

import copy
import math
from collections.abc import Callable
from contextvars import ContextVar
from typing import TYPE_CHECKING

from . import errors
from ._clock import now
from ._lease import Lease
from ._proto import epoch_pb2
from ._waiting import Wait

if TYPE_CHECKING:
    from ._campaign_group import CampaignGroup
    from ._campaign_line import CampaignLine

# Set inside a loss callback, which must wait neither for itself nor for another that may be waiting for it.
reporting_loss = ContextVar("reporting_loss", default=False)


class Candidate:
    """Its group changes it, under the group's lock."""

    def __init__(
        self,
        group: "CampaignGroup",
        join: "epoch_pb2.CampaignRequest.Join",
        on_lost: Callable[[Lease], object] | None,
        new_lease: Callable[..., Lease],
    ) -> None:
        self._group = group
        self.join = join
        self.on_lost = on_lost
        self.new_lease = new_lease
        self.added_at = now()
        # It takes a new one after each term, so that late grants find nobody.
        self.seat = 0
        # The lines that it has joined, each with the token that its renewals are for, or 0.
        self.places: dict[CampaignLine, int] = {}
        self.term: Lease | None = None
        # The term's end when it last grew, and the first renewal that was sent since.
        self.grown_to = 0.0
        self.asked_at = math.inf
        self.ended_ts = 0
        self.moves = 0
        # The seat takes no more grants, and is resigned once no work is stopping.
        self.leaving = False
        # Meanwhile it stands nowhere, so work that is slow to stop neither overlaps a new term nor blocks others.
        self.stopping_work = False
        self.resigned_at = math.inf
        self.outcome: errors.Error | None = None
        self.finished = False
        self.changed = group.new_signal()
        self.elected = Wait(self.changed, self._poll_elected)

    def lease(self) -> Lease | None:
        lease = self.term
        return lease if lease and lease.valid() else None

    def inherited(self) -> bool:
        return self._group.inherited()

    def cancel(self) -> None:
        """Resigns."""
        self._group.resign(self, errors.CancelledError("the campaign was resigned"))

    def stop(self) -> None:
        """Resigns and waits, for callers, who may be in a signal handler or a forked child."""
        self._group.stop_one(self)

    def ended(self) -> Wait[bool]:
        inside = reporting_loss.get()
        return Wait(self.changed, lambda: (inside if self.stopping_work else self.finished) or None)

    def holds_by(self, line: "CampaignLine | None") -> bool:
        return line is not None and self.term is not None and self.places.get(line) == self.term.token

    def lengthen(self, expires: float) -> None:
        # A node that is cut off still answers, and its grants creep forward as the margin for drift shrinks.
        if self.term and self.term._renew(expires) and expires >= self.grown_to + self.term.ttl / 20:
            self.grown_to, self.asked_at = expires, math.inf

    def end_term(self) -> Lease | None:
        lease, self.term = self.term, None
        if lease:
            lease._invalidate()
            self.ended_ts = lease.token
        return lease

    def _poll_elected(self) -> Lease | None:
        if self.outcome:
            raise copy.copy(self.outcome)  # A shared one would gather every caller's traceback.
        return self.lease()
