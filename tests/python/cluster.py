"""A cluster of real nodes for one test, and the CLI as users run it."""

import contextlib
import http.client
import json
import os
import random
import shutil
import signal
import subprocess

import epochcast
from processes import EPOCHCAST, PATIENCE, eventually


def run_cli(*arguments, status=0, stdin=b"", **options):
    result = subprocess.run([EPOCHCAST, *arguments], input=stdin, capture_output=True, timeout=PATIENCE, **options)
    assert result.returncode == status, result.stderr.decode(errors="replace")
    return result


def payloads(client, *arguments, **options):
    return [message.payload for message in client.subscribe(*arguments, follow=False, **options)]


class Cluster:
    def __init__(self, spawn, directory, size=3):
        # Each cluster has a loopback address of its own, so a port stays free while its node is down.
        pick = random.SystemRandom()
        self.host = f"127.{pick.randint(1, 254)}.{pick.randint(0, 255)}.{pick.randint(1, 254)}"
        self._port = pick.randrange(10000, 19000, 60)
        self._spawn = spawn
        self._directory = directory
        self.names = [f"n{number}" for number in range(1, size + 1)]
        self.nodes = {}
        self.endpoints = [self.endpoint(name) for name in self.names]
        self.environment = os.environ | {"EPOCHCAST_ENDPOINTS": ",".join(self.endpoints)}
        # Twice the default, so that holders keep their leases on a machine that is busy with other tests.
        self.lease = "1s"
        self.flags = {name: [] for name in self.names}
        self.binaries = dict.fromkeys(self.names, EPOCHCAST)
        self.tls = None
        self.routes = {}  # Where peers dial a member, if that is not its own port: by its name, or by (peer, name).
        # The names in a node's --members. One that is alone has no peer port, which would delay its founding.
        self.listed = dict.fromkeys(self.names, self.names) if size > 1 else {}

    def _address(self, name, offset):
        return f"{self.host}:{self._port + offset + int(name.removeprefix('n'))}"

    def endpoint(self, name):
        return self._address(name, 0)

    def peer_address(self, name):
        return self._address(name, 20)

    def metrics_address(self, name):
        return self._address(name, 40)

    def metric(self, name, series):
        with contextlib.closing(http.client.HTTPConnection(self.metrics_address(name), timeout=PATIENCE)) as server:
            server.request("GET", "/metrics")
            lines = server.getresponse().read().decode().splitlines()
        return next(float(line.split()[1]) for line in lines if line.startswith(f"{series} "))

    def data_dir(self, name):
        return self._directory / name

    def wipe(self, name):
        shutil.rmtree(self.data_dir(name))

    def _route(self, source, to):
        return self.routes.get((source, to)) or self.routes.get(to) or self.peer_address(to)

    def _peer_flags(self, name):
        members = ",".join(f"{to}={self._route(name, to)}" for to in self.listed.get(name, ()))
        return ["--peer-listen", self.peer_address(name), "--members", members] if members else []

    def launch(self, *names):
        """Starts or restarts these nodes, or all the founders."""
        self._check_for_crashes()
        for name in names or self.names:
            self.nodes[name] = self._spawn(
                self.binaries.get(name, EPOCHCAST),
                *("serve", "--name", name, "--data-dir", self.data_dir(name), "--lease", self.lease),
                *("--listen", self.endpoint(name), "--metrics-listen", self.metrics_address(name)),
                *self._peer_flags(name),
                *self.flags.get(name, ()),
            )

    def start(self, *names):
        """Launches them, and waits until each can take a broadcast."""
        self.launch(*names)
        for name in names or self.names:
            eventually(lambda name=name: self.is_ready(name), f"{name} to be ready")
        return self

    def is_ready(self, name):
        assert self.nodes[name].running(), self.nodes[name].errors()
        try:
            with epochcast.Client(self.endpoint(name), timeout=0.5, tls=self.tls) as client:
                return client.status().ready
        except epochcast.UnavailableError:
            return False

    def kill(self, *names):
        for name in names or self.nodes:
            self.nodes[name].kill()
        self._check_for_crashes()

    def _check_for_crashes(self):
        """Clients ride out the loss of a node, so a test would not notice otherwise."""
        for name, node in self.nodes.items():
            assert node.running() or node.wait() in (0, -signal.SIGKILL), f"{name} died by itself: {node.errors()}"

    def run(self, *arguments, **options):
        """Runs a verb to its end, and checks its exit status."""
        return run_cli(*arguments, env=self.environment, **options)

    def json(self, verb, *arguments, **options):
        return [json.loads(line) for line in self.run(verb, "--json", *arguments, **options).stdout.splitlines()]

    def spawn(self, *arguments, **options):
        return self._spawn(EPOCHCAST, *arguments, env=self.environment, **options)
