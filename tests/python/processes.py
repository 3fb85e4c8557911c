"""Starts programs for a test, talks to them with deadlines, and ends them."""

import contextlib
import json
import os
import queue
import signal
import subprocess
import tempfile
import threading
import time
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
BIN = ROOT / "build/bin"
EPOCHCAST = Path(os.environ.get("TESTED_EPOCHCAST", BIN / "epochcast"))
# Far longer than anything takes, even on a busy machine.
PATIENCE = 60


def eventually(condition, what):
    """Returns the first true result of `condition`."""
    deadline = time.monotonic() + PATIENCE
    while not (result := condition()):
        assert time.monotonic() < deadline, f"gave up waiting for {what}"
        time.sleep(0.02)
    return result


def _state(pid):
    try:
        return Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[0]
    except (FileNotFoundError, ProcessLookupError):
        return "X"


def is_running(pid):
    return _state(pid) not in "XZ"


class Process:
    """A program in a process group of its own."""

    def __init__(self, *arguments, **options):
        self.arguments = [str(argument) for argument in arguments]
        self._errors = tempfile.TemporaryFile("a+b")  # noqa: SIM115
        options = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": self._errors} | options
        self._popen = subprocess.Popen(self.arguments, start_new_session=True, **options)
        self.pid = self._popen.pid
        self._lines = queue.SimpleQueue()
        self._reader = threading.Thread(target=self._read, daemon=True)
        self._reader.start()

    def _read(self):
        with self._popen.stdout as output:
            for line in output:
                self._lines.put(line)
        self._lines.put(b"")

    def write(self, data):
        self._popen.stdin.write(data)
        self._popen.stdin.flush()

    def close_input(self):
        self._popen.stdin.close()

    def _next(self, patience=PATIENCE):
        try:
            return self._lines.get(timeout=patience)
        except queue.Empty:
            raise AssertionError(f"{self.arguments} is silent: {self.errors()}") from None

    def line(self):
        line = self._next()
        assert line, f"{self.arguments} ended with {self.wait()}: {self.errors()}"
        return line.decode().removesuffix("\n")

    def line_starting(self, prefix):
        while not (line := self.line()).startswith(prefix):
            pass
        return line

    def json(self):
        return json.loads(self.line())

    def rest(self, patience=PATIENCE):
        """All remaining output, up to its end."""
        return b"".join(iter(lambda: self._next(patience), b""))

    def has_output(self):
        return not self._lines.empty()

    def errors(self):
        return os.pread(self._errors.fileno(), 1 << 20, 0).decode(errors="replace")

    def running(self):
        return self._popen.poll() is None

    def signal(self, number):
        self._popen.send_signal(number)

    def press_ctrl_c(self):
        os.killpg(self.pid, signal.SIGINT)

    def freeze(self):
        self.signal(signal.SIGSTOP)
        eventually(lambda: _state(self.pid) == "T", "the process to stop")

    def wake(self):
        self.signal(signal.SIGCONT)

    def wait(self):
        return self._popen.wait(PATIENCE)

    def stop(self):
        self.signal(signal.SIGTERM)
        assert self.wait() == 0, self.errors()

    def kill(self):
        self.signal(signal.SIGKILL)
        self.wait()

    def dispose(self):
        if self._popen.returncode is None:  # Otherwise the id may be another's by now.
            os.killpg(self.pid, signal.SIGKILL)
            self.wait()
        if self._popen.stdin:
            with contextlib.suppress(BrokenPipeError):
                self.close_input()
        # pytest shows this if the test has failed.
        print(f"--- {' '.join(self.arguments)[:200]}\n{self.errors()[-4000:]}")
        self._errors.close()
