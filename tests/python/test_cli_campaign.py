"""`campaign`, with and without a command, as users run it."""

import os
import signal

import pytest

import epochcast
from processes import EPOCHCAST, eventually, is_running

# Prints its token, its own id and its child's. Neither heeds SIGTERM, and both end with their input.
STUBBORN_JOB = ["sh", "-c", 'trap "" TERM; exec 3<&0; cat <&3 & echo "job $EPOCHCAST_TOKEN $$ $!"; wait']


def elected(process):
    event = process.json()
    assert event["event"] == "elected"
    return event["ts"]


def await_candidates(node, count):
    eventually(lambda: node.metric("n1", "epochcast_candidates") == count, f"{count} candidates")


def start_job(cluster, *flags):
    holder = cluster.spawn("campaign", "jobs", *flags, "--", *STUBBORN_JOB)
    token, *pids = map(int, holder.line_starting("job ").split()[1:])
    return holder, token, pids


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM], ids=lambda number: number.name)
def test_a_signal_resigns(node, client, number):
    holder = node.spawn("campaign", "jobs", "--value", "first", "--ttl", "60s", "--json")
    token = elected(holder)
    assert node.json("epochs", "--election", "jobs") == [
        {"event": "start_epoch", "ts": token, "leader": "n1", "holder": "first"}
    ]
    successor = client.campaign("jobs")
    holder.signal(number)
    assert holder.wait() == 0
    # The lease would outlast this wait.
    assert successor.wait_until_elected(timeout=30).token > token


def test_after_a_loss_it_campaigns_again(cluster):
    holder = cluster.spawn("campaign", "jobs", "--json")
    token = elected(holder)
    cluster.kill()
    assert holder.json()["event"] == "lost"
    cluster.start()
    assert elected(holder) > token


def test_a_command_gets_the_token_and_its_arguments_and_passes_its_status_on(node):
    job = ["sh", "-c", 'echo "job $EPOCHCAST_TOKEN $1"; exit 7', "sh", "--json $HOME; *"]
    lines = [node.run("campaign", "jobs", "--", *job, status=7).stdout.decode().splitlines()[-1] for _ in range(2)]
    (_, first, argument), (_, second, _) = (line.split(" ", 2) for line in lines)
    assert argument == job[-1]
    assert int(first) < int(second)


@pytest.mark.parametrize("value", ["same", "other"])
def test_no_wait_runs_only_if_nobody_holds(node, client, value):
    job = ["campaign", "jobs", "--no-wait", "--value", value, "--", "echo", "ran"]
    assert node.run(*job).stdout == b"ran\n"
    client.campaign("jobs", value="same", ttl=60).wait_until_elected()
    assert node.run(*job, status=75).stdout == b""


def test_elections_are_listed_in_pages_and_logged_at_a_limited_rate(cluster):
    with epochcast.Client(cluster.endpoint("n1")) as holder, epochcast.Client(cluster.endpoint("n2")) as rival:
        value = "\x1b" + "v" * 4000
        campaigns = [holder.campaign(f"job{number:03}", value=value, ttl=30) for number in range(100)]
        tokens = [campaign.wait_until_elected().token for campaign in campaigns]
        rival.campaign("job000")
        expected = [(f"job{number:03}", token, 1 + (number == 0)) for number, token in enumerate(tokens)]
        eventually(lambda: [(e.name, e.epoch.ts, e.candidates) for e in rival.elections()] == expected, "the list")

        listed = cluster.json("elections")
        assert [(line["election"], line["ts"]) for line in listed] == [entry[:2] for entry in expected]
        assert listed[1] == {
            "election": "job001",
            "ts": tokens[1],
            "holder": value,
            "leader": "n1",
            "ttl_seconds": 30,
            "candidates": 1,
        }
        table = cluster.run("elections").stdout
        assert table.splitlines()[1].split()[:5] == [b"job000", b"%d" % tokens[0], b"30s", b"n1", b"2"]
        assert b"\x1b" not in table
    log = cluster.nodes["n1"].errors()
    assert 0 < log.count(" holds token ") <= 40
    assert "\x1b" not in log


def test_a_missing_command_is_named(node):
    process = node.spawn("campaign", "jobs", "--", "no-such-program")
    assert process.wait() not in (0, 75)
    assert "no-such-program" in process.errors()


def test_a_loss_ends_the_command_and_exits_75(node):
    holder, _, pids = start_job(node)
    node.kill()
    assert holder.wait() == 75
    assert not any(map(is_running, pids))


@pytest.mark.parametrize("fate", ["kill", "freeze"])
def test_the_watchdog_ends_the_command_when_campaign_cannot(node, fate):
    holder, token, pids = start_job(node, "--ttl", "3s")
    successor = node.spawn("campaign", "jobs", "--json")
    await_candidates(node, 2)
    getattr(holder, fate)()
    assert elected(successor) > token
    assert not any(map(is_running, pids))
    if fate == "freeze":
        holder.wake()
        assert holder.wait() == 75


def test_it_resigns_only_once_the_command_is_gone(node):
    job = ["sh", "-c", 'trap "echo stopping; read -r _; exit" TERM; echo "job $$"; while :; do sleep 0.02; done']
    holder = node.spawn("campaign", "jobs", "--", *job)
    pid = int(holder.line_starting("job ").split()[1])
    (epoch,) = node.json("epochs", "--election", "jobs")
    successor = node.spawn("campaign", "jobs", "--", "sh", "-c", f"! kill -0 {pid}")
    await_candidates(node, 2)
    holder.signal(signal.SIGTERM)
    holder.line_starting("stopping")
    # Had it resigned at the signal, the node would know by the time that another process has asked.
    assert node.json("epochs", "--election", "jobs") == [epoch]
    holder.close_input()
    assert successor.wait() == 0


@pytest.mark.skipif(os.geteuid() != 0, reason="only root can change user")
@pytest.mark.parametrize("cause", ["signal", "loss"])
def test_a_command_that_cannot_be_stopped_is_never_taken_for_gone(node, spawn, cause):
    job = ["setpriv", "--reuid", "65534", "sh", "-c", "echo job; read -r _"]
    without_the_right_to_kill = ["setpriv", "--bounding-set", "-kill"]
    command = [*without_the_right_to_kill, EPOCHCAST, "campaign", "jobs", "--ttl", "3s", "--", *job]
    holder = spawn(*command, env=node.environment)
    holder.line_starting("job")
    eventually(lambda: "runs as another user" in holder.errors(), "a warning")
    (epoch,) = node.json("epochs", "--election", "jobs")

    holder.signal(signal.SIGTERM) if cause == "signal" else node.kill()
    # The fourth warning comes after the time at which a process that is stuck would exit.
    warnings = 4 if cause == "signal" else 1
    eventually(lambda: holder.errors().count("CANNOT STOP THE COMMAND") >= warnings, "repeated warnings")
    assert holder.running()
    if cause == "signal":
        assert node.json("epochs", "--election", "jobs") == [epoch]
    holder.write(b"\n")
    assert holder.wait() == (0 if cause == "signal" else 75)


@pytest.mark.parametrize(
    ("arguments", "limit"),
    [([""], "255"), (["e" * 256], "255"), (["jobs", "--value", "v" * 4097], "4096"), (["jobs", "--ttl", "61s"], "60")],
    ids=["empty name", "long name", "long value", "long ttl"],
)
def test_a_limit_is_named(node, arguments, limit):
    process = node.spawn("campaign", *arguments)
    assert process.wait() != 0
    assert limit in process.errors()
