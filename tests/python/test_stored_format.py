"""Reads tests/persistence/format_v2, which `python test_stored_format.py DIRECTORY` wrote with the real binary.

Never write it again: every later release must read it.
"""

import json
import shutil
import sys
import tempfile
from datetime import datetime
from pathlib import Path

import pytest

import epochcast
from cluster import Cluster, payloads, run_cli
from processes import PATIENCE, ROOT, Process

FIXTURE = ROOT / "tests/persistence/format_v2"
KEPT = [
    ("greetings", b"hello", {"trace": "a=b", "empty": ""}),
    ("", b"keyed", {}),
    ("", b"x" * 5000, {}),
    ("jobs", b"under the first fence", {}),
    ("jobs", b"under the second fence", {}),
    ("", b"", {}),
    ("", b"after a restart", {}),
]


def write_fixture(node, directory):
    """told.json has what the node's users were told."""
    node.listed = {"n1": ["n1"], "n2": ["n1", "n2"]}
    with epochcast.Client(node.start().endpoints) as client:

        def send(number, **options):
            topic, payload, headers = KEPT[number]
            return client.broadcast(payload, topic=topic, headers=headers, ordered=True, **options)

        def raise_fence():
            with client.campaign("jobs") as campaign:
                lease = campaign.wait_until_elected()
                return lease.token, lease.fence()

        client.broadcast(b"trimmed", ordered=True)
        client.broadcast(b"trimmed too", ordered=True)
        overtaken, floor = (message.cursor for message in client.subscribe(follow=False))
        send(0), send(1, key="k1"), send(2)
        _, stale = raise_fence()
        send(3, fence=stale)
        token, fence = raise_fence()
        with pytest.raises(epochcast.AbortedError):
            client.broadcast(b"refused", key="k2", fence=stale)
        send(4, fence=fence), send(5)
        node.launch("n2")
        client.add_member("n2", node.peer_address("n2"))
        client.remove_member("n2")
        node.kill("n2")
        node.run("trim", "--before", floor)
        node.run("subscribe", "--name", "billing", "--count", "2")
        node.nodes["n1"].stop()
        node.start()
        send(6)
        messages = [
            {"index": message.index, "time": message.time.isoformat(), "cursor": message.cursor}
            for message in client.subscribe(follow=False)
        ]
    node.run("backup", directory / "backup")
    node.nodes["n1"].stop()
    unneeded = shutil.ignore_patterns("lock", "LOCK", "LOG*", "OPTIONS*")
    shutil.copytree(node.data_dir("n1"), directory / "data", ignore=unneeded)
    told = {"messages": messages, "overtaken": overtaken, "token": token, "stale": stale, "fence": fence}
    (directory / "told.json").write_text(json.dumps(told, indent=2) + "\n")


@pytest.mark.parametrize("source", ["data", "backup"])
def test_a_store_and_a_backup_of_format_two_are_read_whole(new_cluster, source):
    told = json.loads((FIXTURE / "told.json").read_text())
    node = new_cluster(1)
    if source == "data":
        shutil.copytree(FIXTURE / "data", node.data_dir("n1"))
    else:
        run_cli("restore", FIXTURE / "backup", "--data-dir", node.data_dir("n1"))
    kept = [payload for _, payload, _ in KEPT]

    with epochcast.Client(node.start().endpoints, timeout=PATIENCE) as client:
        messages = list(client.subscribe(follow=False))
        assert [(message.topic, message.payload, message.headers) for message in messages] == KEPT
        assert payloads(client, order="causal") == kept
        for number, (message, then) in enumerate(zip(messages, told["messages"], strict=True)):
            assert (message.index, message.time) == (then["index"], datetime.fromisoformat(then["time"]))
            assert payloads(client, then["index"]) == kept[number:]
            assert payloads(client, then["cursor"]) == kept[number + 1 :]
        with pytest.raises(epochcast.OutOfRangeError):
            payloads(client, told["overtaken"])
        assert payloads(client, name="billing") == kept[2:]

        assert client.broadcast(b"keyed", key="k1").duplicate
        assert not client.broadcast(b"refused", key="k2").duplicate
        assert client.broadcast(b"new", ordered=True).index > messages[-1].index
        with pytest.raises(epochcast.AbortedError):
            client.broadcast(b"late", fence=told["stale"])
        assert [member.name for member in client.members()] == ["n1"]
        assert (client.members().version > 1) == (source == "data")
        (fence,) = client.fences()
        assert (fence.election, fence.token) == ("jobs", told["token"])
        if source == "data":
            client.broadcast(b"in time", fence=told["fence"])
            assert client.campaign("jobs").wait_until_elected(PATIENCE).token > told["token"]
        else:  # A restore shuts out every holder of the old cluster.
            with pytest.raises(epochcast.AbortedError):
                client.broadcast(b"too late", fence=told["fence"])


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        writer = Cluster(Process, Path(scratch), size=1)
        try:
            write_fixture(writer, Path(sys.argv[1]))
        finally:
            writer.kill()
