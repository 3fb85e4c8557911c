"""The CLI and both Python interfaces change members on scripted nodes, which fail and stall on cue."""

import asyncio
import itertools
import json
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import grpc
import pytest

import epochcast
from cluster import run_cli
from epochcast._proto import members_pb2 as api
from processes import PATIENCE


def listed(*names, version=1, **standings):
    members = [
        {"name": name, "address": f"{name}:7501", "standing": f"MEMBER_STANDING_{standings.get(name, 'VOTER')}"}
        for name in names
    ]
    return {"members": members, "version": version}


TWO, THREE = listed("n1", "n2"), listed("n1", "n2", "n3")
GROWING = listed("n1", "n2", "n3", n3="NEWCOMER")
STOPPING = (grpc.StatusCode.UNAVAILABLE, "it is stopping")


@pytest.fixture
def scripted_node():
    """Lists `members`, and answers a change with each step: a MemberChange's fields, a pause, or a status."""
    servers = []

    def serve(members, steps, requests=None):
        def change(request, context):
            if requests is not None:
                requests.append(request)
            for step in steps:
                if not context.is_active():
                    return
                if isinstance(step, float):
                    time.sleep(step)
                elif isinstance(step, tuple):
                    context.abort(*step)
                else:
                    yield api.AddMemberResponse(change=step).SerializeToString()

        handlers = {
            "ListMembers": grpc.unary_unary_rpc_method_handler(
                lambda *_: api.ListMembersResponse(list=members).SerializeToString()
            ),
            "AddMember": grpc.unary_stream_rpc_method_handler(change, api.AddMemberRequest.FromString),
            "RemoveMember": grpc.unary_stream_rpc_method_handler(change, api.RemoveMemberRequest.FromString),
        }
        service = grpc.method_handlers_generic_handler("epochcast.v1.MemberService", handlers)
        servers.append(grpc.server(ThreadPoolExecutor(), [service]))
        port = servers[-1].add_insecure_port("127.0.0.1:0")
        servers[-1].start()
        return f"127.0.0.1:{port}"

    yield serve
    for server in servers:
        server.stop(None).wait()


class ChangeError(Exception):
    pass


def with_cli(endpoints, timeout, name, address=None):
    words = ["add", f"{name}={address}"] if address else ["remove", name]
    try:
        result = run_cli("members", *words, "--json", "--endpoints", ",".join(endpoints), "--timeout", f"{timeout}s")
    except AssertionError as failure:
        raise ChangeError(failure) from None
    waits = [line.partition("waiting for ")[2] for line in result.stderr.decode().splitlines()]
    return json.loads(result.stdout)["changed"], [wait for wait in waits if wait]


def with_python(endpoints, timeout, *member):
    waits, caller = [], threading.current_thread()

    def note(change):
        assert threading.current_thread() is caller
        waits.append(change.waiting_for)

    with epochcast.Client(endpoints, timeout=PATIENCE) as client:
        call = client.add_member if len(member) == 2 else client.remove_member
        return not call(*member, timeout=timeout, on_progress=note).unchanged, waits


def with_asyncio(endpoints, timeout, *member):
    waits = []

    async def note(change):
        waits.append(change.waiting_for)

    async def main():
        async with epochcast.aio.Client(endpoints, timeout=PATIENCE) as client:
            call = client.add_member if len(member) == 2 else client.remove_member
            return not (await call(*member, timeout=timeout, on_progress=note)).unchanged, waits

    return asyncio.run(main())


@pytest.fixture(params=[with_cli, with_python, with_asyncio])
def change(request):
    """Returns whether anything changed, and what it waited for."""
    return request.param


def failing(text):
    return pytest.raises((ChangeError, epochcast.Error), match=text)


def test_an_addition_reports_its_progress(scripted_node, change):
    requests = []
    steps = [{"list": TWO, "waiting_for": "n3 to answer"}, {"list": GROWING, "waiting_for": "n3 to copy"}]
    node = scripted_node(TWO, [*steps, {"list": THREE}], requests)

    assert change([node], PATIENCE, "n3", "n3:7501") == (True, ["n3 to answer", "n3 to copy"])
    assert requests == [api.AddMemberRequest(name="n3", address="n3:7501")]


@pytest.mark.parametrize("said", [[], [{"list": THREE, "waiting_for": "the leader"}]], ids=["no word", "a word"])
def test_a_removal_that_its_own_node_finished_is_still_a_change(scripted_node, change, said):
    removed = scripted_node(THREE, [*said, STOPPING])
    other = scripted_node(TWO, [{"list": TWO, "unchanged": True}])

    assert change([removed, other], PATIENCE, "n3")[0]


def test_a_retry_makes_no_change_out_of_nothing(scripted_node, change):
    failed = scripted_node(TWO, [{"list": TWO, "waiting_for": "the leader"}, STOPPING])
    other = scripted_node(TWO, [{"list": TWO, "unchanged": True}])

    assert not change([failed, other], PATIENCE, "n9")[0]
    assert not change([failed, other], PATIENCE, "n2", "n2:7501")[0]


def test_a_refusal_is_final(scripted_node, change):
    requests = []
    refusing = scripted_node(TWO, [(grpc.StatusCode.FAILED_PRECONDITION, "the rest would have no majority")])
    other = scripted_node(TWO, [{"list": TWO}], requests)

    with failing("the rest would have no majority"):
        change([refusing, other], PATIENCE, "n2")
    assert not requests


def test_a_stall_says_what_it_waited_for_even_if_its_cause_comes_and_goes(scripted_node, change):
    causes = [{"list": TWO, "waiting_for": f"n3 to answer: {cause}"} for cause in ("refused", "unreachable")]
    node = scripted_node(TWO, itertools.cycle([causes[0], 0.05, causes[1], 0.05]))

    with failing("no progress for 2s, waiting for n3 to answer: "):
        change([node], 2, "n3", "n3:7501")


def test_a_stall_also_names_the_nodes_that_failed_since(scripted_node, change):
    node = scripted_node(TWO, itertools.chain([{"list": TWO, "waiting_for": "n3"}], itertools.repeat(STOPPING)))

    with failing(f"no progress for 2s, waiting for n3; and then {node}: it is stopping"):
        change([node], 2, "n3", "n3:7501")


@pytest.mark.parametrize("what", ["bytes", "version"])
def test_progress_outlasts_the_timeout(scripted_node, change, what):
    def step(number):
        moved = {"list": GROWING, "copied_bytes": number} if what == "bytes" else {"list": GROWING | {what: number}}
        return {"waiting_for": "n3 to copy", **moved}

    steps = [each for number in range(1, 41) for each in (step(number), 0.1)]

    assert change([scripted_node(TWO, [*steps, {"list": THREE}])], 3, "n3", "n3:7501")[0]


def test_a_node_that_falls_silent_is_left(scripted_node, change):
    stuck = scripted_node(THREE, itertools.chain([{"list": THREE, "waiting_for": "a leader"}], itertools.repeat(0.1)))

    assert change([stuck, scripted_node(THREE, [{"list": TWO}])], PATIENCE, "n3")[0]


def test_the_members_are_listed(scripted_node):
    node = scripted_node(listed("n1", "n2", "n3", n2="LEAVING", n3="NEWCOMER"), [])
    rows = [["n1", "n1:7501", "voter"], ["n2", "n2:7501", "leaving"], ["n3", "n3:7501", "newcomer"]]

    table = run_cli("members", "--endpoints", node).stdout.decode().splitlines()
    assert [line.split() for line in table] == [["NAME", "ADDRESS", "STANDING"], *rows]
    lines = run_cli("members", "--endpoints", node, "--json").stdout.splitlines()
    assert list(map(json.loads, lines)) == [
        dict(zip(("name", "address", "standing"), row, strict=True)) for row in rows
    ]
    with epochcast.Client(node) as client:
        assert [[each.name, each.address, each.standing.name.lower()] for each in client.members()] == rows


def test_the_cli_shows_the_copy_and_prints_the_new_flag(scripted_node):
    requests = []
    copying = {"list": GROWING, "waiting_for": "n3 to copy\x1b", "copied_bytes": 1 << 20, "remaining_bytes": 3 << 30}
    node = scripted_node(TWO, [copying, copying, {"list": THREE}], requests)

    result = run_cli("members", "--endpoints", node, "add", " n3 = n3:7501\r")

    assert requests == [api.AddMemberRequest(name="n3", address="n3:7501")]
    assert result.stderr.decode() == "epochcast: waiting for n3 to copy\\x1b (1.0 MiB copied, 3.0 GiB to go)\n"
    assert result.stdout.decode().splitlines()[-1] == "--members n1=n1:7501,n2=n2:7501,n3=n3:7501"


def test_removing_a_stranger_succeeds_and_names_the_members(scripted_node):
    result = run_cli("members", "remove", "n9", "--endpoints", scripted_node(TWO, [{"list": TWO, "unchanged": True}]))

    assert b"n9 was removed already; the members are n1, n2" in result.stderr
    assert b"Removed" not in result.stdout


@pytest.mark.parametrize(
    ("words", "complaint"),
    [
        ("delete n2", "expected add or remove"),
        ("add", "add takes NAME=HOST:PORT"),
        ("add n4", "is not NAME=HOST:PORT"),
        ("add n4=a:1,n5=b:1", "one member at a time"),
        ("remove", "remove takes the name"),
        ("remove n2=host2:7501", "letters, digits"),
    ],
)
def test_wrong_usage_is_explained(silent_endpoint, words, complaint):
    assert complaint in run_cli("members", *words.split(), "--endpoints", silent_endpoint, status=2).stderr.decode()
