"""An exception type for each gRPC status code."""

from typing import Any, ClassVar

import grpc


class Error(Exception):
    """The base of every error that the library raises."""

    code: ClassVar[grpc.StatusCode]


class CancelledError(Error):
    """The client was closed, or the campaign resigned. A broadcast in flight may still be delivered."""

    code = grpc.StatusCode.CANCELLED


class UnavailableError(Error):
    """No node worked within the timeout. A broadcast in flight may still be delivered."""

    code = grpc.StatusCode.UNAVAILABLE


class InvalidArgumentError(Error, ValueError):
    """An argument is malformed, or past a limit that the text names."""

    code = grpc.StatusCode.INVALID_ARGUMENT


class DeadlineExceededError(Error, TimeoutError):
    """A wait ran out. What it waited for goes on."""

    code = grpc.StatusCode.DEADLINE_EXCEEDED


class ResourceExhaustedError(Error):
    """A disk is nearly full, or a count limit is reached."""

    code = grpc.StatusCode.RESOURCE_EXHAUSTED


class OutOfRangeError(Error):
    """Messages past the cursor are no longer kept. `oldest_cursor` is the oldest that works."""

    code = grpc.StatusCode.OUT_OF_RANGE
    oldest_cursor = ""


class FailedPreconditionError(Error):
    """A cursor is another cluster's or in the way of `trim`, the members cannot change so, or the client was forked."""

    code = grpc.StatusCode.FAILED_PRECONDITION


class AlreadyExistsError(Error):
    """The node knows the key only with another topic, payload or headers, or a member has that name or address."""

    code = grpc.StatusCode.ALREADY_EXISTS


class AbortedError(Error):
    """Another has taken over: the lease or the fence is not current, or the named cursor was set or deleted."""

    code = grpc.StatusCode.ABORTED


class DataLossError(Error):
    """The cursor is beyond the backup that the cluster was restored from, or stored data is damaged."""

    code = grpc.StatusCode.DATA_LOSS


class PermissionDeniedError(Error):
    """The client's certificate lacks a right that the nodes give with `--access` or `--admin`."""

    code = grpc.StatusCode.PERMISSION_DENIED


class UnimplementedError(Error):
    """The endpoint is not an epochcast client port."""

    code = grpc.StatusCode.UNIMPLEMENTED


# A node sends none of the rest. They come from gRPC itself, or from a proxy.


class UnauthenticatedError(Error):
    code = grpc.StatusCode.UNAUTHENTICATED


class NotFoundError(Error):
    code = grpc.StatusCode.NOT_FOUND


class InternalError(Error):
    code = grpc.StatusCode.INTERNAL


class UnknownError(Error):
    code = grpc.StatusCode.UNKNOWN


_BY_CODE = {kind.code: kind for kind in Error.__subclasses__()}


def _from_rpc(failure: grpc.RpcError, endpoint: str) -> Error:
    if failure.code() == UnimplementedError.code:  # gRPC gives no cause.
        return UnimplementedError(f"the server does not know the call (is {endpoint} a node's client port?)")
    error = _BY_CODE[failure.code()](failure.details())
    if isinstance(error, OutOfRangeError):
        trailers: Any = failure.trailing_metadata()
        error.oldest_cursor = dict(trailers).get("epochcast-oldest-cursor", "")
    return error


def _from_code(code: int, message: str) -> Error:
    return next((kind for kind in _BY_CODE.values() if kind.code.value[0] == code), UnknownError)(message)
