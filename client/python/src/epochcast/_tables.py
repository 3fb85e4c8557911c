"""The calls about the cluster's fences and named cursors."""

from collections.abc import Callable
from typing import Any

from google.protobuf.message import Message

from . import _arguments as check
from . import errors
from ._connections import Connections
from ._proto import broadcast_pb2
from ._query import ListQuery, Query
from ._values import FenceStatus, NamedCursor


class RaiseFence(Query["broadcast_pb2.RaiseFenceResponse", str]):
    def __init__(
        self, connections: Connections, timeout: float, election: str, token: int, valid: Callable[[], bool]
    ) -> None:
        request = broadcast_pb2.RaiseFenceRequest(election=election, token=token)
        method, response = "BroadcastService/RaiseFence", broadcast_pb2.RaiseFenceResponse
        super().__init__(connections, method, request, response, timeout, lambda _, got: got.fence)
        self._valid = valid

    def _call_failed(self, error: errors.Error) -> None:
        # A node that denies a lease that still runs is behind, or cut off.
        doubtful = isinstance(error, errors.AbortedError) and self._valid()
        super()._call_failed(errors.UnavailableError(str(error)) if doubtful else error)


def list_fences(connections: Connections, timeout: float) -> Query[Any, list[FenceStatus]]:
    def convert(_: str, got: "broadcast_pb2.ListFencesResponse") -> list[FenceStatus]:
        return [FenceStatus(fence.election, fence.token, fence.index) for fence in got.fences]

    request, response = broadcast_pb2.ListFencesRequest(), broadcast_pb2.ListFencesResponse
    return ListQuery(connections, "BroadcastService/ListFences", request, response, timeout, convert)


def list_cursors(connections: Connections, timeout: float) -> Query[Any, list[NamedCursor]]:
    def convert(_: str, got: "broadcast_pb2.ListCursorsResponse") -> list[NamedCursor]:
        return [NamedCursor(c.name, c.cursor, c.index, c.lag, c.behind_micros / 1e6, c.margin) for c in got.cursors]

    request, response = broadcast_pb2.ListCursorsRequest(), broadcast_pb2.ListCursorsResponse
    return ListQuery(connections, "BroadcastService/ListCursors", request, response, timeout, convert)


def delete_fence(connections: Connections, timeout: float, election: str) -> Query[Any, bool]:
    request = broadcast_pb2.DeleteFenceRequest(election=check.name("election's name", election))
    return _change(connections, timeout, "DeleteFence", request, broadcast_pb2.DeleteFenceResponse)


def set_cursor(connections: Connections, timeout: float, name: str, to: check.Start) -> Query[Any, bool]:
    request = broadcast_pb2.SetCursorRequest(name=check.name("cursor's name", name), to=check.start(to))
    if not request.to:  # A node would take that for "start", and the name's readers would get everything again.
        raise errors.InvalidArgumentError("the cursor is empty")
    return _change(connections, timeout, "SetCursor", request, broadcast_pb2.SetCursorResponse)


def delete_cursor(connections: Connections, timeout: float, name: str) -> Query[Any, bool]:
    request = broadcast_pb2.DeleteCursorRequest(name=check.name("cursor's name", name))
    return _change(connections, timeout, "DeleteCursor", request, broadcast_pb2.DeleteCursorResponse)


def _change(
    connections: Connections, timeout: float, method: str, request: Message, response: type[Message]
) -> Query[Any, bool]:
    """Its answer is False only for a deletion that found nothing."""

    def convert(_: str, got: Message) -> bool:
        return not getattr(got, "missing", False)

    return Query(connections, f"BroadcastService/{method}", request, response, timeout, convert)
