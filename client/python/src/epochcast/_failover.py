"""Decides, for one session, which endpoint to try, when, and when to give up."""

import math

from . import errors
from ._clock import now

# Failures of a node, or of the way to it. Any other error is a refusal: the node's answer to the request itself.
NODE_FAILURES = (
    errors.UnavailableError,
    errors.CancelledError,
    errors.DeadlineExceededError,
    errors.InternalError,
    errors.UnknownError,
)
_LACKS = (errors.ResourceExhaustedError, errors.OutOfRangeError)
SILENCE = errors.DeadlineExceededError("no answer")

_PAUSE_STEP = 0.02
_LONGEST_PAUSE = 0.2
_PROVING_TIME = 2.0
_LEAST_PATIENCE = 1.0
_MOST_PATIENCE = 5.0
# One endpoint may stand for several nodes.
_LEAST_TRIES_BEFORE_A_GAP = 3


def depends_on_the_node(error: errors.Error) -> bool:
    """Another node may answer otherwise."""
    return isinstance(error, NODE_FAILURES + _LACKS)


class Failover:
    def __init__(self, endpoints: list[str], first: str, timeout: float) -> None:
        self.endpoint = first
        self._endpoints = endpoints
        self._timeout = timeout
        # One silent node must not use up the time of the others.
        share = min(max(timeout / 2, _LEAST_PATIENCE), _MOST_PATIENCE)
        self.patience = timeout if len(endpoints) == 1 else min(timeout, share)
        self.on_progress()

    def silent_at(self) -> float:
        """When to end the running attempt with SILENCE."""
        return min(self._deadline, self._waiting_since + self.patience) if self._proven_at is None else math.inf

    def on_attempt(self) -> None:
        self._waiting_since = now()

    def on_progress(self) -> None:
        """The node did some of the work, or there is new work after a rest. The timeout starts again."""
        self.retry_at = 0.0
        self._waiting_since = now()
        self._deadline: float = self._waiting_since + self._timeout
        # While it is set, no timeout runs. A failure from that time on starts a new one.
        self._proven_at: float | None = None
        self._failures = 0
        self._failures_since_lack = 0
        self._causes: dict[str, errors.Error] = {}

    def on_serving(self) -> None:
        """The node serves a stream that may rightly stay quiet."""
        self._proven_at = 0.0

    def on_answer(self) -> None:
        """Like `on_serving`, for an answer that a cut-off node gives too. It counts only if the stream then lasts."""
        if self._proven_at is None:
            self._proven_at = now() + _PROVING_TIME

    def postpone(self, delay: float) -> None:
        """Leaves out time during which a slow link kept the call waiting."""
        self._deadline += delay
        self._waiting_since += delay

    def on_failure(self, error: errors.Error) -> errors.Error | None:
        """Returns None to try again, and otherwise the refusal or the timeout."""
        if self._proven_at is not None and now() >= self._proven_at:
            self.on_progress()
        self._proven_at = None
        if self._is_final(error):
            self.on_progress()
            return error

        # The timeout cuts the last attempt short, which says less than the attempt before it did.
        if error is not SILENCE or self.endpoint not in self._causes:
            self._causes[self.endpoint] = error
        self.endpoint = self._endpoints[(self._endpoints.index(self.endpoint) + 1) % len(self._endpoints)]
        if now() >= self._deadline:
            return errors.UnavailableError(f"no working node for {self._timeout:g}s: {self.causes()}")

        self._failures += 1
        rounds, into_round = divmod(self._failures, len(self._endpoints))
        if into_round == 0:
            self.retry_at = min(self._deadline, now() + min(_PAUSE_STEP * rounds, _LONGEST_PAUSE))
        return None

    def causes(self) -> str:
        """Each endpoint's last failure since the last progress."""
        return "; ".join(f"{endpoint}: {cause}" for endpoint, cause in self._causes.items())

    def _is_final(self, error: errors.Error) -> bool:
        """Another node may have the room or the messages that one lacks, so each is tried first."""
        lacking = isinstance(error, _LACKS)
        if lacking or self._failures_since_lack:
            self._failures_since_lack += 1
        if lacking:
            least = _LEAST_TRIES_BEFORE_A_GAP if isinstance(error, errors.OutOfRangeError) else 1
            return self._failures_since_lack >= max(len(self._endpoints), least)
        return not isinstance(error, NODE_FAILURES)
