"""What the client's calls return."""

import enum
from collections.abc import Iterator
from dataclasses import dataclass, field
from datetime import datetime, timedelta, timezone
from typing import Protocol

UNIX_EPOCH = datetime(1970, 1, 1, tzinfo=timezone.utc)


def complete_stem(stem: str, seq: int) -> str:
    return f"{stem}{seq}-{seq % 97}"


class _Reader(Protocol):
    def on_done(self, ordinal: int, stem: str, seq: int) -> None: ...


@dataclass(slots=True)
class Message:
    """A delivered message: entry `seq` of the log `origin`."""

    origin: int
    seq: int
    topic: str
    payload: bytes
    _cursor_stem: str = field(repr=False, compare=False)
    index: int = field(default=0, compare=False)
    """Its place in the order. 0 in a causal subscription, and for a message from before the order began."""
    _time_micros: int = field(default=0, repr=False, compare=False)
    _headers: dict[str, str] | None = field(default=None, repr=False, compare=False)
    _reader: _Reader | None = field(default=None, repr=False, compare=False)
    _ordinal: int = field(default=0, repr=False, compare=False)

    @property
    def cursor(self) -> str:
        """Resumes right after this message, on any node."""
        return complete_stem(self._cursor_stem, self.seq)

    @property
    def time(self) -> datetime:
        """In UTC, by the clock of the node that took the message."""
        return UNIX_EPOCH + timedelta(microseconds=self._time_micros)

    @property
    def headers(self) -> dict[str, str]:
        return self._headers or {}

    def done(self) -> None:
        """Lets a named subscription save past this message, once all before it are done too.

        It never waits, and any thread may call it. Without a name it does nothing.
        """
        if self._reader:
            self._reader.on_done(self._ordinal, self._cursor_stem, self.seq)


@dataclass(slots=True)
class Receipt:
    """Says that a majority has synced a message. With `duplicate`, the node already knew it."""

    origin: int
    seq: int
    duplicate: bool
    _stem: str = field(repr=False, compare=False)
    index: int = 0
    """Its place in the order, with `ordered`. It is 0 for a duplicate of a message that is no longer kept."""

    @property
    def text(self) -> str:
        """Names the message in `after`, for any client."""
        return complete_stem(self._stem, self.seq)


@dataclass(frozen=True)
class FenceStatus:
    """An election's fence. Only messages under this token get through."""

    election: str
    token: int
    index: int
    """Where in the order it was raised."""


@dataclass(frozen=True)
class NamedCursor:
    """A cursor that the cluster keeps."""

    name: str
    cursor: str
    index: int
    """It covers the order through this index."""
    lag: int
    """About how many messages follow it, whatever their topics. 0 once it has them all."""
    behind_seconds: float
    """The age of the first of those."""
    margin: int
    """About how many messages the answering node still keeps before it. Retention has passed it if that is negative."""


@dataclass(frozen=True)
class Epoch:
    """An epoch, or with `ts` 0 the lack of one."""

    ts: int = 0
    """The fencing token."""
    leader: str = ""
    """The member that leads, or through which the holder campaigns."""
    holder: str = ""
    """The holder's value in a named election, and otherwise the same as `leader`."""

    @property
    def has_leader(self) -> bool:
        return self.ts != 0


@dataclass(frozen=True)
class LiveElection:
    """A named election that is in use."""

    name: str
    epoch: Epoch
    ttl: float
    """0 with no holder."""
    candidates: int
    """On all nodes, the holder included."""


@dataclass(frozen=True)
class ConnectedClient:
    """One connection to a node's client port. A program may have several."""

    address: str
    """HOST:PORT of its end, or of the proxy that it came through."""
    certificate_names: tuple[str, ...]
    """The common name, and then the other DNS names. None without TLS, or until its first call."""
    calls: dict[str, int]
    """How many are open, by method, as in "Subscribe"."""
    connected_seconds: float


class MemberStanding(enum.Enum):
    """A newcomer and a member that is leaving count towards no majority."""

    NEWCOMER = 1
    VOTER = 2
    LEAVING = 3


@dataclass(frozen=True)
class Member:
    name: str
    address: str
    """Of its peer port. Empty in a cluster of one that has none."""
    standing: MemberStanding


@dataclass(frozen=True)
class MemberList:
    """Iterating over it gives the members, by name."""

    members: tuple[Member, ...]
    version: int
    """Rises with each step of a change."""
    changing: bool

    def __iter__(self) -> Iterator[Member]:
        return iter(self.members)

    def __len__(self) -> int:
        return len(self.members)


@dataclass(frozen=True)
class MemberChange:
    """How far an addition or a removal has come."""

    list: MemberList
    waiting_for: str
    """For a person, as in "n4 to answer at host4:7501: Connection refused". Empty once it is complete."""
    copied_bytes: int
    remaining_bytes: int
    unchanged: bool
    """Once it is complete: there was nothing to do."""


class MemberState(enum.Enum):
    UNHEARD = 0
    FOUNDING = 1
    LEARNER = 2
    VOTER = 3
    STALLED = 4
    FULL = 5


@dataclass(frozen=True)
class MemberStatus:
    name: str
    state: MemberState
    reaches: tuple[str, ...]
    """The other members that it reaches both ways."""
    leader: bool
    lag_bytes: int
    kept_bytes: int
    disk_free_bytes: int
    lag_unknown: bool = False
    """The answering node has not heard enough to tell, so `lag_bytes` may be too low."""
    address: str = ""
    """Of its peer port. Empty in a cluster of one that has none."""
    version: str = ""
    """The release that it runs. Empty until it has been heard."""
    round_trip: float | None = None
    """From the answering node and back, if that is another and reaches it."""
    standing: MemberStanding = MemberStanding.VOTER


@dataclass(frozen=True)
class NodeStatus:
    """How one node sees the cluster."""

    endpoint: str
    name: str
    version: str
    cluster_id: str
    ready: bool
    """The node can take a broadcast, votes, reaches a majority and has caught up."""
    reason: str
    """Why not, and what would help."""
    epoch_ts: int
    members: tuple[MemberStatus, ...]
    key_index_bytes: int = 0
    """About how much this node stores to recognise keys and publishers. It is not part of `kept_bytes`."""
    elections_wait: float = 0.0
    """After a restore, named elections elect nobody for this much longer."""
