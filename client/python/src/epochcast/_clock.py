"""`now()` reads, in seconds, a monotonic clock that goes on while the machine is suspended."""

import sys
import time
from collections.abc import Callable
from functools import partial

now: Callable[[], float]
if sys.platform == "linux":
    now = partial(time.clock_gettime, time.CLOCK_BOOTTIME)
elif sys.platform == "darwin":
    now = partial(time.clock_gettime, time.CLOCK_MONOTONIC)
else:
    now = time.monotonic
