"""Makes a fork safe, and tells a child from its parent at a cost that each message can bear."""

import functools
import os
import threading
import time
import weakref
from typing import Any

from grpc._cython import cygrpc  # type: ignore[attr-defined]

from .errors import FailedPreconditionError

_SETTLING_TIME = 0.02


class Process:
    # Set in a forked child, which has none of the library's threads, and shares its sockets with the parent.
    left = False

    def __init__(self) -> None:
        self.rpcs: weakref.WeakValueDictionary[int, Any] = weakref.WeakValueDictionary()
        self.connections: weakref.WeakValueDictionary[int, Any] = weakref.WeakValueDictionary()
        self.gate = threading.RLock()

    def wait_out_fork(self) -> None:
        """For the library's threads, before they enter gRPC. A child would wait for ever for a lock that they held."""
        with self.gate:
            pass

    def refuse_if_left(self) -> None:
        if self.left:
            raise FailedPreconditionError("the client was made before this process was forked; make a new one here")


current = Process()


@functools.cache
def hold_threads_at_forks() -> None:
    """For once there is a channel. gRPC has then added its own hook, which therefore runs after this one."""
    if hasattr(os, "register_at_fork"):
        os.register_at_fork(before=_before_fork, after_in_parent=_stay_in_parent)


def _before_fork() -> None:
    current.gate.acquire()
    if rpcs := _alive(current.rpcs):
        # A thread that has just passed the gate gets as far as its call's lock, which `done` then waits for.
        time.sleep(_SETTLING_TIME)
    for rpc in rpcs:
        rpc.done()
    for connection in _alive(current.connections):
        connection.wake_soon()


def _alive(table: "weakref.WeakValueDictionary[int, Any]") -> list[Any]:
    """Other threads may add to the table meanwhile."""
    return [each for reference in table.valuerefs() if (each := reference()) is not None]


def _stay_in_parent() -> None:
    current.gate.release()


def _enter_child() -> None:
    global current
    current.left = True
    current = Process()


def _enable_grpc_fork_support() -> None:
    """Without it, gRPC hangs or aborts in the child of a process that has a channel open.

    This can go once the lowest grpcio that the package allows has it on by default, in its core and in Python.
    """
    if "GRPC_ENABLE_FORK_SUPPORT" not in os.environ:
        # The core reads the variable when it is first used, but the Python side has read it on import.
        os.environ["GRPC_ENABLE_FORK_SUPPORT"] = "1"
        cygrpc._GRPC_ENABLE_FORK_SUPPORT = True


if hasattr(os, "register_at_fork"):
    _enable_grpc_fork_support()
    os.register_at_fork(after_in_child=_enter_child)
