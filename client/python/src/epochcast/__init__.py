"""Client for epochcast: leader epochs and durable broadcast. `epochcast.aio` has the same calls for asyncio.

>>> with epochcast.Client(["n1:7401", "n2:7401", "n3:7401"]) as client:
...     client.broadcast(b"hello")
...     for message in client.subscribe():
...         print(message.payload, message.cursor)
"""

from . import aio
from ._blocking import Campaign, Client, EpochWatch, Pending, Subscription
from ._lease import Lease
from ._tls import TlsFiles
from ._values import (
    ConnectedClient,
    Epoch,
    FenceStatus,
    LiveElection,
    Member,
    MemberChange,
    MemberList,
    MemberStanding,
    MemberState,
    MemberStatus,
    Message,
    NamedCursor,
    NodeStatus,
    Receipt,
)
from .errors import (
    AbortedError,
    AlreadyExistsError,
    CancelledError,
    DataLossError,
    DeadlineExceededError,
    Error,
    FailedPreconditionError,
    InternalError,
    InvalidArgumentError,
    NotFoundError,
    OutOfRangeError,
    PermissionDeniedError,
    ResourceExhaustedError,
    UnauthenticatedError,
    UnavailableError,
    UnimplementedError,
    UnknownError,
)

__all__ = [
    "AbortedError",
    "AlreadyExistsError",
    "Campaign",
    "CancelledError",
    "Client",
    "ConnectedClient",
    "DataLossError",
    "DeadlineExceededError",
    "Epoch",
    "EpochWatch",
    "Error",
    "FailedPreconditionError",
    "FenceStatus",
    "InternalError",
    "InvalidArgumentError",
    "Lease",
    "LiveElection",
    "Member",
    "MemberChange",
    "MemberList",
    "MemberStanding",
    "MemberState",
    "MemberStatus",
    "Message",
    "NamedCursor",
    "NodeStatus",
    "NotFoundError",
    "OutOfRangeError",
    "Pending",
    "PermissionDeniedError",
    "Receipt",
    "ResourceExhaustedError",
    "Subscription",
    "TlsFiles",
    "UnauthenticatedError",
    "UnavailableError",
    "UnimplementedError",
    "UnknownError",
    "aio",
]
