"""What an operator sees of the members, the order, the named cursors and the index of keys."""

import signal
import urllib.request

from cluster import run_cli
from processes import PATIENCE, eventually


def series(node, name):
    """The values of one metric, by the text of their labels."""
    direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    with direct.open(f"http://{node.metrics_address('n1')}/metrics", timeout=PATIENCE) as response:
        samples = [line.rsplit(" ", 1) for line in response.read().decode().splitlines()]
    prefix = f"epochcast_{name}"
    return {key.removeprefix(prefix): float(value) for key, value in samples if key.split("{")[0] == prefix}


def test_metrics_follow_the_order_and_a_cursor_that_is_passed_and_deleted(node, client):
    client.set_cursor('a "b"\n\x1b[31mé', "start")
    label = r'{name="a \\\"b\\\"\\n\\x1b[31mé"}'
    last = [client.broadcast(b"m", ordered=True) for _ in range(3)][-1]
    eventually(lambda: series(node, "cursor_lag_messages") == {label: 3}, "the lag")
    eventually(lambda: series(node, "cursor_margin_messages") == {label: 0}, "the margin")
    assert series(node, "cursor_age_seconds")[label] > 0
    expected = {"order_index": last.index, "unordered_bytes": 0, "order_is_leader": 1, "named_cursors": 1}
    eventually(lambda: all(series(node, name) == {"": value} for name, value in expected.items()), "the order")
    assert series(node, "passed_cursors") == {"": 0}

    client.trim(list(client.subscribe(follow=False))[-1].cursor, force=True)
    eventually(lambda: series(node, "cursor_margin_messages") == {label: -3}, "a negative margin")
    assert series(node, "passed_cursors") == {"": 1}

    client.delete_cursor('a "b"\n\x1b[31mé')
    eventually(lambda: series(node, "cursor_lag_messages") == {}, "the series to go")


def test_of_many_cursors_a_hundred_are_shown_and_those_that_lag_first(node, client):
    client.broadcast(b"m", ordered=True)
    for number in range(110):
        client.set_cursor(f"idle{number}", "now")
    client.set_cursor("slow", "start")
    eventually(lambda: '{name="slow"}' in series(node, "cursor_lag_messages"), "the cursor that lags")
    eventually(lambda: len(series(node, "cursor_lag_messages")) == 100, "a hundred series")


def test_a_round_trip_shows_while_a_member_is_in_reach_and_a_former_member_has_no_series(cluster):
    n2, n3 = '{member="n2"}', '{member="n3"}'
    eventually(lambda: set(series(cluster, "peer_round_trip_seconds")) == {n2, n3}, "both round trips")
    assert all(0 < seconds < PATIENCE for seconds in series(cluster, "peer_round_trip_seconds").values())
    cluster.kill("n3")
    eventually(lambda: set(series(cluster, "peer_round_trip_seconds")) == {n2}, "one round trip")
    eventually(lambda: series(cluster, "peer_reachable") == {n2: 1, n3: 0}, "n3 to be out of reach")

    cluster.run("members", "remove", "n3")
    for name in ("peer_reachable", "member_lag_bytes", "member_state"):
        eventually(
            lambda name=name: {"n3" in labels for labels in series(cluster, name)} == {False}, f"n3's {name} to go"
        )


def test_the_index_of_keys_shows_and_outlasts_a_trim(node, client):
    keys = 500
    for number in range(keys):
        client.broadcast(b"m", key=f"key{number}")
    client.trim(list(client.subscribe(follow=False))[-1].cursor)
    # A restart moves the records into a table, whose size is known better.
    node.nodes["n1"].signal(signal.SIGTERM)
    node.nodes["n1"].wait()
    node.start()

    size = client.status().key_index_bytes
    assert 30 * keys < size < 120 * keys
    assert node.json("status")[0]["key_index_bytes"] == size
    eventually(lambda: series(node, "key_index_bytes") == {"": size}, "the metric")


def test_a_key_memory_below_two_hours_is_refused(new_cluster, tmp_path):
    refusal = run_cli("serve", "--data-dir", tmp_path / "data", "--key-memory", "119m", status=2)
    assert b"--key-memory is below 2h" in refusal.stderr
    cluster = new_cluster(1)
    cluster.flags["n1"] = ["--key-memory", "2h"]
    cluster.start()
