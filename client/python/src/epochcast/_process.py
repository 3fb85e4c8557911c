"""Tells a forked child from its parent, at a cost that each message can bear."""

import os

from .errors import FailedPreconditionError


class Process:
    # Set in a forked child, which has none of the library's threads, and shares its sockets with the parent.
    left = False

    def refuse_if_left(self) -> None:
        if self.left:
            raise FailedPreconditionError("the client was made before this process was forked; make a new one here")


current = Process()


def _enter_child() -> None:
    global current
    current.left = True
    current = Process()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_enter_child)
