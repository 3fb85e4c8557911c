"""`dev`, `bench` and `backup`, and what any verb says of a wrong or failing endpoint."""

import os
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import grpc
import pytest

from cluster import run_cli
from processes import EPOCHCAST


@pytest.fixture
def other_server():
    """The endpoint of a gRPC server that has nothing but a backup, which breaks off."""

    def backup(request, context):
        yield b""
        context.abort(grpc.StatusCode.UNAVAILABLE, "Socket closed")

    handlers = {"Backup": grpc.unary_stream_rpc_method_handler(backup)}
    service = grpc.method_handlers_generic_handler("epochcast.v1.AdminService", handlers)
    server = grpc.server(ThreadPoolExecutor(), [service])
    port = server.add_insecure_port("127.0.0.1:0")
    server.start()
    yield f"127.0.0.1:{port}"
    server.stop(None).wait()


@pytest.mark.parametrize("verb", ["status", "broadcast hello", "broadcast --lines", "subscribe", "campaign jobs"])
def test_a_port_that_is_not_for_clients_is_named(other_server, verb):
    result = run_cli(*verb.split(), "--endpoints", other_server, stdin=b"hello", status=1)
    assert f"{other_server} is not an epochcast client port" in result.stderr.decode()


def test_a_backup_that_breaks_off_names_its_node(other_server, tmp_path):
    result = run_cli("backup", tmp_path, "--endpoints", other_server, status=1)
    assert f"the backup from {other_server} broke off: Socket closed" in result.stderr.decode()


def test_a_backup_gives_scripts_the_true_name_of_its_file(node, tmp_path):
    assert Path(node.json("backup", tmp_path / "a\tb")[0]["file"]).exists()


def test_dev_escapes_its_directory(spawn, tmp_path):
    dev = spawn(EPOCHCAST, "dev", "--nodes", "1", "--base-port", "0", "--data-dir", tmp_path / "a\x1b[2J")
    assert r"a\x1b[2J" in dev.line_starting("Its data is in")
    dev.stop()


def test_an_empty_data_dir_does_not_mean_a_temporary_one(spawn):
    assert spawn(EPOCHCAST, "dev", "--nodes", "1", "--base-port", "0", "--data-dir", "").wait() == 2


def test_a_missing_temporary_directory_is_an_error(tmp_path):
    environment = os.environ | {"TMPDIR": str(tmp_path / "missing")}
    result = run_cli("bench", "--duration", "1ms", env=environment, cwd=tmp_path, status=1)
    assert b"TMPDIR" in result.stderr
