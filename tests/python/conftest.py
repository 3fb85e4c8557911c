import os
import shutil
import signal
import socket

import pytest

import epochcast
from cluster import Cluster
from processes import PATIENCE, Process

# A shell starts a background job with SIGINT ignored, and the programs that tests interrupt would inherit that.
signal.signal(signal.SIGINT, signal.default_int_handler)


def pytest_collection_modifyitems(config, items):
    if "FIRST_RELEASE" not in os.environ:
        upgrades = [item for item in items if item.path.name == "test_upgrade.py"]
        config.hook.pytest_deselected(items=upgrades)
        items[:] = [item for item in items if item not in upgrades]


@pytest.fixture
def spawn():
    """Starts a Process, which ends with the test."""
    started = []

    def start(*arguments, **options):
        started.append(Process(*arguments, **options))
        return started[-1]

    yield start
    for process in reversed(started):
        process.dispose()


@pytest.fixture
def new_cluster(spawn, tmp_path):
    """Makes a Cluster whose nodes have yet to start."""
    made = []

    def make(size=3):
        made.append(Cluster(spawn, tmp_path / "clusters" / str(len(made)), size))
        return made[-1]

    yield make
    for cluster in made:
        cluster.kill()
    shutil.rmtree(tmp_path / "clusters", ignore_errors=True)


@pytest.fixture
def cluster(new_cluster):
    return new_cluster().start()


@pytest.fixture
def node(new_cluster):
    """A cluster of one."""
    return new_cluster(1).start()


@pytest.fixture
def client(node):
    client = epochcast.Client(node.endpoints, timeout=PATIENCE)
    yield client
    client.close()


@pytest.fixture
def silent_endpoint():
    """Accepts connections and says nothing, like a frozen node."""
    with socket.create_server(("127.0.0.1", 0)) as server:
        yield f"127.0.0.1:{server.getsockname()[1]}"
