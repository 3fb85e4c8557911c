"""What an operator sees after a mishap. Only the CLI is used, so that these can run against any release."""

import os

from processes import EPOCHCAST, eventually


def test_no_node_starts_where_a_restore_was_killed(node, spawn, tmp_path):
    node.kill()
    node.wipe("n1")
    data = node.data_dir("n1")
    stalled_backup = tmp_path / "pipe"
    os.mkfifo(stalled_backup)
    with open(stalled_backup, "r+b", buffering=0):
        restore = spawn(EPOCHCAST, "restore", stalled_backup, "--data-dir", data)
        eventually((data / "store.partial").exists, "the restore to begin")
        restore.kill()

    serve = spawn(EPOCHCAST, "serve", "--data-dir", data, "--listen", node.endpoint("n1"))

    eventually(lambda: not serve.running() or "founded" in serve.errors(), "the node to decide")
    assert "Run `epochcast restore` again" in serve.errors()
    assert serve.wait() == 1


def test_a_node_that_has_missed_a_message_and_reaches_nobody_is_not_ready(new_cluster, spawn):
    cluster = new_cluster().start()
    cluster.kill("n3")
    cluster.run("broadcast", "missed")
    cluster.kill()

    # A long lease, so that `status` comes within the first.
    spawn(*["60s" if word == cluster.lease else word for word in cluster.nodes["n3"].arguments])

    assert b"n3" in cluster.run("status", "--endpoints", cluster.endpoint("n3"), "--timeout", "30s", status=1).stdout


def test_a_node_whose_data_directory_is_deleted_stops_and_says_so(node):
    process = node.nodes.pop("n1")

    node.wipe("n1")

    eventually(lambda: not process.running() or "full" in process.errors(), "the node to notice")
    assert "was deleted, moved or replaced" in process.errors()
    assert process.wait() == 1


def test_after_a_restore_campaign_and_status_say_why_nobody_is_elected(node, tmp_path):
    node.run("backup", tmp_path / "backup")
    node.kill()
    node.wipe("n1")
    node.run("restore", tmp_path / "backup", "--data-dir", node.data_dir("n1"))
    node.start()
    cause = "once every lease from before the restore has run out"

    assert cause in node.run("status").stdout.decode()
    assert 0 < node.json("status")[0]["elections_wait_seconds"] <= 60
    assert cause in node.run("campaign", "jobs", "--no-wait", status=75).stderr.decode()
    assert cause in node.run("campaign", "jobs", "--timeout", "2s", status=1).stderr.decode()
    patient = node.spawn("campaign", "jobs")
    eventually(lambda: cause in patient.errors(), "the candidate to explain itself")
    patient.stop()
