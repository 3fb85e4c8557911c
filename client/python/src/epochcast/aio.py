"""The asyncio interface. Each call does what its namesake in `epochcast` does.

The network work is on the library's threads, so a busy event loop delays neither retries nor keep-alives.
"""

import asyncio
import contextlib
import inspect
from collections.abc import Callable, Iterable
from functools import cached_property
from typing import Any, Generic, TypeVar, cast

from . import _arguments as check
from . import _members, _tables
from ._arguments import After, Headers, Order, Payload, Since, Start
from ._base import BaseCampaign, BaseClient, BasePending, BaseStream, BaseSubscription
from ._lease import Lease as _BlockingLease
from ._lines import Lines
from ._query import Query, asking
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

__all__ = ["Campaign", "Client", "EpochWatch", "Lease", "Pending", "Subscription"]

T = TypeVar("T")
StreamT = TypeVar("StreamT", bound=BaseStream)


class Lease(_BlockingLease):
    async def fence(self) -> str:  # type: ignore[override]
        return await _answer(self._raise_fence(self))


class Pending(BasePending):
    __slots__ = ()

    async def result(self, timeout: float | None = None) -> Receipt:
        return await self._publisher.receipt(self._message).suspend(timeout)


class _Stream(BaseStream, Generic[T]):
    _session: Any

    async def next(self, timeout: float | None = None) -> T | None:
        """Cancelling it loses nothing."""
        item: T | None = await self._session.next.suspend(timeout) or None
        return item

    def __aiter__(self: StreamT) -> StreamT:
        return self

    async def __anext__(self) -> T:
        if (item := await self.next()) is None:
            raise StopAsyncIteration
        return item

    async def __aenter__(self: StreamT) -> StreamT:
        return self

    async def __aexit__(self, *exception: object) -> None:
        self.cancel()


class Subscription(BaseSubscription, _Stream[Message]):
    _session: Subscriber

    async def save(self) -> None:
        for saved in self._saving():
            await saved.suspend()

    async def close(self) -> None:
        for saved in self._closing():
            await saved.suspend()

    async def __aexit__(self, *exception: object) -> None:
        with contextlib.suppress(*[Error] if exception[0] else []):  # The exception in flight says more.
            await self.close()


class EpochWatch(_Stream[Epoch]):
    _session: Watcher


class Campaign(BaseCampaign):
    async def wait_until_elected(self, timeout: float | None = None) -> Lease:
        return cast(Lease, await self._candidate.elected.suspend(timeout))

    @property
    def lease(self) -> Lease | None:
        return cast(Lease | None, super().lease)

    async def resign(self) -> None:
        if not self._candidate.inherited():
            self._candidate.cancel()
            await self._candidate.ended().suspend()

    async def __aenter__(self) -> "Campaign":
        return self

    async def __aexit__(self, *exception: object) -> None:
        await self.resign()


class Client(BaseClient):
    _lease_type = Lease

    async def broadcast(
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
        """If it is cancelled, the message may still be delivered."""
        pending = await self.submit(
            payload, topic=topic, key=key, after=after, ordered=ordered, fence=fence, headers=headers
        )
        return await pending.result()

    async def submit(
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
        """The tasks of one event loop are served in the order of their calls."""
        message = self._outgoing(payload, topic, key, after, ordered, fence, headers)
        if not self._lines.admit_at_once(message):
            await self._lines.admit_in_turn(message)
        return Pending(self._publisher, message)

    @cached_property
    def _lines(self) -> Lines:
        return Lines(self._publisher)

    async def flush(self) -> None:
        await self._publisher.flushed().suspend()

    async def subscribe(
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
        subscription = Subscription(self._subscribe(from_, topics, follow, timeout, order, since, name, fence))
        await subscription._session.started().suspend()
        return subscription

    async def get_epoch(self, election: str = "", *, eventual: bool = False, timeout: float | None = None) -> Epoch:
        return await _answer(self._get_epoch(election, eventual, timeout))

    async def elections(self) -> list[LiveElection]:
        """The named elections that are in use, in the order of their names."""
        elections: list[LiveElection] = []
        while True:
            page, more = await _answer(self._elections_after(elections))
            elections += page
            if not more:
                return elections

    def watch_epochs(self, election: str = "", *, eventual: bool = False, timeout: float | None = None) -> EpochWatch:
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
        """`on_lost` runs on the caller's event loop, and may be a coroutine function."""
        check.callback("on_lost", on_lost)
        return Campaign(self._campaign(election, value, ttl, timeout, on_lost and _on_this_loop(on_lost)))

    async def status(self) -> NodeStatus:
        return await _answer(self._status())

    async def clients(self) -> dict[str, list[ConnectedClient] | Error]:
        return await _outcomes(self._clients())

    async def members(self) -> MemberList:
        return await _answer(self._ask(_members.list_members))

    async def add_member(
        self,
        name: str,
        address: str,
        *,
        timeout: float | None = None,
        on_progress: Callable[[MemberChange], object] | None = None,
    ) -> MemberChange:
        """`on_progress` may be a coroutine function."""
        return await self._see_through(_members.addition(name, address), timeout, on_progress)

    async def remove_member(
        self, name: str, *, timeout: float | None = None, on_progress: Callable[[MemberChange], object] | None = None
    ) -> MemberChange:
        return await self._see_through(_members.removal(name), timeout, on_progress)

    async def _see_through(
        self, goal: _members.Goal, timeout: float | None, on_progress: Callable[[MemberChange], object] | None
    ) -> MemberChange:
        check.callback("on_progress", on_progress)
        change = self._change_members(goal, await self.members(), timeout)
        with asking(change):
            while isinstance(report := await change.next.suspend(), MemberChange):
                if on_progress and inspect.isawaitable(result := on_progress(report)):
                    await result
        return change.answer()

    async def fences(self) -> list[FenceStatus]:
        return await _answer(self._ask(_tables.list_fences))

    async def delete_fence(self, election: str) -> bool:
        return await _answer(self._ask(_tables.delete_fence, election))

    async def cursors(self) -> list[NamedCursor]:
        return await _answer(self._ask(_tables.list_cursors))

    async def set_cursor(self, name: str, to: Start) -> None:
        await _answer(self._ask(_tables.set_cursor, name, to))

    async def delete_cursor(self, name: str) -> bool:
        return await _answer(self._ask(_tables.delete_cursor, name))

    async def trim(self, before: str, *, force: bool = False) -> dict[str, str | Error]:
        return await _outcomes(self._trim(before, force))

    async def close(self) -> None:
        if self._connections.inherited():
            return
        for ended in self._begin_closing():
            await ended.suspend()
        self._finish_closing()

    async def __aenter__(self) -> "Client":
        return self

    async def __aexit__(self, exception_type: object, *details: object) -> None:
        try:
            if exception_type is None and not self._connections.inherited():
                await self.flush()
                for saved in self._saves():
                    await saved.suspend()
        finally:
            await self.close()


async def _answer(query: Query[Any, T]) -> T:
    with asking(query):
        await query.ended().suspend()
    return query.answer()


async def _outcomes(queries: dict[str, Query[Any, T]]) -> dict[str, T | Error]:
    with asking(*queries.values()):
        for query in queries.values():
            await query.ended().suspend()
    return {endpoint: query.outcome() for endpoint, query in queries.items()}


def _on_this_loop(callback: Callable[[Lease], object]) -> Callable[[Any], object]:
    loop = asyncio.get_running_loop()

    async def call(lease: Lease) -> None:
        if inspect.isawaitable(result := callback(lease)):
            await result

    return lambda lease: asyncio.run_coroutine_threadsafe(call(lease), loop).result()
