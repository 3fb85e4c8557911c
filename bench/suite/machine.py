"""What the figures were measured with: the hardware, the disk's own speed, and the versions."""

import os
import platform
import re
import statistics
import subprocess
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from .child import Word
from .cluster import EPOCHCAST
from .peers import ETCD, NATS_SERVER
from .plan import GIB, MIB, ROOT, Figures, Run


def _first_line(*command: Word) -> str:
    return subprocess.run(list(map(str, command)), capture_output=True, text=True, check=False).stdout.split("\n")[0]


def file_system(directory: Path) -> str:
    return _first_line("findmnt", "--noheadings", "--output", "FSTYPE", "--target", directory)


def _synced_appends(path: Path, block: bytes, count: int) -> list[float]:
    seconds = []
    with path.open("wb", buffering=0) as file:
        for _ in range(count):
            started = time.perf_counter()
            file.write(block)
            os.fdatasync(file.fileno())
            seconds.append(time.perf_counter() - started)
    return seconds


def _write_rate(directory: Path, writers: int) -> float:
    """MB a second in all, from writers that each sync every MiB."""
    block, count = os.urandom(MIB), 384 // writers
    paths = [directory / f"disk-{writer}" for writer in range(writers)]
    started = time.perf_counter()
    with ThreadPoolExecutor(writers) as pool:
        list(pool.map(lambda path: _synced_appends(path, block, count), paths))
    rate = writers * count * MIB / (time.perf_counter() - started) / 1e6
    for path in paths:
        path.unlink()
    return rate


def disk_alone(run: Run) -> Figures:
    return {"mb_per_second": _write_rate(run.directory, 1)}


def disk_shared(run: Run) -> Figures:
    """What the disk allows a cluster whose three copies all lie on it."""
    return {"mb_per_second": max(_write_rate(run.directory, 1), _write_rate(run.directory, 3)) / 3}


def describe(directory: Path, build: Path, baseline: Path | None, with_peers: bool) -> dict[str, str]:
    model = re.search(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text())
    memory = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")
    sync = statistics.median(_synced_appends(directory / "sync", os.urandom(256), 500))
    revision = _first_line("git", "-C", ROOT, "describe", "--always", "--dirty")
    facts = {
        "date": time.strftime("%Y-%m-%d %H:%M UTC", time.gmtime()),
        "processor": f"{len(os.sched_getaffinity(0))} cores of {model[1] if model else platform.machine()}",
        "load average at the start": f"{os.getloadavg()[0]:.1f}",
        "memory": f"{memory / GIB:.0f} GiB",
        "system": f"{platform.freedesktop_os_release()['PRETTY_NAME']}, Linux {platform.release()}",
        "file system": file_system(directory),
        "append and fdatasync of 256 B": f"{sync * 1e6:.0f} µs",
        "sequential writes, synced every MiB": f"{_write_rate(directory, 1):.0f} MB/s",
        "epochcast": f"{_first_line(build / EPOCHCAST, '--version')} ({revision})",
        "gRPC": _first_line("pkg-config", "--modversion", "grpc++"),
        "RocksDB": _first_line("pkg-config", "--modversion", "rocksdb"),
    }
    if baseline:
        facts["baseline"] = _first_line(baseline, "--version")
    if with_peers:
        facts["etcd"] = _first_line(ETCD, "--version").split()[-1]
        facts["nats-server"] = _first_line(NATS_SERVER, "--version").split()[-1]
        facts["libnats"] = _first_line("pkg-config", "--modversion", "libnats")
    return facts
