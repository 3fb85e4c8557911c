"""Runs every command and program of every page, in order, as a reader would, and fails if one is left over.

A page needs a story here only if a cluster from `epochcast dev` is not enough for it. A section that needs Docker,
Kubernetes or hours is run by a script of CI instead, which takes the commands from the page with `manual`.
"""

import functools
import re
import sqlite3
from contextlib import closing

import pytest

from cluster import run_cli
from processes import ROOT
from reader import FOUNDERS, Reader
from samples import PAGES, read_samples

FRAGMENTS_PRELUDE = """
import atexit, os, time
import epochcast
client = epochcast.Client(["127.0.0.1:7401"])
atexit.register(client.close)
campaign = client.campaign(f"election {os.getpid()}", ttl=10)
lease = campaign.wait_until_elected()
receipt_from_the_other_service = client.broadcast(b"first", topic="orders").text
payloads, body, trace_id, saved_cursor, rebuild = [b"a", b"b"], b"{}", "4bf9", "start", list
def charge(*work, **more):
    print(work, more)
    time.sleep(0.1)
apply_and_save = write_report = stop_work = charge
"""


def scripts_of_ci():
    """The text of .ci/run and .ci/slow, and of the scripts that they call."""
    texts = [(ROOT / ".ci" / name).read_text() for name in ("run", "slow")]
    called = re.findall(r"^ *(?:run )?(scripts/[\w-]+)", "".join(texts), re.MULTILINE)
    return "".join([*texts, *((ROOT / script).read_text() for script in set(called))])


def is_run_elsewhere(page, sample):
    if sample.language == "sh":
        by_script = rf'^[^#\n]*\bmanual {re.escape(page)} ("{re.escape(sample.heading)}"|\|)'
        # The first is what runs this, the second has a test below, and test_packaging.py sets up Python.
        by_test = sample.text in ("scripts/test", "scripts/demo") or sample.installs()
        return by_test or re.search(by_script, scripts_of_ci(), re.MULTILINE)
    if sample.language == "cmake":
        built = (ROOT / "tests/consumer/CMakeLists.txt").read_text().replace("(echo ", "(my_service ")
        return all(line in built.replace("${EPOCHCAST_GIT_TAG}", "main") for line in sample.text.splitlines())
    return (page, sample.heading, sample.language) == ("docs/monitoring.md", "Prometheus and Grafana", "yaml")


def is_illustration(sample):
    return sample.language in ("text", "mermaid") and not sample.matches(r"^(\$ |epochcast [a-z]+\b|scripts/|grant )")


def samples_to_run(page):
    return [each for each in read_samples(page) if not is_illustration(each) and not is_run_elsewhere(page, each)]


def with_a_local_cluster(reader):
    if not any(sample.matches(r"^epochcast dev\b") for sample in reader.unread):
        reader.follow("epochcast dev")
    reader.read()


def with_a_client(reader):
    reader.prelude = FRAGMENTS_PRELUDE
    with_a_local_cluster(reader)


def elections(reader):
    statements = reader.take("^BEGIN")
    with closing(sqlite3.connect(":memory:")) as database:
        database.executescript("CREATE TABLE fences (election, token); INSERT INTO fences VALUES ('reports', 10)")
        for token, changed in ((7, 0), (10, 1), (11, 1), (10, 0)):
            before = database.total_changes
            database.executescript(statements.replace(":token", str(token)))
            assert database.total_changes - before == changed
    with_a_client(reader)


def start_with_a_message(reader):
    reader.start_cluster()
    reader.await_ready()
    reader.do("epochcast broadcast kept")


def check_the_message(reader, *names):
    for name in names or reader.nodes:
        reader.await_success(f"epochcast subscribe --no-follow --raw --endpoints {name} | grep -x kept")


def cli(reader):
    start_with_a_message(reader)
    reader.do("echo {} >settings.json; echo started >app.log; ln -s /bin/true make-report.sh")
    reader.do("epochcast campaign scheduler --ttl 10s --fence -- true")
    # The other sections need the three founders.
    for heading in sorted(dict.fromkeys(each.heading for each in reader.unread), key=lambda each: each == "members"):
        if heading == "members":
            reader.serve("n4")
        reader.read(heading)
        reader.interrupt()


def operations(reader):
    reader.do(reader.take("make-certs"))
    reader.start_cluster(reader.take("epochcast serve"))
    reader.read()
    reader.await_ready()


def restore_all(reader, command):
    reader.lose(*FOUNDERS)
    for name in FOUNDERS:
        reader.do(command, on=name)
    reader.start_cluster()
    check_the_message(reader)


def recovery(reader):
    start_with_a_message(reader)
    reader.lose("n2", "n3")
    reader.read("Join without a member")
    check_the_message(reader)

    reader.lose("n3")
    reader.read("Rebuild from the survivors")
    check_the_message(reader)

    reader.do(reader.take("epochcast backup .*--endpoints"))
    restore = reader.take("epochcast restore")
    restore_all(reader, restore)

    reader.stop("n1")
    reader.do(reader.take("epochcast backup .*--data-dir"), on="n1")
    restore_all(reader, restore.replace("monday", "survivor"))


def access(reader):
    (reader.folder / "rights").write_text(reader.take("^grant"))
    reader.do("scripts/make-certs certs n1 --client shop-1")
    tls = "--tls-ca certs/ca.crt --tls-cert certs/{0}.crt --tls-key certs/{0}.key"
    reader.serve("n1", f"epochcast serve --name n1 --data-dir data --listen n1:7401 --access rights {tls.format('n1')}")
    shop = f"epochcast broadcast hello --endpoints n1 {tls.format('shop-1')}"
    reader.await_success(f"{shop} --topic orders.new")
    assert reader.shell(f"{shop} --topic prices").wait() == 1


def members(reader):
    start_with_a_message(reader)
    reader.read()
    assert re.findall(r'"name":"(\w+)"', reader.do("epochcast members --json")) == ["n1", "n3", "n4"]
    check_the_message(reader, "n4")


def upgrading(reader):
    start_with_a_message(reader)
    reader.read()


STORIES = {
    "docs/access.md": access,
    "docs/broadcast.md": with_a_client,
    "docs/cli.md": cli,
    "docs/elections.md": elections,
    "docs/members.md": members,
    "docs/operations.md": operations,
    "docs/recovery.md": recovery,
    "docs/upgrading.md": upgrading,
}
MARKS = {"docs/other-languages.md": [pytest.mark.languages, pytest.mark.timeout(600)]}


@pytest.mark.parametrize(
    "page", [pytest.param(page, marks=MARKS.get(page, ())) for page in PAGES if samples_to_run(page)]
)
def test_samples_run(page, spawn, tmp_path):
    # Such a page's commands may install things on this machine, so they must not be tried here.
    assert f"manual {page} " not in scripts_of_ci(), f"no script runs {samples_to_run(page)}"
    reader = Reader(spawn, tmp_path, samples_to_run(page))
    STORIES.get(page, with_a_local_cluster)(reader)
    assert not reader.unread, "no test runs these"
    reader.interrupt()
    reader.stop()


@functools.cache
def help_of(*verb):
    return run_cli(*verb, "--help").stdout.decode()


@pytest.mark.parametrize("page", [page for page in PAGES if page != "CHANGELOG.md"])
def test_commands_in_running_text_have_real_verbs_and_flags(page):
    verbs = re.findall(r"^  ([a-z]+)  ", help_of(), re.MULTILINE)
    assert "broadcast" in verbs
    for verb, rest in re.findall(rf"`(?:epochcast (?=[a-z])|(?=(?:{'|'.join(verbs)}) ))(\w+)([^`]*)`", text_of(page)):
        assert verb in verbs
        for flag in re.findall(r"--[a-z][\w-]*", rest.partition(" -- ")[0]):
            assert re.search(rf"{flag}(?![\w-])", help_of(verb)), f"{verb} has no {flag}"


def text_of(page):
    return re.sub(r"^ *```.*?^ *```$", "", (ROOT / page).read_text(), flags=re.MULTILINE | re.DOTALL)


@pytest.mark.parametrize("page", PAGES)
def test_links_lead_somewhere(page):
    for file, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", text_of(page)):
        target = (ROOT / page).parent / file if file else ROOT / page
        assert target.exists(), file
        if anchor:
            headings = re.findall(r"^#+ (.*)", text_of(target), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", each).lower().replace(" ", "-") for each in headings], file


def test_demo_shows_a_new_epoch_a_node_catching_up_and_one_order(spawn, tmp_path):
    demo = Reader(spawn, tmp_path, []).shell(f"{ROOT}/scripts/demo")
    steps = re.split(r"^\d\. .*$", demo.rest().decode(), flags=re.MULTILINE)
    assert demo.wait() == 0

    def epoch(step):
        return int(re.search(r"\b\d+\b", steps[step])[0])

    assert epoch(2) < epoch(5)
    assert re.search("before-the-crash.*after-the-crash", steps[6], re.DOTALL)
    first, second = re.findall(r"^A reader on n\d: (.*)$", steps[7], re.MULTILINE)
    assert first == second
    assert len(set(first.split())) == 8
    assert not list(tmp_path.glob("tmp.*"))
