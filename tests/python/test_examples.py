"""Runs everything in examples/ but the stock clients, and the Python benchmark."""

import json
import sqlite3
import sys
from contextlib import closing

from processes import BIN, ROOT

EXAMPLES = ROOT / "examples"


def test_fenced_job_refuses_a_frozen_holder(node, spawn, tmp_path):
    def start(name):
        return spawn(sys.executable, EXAMPLES / "fenced_job.py", tmp_path / "jobs.db", name, env=node.environment)

    frozen = start("frozen")
    token = int(frozen.line().split()[-1])
    with closing(sqlite3.connect(tmp_path / "jobs.db", isolation_level=None, timeout=60)) as database:
        # Freeze it after it has checked its lease and before it writes, and never while it has the database locked.
        database.execute("BEGIN EXCLUSIVE")
        for _ in database.execute("SELECT id FROM reports").fetchall():
            frozen.line()
        frozen.freeze()
        database.execute("ROLLBACK")

        successor = start("successor")
        successor.line(), successor.line()
        frozen.wake()
        assert frozen.line() == f"refused: token {token} is stale"
        tokens = [token for (token,) in database.execute("SELECT token FROM reports ORDER BY id")]
    assert tokens == sorted(tokens)
    assert tokens[-1] > token


def test_cache_is_invalidated_on_every_replica_and_resumes(cluster, spawn, tmp_path):
    def start(name):
        return spawn(sys.executable, EXAMPLES / "cache.py", tmp_path / name, env=cluster.environment)

    def execute(name, statement):
        with closing(sqlite3.connect(tmp_path / name, isolation_level=None, timeout=60)) as cache:
            return cache.execute(statement).fetchall()

    def invalidate(key):
        cluster.run("broadcast", "--topic", "cache.invalidate", key)

    replicas = {name: start(name) for name in "ab"}
    for name, replica in replicas.items():
        assert replica.line() == "emptied the cache"
        execute(name, "INSERT INTO entries VALUES ('x', 1), ('y', 2), ('z', 3)")
    invalidate("x")
    assert [replica.line() for replica in replicas.values()] == ["invalidated 'x'"] * 2

    replicas["b"].kill()
    cluster.kill("n1")
    invalidate("y")
    replicas["b"] = start("b")
    for name, replica in replicas.items():
        assert replica.line() == "invalidated 'y'"
        assert execute(name, "SELECT key FROM entries") == [("z",)]

    replicas["b"].kill()
    invalidate("z")
    cursor = cluster.json("subscribe", "--no-follow")[-1]["cursor"]
    cluster.run("trim", "--before", cursor, "--endpoints", ",".join(cluster.endpoints[1:]))
    start("b").line_starting("emptied the cache")
    assert execute("b", "SELECT key FROM entries") == []


def test_cache_starts_afresh_on_another_cluster(new_cluster, spawn, tmp_path):
    for _ in range(2):
        environment = new_cluster(1).start().environment
        replica = spawn(sys.executable, EXAMPLES / "cache.py", tmp_path / "cache.db", env=environment)
        replica.line_starting("emptied the cache")
        replica.kill()


def test_follow_epochs_follows_the_holder(node, client, spawn):
    follower = spawn(BIN / "follow_epochs", "api", *node.endpoints)
    assert follower.line() == "no leader: hold requests back"
    for address in ("first:80", "second:80"):
        with client.campaign("api", value=address) as campaign:
            token = campaign.wait_until_elected().token
            assert follower.line_starting("epoch") == f"epoch {token}: send requests to {address}"


def test_benchmark_prints_its_figures(node, spawn):
    benchmark = spawn(sys.executable, ROOT / "bench/python_client.py", "--count=1000", "--hold=0.1", *node.endpoints)
    figures = json.loads(benchmark.rest())
    assert figures["published_per_second"] > 0
    assert figures["asyncio_read_per_second"] > 0
