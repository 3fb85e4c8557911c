"""The campaigns that share a stream. It follows the same rules as Candidacies in the C++ library."""

import contextlib
import itertools
import math
import secrets
from collections.abc import Callable

from . import errors
from ._campaign_line import CampaignLine, seconds
from ._candidate import Candidate, reporting_loss
from ._clock import now
from ._connections import Connections
from ._failover import NODE_FAILURES, SILENCE
from ._lease import Lease
from ._locks import new_lock
from ._proto import epoch_pb2
from ._session import Session, log
from ._waiting import Signal, Wait

_RESIGNATION_WAIT = 0.5
# Slow links need longer for a move, so patience grows with each line that fails, up to this many times.
_MOST_PATIENCE = 4


class CampaignGroup(Session["epoch_pb2.CampaignsResponse"]):
    """When the stream fails, or a lease stops growing, they all go to the next node, and the holders ask it to continue
    their leases. The former stream stays open until that has worked. The group ends with its last campaign.
    """

    def __init__(self, connections: Connections, timeout: float) -> None:
        super().__init__(connections, "EpochService/Campaigns", epoch_pb2.CampaignsResponse, timeout)
        self._timeout = timeout
        self._claim = secrets.token_bytes(16)
        self._lease_lock = new_lock()
        self._campaigns: dict[Candidate, None] = {}
        self._seats: dict[int, Candidate] = {}
        self._new_seats = itertools.count(1)
        self._current: CampaignLine | None = None
        self._former: CampaignLine | None = None
        # Lines that were given up in silence since the last one that gave a grant.
        self._silent_lines = 0

    def add(
        self,
        join: "epoch_pb2.CampaignRequest.Join",
        on_lost: Callable[[Lease], object] | None,
        new_lease: Callable[..., Lease],
    ) -> Candidate | None:
        """None once the group is ending."""
        with self._lock:
            if self._ended or self._cancelled:
                return None
            join.claim = self._claim
            campaign = Candidate(self, join, on_lost, new_lease)
            self._campaigns[campaign] = None
            self._for_timer.notify()
            return campaign

    def new_signal(self) -> Signal:
        return Signal(self._lock, self._connections.process)

    def resign(self, campaign: Candidate, outcome: errors.Error) -> None:
        with self._lock:
            campaign.end_term()
            self._end_campaign(campaign, outcome)

    def stop_one(self, campaign: Candidate) -> None:
        def work() -> None:
            campaign.cancel()
            campaign.ended().block()

        self._connections.stop(work)

    def cancel(self, error: errors.Error | None = None) -> None:
        """Resigns them all."""
        with self._lock:
            self._cancelled = True
            for campaign in self._campaigns:
                self.resign(campaign, error or errors.CancelledError("the campaign was resigned"))

    def ended(self) -> Wait[bool]:
        inside = reporting_loss.get()
        return Wait(
            self._for_caller,
            lambda: (
                (inside if self._campaigns and all(c.stopping_work for c in self._campaigns) else self._ended) or None
            ),
        )

    # The group only keeps time. Its lines make the calls.
    def _wants_call(self) -> bool:
        return False

    def _opening_request(self) -> None:
        return None

    def _on_response(self, response: "epoch_pb2.CampaignsResponse") -> None:
        raise NotImplementedError

    def _on_line_response(self, line: CampaignLine, response: "epoch_pb2.CampaignsResponse") -> None:
        if line is self._current:
            self._failover.on_serving() if response.grants else self._failover.on_answer()
        for grant in response.grants:
            if campaign := self._seated(grant.id, line):
                campaign.places[line] = grant.grant.ts
                self._on_grant(campaign, line, grant)
        for refusal in response.refusals:
            # A holder whose move is refused goes on to the next node.
            if (campaign := self._seated(refusal.id, line)) and not campaign.term:
                self._end_campaign(campaign, errors._from_code(refusal.code, refusal.message))
        line.renew += [seat for seat in response.prompts if self._seated(seat, line)]
        for renewal in response.answer.renewals:
            expires = min(now(), response.answer.sent_at / 1e9) + seconds(renewal.valid_for)
            for campaign in map(self._seats.get, renewal.ids):
                if campaign and campaign.holds_by(line):
                    campaign.lengthen(expires)
        self._for_timer.notify()

    def _seated(self, seat: int, line: CampaignLine) -> Candidate | None:
        """None unless the seat still listens to that line. A term that has run out ends first."""
        campaign = self._seats.get(seat)
        if campaign and campaign.term and not campaign.term.valid():
            self._lose(campaign)
        return campaign if campaign and line in campaign.places and not campaign.leaving else None

    def _on_grant(self, campaign: Candidate, line: CampaignLine, grant: "epoch_pb2.CampaignsResponse.Grant") -> None:
        ts, self._silent_lines = grant.grant.ts, 0
        expires = min(now(), grant.grant.sent_at / 1e9) + seconds(grant.grant.valid_for)
        campaign.asked_at = math.inf
        if campaign.term and campaign.term.token != ts:
            self._lose(campaign)
        elif campaign.term:
            line.taken.append(campaign.seat)
            if line is self._current and self._former and campaign.places.pop(self._former, None) is not None:
                self._former.withdraw(campaign.seat)
            campaign.lengthen(expires)
        elif expires > now() and ts != campaign.ended_ts:
            campaign.term = campaign.new_lease(ts, seconds(grant.ttl), expires, self._lease_lock)
            campaign.grown_to = expires
            campaign.changed.notify()
        else:
            # The node would go on renewing a timestamp that the client may not use.
            campaign.ended_ts, campaign.leaving = ts, True

    def _on_line_failure(self, line: CampaignLine, error: errors.Error) -> None:
        self._leave(error, still_open=False) if line is self._current else self._close(line)
        self._for_timer.notify()

    def _lose(self, campaign: Candidate) -> None:
        if not (lease := campaign.end_term()):
            return
        campaign.leaving = True
        self._for_timer.notify()
        for line in campaign.places:
            line.withdraw(campaign.seat)
        if on_lost := campaign.on_lost:
            self._connections.spawn("loss callback", lambda: self._stop_work(campaign, on_lost, lease))
            campaign.stopping_work = True  # Only that thread clears it, so it must exist.
            campaign.changed.notify()

    def _stop_work(self, campaign: Candidate, on_lost: Callable[[Lease], object], lease: Lease) -> None:
        """Runs without the lock, on a thread of its own."""
        reporting_loss.set(True)
        try:
            on_lost(lease)
        except Exception:
            log.exception("on_lost failed")
        finally:
            with self._lock:
                campaign.stopping_work = False
                for signal in (campaign.changed, self._for_timer, self._for_caller):
                    signal.notify()

    def _end_campaign(self, campaign: Candidate, outcome: errors.Error) -> None:
        campaign.outcome, campaign.leaving = campaign.outcome or outcome, True
        campaign.changed.notify()
        self._for_timer.notify()
        self._lose(campaign)

    def _tick(self) -> float:
        moment = now()
        for campaign in [c for c in self._campaigns if c.term and moment >= c.term._expires]:
            self._lose(campaign)
        if self._current and moment >= self._deadlines()[0]:
            self._current.retire()
            self._leave(SILENCE, still_open=True)
        wake_at = math.inf
        if not self._current and any(not (c.outcome or c.stopping_work) for c in self._campaigns):
            if now() >= self._failover.retry_at:
                self._open()
            else:
                wake_at = self._failover.retry_at
        wake_at = min(wake_at, self._tend_campaigns())
        self._for_caller.notify()
        if not self._campaigns:
            self._end(None)
        return min(wake_at, self._send())

    def _deadlines(self) -> tuple[float, float]:
        """When to give up the current line, and when the next term runs out."""
        line, expiry = self._current, math.inf
        leave_at = math.inf if not line else line.silent_at() if line.answered else self._failover.silent_at()
        patience = min(max(self._silent_lines, 1), _MOST_PATIENCE) / (4 if line and line.answered else 8)
        for campaign in self._campaigns:
            if not (term := campaign.term):
                continue
            expiry = min(expiry, expires := term._expires)
            if line and campaign.places.get(line) == term.token:
                # A sound lease never has under 60% left, unless the links are slow or it was the client that paused.
                leave_at = min(leave_at, max(campaign.asked_at + term.ttl / 6, expires - term.ttl * 0.6))
            elif line:
                leave_at = min(leave_at, line.progress_at + term.ttl * patience)
        return leave_at, expiry

    def _leave(self, failure: errors.Error, still_open: bool) -> None:
        line = self._current
        assert line
        log.info("%s on %s: %r", self._method, line.endpoint, failure)
        self._silent_lines += still_open
        if still_open and any(campaign.holds_by(line) for campaign in self._campaigns):
            self._keep_as_former(line)
        else:
            self._close(line)
        # While a lease runs, no node's refusal is final, since the next node may still continue it.
        if not isinstance(failure, NODE_FAILURES) and any(campaign.term for campaign in self._campaigns):
            failure = errors.UnavailableError(str(failure))
        verdict = self._failover.on_failure(failure)
        if self._connections.preferred == line.endpoint:
            self._connections.preferred = self._failover.endpoint
        if verdict:
            self._failover.on_progress()
            for campaign in [c for c in self._campaigns if not c.term]:
                # One that began during the outage has not had its own timeout yet.
                if not isinstance(verdict, NODE_FAILURES) or now() >= campaign.added_at + self._timeout:
                    self._end_campaign(campaign, verdict)

    def _keep_as_former(self, line: CampaignLine) -> None:
        """The line may only be slow, so it goes on renewing its leases until they have moved."""
        self._close(self._former)
        self._former, self._current = line, None
        for campaign in self._campaigns:
            if not (campaign.term or campaign.leaving) and campaign.places.pop(line, None) is not None:
                line.resign(campaign.seat)

    def _close(self, line: CampaignLine | None) -> None:
        if not line:
            return
        self._current, self._former = (None if each is line else each for each in (self._current, self._former))
        line.cancel()
        for campaign in self._campaigns:
            campaign.places.pop(line, None)

    def _open(self) -> None:
        self._failover.on_attempt()
        self._current = CampaignLine(
            self._connections, self._failover.endpoint, self._lock, self._on_line_response, self._on_line_failure
        )
        self._current.start()

    def _tend_campaigns(self) -> float:
        wake_at, former_in_use, current, former = math.inf, False, self._current, self._former
        for campaign in list(self._campaigns):
            if campaign.leaving and not campaign.stopping_work:
                self._unseat(campaign)
            if not campaign.outcome:
                if current and current not in campaign.places and not campaign.leaving:
                    self._seat(campaign, current)
            elif self._awaits_resignation(campaign):
                wake_at, former_in_use = min(wake_at, campaign.resigned_at + _RESIGNATION_WAIT), True
            elif not campaign.stopping_work:
                self._finish(campaign)
            former_in_use = former_in_use or former in campaign.places
        if not former_in_use:
            self._close(former)
        return wake_at

    def _unseat(self, campaign: Candidate) -> None:
        for line in campaign.places:
            line.resign(campaign.seat)
        campaign.places, campaign.leaving = {}, False
        if self._seats.pop(campaign.seat, None):
            campaign.resigned_at = now()

    def _seat(self, campaign: Candidate, line: CampaignLine) -> None:
        if campaign.seat not in self._seats:
            campaign.seat = next(self._new_seats)
            self._seats[campaign.seat] = campaign
        join = campaign.join
        if campaign.term:
            campaign.moves += 1
            join = epoch_pb2.CampaignRequest.Join()
            join.CopyFrom(campaign.join)
            join.move.ts, join.move.count = campaign.term.token, campaign.moves
            join.ttl.seconds, join.ttl.nanos = divmod(round(campaign.term.ttl * 1e9), 10**9)
        line.joins[campaign.seat], campaign.places[line] = join, 0

    def _awaits_resignation(self, campaign: Candidate) -> bool:
        # The former line may be frozen, so a current one that answers is enough.
        lines = [self._current] if self._current and self._current.answered else [self._current, self._former]
        unconfirmed = any(line and campaign.seat in line.resigning for line in lines)
        return unconfirmed and now() < campaign.resigned_at + _RESIGNATION_WAIT

    def _finish(self, campaign: Candidate) -> None:
        del self._campaigns[campaign]
        campaign.finished = True
        campaign.changed.notify()

    def _send(self) -> float:
        if self._current and self._current.flush():
            asked_at = now()
            for campaign in self._campaigns:
                campaign.asked_at = min(campaign.asked_at, asked_at)
        if self._former:
            self._former.flush()
        return min(
            *self._deadlines(), *(line.next_renewal() if line else math.inf for line in (self._current, self._former))
        )

    def _on_end(self) -> None:
        """Any campaigns that are left end with the group's own error."""
        self._close(self._current)
        self._close(self._former)
        campaigns = list(self._campaigns)
        for campaign in campaigns:
            campaign.outcome = campaign.outcome or self._error
            self._finish(campaign)
        for campaign in campaigns:
            with contextlib.suppress(RuntimeError):  # There may be no thread for its callback.
                self._lose(campaign)
