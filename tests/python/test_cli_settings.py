"""Settings as files and people leave them."""

import os

import pytest

from cluster import run_cli
from processes import EPOCHCAST


@pytest.fixture
def stopped(node):
    """A node that has stored one message."""
    node.run("broadcast", "kept")
    node.nodes["n1"].stop()
    return node


def settings(node, **more):
    variables = {"DATA_DIR": str(node.data_dir("n1")), "LISTEN": node.endpoints[0]} | more
    return os.environ | {f"EPOCHCAST_{name}": value for name, value in variables.items()}


@pytest.mark.parametrize("form", ["{}\r", " {} ", '"{}"', "'{}'\r"])
def test_what_surrounds_a_value_is_not_part_of_it(stopped, spawn, tmp_path, form):
    values = {"DATA_DIR": stopped.data_dir("n1"), "NAME": "n1", "LEASE": "1s", "LOG_LEVEL": "INFO"}
    spawn(EPOCHCAST, "serve", cwd=tmp_path, env=settings(stopped, **{k: form.format(v) for k, v in values.items()}))
    environment = os.environ | {"EPOCHCAST_ENDPOINTS": form.format(stopped.endpoints[0])}
    assert run_cli("subscribe", "--no-follow", env=environment).stdout == b"kept\n"


def test_a_store_at_an_odd_path_is_not_passed_over(stopped, spawn):
    odd = stopped.data_dir("n1").rename(f"{stopped.data_dir('n1')}\r")
    serving = spawn(EPOCHCAST, "serve", env=settings(stopped, DATA_DIR=str(odd)))
    assert stopped.run("subscribe", "--no-follow").stdout == b"kept\n"
    serving.stop()
    stopped.data_dir("n1").mkdir()
    assert b"and so does" in run_cli("serve", env=settings(stopped, DATA_DIR=str(odd)), status=2).stderr


@pytest.mark.parametrize(
    ("variables", "cause"),
    [
        ({"DATA_DIR": "~/data"}, "no shell has expanded"),
        ({"DATA_DIR": "$HOME/data"}, "no shell has expanded"),
        ({"DATA_DIR": "data # the big disk"}, "comment"),
        ({"DATA_DIR": '"data'}, "quote"),
        ({"DATA_DIR": "\u201cdata\u201d"}, "quote"),
        ({"MEMBER": "n1=127.0.0.1:1"}, "did you mean EPOCHCAST_MEMBERS?"),
        ({"retain-age": "7d"}, "did you mean EPOCHCAST_RETAIN_AGE?"),
    ],
)
def test_a_doubtful_setting_is_refused_before_anything_is_stored(new_cluster, tmp_path, variables, cause):
    result = run_cli("serve", env=settings(new_cluster(1), **variables), cwd=tmp_path, status=2)
    assert cause in result.stderr.decode()
    assert not list(tmp_path.iterdir())


def test_a_node_names_a_variable_that_it_ignores_but_not_those_of_kubernetes(stopped, spawn):
    serving = spawn(EPOCHCAST, "serve", env=settings(stopped, RETENTION="7d", SERVICE_HOST="x", PORT_7401_TCP="x"))
    stopped.run("broadcast", "up")
    assert [line.split()[1] for line in serving.errors().splitlines() if "ignored" in line] == ["EPOCHCAST_RETENTION"]
