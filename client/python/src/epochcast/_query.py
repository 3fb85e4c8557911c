"""A call with one answer."""

import contextlib
from collections.abc import Callable, Iterator
from typing import Any, Generic, TypeVar

from google.protobuf.message import Message

from . import errors
from ._connections import Connections
from ._failover import Failover
from ._session import Response, Session

T = TypeVar("T")


class Query(Session[Response], Generic[Response, T]):
    def __init__(
        self,
        connections: Connections,
        method: str,
        request: Message,
        response_type: type[Response],
        timeout: float,
        convert: Callable[[str, Response], T],
        only_on: str | None = None,
    ) -> None:
        """`convert` makes the answer from the endpoint and its response."""
        super().__init__(connections, method, response_type, timeout)
        if only_on:
            self._failover = Failover([only_on], only_on, timeout)
        self._request = request
        self._convert = convert
        self._answer: T | None = None

    def answer(self) -> T:
        """For once the session has ended."""
        self._raise_if_failed()
        assert self._answer is not None
        return self._answer

    def outcome(self) -> T | errors.Error:
        return self._error or self.answer()

    def _opening_request(self) -> Message:
        return self._request

    def _on_response(self, response: Response) -> None:
        self._answer = self._convert(self._failover.endpoint, response)
        self._end(None)


class ListQuery(Query[Response, list[T]]):
    """Its answer comes in pieces, all from one node."""

    def _opening_request(self) -> Message:
        self._answer = []
        return self._request

    def _on_response(self, response: Response) -> None:
        assert self._answer is not None
        self._answer += self._convert(self._failover.endpoint, response)

    def _on_ok(self) -> None:
        self._end(None)


@contextlib.contextmanager
def asking(*queries: Query[Any, Any]) -> Iterator[None]:
    """Ends the queries of a caller that is interrupted or cancelled."""
    try:
        yield
    except BaseException:
        for query in queries:
            query.cancel()
        raise


def answer(query: Query[Any, T]) -> T:
    with asking(query):
        query.ended().block()
    return query.answer()
