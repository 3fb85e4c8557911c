"""Admits the messages of an event loop's tasks to the publisher's window, in the order of their calls."""

import asyncio
from collections import deque

from ._publisher import Outgoing, Publisher
from ._waiting import WAITS_PER_TURN
from .errors import Error

_Line = deque[tuple[Outgoing, "asyncio.Future[None]"]]


class Lines:
    """One task admits a whole line. Tasks that admitted their own would go on taking turns at every message."""

    def __init__(self, publisher: Publisher) -> None:
        self._publisher = publisher
        self._lines: dict[asyncio.AbstractEventLoop, tuple[_Line, asyncio.Task[None]]] = {}
        self._calls = 0

    def admit_at_once(self, message: Outgoing) -> bool:
        """Now and then it refuses despite room, so that a task that never has to wait lets the others run."""
        self._calls += 1
        if self._calls % WAITS_PER_TURN == 0 or (self._lines and asyncio.get_running_loop() in self._lines):
            return False
        return self._publisher.try_submit(message)

    async def admit_in_turn(self, message: Outgoing) -> None:
        loop = asyncio.get_running_loop()
        # A task that is cancelled before it starts cannot remove its line.
        if loop not in self._lines or self._lines[loop][1].done():
            line: _Line = deque()
            self._lines[loop] = (line, loop.create_task(self._serve(line)))
        admitted = loop.create_future()
        self._lines[loop][0].append((message, admitted))
        await admitted

    async def _serve(self, line: _Line) -> None:
        loop = asyncio.get_running_loop()
        try:
            await asyncio.sleep(0)  # An eager task would end before its line has begun.
            while line:
                if self._leaves(*line[0]):
                    line.popleft()
                else:
                    await self._publisher.room.suspend()
        finally:
            del self._lines[loop]
            for _, admitted in line:
                admitted.cancel()

    def _leaves(self, message: Outgoing, admitted: "asyncio.Future[None]") -> bool:
        if not admitted.cancelled():
            try:
                if self._publisher.try_submit(message):
                    admitted.set_result(None)
            except Error as error:
                admitted.set_exception(error)
        return admitted.done()
