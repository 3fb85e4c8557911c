"""The clients on stock stubs in examples/, each built by the commands of the manual."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

import epochcast
from cluster import payloads
from processes import PATIENCE, ROOT, eventually
from samples import read_samples

pytestmark = pytest.mark.timeout(600)  # Go compiles gRPC the first time.

SECTIONS = {"python": "Python without the library", "go": "Go"}


@pytest.fixture(scope="module", params=["python", pytest.param("go", marks=pytest.mark.languages)])
def program(request, tmp_path_factory):
    """The shell command that starts it, less the endpoints."""
    folder = tmp_path_factory.mktemp(request.param)
    for name in ("examples", "proto"):
        (folder / name).symlink_to(ROOT / name)
    commands = [
        each.text for each in read_samples("docs/other-languages.md") if each.heading == SECTIONS[request.param]
    ]
    start = next(number for number, command in enumerate(commands) if command.startswith("echo hello | "))
    path = f"{Path(sys.executable).parent}:{os.environ['PATH']}"
    build = "\n".join([f"export PATH={path} GOPROXY=off", *commands[:start], "pwd"])
    where = subprocess.run(["bash", "-ec", build], cwd=folder, check=True, stdout=subprocess.PIPE, text=True).stdout
    command = commands[start].removeprefix("echo hello | ").partition(" 127.0.0.1")[0]
    return f"cd {where.splitlines()[-1]} && exec env PATH={path} {command}"


@pytest.fixture
def stock(program, cluster, spawn):
    return spawn("bash", "-c", f"{program} {' '.join(cluster.endpoints)}")


@pytest.fixture
def other(cluster):
    with epochcast.Client(cluster.endpoints[::-1], timeout=PATIENCE) as client:
        yield client


def send(stock, other, line):
    stock.write(line + b"\n")
    eventually(lambda: line in payloads(other), f"{line} to be published")


def finish(stock):
    stock.close_input()
    lines = stock.rest().splitlines()
    assert stock.wait() == 0, stock.errors()
    return lines


def fence_token(client):
    (fence,) = client.fences()
    return fence.token


@pytest.mark.parametrize("fault", ["kill", "freeze", "stop"])
def test_it_rides_out_its_node_with_each_line_once(fault, stock, other, cluster):
    lines = [b"%d" % number for number in range(200)]
    stock.write(b"\n".join([*lines[:-1], b""]))
    eventually(lambda: payloads(other), "the first line")
    getattr(cluster.nodes["n1"], fault)()
    stock.write(lines[-1] + b"\n")
    assert finish(stock) == lines


def test_it_renews_its_lease_and_resigns(stock, other):
    send(stock, other, b"first")
    token = fence_token(other)
    with other.campaign("stock", ttl=10) as rival:
        # Longer than the lease, and than the silence at which it would leave a node.
        with pytest.raises(epochcast.DeadlineExceededError):
            rival.wait_until_elected(timeout=6)
        send(stock, other, b"second")
        assert fence_token(other) == token
        assert finish(stock) == [b"first", b"second"]
        assert rival.wait_until_elected().token > token


def test_it_waits_for_its_successor_after_a_pause(stock, other):
    send(stock, other, b"before")
    stock.freeze()
    with other.campaign("stock", ttl=10) as successor:
        lease = successor.wait_until_elected()
        stock.write(b"after\n")
        stock.wake()
        # No fence stops it yet, so only its own clock does.
        eventually(lambda: other.elections()[0].candidates == 2, "it to stand again")
        other.broadcast(b"successor", fence=lease.fence())
    assert finish(stock) == [b"before", b"successor", b"after"]


def test_it_campaigns_again_when_its_fence_is_refused(stock, other):
    send(stock, other, b"before")
    first = fence_token(other)
    other.delete_fence("stock")
    send(stock, other, b"after")
    assert fence_token(other) > first
    assert finish(stock) == [b"before", b"after"]
