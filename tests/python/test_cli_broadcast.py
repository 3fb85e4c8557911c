"""`broadcast`, `subscribe`, `epochs` and `status`, as users run them."""

import base64
import codecs
import os
import re
import select
import socket
from pathlib import Path

import pytest

from cluster import run_cli
from processes import EPOCHCAST, eventually

LICENCES = [Path("/usr/share/common-licenses", name) for name in ("GPL-3", "Apache-2.0", "MPL-2.0")]


def raw(cluster, *flags):
    return cluster.run("subscribe", "--no-follow", "--raw", *flags).stdout


@pytest.mark.skipif(not all(path.exists() for path in LICENCES), reason="needs Debian's licence texts")
def test_three_files_through_three_nodes_survive_crashes(cluster):
    def check(names):
        for name in names:
            messages = cluster.json("subscribe", "--no-follow", "--endpoints", cluster.endpoint(name))
            for path in LICENCES:
                lines = [line for line in path.read_text().split("\n") if line]
                assert [message["payload"] for message in messages if message["topic"] == path.name] == lines

    publishers = []
    for path, endpoint in zip(LICENCES, cluster.endpoints, strict=True):
        with path.open() as file:
            publishers += [
                cluster.spawn("broadcast", "--lines", "--topic", path.name, "--endpoints", endpoint, stdin=file)
            ]
    assert [publisher.wait() for publisher in publishers] == [0, 0, 0]
    check(cluster.names)

    leader = cluster.json("epochs")[0]["leader"]
    cluster.kill(leader)
    check(set(cluster.names) - {leader})

    cluster.kill()
    cluster.start()
    check(cluster.names)


def test_the_leaders_death_brings_a_higher_epoch_and_broadcast_goes_on(cluster):
    first = cluster.json("epochs")[0]
    survivor = cluster.endpoint(next(name for name in cluster.names if name != first["leader"]))
    watch = cluster.spawn("epochs", "--watch", "--json", "--endpoints", survivor)
    publisher = cluster.spawn("broadcast", "--lines", "--json", "--endpoints", survivor)
    eventually(lambda: watch.json() == first, "the watch to show the epoch")
    publisher.write(b"before\n")
    publisher.json()

    cluster.kill(first["leader"])

    publisher.write(b"after\n")
    assert not publisher.json()["duplicate"]
    while (second := watch.json())["event"] != "start_epoch":
        pass
    assert second["ts"] > first["ts"]
    assert second["leader"] != first["leader"]
    assert raw(cluster) == b"before\nafter\n"


def test_without_a_majority_nothing_is_acknowledged_or_delivered(cluster):
    alone = ["--endpoints", cluster.endpoint("n1"), "--timeout", "2s"]
    cluster.kill("n2", "n3")
    # The node still takes this one. It needs two leases, as long as the timeout, to find that it has no majority.
    assert cluster.run("broadcast", "early", *alone, status=1).stdout == b""
    eventually(lambda: not cluster.is_ready("n1"), "n1 to miss its majority")
    calls = [["broadcast", "hello"], ["subscribe", "--no-follow"]]
    for process in [cluster.spawn(*call, *alone) for call in calls]:
        assert (process.wait(), process.rest()) == (1, b"")
        assert "majority" in process.errors()
    assert cluster.json("epochs", *alone[:2], "--timeout", "300ms", status=1) == [{"event": "no_leader"}]
    cluster.run("status", *alone, status=1)


def test_a_failed_pipeline_says_how_far_it_got(cluster):
    publisher = cluster.spawn("broadcast", "--lines", "--json", "--timeout", "2s")
    publisher.write(b"one\n\nthree\n")
    assert publisher.json()["seq"] < publisher.json()["seq"]
    cluster.kill()
    publisher.write(b"four\n")
    assert publisher.wait() == 1
    assert "line 3" in publisher.errors()


@pytest.mark.parametrize(
    "arguments",
    [
        [],
        ["shout"],
        ["broadcast"],
        ["broadcast", "--loudly", "hello"],
        ["broadcast", "--lines", "hello"],
        ["broadcast", "--lines", "--key", "k"],
        ["broadcast", "--key=", "--json", "hello"],
        ["subscribe", "--count", "some"],
        ["subscribe", "--cursor-file=", "--no-follow", "--timeout", "1s"],
        ["epochs", "--timeout", "soon"],
        ["campaign"],
    ],
    ids=" ".join,
)
def test_wrong_usage_exits_2(arguments):
    with socket.create_server(("127.0.0.1", 0)) as server:
        environment = {"EPOCHCAST_ENDPOINTS": f"127.0.0.1:{server.getsockname()[1]}"}
        assert run_cli(*arguments, status=2, env=environment).stderr


def test_a_node_that_is_down_is_named(node):
    node.kill()
    for verb in (["broadcast", "hello"], ["subscribe"], ["status"]):
        result = node.run(*verb, "--timeout", "100ms", status=1)
        assert result.stdout == b""
        assert node.endpoints[0].encode() in result.stderr


def test_nothing_after_an_equals_sign_is_an_empty_value(node):
    node.run("broadcast", "--topic=", "one")
    node.run("broadcast", "--topic", "--key=", "two")
    node.run("broadcast", "--", "--topic=")
    assert node.run("subscribe", "--no-follow").stdout == b"one\n[--key=] two\n--topic=\n"


def test_a_closed_input_is_an_error(node, spawn):
    for flags in ("--lines", "--file -"):
        publisher = spawn("sh", "-c", f'exec "$0" broadcast {flags} <&-', EPOCHCAST, env=node.environment)
        assert publisher.wait() == 1
        assert "Bad file descriptor" in publisher.errors()
    assert raw(node) == b""


def test_it_waits_for_an_input_that_does_not_block(node):
    reading, writing = os.pipe2(os.O_NONBLOCK)
    with open(reading, "rb") as source, open(writing, "wb", buffering=0) as sink:
        sink.write(b"one ")
        publisher = node.spawn("broadcast", "--file", "-", stdin=source)
        eventually(lambda: not select.select([source], [], [], 0)[0], "the first part to be read")
        sink.write(b"two")
    assert publisher.wait() == 0
    assert raw(node) == b"one two\n"


def test_lines_as_people_save_them(node):
    saved = [
        b"one\ntwo\n",
        b"one\r\ntwo\r\n",
        b"one\ntwo",
        b"\n\none\r\n\r\ntwo\n\n",
        codecs.BOM_UTF8 + b"one\r\ntwo",
        codecs.BOM_UTF8 + b"\r\none\ntwo\n",
    ]
    for text in saved:
        assert len(node.json("broadcast", "--lines", stdin=text)) == 2
    assert node.json("broadcast", "--lines", stdin=b"") == []
    assert raw(node) == b"one\ntwo\n" * len(saved)


def test_a_payload_comes_back_byte_for_byte(node, tmp_path):
    payload = codecs.BOM_UTF8 + bytes(range(256)) + b"\r\n"
    (tmp_path / "payload").write_bytes(payload)
    node.run("broadcast", "--file", tmp_path / "payload")
    node.run("broadcast", "--lines", stdin=b"caf\xe9\n")
    node.run("broadcast", 'né "\x1b[2J"')

    assert raw(node, "--count", "1") == payload
    binary, latin, text = node.json("subscribe", "--no-follow")
    assert [base64.b64decode(message["payload_base64"]) for message in (binary, latin)] == [payload, b"caf\xe9"]
    assert text["payload"] == 'né "\x1b[2J"'
    for_people = node.run("subscribe", "--no-follow").stdout.decode()
    assert len(for_people.splitlines()) == 3
    assert "\x1b" not in for_people


def test_a_payload_over_the_limit_is_refused(node, tmp_path):
    (tmp_path / "large").write_bytes(bytes((3 << 20) + 1))
    assert re.search(rb"limit of 3(\.0)? MiB", node.run("broadcast", "--file", tmp_path / "large", status=1).stderr)
    assert raw(node) == b""


def test_the_same_key_again_is_the_same_message(node):
    first, again = (node.json("broadcast", "--key", "order-1", "paid")[0] for _ in range(2))
    assert (first["duplicate"], again["duplicate"]) == (False, True)
    node.run("broadcast", "--after", first["receipt"], "shipped")
    assert raw(node) == b"paid\nshipped\n"


def test_a_cursor_file_resumes_however_it_was_saved(node, tmp_path):
    file = tmp_path / "cursor"
    node.run("broadcast", "--lines", stdin=b"one\ntwo\nthree\n")
    assert raw(node, "--cursor-file", file, "--count", "2") == b"one\ntwo\n"
    cursor = file.read_bytes().strip()
    for saved in (cursor, cursor + b"\r\n", codecs.BOM_UTF8 + cursor + b"\r\n", b"\n " + cursor + b" \n\n"):
        file.write_bytes(saved)
        assert raw(node, "--cursor-file", file) == b"three\n"
        assert raw(node, "--cursor-file", file) == b""


def test_a_damaged_cursor_file_is_an_error_that_names_it(node, tmp_path):
    file = tmp_path / "cursor"
    node.run("broadcast", "hello")
    cursor = node.json("subscribe", "--no-follow")[0]["cursor"].encode()
    for damaged in (b"", b"\r\n", b"hello", b"\xff\x00", cursor[:-1], cursor[:10] + cursor[11:]):
        file.write_bytes(damaged)
        result = node.run("subscribe", "--no-follow", "--cursor-file", file, status=1)
        assert (result.stdout, file.read_bytes()) == (b"", damaged)
        assert bytes(file) in result.stderr


def test_ctrl_c_saves_the_cursor(node, tmp_path):
    follower = node.spawn("subscribe", "--raw", "--cursor-file", tmp_path / "cursor")
    node.run("broadcast", "seen")
    assert follower.line() == "seen"
    follower.press_ctrl_c()
    follower.wait()
    node.run("broadcast", "unseen")
    assert raw(node, "--cursor-file", tmp_path / "cursor") == b"unseen\n"
