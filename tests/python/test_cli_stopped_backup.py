"""`backup --data-dir`, from the directory of a node that has no cluster left."""

import os
import shutil

import pytest

import epochcast
from cluster import payloads, run_cli
from processes import PATIENCE, ROOT, eventually

BLOB = b"x" * 5000


def contents(directory):
    return {path: (path.stat().st_mtime_ns, path.is_file() and path.read_bytes()) for path in directory.rglob("*")}


def back_up(data, to, *flags, status=0):
    """Returns what it says on standard error."""
    before = contents(data)
    result = run_cli("backup", to, "--data-dir", data, *flags, status=status)
    assert contents(data) == before
    if status == 0:
        assert os.listdir(to) == ["epochcast.backup"]
    else:
        assert not (to / "epochcast.backup").exists()
        assert result.stdout == b""
    return result.stderr.decode()


def restored(cluster, backup):
    for name in cluster.names:
        run_cli("restore", backup, "--data-dir", cluster.data_dir(name))
    return epochcast.Client(cluster.start().endpoints, timeout=PATIENCE)


@pytest.fixture
def killed(node):
    """The directory of a killed node, with a message in a blob file and two in the write-ahead log."""
    node.run("broadcast", BLOB)
    node.nodes["n1"].stop()
    node.start().run("broadcast", "first")
    node.run("broadcast", "y" * 2000)
    node.kill()
    return node.data_dir("n1")


def test_a_lone_survivor_names_the_way_out_and_loses_nothing(cluster, new_cluster, tmp_path):
    with epochcast.Client(cluster.endpoint("n1"), timeout=PATIENCE) as client:
        with client.campaign("jobs", ttl=20) as campaign:
            fence = campaign.wait_until_elected(PATIENCE).fence()
            index = client.broadcast(b"fenced", fence=fence).index
        cluster.run("subscribe", "--name", "billing", "--count", "1")
        # Without n3, n1 has all that is acknowledged.
        cluster.kill("n3")
        client.broadcast(BLOB, ordered=True)
        receipt = client.broadcast(b"last", key="k")
        cluster.kill("n2")
    backup, data = tmp_path / "backup", cluster.data_dir("n1")

    assert b"backup DIR --data-dir" in cluster.run("backup", backup, "--timeout", "3s", status=1).stderr
    assert b"Stop its node first" in run_cli("backup", backup, "--data-dir", data, status=1).stderr
    cluster.kill("n1")
    assert back_up(data, backup) == ""

    with restored(new_cluster(2), backup) as client:
        assert client.broadcast(b"last", key="k").duplicate
        client.broadcast(b"new", after=receipt)
        assert payloads(client, index) == [b"fenced", BLOB, b"last", b"new"]
        assert payloads(client, name="billing") == [BLOB, b"last", b"new"]
        with pytest.raises(epochcast.AbortedError):
            client.broadcast(b"late", fence=fence)


@pytest.mark.parametrize("version", [1, 2])
def test_a_store_of_each_format_that_was_copied_without_its_lock(new_cluster, tmp_path, version):
    data = tmp_path / "data"
    shutil.copytree(ROOT / f"tests/persistence/format_v{version}/data", data, ignore=shutil.ignore_patterns("lock"))
    back_up(data, tmp_path / "backup")

    with restored(new_cluster(1), tmp_path / "backup") as client:
        kept = payloads(client)
    with restored(new_cluster(1), ROOT / f"tests/persistence/format_v{version}/backup") as client:
        assert kept == payloads(client)
    assert kept[-1] == b"after a restart"


def test_a_write_that_a_loss_of_power_has_torn_is_no_damage(killed, new_cluster, tmp_path):
    log = max((killed / "store").glob("*.log"))
    with log.open("ab") as file:
        file.write(b"\x01\x02\x03\x04\x00\x08\x01torn" + bytes(4096))
    back_up(killed, tmp_path / "backup")

    with restored(new_cluster(1), tmp_path / "backup") as client:
        assert payloads(client) == [BLOB, b"first", b"y" * 2000]


def test_a_store_that_has_lost_synced_writes_needs_force(killed, new_cluster, tmp_path):
    log = max((killed / "store").glob("*.log"))
    os.truncate(log, log.read_bytes().index(b"yyyy"))
    (killed / "store/SYNCED").write_bytes(b"".join(n.to_bytes(8, "little", signed=True) for n in (1 << 40, ~(1 << 40))))

    assert "--force" in back_up(killed, tmp_path / "backup", status=1)
    assert "lost writes that were synced" in back_up(killed, tmp_path / "backup", "--force")

    with restored(new_cluster(1), tmp_path / "backup") as client:
        assert payloads(client) == [BLOB, b"first"]


def test_a_learners_store_needs_force(cluster, tmp_path):
    cluster.kill("n2", "n3")
    cluster.wipe("n3")
    cluster.launch("n3")
    eventually(lambda: "broadcasts: n3 is a learner" in cluster.nodes["n3"].errors(), "n3 to join")
    cluster.nodes["n3"].stop()

    assert "is a learner's" in back_up(cluster.data_dir("n3"), tmp_path / "backup", status=1)
    assert "is a learner's" in back_up(cluster.data_dir("n3"), tmp_path / "backup", "--force")


@pytest.mark.parametrize("file", ["*.blob", "*.sst", "CURRENT"])
@pytest.mark.parametrize("damage", ["changed", "missing"])
def test_a_damaged_store_makes_no_backup(killed, tmp_path, file, damage):
    path = max((killed / "store").glob(file))
    whole = path.read_bytes()
    at = 1000 if file == "*.blob" else 1
    path.unlink()
    if damage == "changed":
        path.write_bytes(whole[:at] + bytes([whole[at] ^ 1]) + whole[at + 1 :])

    assert f"the store {killed}/store is damaged" in back_up(killed, tmp_path / "backup", "--force", status=1)

    path.write_bytes(whole)
    back_up(killed, tmp_path / "backup")


def test_a_directory_that_no_cluster_has_used_is_refused(tmp_path):
    data, backup = tmp_path / "data", tmp_path / "backup"
    assert "holds no store" in back_up(data, backup, status=1)
    assert not data.exists()
    run_cli("restore", ROOT / "tests/persistence/format_v2/backup", "--data-dir", data)
    assert "the backup that it was restored from" in back_up(data, backup, "--force", status=1)


def test_only_the_flag_chooses_a_directory(node, tmp_path):
    node.environment["EPOCHCAST_DATA_DIR"] = str(node.data_dir("n1"))
    node.run("backup", tmp_path / "online")
    for flags in (["--force"], ["--data-dir", ""], ["--data-dir", tmp_path, "--endpoints", node.endpoint("n1")]):
        assert b"--data-dir" in node.run("backup", tmp_path / "backup", *flags, status=2).stderr
