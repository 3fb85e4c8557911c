"""Decides what a named subscription may save: the cursor before the first message that is not done."""

from bisect import bisect_right
from dataclasses import dataclass

from ._values import complete_stem


@dataclass(slots=True)
class _Run:
    """Consecutive messages that are done. It has the cursor of the last."""

    first: int
    end: int
    stem: str = ""
    seq: int = 0


class Progress:
    """Messages count from 0 as they arrive, and may be done in any order, and more than once."""

    def __init__(self) -> None:
        self._runs = [_Run(0, 0)]
        # A cursor after that many messages, and after what the stream has skipped.
        self._passed = self._reached = (-1, "")

    @property
    def holes(self) -> int:
        """How many stretches of messages that are not done lie before some that are."""
        return len(self._runs) - 1

    def cursor(self) -> str:
        """Empty until there is one."""
        done = self._runs[0]
        for count, cursor in (self._passed, self._reached):
            if count == done.end:
                return cursor
        return complete_stem(done.stem, done.seq) if done.end else ""

    def on_response(self, received: int, cursor: str) -> None:
        if self._passed[0] == self._runs[0].end:
            self._reached = self._passed
        self._passed = (received, cursor)

    def on_done(self, ordinal: int, stem: str, seq: int) -> None:
        runs = self._runs
        after = bisect_right(runs, ordinal, key=lambda run: run.first) if len(runs) > 1 else 1
        run = runs[after - 1]
        if ordinal < run.end:
            return
        if ordinal > run.end:
            runs.insert(after, run := _Run(ordinal, ordinal))
            after += 1
        run.end, run.stem, run.seq = ordinal + 1, stem, seq
        if after < len(runs) and (following := runs[after]).first == run.end:
            run.end, run.stem, run.seq = following.end, following.stem, following.seq
            del runs[after]
