"""Named cursors in the Python library, beyond the shared behaviours."""

import gc
import itertools
import threading
import time

import pytest

import epochcast
from cluster import payloads
from epochcast._progress import Progress
from epochcast._values import complete_stem
from processes import PATIENCE, eventually
from relay import Relay


def lag(client):
    return client.cursors()[0].lag


def test_progress_never_passes_a_message_that_is_not_done_in_any_order_of_doing():
    for order in set(itertools.permutations([0, 1, 2, 2, 3, 4])):
        progress, undone = Progress(), set(range(5))
        progress.on_response(0, "before")
        progress.on_response(5, "after")
        for ordinal in order:
            progress.on_done(ordinal, "at", ordinal + 1)
            undone.discard(ordinal)
            passed = min(undone, default=5)
            assert progress.cursor() == {0: "before", 5: "after"}.get(passed, complete_stem("at", passed))
        assert progress.holes == 0


def test_a_loop_that_ends_has_saved(client):
    client.broadcast(b"a")
    for message in client.subscribe(name="billing", follow=False):
        message.done()
    assert lag(client) == 0


def test_an_exception_saves_what_was_done_before_it(client):
    for payload in (b"1", b"two", b"3"):
        client.broadcast(payload)

    def add_up():
        with client.subscribe(name="billing") as log:
            for message in log:
                int(message.payload)
                message.done()

    with pytest.raises(ValueError, match="two"):
        add_up()
    assert payloads(client, name="billing") == [b"two", b"3"]


def test_messages_may_be_done_after_their_subscription_is_gone_and_then_its_thread_ends(client):
    def savers():
        gc.collect()
        return [thread for thread in threading.enumerate() if "SaveCursor" in thread.name]

    client.broadcast(b"a")
    messages = list(client.subscribe(name="billing", follow=False))
    assert savers()
    messages.pop().done()
    eventually(lambda: not savers(), "the saver to end")
    assert lag(client) == 0


def test_leaving_a_client_raises_a_refused_last_save(node, client):
    client.broadcast(b"a")

    def read_while_deleted():
        with epochcast.Client(node.endpoints, timeout=PATIENCE) as reader:
            log = reader.subscribe(name="billing")
            message = next(log)
            client.delete_cursor("billing")
            message.done()

    with pytest.raises(epochcast.AbortedError):
        read_while_deleted()
    assert client.cursors() == []


def test_a_signal_handler_may_close_a_subscription_that_it_has_interrupted(client):
    client.broadcast(b"a")
    log = client.subscribe(name="billing")
    message = next(log)
    with log._session._lock:  # As when the handler runs inside `done`.
        message.done()
        log.close()
    eventually(lambda: lag(client) == 0 and log.next(PATIENCE) is None, "the last save")


def test_an_idle_reader_saves_nothing(node, client):
    client.broadcast(b"a")
    relay = Relay(lambda: node.endpoints[0])
    with epochcast.Client(relay.endpoint, timeout=PATIENCE) as reader, reader.subscribe(name="the-idle-one") as log:
        next(log).done()
        eventually(lambda: log.caught_up, "the reader to catch up")
        log.save()
        saves = b"".join(relay.sent).count(b"the-idle-one")
        time.sleep(1.5)  # An idle stream has a response every second.
        log.save()
        assert b"".join(relay.sent).count(b"the-idle-one") == saves > 1
    relay.close()


@pytest.mark.parametrize(
    "call",
    [
        lambda client: client.broadcast(b"", fence=""),
        lambda client: client.broadcast(b"", headers={"": "value"}),
        lambda client: client.broadcast(b"", headers={"big": "x" * 8190}),
        lambda client: client.subscribe(order="fifo"),
        lambda client: client.subscribe(-1),
        lambda client: client.subscribe(name=""),
        lambda client: client.subscribe(fence="without a name"),
        lambda client: client.set_cursor("billing", ""),
    ],
)
def test_a_mistake_is_raised_at_its_call(call, silent_endpoint):
    with epochcast.Client(silent_endpoint) as client, pytest.raises(epochcast.InvalidArgumentError):
        call(client)
