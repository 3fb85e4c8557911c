"""All of the client's interface that does not wait, and so is the same with and without asyncio."""

import math
import weakref
from collections.abc import Callable, Iterable
from functools import partial
from typing import Any, TypeVar

from . import _arguments as check
from ._campaign_group import CampaignGroup
from ._campaign_line import seconds
from ._candidate import Candidate, reporting_loss
from ._causality import CausalPast
from ._connections import Connections
from ._lease import Lease
from ._locks import new_lock
from ._members import Change, Goal, standing_of
from ._proto import admin_pb2, broadcast_pb2, epoch_pb2
from ._publisher import Extras, Outgoing, Publisher
from ._query import ListQuery, Query
from ._saver import Saver
from ._session import Session
from ._subscriber import Subscriber
from ._tables import RaiseFence
from ._tls import TlsFiles
from ._values import ConnectedClient, Epoch, LiveElection, MemberList, MemberState, MemberStatus, NodeStatus
from ._waiting import Wait
from ._watcher import Watcher, epoch_of
from .errors import CancelledError, InvalidArgumentError

S = TypeVar("S", bound=Session[Any])

_MAX_TTL = 60.0


class BaseClient:
    _lease_type = Lease

    def __init__(
        self,
        endpoints: str | Iterable[str] = "127.0.0.1:7401",
        *,
        timeout: float = 10.0,
        tls: TlsFiles | None = None,
        window_messages: int = 8192,
        window_bytes: int = 16 << 20,
    ) -> None:
        """Each endpoint is HOST:PORT, or HOST for port 7401. Connections are made when first needed.

        `timeout` is how many seconds a call goes on without a working node, before it raises UnavailableError.
        `submit` waits while `window_messages`, or `window_bytes` of payload, are unacknowledged.
        """
        self._timeout = check.positive("timeout", timeout)
        check.positive("window", window_messages)
        check.positive("window", window_bytes)
        if tls and not isinstance(tls, TlsFiles):
            raise check.wrong_type("tls", "TlsFiles", tls)
        self._connections = Connections(check.endpoints(endpoints, bool(tls)), tls)
        self._past = CausalPast()
        self._lock = new_lock()
        self._closed = False
        self._sessions: weakref.WeakSet[Session[Any]] = weakref.WeakSet()
        # Campaigns that give up after the same time share a stream.
        self._campaign_groups: weakref.WeakValueDictionary[float, CampaignGroup] = weakref.WeakValueDictionary()
        self._publisher = self._start(Publisher(self._connections, self._past, timeout, window_messages, window_bytes))
        # Its threads would otherwise keep the connection of a client that nobody closes.
        weakref.finalize(self, self._publisher.abandon).atexit = False

    def _start(self, session: S) -> S:
        self._connections.process.refuse_if_left()
        with self._lock:
            if self._closed:
                raise CancelledError("the client is closed")
            self._sessions.add(session)
            try:
                session.start()
            except RuntimeError:  # There is no thread, so nothing would end the session.
                self._sessions.remove(session)
                raise
        return session

    def _begin_closing(self) -> list[Wait[bool]]:
        with self._lock:
            self._closed = True
            sessions = list(self._sessions)
        for session in sessions:
            session.cancel(CancelledError("the client is closed"))
        return [session.ended() for session in sessions]

    def _saves(self) -> list[Wait[bool]]:
        """For the named subscriptions, except those whose failure has been raised."""
        with self._lock:
            sessions = list(self._sessions)
        return [session.saved() for session in sessions if isinstance(session, Saver) and not session.told]

    def _finish_closing(self) -> None:
        self._connections.close(join=not reporting_loss.get())

    def _ask(self, call: Callable[..., S], *arguments: object) -> S:
        return self._start(call(self._connections, self._timeout, *arguments))

    def _timeout_or(self, timeout: float | None, default: float) -> float:
        return default if timeout is None else check.positive("timeout", timeout)

    def _outgoing(
        self,
        payload: check.Payload,
        topic: str,
        key: str,
        after: check.After,
        ordered: bool,
        fence: str | None,
        headers: check.Headers | None,
    ) -> Outgoing:
        extras = None
        if ordered or fence is not None or headers:
            extras = Extras(
                bool(ordered), "" if fence is None else check.fence(fence), check.headers(headers) if headers else {}
            )
        message = Outgoing(
            check.payload(payload),
            check.text("topic", topic, check.MAX_NAME_BYTES) if topic not in ("", None) else "",
            check.text("key", key, check.MAX_NAME_BYTES) if key not in ("", None) else "",
            check.after(after) if after else [],
            extras,
        )
        if "*" in message.topic:
            raise InvalidArgumentError("a message's topic cannot contain *, which subscribers use to match a prefix")
        return message

    def _subscribe(
        self,
        from_: check.Start,
        topics: str | Iterable[str],
        follow: bool,
        timeout: float | None,
        order: check.Order,
        since: check.Since | None,
        name: str | None,
        fence: str | None,
    ) -> Subscriber:
        request = broadcast_pb2.SubscribeRequest(
            topics=check.texts("topic", topics), no_follow=not follow, compact_cursors=True, order=check.order(order)
        )
        if since is None:
            setattr(request, "from", check.start(from_))
        elif from_ == "start":
            request.since_micros = check.since_micros(since)
        else:
            raise InvalidArgumentError("`since` takes the place of `from_`, so give only one")
        if name is not None:
            request.name = check.name("cursor's name", name)
        elif fence is not None:
            raise InvalidArgumentError("a subscription's fence guards its saves, so it needs a name")
        timeout = self._timeout_or(timeout, math.inf if follow else self._timeout)
        subscriber = Subscriber(self._connections, self._past, request, timeout)
        if name:
            self._start(subscriber.attach_saver("" if fence is None else check.fence(fence), self._timeout))
        return self._start(subscriber)

    def _get_epoch(self, election: str, eventual: bool, timeout: float | None) -> Query[Any, Epoch]:
        request = epoch_pb2.GetEpochRequest(election=check.election(election), eventual=eventual)
        timeout = self._timeout_or(timeout, self._timeout)
        method, response = "EpochService/GetEpoch", epoch_pb2.GetEpochResponse
        return self._start(
            Query(self._connections, method, request, response, timeout, lambda _, got: epoch_of(got.start_epoch))
        )

    def _elections_after(self, earlier: list[LiveElection]) -> Query[Any, tuple[list[LiveElection], bool]]:
        """The next page, and whether there is another."""
        request = epoch_pb2.ListElectionsRequest(after=earlier[-1].name if earlier else "")
        method, response = "EpochService/ListElections", epoch_pb2.ListElectionsResponse
        return self._start(Query(self._connections, method, request, response, self._timeout, _page_of))

    def _watch_epochs(self, election: str, eventual: bool, timeout: float | None) -> Watcher:
        request = epoch_pb2.WatchEpochsRequest(election=check.election(election), eventual=eventual)
        return self._start(Watcher(self._connections, request, self._timeout_or(timeout, math.inf)))

    def _campaign(
        self,
        election: str,
        value: str,
        ttl: float | None,
        timeout: float | None,
        on_lost: Callable[[Lease], object] | None,
    ) -> Candidate:
        check.name("election's name", election)
        join = epoch_pb2.CampaignRequest.Join(
            election=election, value=check.text("value", value, check.MAX_VALUE_BYTES)
        )
        if ttl is not None:
            if not 0 < check.number("ttl", ttl) <= _MAX_TTL:
                raise InvalidArgumentError(f"the ttl is {ttl}s; it must be from the node's lease to 60s")
            join.ttl.seconds, join.ttl.nanos = divmod(round(ttl * 1e9), 10**9)
        timeout = self._timeout_or(timeout, math.inf)
        self._connections.process.refuse_if_left()
        new_lease = partial(
            self._lease_type, raise_fence=lambda lease: self._ask(RaiseFence, election, lease.token, lease.valid)
        )
        if (group := self._campaign_groups.get(timeout)) and (campaign := group.add(join, on_lost, new_lease)):
            return campaign
        group = CampaignGroup(self._connections, timeout)
        campaign = group.add(join, on_lost, new_lease)
        assert campaign
        self._campaign_groups[timeout] = self._start(group)
        return campaign

    def _status(self) -> Query[Any, NodeStatus]:
        method, request, response = "AdminService/Status", admin_pb2.StatusRequest(), admin_pb2.StatusResponse
        return self._start(Query(self._connections, method, request, response, self._timeout, _status_of))

    def _clients(self) -> dict[str, Query[Any, list[ConnectedClient]]]:
        request, response = admin_pb2.ListClientsRequest(), admin_pb2.ListClientsResponse
        call = (self._connections, "AdminService/ListClients", request, response, self._timeout)
        return {
            endpoint: self._start(ListQuery(*call, _clients_of, only_on=endpoint))
            for endpoint in self._connections.endpoints
        }

    def _change_members(self, goal: Goal, before: MemberList, timeout: float | None) -> Change:
        return self._start(Change(self._connections, self._timeout_or(timeout, self._timeout), goal, before))

    def _trim(self, before: str, force: bool) -> dict[str, Query[Any, str]]:
        request = admin_pb2.TrimRequest(before=check.text("cursor", before), force=force)
        call = (self._connections, "AdminService/Trim", request, admin_pb2.TrimResponse, self._timeout)
        return {
            endpoint: self._start(Query(*call, lambda _, got: got.oldest_cursor, only_on=endpoint))
            for endpoint in self._connections.endpoints
        }


class BasePending:
    __slots__ = ("_message", "_publisher")

    def __init__(self, publisher: Publisher, message: Outgoing) -> None:
        self._publisher = publisher
        self._message = message

    def done(self) -> bool:
        """It is acknowledged, or has failed."""
        return self._message.outcome is not None


class BaseStream:
    def __init__(self, session: Session[Any]) -> None:
        self._session = session
        # A loop that is left by `break` would otherwise hold its stream until the client closes.
        weakref.finalize(self, session.abandon).atexit = False

    def cancel(self) -> None:
        """Ends the iteration, also from another thread or a signal handler."""
        self._session.stop()


class BaseSubscription(BaseStream):
    _session: Subscriber

    def _closing(self) -> list[Wait[bool]]:
        self.cancel()
        saver = self._session.saver
        if not saver or saver.told or saver.inherited():
            return []
        saver.cancel()
        return [saver.saved()]

    def _saving(self) -> list[Wait[bool]]:
        return [self._session.saver.saved()] if self._session.saver else []

    @property
    def cursor(self) -> str:
        """Resumes after all that has been handed out or filtered away. Empty until a node has fixed the start."""
        return self._session.cursor

    @property
    def caught_up(self) -> bool:
        """Everything acknowledged before the subscription began has been handed out."""
        return self._session.caught_up


class BaseCampaign:
    def __init__(self, candidate: Candidate) -> None:
        self._candidate = candidate

    @property
    def lease(self) -> Lease | None:
        """The lease, if one is valid now."""
        return self._candidate.lease()


def _page_of(_: str, page: "epoch_pb2.ListElectionsResponse") -> tuple[list[LiveElection], bool]:
    return [LiveElection(e.name, epoch_of(e.epoch), seconds(e.ttl), e.candidates) for e in page.elections], page.more


def _clients_of(_: str, piece: "admin_pb2.ListClientsResponse") -> list[ConnectedClient]:
    return [
        ConnectedClient(c.address, tuple(c.certificate_names), dict(c.calls), c.connected_micros / 1e6)
        for c in piece.clients
    ]


def _status_of(endpoint: str, node: "admin_pb2.StatusResponse") -> NodeStatus:
    members = tuple(
        MemberStatus(
            m.name,
            MemberState(m.state),
            tuple(m.reaches),
            m.leader,
            m.lag_bytes,
            m.kept_bytes,
            m.disk_free_bytes,
            m.lag_unknown,
            m.address,
            m.version,
            m.round_trip_micros / 1e6 if m.HasField("round_trip_micros") else None,
            standing_of(m.standing),
        )
        for m in node.members
    )
    return NodeStatus(
        endpoint,
        node.name,
        node.version,
        node.cluster_id,
        node.ready,
        node.reason,
        node.epoch_ts,
        members,
        node.key_index_bytes,
        node.elections_wait_micros / 1e6,
    )
