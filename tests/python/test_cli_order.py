"""The order, time, headers, fences and named cursors, through the CLI."""

import json
import signal
from datetime import datetime, timedelta, timezone

import pytest

import epochcast
from cluster import payloads, run_cli
from processes import EPOCHCAST, eventually

ABORTED = 75


def printed(cluster, *arguments):
    return cluster.run("subscribe", "--no-follow", "--raw", *arguments).stdout.split()


def elect(cluster, election="jobs"):
    """Returns the fence of a holder that has since resigned."""
    return cluster.run("campaign", election, "--fence", "--", "printenv", "EPOCHCAST_FENCE").stdout.decode().strip()


def test_readers_on_different_nodes_agree_on_racing_publishers(cluster):
    readers = [cluster.spawn("subscribe", "--json", "--endpoints", endpoint) for endpoint in cluster.endpoints]
    publishers = [cluster.spawn("broadcast", "--lines", "--endpoints", endpoint) for endpoint in cluster.endpoints]
    for line in range(200):
        for name, publisher in zip(cluster.names, publishers, strict=True):
            publisher.write(f"{name}-{line}\n".encode())
    seen = [[(m["index"], m["payload"]) for m in (reader.json() for _ in range(600))] for reader in readers]
    assert seen[0] == seen[1] == seen[2] == sorted(set(seen[0]))
    assert [(m["index"], m["payload"]) for m in cluster.json("subscribe", "--no-follow")] == seen[0]


def test_an_index_comes_with_an_ordered_receipt_and_starts_a_subscription(node):
    receipts = node.json("broadcast", "--lines", "--ordered", stdin=b"a\nb\nc\n")
    assert [r["index"] for r in receipts] == [m["index"] for m in node.json("subscribe", "--no-follow")]
    assert printed(node, "--from", str(receipts[1]["index"])) == [b"b", b"c"]
    assert "index" not in node.json("broadcast", "d")[0]
    assert ["index" in m for m in node.json("subscribe", "--no-follow", "--order", "causal")] == [False] * 4


def test_a_message_has_its_time_and_headers_and_since_finds_it(node):
    began = datetime.now(timezone.utc)
    node.run("broadcast", "old")
    node.run("broadcast", "new", "--header", "trace=a=b", "--header", 'quote"=', "--key", "k")
    old, new = node.json("subscribe", "--no-follow")
    assert "headers" not in old
    assert new["headers"] == {"trace": "a=b", 'quote"': ""}
    time = datetime.strptime(new["time"], "%Y-%m-%dT%H:%M:%S.%f%z")
    assert began < time < datetime.now(timezone.utc)
    elsewhere = time.astimezone(timezone(timedelta(hours=-5)))
    for since in (new["time"], elsewhere.isoformat(), elsewhere.isoformat(" ")):
        assert printed(node, "--since", since) == [b"new"]
    assert printed(node, "--since", "10m") == [b"old", b"new"]
    assert printed(node, "--since", "0s") == []
    assert b"key" in node.run("broadcast", "new", "--header", "trace=c", "--key", "k", status=1).stderr


def test_a_command_publishes_under_its_fence_until_a_successor_raises_it(node):
    node.run("campaign", "jobs", "--fence", "--", EPOCHCAST, "broadcast", "first")
    stale, current = elect(node), elect(node)
    node.run("broadcast", "second", "--fence", current)
    assert b"fence" in node.run("broadcast", "late", "--fence", stale, status=ABORTED).stderr
    environment = node.environment | {"EPOCHCAST_FENCE": f"{stale}\r"}
    refused = run_cli("broadcast", "--lines", stdin=b"later\nlatest\n", env=environment, status=ABORTED)
    assert b"no line was acknowledged" in refused.stderr
    assert printed(node) == printed(node, "--order", "causal") == [b"first", b"second"]


def test_fences_are_listed_and_deleted(node):
    holder = node.spawn("campaign", "jobs", "--fence", "--json")
    elected = holder.json()
    assert [(fence["election"], fence["token"]) for fence in node.json("fences")] == [("jobs", elected["ts"])]
    assert node.run("fences").stdout.split()[3:5] == [b"jobs", b"%d" % elected["ts"]]
    node.run("broadcast", "kept", "--fence", elected["fence"])
    node.run("fences", "delete", "jobs")
    assert b"no fence" in node.run("fences", "delete", "jobs", status=1).stderr
    assert node.json("fences") == []
    node.run("broadcast", "refused", "--fence", elected["fence"], status=ABORTED)
    holder.stop()


def test_a_wrong_fence_is_refused_and_locks_nobody_out(node, client, new_cluster):
    stale, foreign = elect(node), elect(new_cluster(1).start())
    lease = client.campaign("jobs").wait_until_elected()
    fence = lease.fence()
    mistyped = [fence[:at] + ("1" if fence[at] != "1" else "2") + fence[at + 1 :] for at in range(len(fence))]
    for wrong in (stale, foreign, fence[:-1], str(lease.token), *mistyped):
        with pytest.raises((epochcast.AbortedError, epochcast.FailedPreconditionError, epochcast.InvalidArgumentError)):
            client.broadcast(b"refused", fence=wrong)

    never_issued = epochcast.Lease(lease.token + 10**6, 1, 0, lease._lock, lease._raise_fence)
    with pytest.raises(epochcast.AbortedError):
        never_issued.fence()
    assert [raised.token for raised in client.fences()] == [lease.token]
    client.broadcast(b"accepted", fence=fence)
    assert payloads(client) == [b"accepted"]


def test_a_name_resumes_on_another_node_and_shows_its_lag(cluster):
    cluster.run("broadcast", "--lines", stdin=b"a\nb\nc\n")
    assert printed(cluster, "--name", "billing", "--count", "1", "--endpoints", cluster.endpoints[0]) == [b"a"]
    cluster.kill("n1")
    (named,) = cluster.json("cursors")
    assert (named["name"], named["lag"]) == ("billing", 2)
    assert named["behind_seconds"] > 0
    assert printed(cluster, "--from", named["cursor"]) == printed(cluster, "--name", "billing") == [b"b", b"c"]
    assert printed(cluster, "--name", "billing") == []
    assert cluster.json("cursors")[0]["lag"] == 0

    cluster.run("cursors", "set", "billing", "--to", "start")
    assert printed(cluster, "--name", "billing", "--from", "now") == [b"a", b"b", b"c"]
    assert printed(cluster, "--name", "billing\r") == []
    assert b"no cursor" in cluster.run("cursors", "delete", "biling", status=1).stderr
    cluster.run("cursors", "delete", " billing")
    assert cluster.json("cursors") == []


def test_a_named_reader_saves_when_it_is_stopped_and_exits_when_its_name_is_set(node):
    node.run("broadcast", "a")
    reader = node.spawn("subscribe", "--name", "billing")
    assert reader.line() == "a"
    reader.signal(signal.SIGINT)
    assert reader.wait() == 0
    node.run("broadcast", "b")
    reader = node.spawn("subscribe", "--name", "billing")
    assert reader.line() == "b"
    node.run("cursors", "set", "billing", "--to", "now")
    node.run("broadcast", "c")
    assert reader.wait() == ABORTED
    assert printed(node, "--name", "billing") == [b"c"]


def test_a_named_reader_saves_nothing_that_its_output_did_not_take(node, spawn):
    node.run("broadcast", "a")
    full = spawn("sh", "-c", f"'{EPOCHCAST}' subscribe --name n >/dev/full", env=node.environment)
    assert full.wait() == 1
    assert printed(node, "--name", "n") == [b"a"]


def test_trim_passes_a_named_cursor_only_by_force(node):
    node.run("cursors", "set", "slow", "--to", "start")
    node.run("broadcast", "a")
    cursor = json.loads(node.run("subscribe", "--no-follow", "--json").stdout)["cursor"]
    assert b"slow" in node.run("trim", "--before", cursor, status=1).stderr
    node.run("trim", "--before", cursor, "--force")
    node.run("subscribe", "--name", "slow", "--no-follow", status=1)
    eventually(lambda: b"overtaken" in node.run("cursors").stdout, "the cursor to be shown as overtaken")


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ("subscribe --order fifo", "total or causal"),
        ("subscribe --since yesterday", "a duration such as"),
        ("subscribe --since 2030-01-31T09:00:00", "with its zone"),
        ("subscribe --since 1m --from now", "does not go with"),
        ("subscribe --name=", "--name: expected a name"),
        ("subscribe --name a --cursor-file b", "does not go with"),
        ("subscribe --fence f", "only with --name"),
        ("broadcast a --fence=", "--fence is empty"),
        ("broadcast a --header trace", "NAME=VALUE"),
        ("broadcast a --header x=1 --header x=2", "twice"),
        ("cursors set billing", "needs --to"),
        ("cursors billing", "set or delete"),
        ("fences delete", "name of an election"),
    ],
)
def test_wrong_usage_names_its_cause(arguments, cause, silent_endpoint):
    assert cause in run_cli(*arguments.split(), "--endpoints", silent_endpoint, status=2).stderr.decode()


@pytest.mark.parametrize(
    ("habit", "advice"),
    [
        ("orders.>", "orders.*"),
        (">", "*"),
        ("#", "*"),
        ("orders.#", "orders.*"),
        ("orders.*.paid", "orders.*"),
        ("sensors/+/heat", "sensors/*"),
        ("sensors/+/*", "sensors/*"),
        ("sensors/#", "sensors/*"),
    ],
)
def test_another_systems_wildcard_is_refused_with_advice(node, habit, advice):
    error = node.run("subscribe", "--no-follow", "--topic", habit, status=1).stderr.decode()
    assert f'only a prefix can be matched, as by "{advice}"' in error


def test_topics_that_only_look_like_wildcards_can_be_read(node):
    filters = {"c#": "c#", "#general": "#general", "lang/c++": "lang/c++", "a->b": "a->b", "orders.>": "orders.>*"}
    for topic in filters:
        node.run("broadcast", "--topic", topic, "x")

    for topic, pattern in filters.items():
        assert [each["topic"] for each in node.json("subscribe", "--no-follow", "--topic", pattern)] == [topic]


def test_a_start_that_is_no_longer_kept_is_blamed_as_it_was_given(node):
    for payload in "abc":
        node.run("broadcast", payload)
    first, second, _ = node.json("subscribe", "--no-follow")
    node.run("trim", "--before", second["cursor"])

    for words, blamed in (
        (["subscribe", "--from", str(first["index"])], f"some messages from index {first['index']} are"),
        (["subscribe", "--since", "1h"], "some messages published since that time are"),
        (["subscribe", "--name", "new", "--since", "1h"], "some messages published since that time are"),
        (["cursors", "set", "new", "--to", str(first["index"])], "some messages from index"),
        (["subscribe", "--from", first["cursor"]], "messages past the cursor are"),
    ):
        assert blamed in node.run(*words, status=1).stderr.decode()
