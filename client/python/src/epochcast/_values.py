"""What the client's calls return."""

import enum
from dataclasses import dataclass, field


def _complete(stem: str, seq: int) -> str:
    return f"{stem}{seq}-{seq % 97}"


@dataclass(slots=True)
class Message:
    """A delivered message: entry `seq` of the log `origin`."""

    origin: int
    seq: int
    topic: str
    payload: bytes
    _cursor_stem: str = field(repr=False, compare=False)

    @property
    def cursor(self) -> str:
        """Resumes right after this message, on any node."""
        return _complete(self._cursor_stem, self.seq)


@dataclass(slots=True)
class Receipt:
    """Says that a majority has synced a message. With `duplicate`, the node already knew it."""

    origin: int
    seq: int
    duplicate: bool
    _stem: str = field(repr=False, compare=False)

    @property
    def text(self) -> str:
        """Names the message in `after`, for any client."""
        return _complete(self._stem, self.seq)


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
