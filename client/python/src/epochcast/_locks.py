"""The library's locks. Python runs a signal handler on top of the code that it interrupts, which may hold one."""

import threading
import weakref
from collections.abc import Callable
from typing import Any

_locks: set["weakref.ref[Any]"] = set()


def new_lock() -> "threading.RLock":
    lock = threading.RLock()
    _locks.add(weakref.ref(lock, _locks.discard))
    return lock


def outside_locks(work: Callable[[], None]) -> None:
    """Does `work` now, unless that could deadlock or change what interrupted code is using. Then a thread does it."""
    if threading.current_thread() is threading.main_thread() and _holding_any():
        threading.Thread(target=work, name="epochcast stop", daemon=True).start()
    else:
        work()


def _holding_any() -> bool:
    # `_is_owned` is how threading.Condition asks.
    return any((lock := reference()) and lock._is_owned() for reference in _locks.copy())
