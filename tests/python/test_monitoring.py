"""The dashboard, the alerts and the manual, against a real Prometheus. scripts/test-monitoring runs this."""

import json
import math
import re
import subprocess
import urllib.error
import urllib.parse
import urllib.request

import pytest

import epochcast
from processes import PATIENCE, ROOT, eventually

pytestmark = pytest.mark.monitoring

ALERTS = ROOT / "packaging/prometheus/alerts.yml"
DASHBOARD = json.loads((ROOT / "packaging/grafana/dashboard.json").read_text())
MANUAL = (ROOT / "docs/monitoring.md").read_text()
CERTIFICATE_DAYS = 5


def get(url):
    try:
        with urllib.request.build_opener(urllib.request.ProxyHandler({})).open(url, timeout=PATIENCE) as response:
            return response.read().decode()
    except urllib.error.HTTPError as error:
        raise AssertionError(f"{urllib.parse.unquote_plus(url)}: {error.read()}") from None


class Prometheus:
    """Has the manual's settings, but for the nodes' addresses and a shorter interval."""

    def __init__(self, spawn, folder, cluster):
        self.targets = [cluster.metrics_address(name) for name in cluster.names]
        settings = re.search(r"^```yaml\n(.*?)^```", MANUAL, re.MULTILINE | re.DOTALL)[1]
        settings = re.sub(r"host(\d):\d+", lambda host: self.targets[int(host[1]) - 1], settings)
        (folder / "prometheus.yml").write_text(f"global: {{scrape_interval: 1s, evaluation_interval: 1s}}\n{settings}")
        (folder / "alerts.yml").symlink_to(ALERTS)
        self._address = f"{cluster.host}:9090"
        server = spawn("prometheus", "--config.file=prometheus.yml", "--storage.tsdb.path=series",
                       f"--web.listen-address={self._address}", cwd=folder)  # fmt: skip
        eventually(lambda: "Server is ready" in server.errors() or not server.running(), "Prometheus")
        eventually(lambda: len(self.query("epochcast_ready == 1")) == len(self.targets), "every node to be scraped")

    def ask(self, path, **parameters):
        return json.loads(get(f"http://{self._address}/api/v1/{path}?{urllib.parse.urlencode(parameters)}"))["data"]

    def query(self, expression):
        return self.ask("query", query=expression)["result"]

    def await_numbers(self, expression):
        def numbers():
            found = self.query(expression)
            return all(math.isfinite(float(each["value"][1])) for each in found) and found

        return eventually(numbers, expression)


@pytest.fixture
def busy_cluster(new_cluster, tmp_path):
    """It has TLS and a named cursor, and each node takes a steady trickle of messages."""
    cluster = new_cluster()
    (tmp_path / "access").write_text('grant { to: "n3" publish: "*" read: "*" cursor: "*" }')
    members = [f"{name}={cluster.host}" for name in cluster.names]
    subprocess.run([ROOT / "scripts/make-certs", tmp_path, "--days", str(CERTIFICATE_DAYS), *members], check=True)
    for name in cluster.names:
        files = {"cert": tmp_path / f"{name}.crt", "key": tmp_path / f"{name}.key", "ca": tmp_path / "ca.crt"}
        cluster.flags[name] = [f"--tls-{kind}={file}" for kind, file in files.items()]
        cluster.flags[name].append(f"--access={tmp_path / 'access'}")
    cluster.tls = epochcast.TlsFiles(*map(str, files.values()))
    cluster.environment |= {f"EPOCHCAST_TLS_{kind.upper()}": str(file) for kind, file in files.items()}
    cluster.start().run("cursors", "set", "billing", "--to", "start")
    return cluster


@pytest.fixture
def prometheus(busy_cluster, spawn, tmp_path):
    for endpoint in busy_cluster.endpoints:
        trickle = spawn("sh", "-c", "while sleep 0.1; do echo hello; done | \"$0\" broadcast --lines --endpoints $1",
                        busy_cluster.binaries["n1"], endpoint, env=busy_cluster.environment)  # fmt: skip
        assert trickle.running()
    return Prometheus(spawn, tmp_path, busy_cluster)


def as_grafana_sends(expression):
    return expression.replace("$job", "epochcast").replace("$instance", ".*").replace("$__rate_interval", "10s")


def test_every_query_of_the_dashboard_and_the_manual_has_an_answer(prometheus):
    for variable in DASHBOARD["templating"]["list"][1:]:
        series, label = re.fullmatch(r"label_values\((.*), (\w+)\)", as_grafana_sends(variable["query"])).groups()
        values = prometheus.ask(f"label/{label}/values", **{"match[]": series})
        assert values == {"job": ["epochcast"], "instance": sorted(prometheus.targets)}[variable["name"]]

    panels = {panel["title"]: panel["targets"] for panel in DASHBOARD["panels"] if panel["type"] != "row"}
    for target in (target for targets in panels.values() for target in targets):
        lines = prometheus.await_numbers(as_grafana_sends(target["expr"]))
        shown = re.findall(r"{{(\w+)}}", target["legendFormat"])
        assert len({tuple(line["metric"][label] for label in shown) for line in lines}) == len(lines), target

    def figure(title):
        return float(prometheus.query(as_grafana_sends(panels[title][0]["expr"]))[0]["value"][1])

    assert figure("Ready nodes") == 3
    assert figure("Days until a certificate expires") == CERTIFICATE_DAYS - 1
    assert 0 < figure("Memory, of the budget") < 1

    queries = re.findall(r"`([^`\n]*epochcast_\w[^`\n]*)`", MANUAL)
    assert queries
    for query in queries:
        prometheus.await_numbers(query)


def test_the_alerts_use_real_metrics_and_fire(prometheus, busy_cluster, tmp_path):
    for metric in set(re.findall(r"epochcast_\w+", ALERTS.read_text())):
        prometheus.await_numbers(metric)

    def alerted(name):
        return {each["metric"]["instance"] for each in prometheus.query(f'ALERTS{{alertname="Epochcast{name}"}}')}

    eventually(lambda: alerted("CertificateExpiring") == set(prometheus.targets), "the certificates' alert")
    assert not alerted("AccessFileRefused")
    (tmp_path / "access").write_text("grant {")
    eventually(lambda: alerted("AccessFileRefused") == set(prometheus.targets), "the access file's alert")
    busy_cluster.kill("n3")
    eventually(lambda: alerted("NodeDown") == {prometheus.targets[2]}, "the dead node's alert")
    eventually(lambda: alerted("PeerUnreachable") == set(prometheus.targets[:2]), "its peers' alerts")
    assert {rule["health"] for group in prometheus.ask("rules")["groups"] for rule in group["rules"]} == {"ok"}


def test_the_manual_lists_exactly_the_metrics_that_a_node_has(busy_cluster):
    def scrape():
        text = get(f"http://{busy_cluster.metrics_address('n1')}/metrics")
        return "billing" in text and text

    metrics = eventually(scrape, "the named cursor's series")
    subprocess.run(["promtool", "check", "metrics"], input=metrics, text=True, check=True)
    names = " ".join(re.findall(r"^\| (`.*?) \|", MANUAL.partition("## Metrics")[2], re.MULTILINE))
    assert set(re.findall(r"`(\w+)`", names)) == set(re.findall(r"^# TYPE epochcast_(\w+)", metrics, re.MULTILINE))
