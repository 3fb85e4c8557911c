"""Child processes, and what /proc says of them."""

import contextlib
import json
import os
import queue
import signal
import subprocess
import threading
import time
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import IO, Any

Word = str | int | float | Path


class TrialError(Exception):
    """A trial could not be measured, or a system gave a wrong result."""


def wait_until(condition: Callable[[], object], what: str, timeout: float = 60, pause: float = 0.02) -> None:
    deadline = time.monotonic() + timeout
    while not condition():
        if time.monotonic() > deadline:
            raise TrialError(f"waited {timeout:g} s for {what}")
        time.sleep(pause)


class Child:
    """A process that dies with this one. Each line that it prints is timed as it arrives."""

    def __init__(
        self,
        command: Sequence[Word],
        log: Path,
        environment: Mapping[str, str] | None = None,
        stdin: IO[bytes] | int = subprocess.PIPE,
        stdout: IO[bytes] | int = subprocess.PIPE,
    ) -> None:
        self._name = f"{Path(str(command[0])).name} {command[1]}"
        self._log = log
        # Settings in the caller's environment would make these other than the defaults.
        inherited = {name: value for name, value in os.environ.items() if not name.startswith(("EPOCHCAST_", "ETCD"))}
        self.started = time.monotonic()
        self.heard = self.started  # When the line last read arrived.
        with log.open("ab") as stderr:
            self._process = subprocess.Popen(
                ["setpriv", "--pdeathsig", "KILL", *map(str, command)],
                stdin=stdin,
                stdout=stdout,
                stderr=stderr,
                env={**inherited, **(environment or {})},
                bufsize=0,
            )
        self._lines: queue.Queue[tuple[float, bytes]] = queue.Queue()
        if self._process.stdout:
            threading.Thread(target=self._listen, args=[self._process.stdout], daemon=True).start()

    def _listen(self, output: IO[bytes]) -> None:
        with output:
            for line in output:
                self._lines.put((time.monotonic(), line))
        self._lines.put((time.monotonic(), b""))

    def line(self, timeout: float = 60) -> bytes:
        try:
            self.heard, line = self._lines.get(timeout=timeout)
        except queue.Empty:
            raise self.error(f"printed nothing for {timeout:g} s") from None
        if not line:
            raise self.error(f"ended with status {self._process.wait()}")
        return line

    def json(self, timeout: float = 60) -> dict[str, Any]:
        return dict(json.loads(self.line(timeout)))

    def lap(self) -> dict[str, Any]:
        """Asks a load generator for its figures since the last lap."""
        assert self._process.stdin
        with contextlib.suppress(BrokenPipeError):  # Reading says why it ended.
            self._process.stdin.write(b"\n")
        return self.json()

    def finish(self) -> dict[str, Any]:
        """Lets a load generator end, and returns its last figures."""
        self._close_input()
        return self.json(timeout=900)

    def succeed(self, timeout: float = 600) -> float:
        """Waits for a clean exit, and returns how many seconds the process ran."""
        # A timeout in `wait` would poll, and so round the time up.
        limit = threading.Timer(timeout, self._process.kill)
        limit.daemon = True
        limit.start()
        status = self._process.wait()
        seconds = time.monotonic() - self.started
        limit.cancel()
        if status != 0:
            raise self.error(f"ended with status {status} after {seconds:.1f} s")
        return seconds

    def strike(self, how: signal.Signals) -> float:
        """Sends a signal, and returns when."""
        now = time.monotonic()
        self._process.send_signal(how)
        return now

    def kill(self) -> None:
        self._process.kill()
        self._process.wait()
        self._close_input()

    def running(self) -> bool:
        return self._process.poll() is None

    def error(self, what: str) -> TrialError:
        return TrialError(f"{self._name} {what}\n{self._log.read_text(errors='replace')[-1500:]}".strip())

    def cpu_seconds(self) -> float:
        self._require_running()
        return time.clock_gettime(~self._process.pid << 3 | 2)  # The id that clock_getcpuclockid(3) gives.

    def rss_mib(self, *, peak: bool = False) -> float:
        self._require_running()
        status = Path(f"/proc/{self._process.pid}/status").read_text()
        return int(status.split("VmHWM:" if peak else "VmRSS:")[1].split()[0]) / 1024

    def _require_running(self) -> None:
        if not self.running():
            raise self.error(f"ended with status {self._process.returncode}")

    def _close_input(self) -> None:
        if self._process.stdin:
            self._process.stdin.close()
