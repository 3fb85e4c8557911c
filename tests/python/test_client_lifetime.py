"""How a Python client ends: closed, dropped, interrupted or forked."""

import asyncio
import sys
import threading
import weakref

import pytest

import epochcast
from forking import check_a_child_can_make_a_client
from processes import PATIENCE, eventually


def test_a_client_that_is_dropped_finishes_its_work_and_then_its_threads_end(node):
    before = set(threading.enumerate())
    epochcast.Client(node.endpoints)
    epochcast.Client(node.endpoints).broadcast(b"waited for")
    node.nodes["n1"].freeze()
    pending = epochcast.Client(node.endpoints, timeout=PATIENCE).submit(b"left")
    subscription = epochcast.Client(node.endpoints).subscribe()
    node.nodes["n1"].wake()
    pending.result()
    assert [next(subscription).payload for _ in range(2)] == [b"waited for", b"left"]
    del subscription
    eventually(lambda: set(threading.enumerate()) <= before, "the threads to end")


def test_a_question_that_is_cancelled_is_asked_no_more(silent_endpoint):
    async def main():
        async with epochcast.aio.Client(silent_endpoint, timeout=3600) as client:
            before = set(threading.enumerate())
            for call in (client.get_epoch(), client.status(), client.trim("cursor")):
                with pytest.raises(asyncio.TimeoutError):
                    await asyncio.wait_for(call, 0.01)
            eventually(lambda: set(threading.enumerate()) <= before, "the threads to end")

    asyncio.run(main())


def test_closing_survives_a_thread_that_goes_meanwhile(silent_endpoint):
    class Emptied(weakref.WeakSet):
        def pop(self):
            self.clear()
            return super().pop()

    client = epochcast.Client(silent_endpoint)
    client._connections._threads = Emptied([threading.current_thread()])
    client.close()


def test_closing_does_not_wait_for_a_thread_that_could_not_start(node, monkeypatch):
    def fail(*_):
        raise RuntimeError("can't start new thread")

    client = epochcast.Client(node.endpoints)
    campaign = client.campaign("jobs", on_lost=print)
    lease = campaign.wait_until_elected(PATIENCE)
    monkeypatch.setattr("epochcast._connections.Connections.spawn", fail)
    with pytest.raises(RuntimeError) as raised:  # Its traceback keeps the second campaign alive.
        client.campaign("others", timeout=PATIENCE)
    node.nodes["n1"].freeze()
    eventually(lambda: not lease.valid(), "the lease to run out")
    with pytest.raises(epochcast.InternalError, match=str(raised.value)):
        campaign.wait_until_elected(PATIENCE)
    client.close()


def test_closing_leaves_no_thread_behind(node, silent_endpoint):
    before = set(threading.enumerate())
    for endpoint in node.endpoints * 5 + [silent_endpoint]:
        client = epochcast.Client(endpoint)
        streams = client.subscribe(), client.watch_epochs()
        campaign = client.campaign("jobs")
        pending = client.submit(b"hello")
        if endpoint != silent_endpoint:
            pending.result()
            campaign.wait_until_elected()
        client.close()
        assert set(threading.enumerate()) <= before
        for stream in streams:
            with pytest.raises(epochcast.CancelledError):
                next(stream)


BLOCKING_CALLS = [
    "client.broadcast(b'')",
    "client.submit(b''); client.submit(b'')",
    "client.submit(b''); client.flush()",
    "client.subscribe('now')",
    "next(client.subscribe())",
    "next(client.watch_epochs())",
    "client.get_epoch()",
    "client.campaign('jobs').wait_until_elected()",
    "asyncio.run(epochcast.aio.Client(sys.argv[1], timeout=3600).broadcast(b''))",
]


def test_ctrl_c_ends_every_blocking_call(spawn, silent_endpoint):
    program = f"""
import asyncio, os, signal, sys, threading, epochcast
for call in {BLOCKING_CALLS}:
    try:
        with epochcast.Client(sys.argv[1], timeout=3600, window_messages=1) as client:
            threading.Timer(0.1, os.kill, [os.getpid(), signal.SIGINT]).start()
            exec(compile(call, "call", "exec"))
    except KeyboardInterrupt:
        print(call)
"""
    process = spawn(sys.executable, "-c", program, silent_endpoint)
    assert process.rest().decode().splitlines() == BLOCKING_CALLS
    assert (process.wait(), process.errors()) == (0, "")


def test_a_client_works_on_after_interrupts_at_any_point(node, spawn):
    program = """
import signal, sys, epochcast
signal.signal(signal.SIGALRM, signal.default_int_handler)
def interrupt(work):
    for _ in range(500):
        try:
            signal.setitimer(signal.ITIMER_REAL, 0.0002, 5)  # It repeats, since a finalizer may swallow one.
            while True:
                work()
        except KeyboardInterrupt:
            signal.setitimer(signal.ITIMER_REAL, 0)
with epochcast.Client(sys.argv[1]) as client:
    subscription = client.subscribe()
    interrupt(lambda: client.submit(b""))
    client.flush()
    interrupt(subscription.next)
    client.broadcast(b"last")
    print(next(message for message in subscription if message.payload).payload.decode())
"""
    process = spawn(sys.executable, "-c", program, *node.endpoints)
    assert process.line() == "last"
    assert process.wait() == 0


@pytest.mark.parametrize(
    ("work", "stop"),
    [
        ("client.submit(b'').result()", "client.close()"),
        ("campaign.wait_until_elected().valid()", "campaign.resign()"),
        ("subscription.next() or sys.exit()", "subscription.cancel()"),
    ],
)
def test_a_signal_handler_may_stop_a_call_at_any_line(node, spawn, work, stop):
    program = f"""
import contextlib, itertools, sys, threading, epochcast
def interrupt(frame, event, argument):
    # Python may run a handler between any two lines. The timer stands in once the call has gone to sleep.
    if frame.f_globals["__package__"] == "epochcast":
        if event == "line" and next(lines) == line:
            timer.cancel()
            {stop}
        return interrupt
for line in range(50):
    client = epochcast.Client(sys.argv[1])
    subscription, campaign = client.subscribe("now", topics="quiet"), client.campaign(str(line))
    campaign.wait_until_elected(), client.broadcast(b"")
    lines, timer = itertools.count(), threading.Timer(0.05, lambda: {stop})
    timer.start()
    with contextlib.suppress(epochcast.CancelledError, SystemExit):
        sys.settrace(interrupt)
        while True:
            {work}
    sys.settrace(None)
    timer.cancel(), timer.join(), client.close()
"""
    process = spawn(sys.executable, "-c", program, *node.endpoints)
    assert (process.wait(), process.errors()) == (0, "")


def test_a_forked_child_can_make_a_client_while_its_parents_is_open(node, spawn):
    check_a_child_can_make_a_client(sys.executable, node, spawn)


def test_a_forked_child_is_told_to_make_its_own_client(node, spawn):
    program = """
import os, sys, epochcast
with epochcast.Client(sys.argv[1]) as client, client.campaign("jobs", ttl=60) as campaign:
    lease, subscription = campaign.wait_until_elected(), client.subscribe()
    if child := os.fork() == 0:
        for call in (lambda: client.broadcast(b""), client.status, subscription.next, campaign.wait_until_elected):
            try:
                call()
            except epochcast.FailedPreconditionError as error:
                print("fork" in str(error), flush=True)
        subscription.cancel()
    else:
        os.wait()
        client.broadcast(b"parent")
        print(lease.valid(), next(subscription).payload.decode())
if child:
    print("left", flush=True)
    os._exit(0)
"""
    process = spawn(sys.executable, "-c", program, *node.endpoints)
    assert process.rest().decode().splitlines() == ["True"] * 4 + ["left", "True parent"]
