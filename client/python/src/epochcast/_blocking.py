"""The blocking interface."""

import contextlib
import inspect
from collections.abc import Callable, Iterable
from typing import Any, Generic, TypeVar

from . import _arguments as check
from . import _members, _tables
from ._arguments import After, Headers, Order, Payload, Since, Start
from ._base import BaseCampaign, BaseClient, BasePending, BaseStream, BaseSubscription
from ._lease import Lease
from ._query import Query, answer, asking
from ._subscriber import Subscriber
from ._values import (
    ConnectedClient,
    Epoch,
    FenceStatus,
    LiveElection,
    MemberChange,
    MemberList,
    Message,
    NamedCursor,
    NodeStatus,
    Receipt,
)
from ._watcher import Watcher
from .errors import Error

T = TypeVar("T")
StreamT = TypeVar("StreamT", bound=BaseStream)


class Pending(BasePending):
    """A broadcast on its way."""

    __slots__ = ()

    def result(self, timeout: float | None = None) -> Receipt:
        """Waits for the acknowledgement, or raises why there will be none."""
        return self._publisher.receipt(self._message).block(timeout)


class _Stream(BaseStream, Generic[T]):
    _session: Any

    def next(self, timeout: float | None = None) -> T | None:
        """The next item, or None at the end. It raises DeadlineExceededError if none comes in time."""
        item: T | None = self._session.next.block(timeout) or None
        return item

    def __iter__(self: StreamT) -> StreamT:
        return self

    def __next__(self) -> T:
        if (item := self.next()) is None:
            raise StopIteration
        return item

    def __enter__(self: StreamT) -> StreamT:
        return self

    def __exit__(self, *exception: object) -> None:
        self.cancel()


class Subscription(BaseSubscription, _Stream[Message]):
    """Hands out each message once, and moves to another node by itself. A gap raises OutOfRangeError."""

    _session: Subscriber

    def save(self) -> None:
        """Waits until the messages that are done are saved under the name."""
        for saved in self._saving():
            saved.block()

    def close(self) -> None:
        """Cancels it, and saves for the last time. The end of its `with` does so too."""
        self._session.stop_by(self._close)

    def _close(self) -> None:
        for saved in self._closing():
            saved.block()

    def __exit__(self, *exception: object) -> None:
        with contextlib.suppress(*[Error] if exception[0] else []):  # The exception in flight says more.
            self.close()


class EpochWatch(_Stream[Epoch]):
    """Hands out the current state and then every change. Timestamps never go down."""

    _session: Watcher


class Campaign(BaseCampaign):
    """A candidacy. It stands again after each loss, until it is resigned, its `with` ends, or the client closes."""

    def wait_until_elected(self, timeout: float | None = None) -> Lease:
        """Returns a valid lease. DeadlineExceededError leaves the campaign running, and other errors have ended it."""
        return self._candidate.elected.block(timeout)

    def resign(self) -> None:
        """Invalidates the lease and leaves the election. Stop the work first: a successor may start at once.

        It waits for an `on_lost` that is running, unless it is called from one.
        """
        self._candidate.stop()

    def __enter__(self) -> "Campaign":
        return self

    def __exit__(self, *exception: object) -> None:
        self.resign()


class Client(BaseClient):
    """A connection to a cluster. It tries the endpoints in order, and moves on when a node fails or falls silent.

    Any thread may use it, but not a forked child. A signal handler may call only `close`, `resign` and `cancel`.
    Times are in seconds.
    """

    def broadcast(
        self,
        payload: Payload,
        *,
        topic: str = "",
        key: str = "",
        after: After = (),
        ordered: bool = False,
        fence: str | None = None,
        headers: Headers | None = None,
    ) -> Receipt:
        """Returns once a majority has synced the message. Text is sent as UTF-8.

        However often the library retries, subscribers get it once, after all that this client has broadcast or read,
        and after the cursors or receipts in `after`. The same `key`, topic, headers and payload are one message,
        whoever sends them. After UnavailableError or CancelledError it may still be delivered.

        With `ordered` it also waits for the message's place, and so precedes all that anyone sends afterwards. With a
        `fence` from `Lease.fence`, it raises AbortedError once a successor has raised that, and reaches no subscriber.
        """
        return self.submit(
            payload, topic=topic, key=key, after=after, ordered=ordered, fence=fence, headers=headers
        ).result()

    def submit(
        self,
        payload: Payload,
        *,
        topic: str = "",
        key: str = "",
        after: After = (),
        ordered: bool = False,
        fence: str | None = None,
        headers: Headers | None = None,
    ) -> Pending:
        """`broadcast`, pipelined. It waits only while the window is full."""
        message = self._outgoing(payload, topic, key, after, ordered, fence, headers)
        while not self._publisher.try_submit(message):
            self._publisher.room.block()
        return Pending(self._publisher, message)

    def flush(self) -> None:
        """Waits for all earlier broadcasts, and raises the first failure that has not been raised yet."""
        self._publisher.flushed().block()

    def subscribe(
        self,
        from_: Start = "start",
        *,
        topics: str | Iterable[str] = (),
        follow: bool = True,
        timeout: float | None = None,
        order: Order = "total",
        since: Since | None = None,
        name: str | None = None,
        fence: str | None = None,
    ) -> Subscription:
        """Reads from "start", which is the oldest kept message, from "now", from an index or from a cursor.

        From "now" it returns once the starting point is fixed, so no later broadcast is missed. A topic that ends in
        `*` is a prefix. Without `follow` it ends past everything acknowledged before the call. With it, it goes on for
        ever without a working node, unless there is a `timeout`.

        The "total" `order` is the same for every subscriber, and the "causal" one needs no leader. `since` is a time,
        or how long ago, and takes the place of `from_`. With a `name` it starts where the cluster last saved that, if
        it has, and saves the messages that are `done`. With a `fence` too, a successor's fence stops the saves, and
        the loop raises AbortedError.
        """
        subscription = Subscription(self._subscribe(from_, topics, follow, timeout, order, since, name, fence))
        subscription._session.started().block()
        return subscription

    def get_epoch(self, election: str = "", *, eventual: bool = False, timeout: float | None = None) -> Epoch:
        """The epoch as one working node knows it now, which may be that there is no leader.

        The default is the cluster's own election. Its `eventual` sequence has no lease: each side of a partition has a
        leader of its own.
        """
        return answer(self._get_epoch(election, eventual, timeout))

    def elections(self) -> list[LiveElection]:
        """The named elections that are in use, in the order of their names."""
        elections: list[LiveElection] = []
        while True:
            page, more = answer(self._elections_after(elections))
            elections += page
            if not more:
                return elections

    def watch_epochs(self, election: str = "", *, eventual: bool = False, timeout: float | None = None) -> EpochWatch:
        """Follows what `get_epoch` returns. It goes on for ever without a working node, unless there is a `timeout`."""
        return EpochWatch(self._watch_epochs(election, eventual, timeout))

    def campaign(
        self,
        election: str,
        *,
        value: str = "",
        ttl: float | None = None,
        timeout: float | None = None,
        on_lost: Callable[[Lease], object] | None = None,
    ) -> Campaign:
        """Stands in the election. Watchers see `value` as the holder. The `ttl` defaults to the node's lease.

        `on_lost` runs on a thread of its own, once for each lease that ends other than by resigning, when that is
        already invalid. It should return once the work has stopped: only then does the campaign hand over early, or
        stand again.
        """
        check.callback("on_lost", on_lost)
        if inspect.iscoroutinefunction(on_lost):
            raise TypeError("nothing would await on_lost: pass a plain function, or use epochcast.aio")
        return Campaign(self._campaign(election, value, ttl, timeout, on_lost))

    def status(self) -> NodeStatus:
        """The view of the first node that answers, ready or not."""
        return answer(self._status())

    def clients(self) -> dict[str, list[ConnectedClient] | Error]:
        """Who is connected to each endpoint, or its error."""
        return _outcomes(self._clients())

    def members(self) -> MemberList:
        """As the first node that answers knows them."""
        return answer(self._ask(_members.list_members))

    def add_member(
        self,
        name: str,
        address: str,
        *,
        timeout: float | None = None,
        on_progress: Callable[[MemberChange], object] | None = None,
    ) -> MemberChange:
        """Returns once the newcomer, whose peer port is at `address`, votes. Calling it again is harmless.

        After `timeout` without progress, which defaults to the client's, DeadlineExceededError says what it was waiting
        for. `on_progress` runs on the caller's thread, at least once a second.
        """
        return self._see_through(_members.addition(name, address), timeout, on_progress)

    def remove_member(
        self, name: str, *, timeout: float | None = None, on_progress: Callable[[MemberChange], object] | None = None
    ) -> MemberChange:
        """Like `add_member`, which it also cancels. A name that was removed before is `unchanged`."""
        return self._see_through(_members.removal(name), timeout, on_progress)

    def _see_through(
        self, goal: _members.Goal, timeout: float | None, on_progress: Callable[[MemberChange], object] | None
    ) -> MemberChange:
        check.callback("on_progress", on_progress)
        change = self._change_members(goal, self.members(), timeout)
        with asking(change):
            while isinstance(report := change.next.block(), MemberChange):
                if on_progress:
                    on_progress(report)
        return change.answer()

    def fences(self) -> list[FenceStatus]:
        return answer(self._ask(_tables.list_fences))

    def delete_fence(self, election: str) -> bool:
        """Messages under the fence are refused from then on. Returns whether there was one.

        That is also False if a node deleted it and then failed before it could say so.
        """
        return answer(self._ask(_tables.delete_fence, election))

    def cursors(self) -> list[NamedCursor]:
        return answer(self._ask(_tables.list_cursors))

    def set_cursor(self, name: str, to: Start) -> None:
        """Creates or moves a named cursor. Those who read under the name get AbortedError at their next save."""
        answer(self._ask(_tables.set_cursor, name, to))

    def delete_cursor(self, name: str) -> bool:
        """Its readers get AbortedError at their next save. Returns whether there was one, as `delete_fence` does."""
        return answer(self._ask(_tables.delete_cursor, name))

    def trim(self, before: str, *, force: bool = False) -> dict[str, str | Error]:
        """Drops what the cursor covers. Returns each endpoint's oldest cursor, or its error.

        Without `force`, a node refuses to pass a named cursor.
        """
        return _outcomes(self._trim(before, force))

    def close(self) -> None:
        """Saves named cursors, resigns campaigns, and ends other calls with CancelledError. It does not flush."""
        self._connections.stop(self._close)

    def _close(self) -> None:
        for ended in self._begin_closing():
            ended.block()
        self._finish_closing()

    def __enter__(self) -> "Client":
        return self

    def __exit__(self, exception_type: object, *details: object) -> None:
        """Flushes unless there is an exception, and closes."""
        try:
            if exception_type is None and not self._connections.inherited():
                self.flush()
                for saved in self._saves():
                    saved.block()
        finally:
            self.close()


def _outcomes(queries: dict[str, Query[Any, T]]) -> dict[str, T | Error]:
    with asking(*queries.values()):
        for query in queries.values():
            query.ended().block()
    return {endpoint: query.outcome() for endpoint, query in queries.items()}
