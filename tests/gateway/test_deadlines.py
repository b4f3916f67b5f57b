"""A stall here lasts until the test ends it, so a missing deadline shows as a test that never finishes."""

import socket
import subprocess
import sys
import threading
from concurrent.futures import CancelledError, ThreadPoolExecutor, wait
from contextlib import suppress

import httpx
import pytest

from langchain_composio_skills.gateway import Gateway, deadlines
from langchain_composio_skills.threads import Caller

from .clients import EMAIL, READ, SEND, client_of, meta_of, new_session

SHORT = 0.3


_requests = []


@pytest.fixture(autouse=True)
def _watch_requests(monkeypatch):
    start = deadlines.Deadline.start

    def watched(deadline, call):
        _requests.append(future := start(deadline, call))
        return future

    monkeypatch.setattr(deadlines.Deadline, "start", watched)
    _requests.clear()


def requests_end():
    wait(_requests)


@pytest.fixture
def url(fake):
    with fake.serve() as url:
        yield url
    requests_end()


@pytest.fixture
def held(fake):
    """Two events of a tool, SLOW_SEND: it has begun, and it may finish."""
    begun, finish = threading.Event(), threading.Event()
    fake.add_tool("SLOW_SEND", lambda arguments: {"sent": begun.set() or finish.wait()}, no_auth=True)
    yield begun, finish
    finish.set()


def ready(source, **options):
    """A client whose session is made, so that a short deadline meets only the request under test."""
    gateway = client_of(source).gateway
    client_of(gateway).session()
    return client_of(gateway, **options)


LIMITS = {"own": {"request_seconds": SHORT}, "task": {"seconds_left": lambda: SHORT}}


@pytest.mark.parametrize(
    ("given", "limit"),
    [
        ("client", "own"),
        ("session", "task"),
        ("function", "own"),
        pytest.param("client", "task", marks=pytest.mark.slow),
        pytest.param("session", "own", marks=pytest.mark.slow),
        pytest.param("function", "task", marks=pytest.mark.slow),
    ],
)
def test_a_stalled_write_is_unknown_and_its_connection_is_closed(fake, url, given, limit):
    composio = fake.client(base_url=url)
    session = composio.sessions.create(user_id="u1")
    gateway = Gateway(
        *{"client": (composio, None), "session": (None, session), "function": (None, lambda _: session)}[given]
    )
    fake.fail(SEND, "timeout")
    reply = ready(gateway, **LIMITS[limit]).execute(SEND, EMAIL, write=True)
    requests_end()
    assert (reply.kind, len(fake.calls(SEND))) == ("unknown", 1)
    assert "did not reply within" in reply.error


def test_a_stalled_read_is_tried_again(fake, url):
    fake.fail(READ, "timeout")
    assert ready(fake.client(base_url=url), request_seconds=SHORT).execute(READ, {}).kind == "ok"
    assert len(fake.calls(READ)) == 2


def test_stalled_meta_calls_end(fake, url):
    for target in ("COMPOSIO_SEARCH_TOOLS", "COMPOSIO_GET_TOOL_SCHEMAS", "COMPOSIO_MANAGE_CONNECTIONS", "toolkits"):
        fake.fail(target, "timeout", times=None)
    meta = meta_of(ready(fake.client(base_url=url), request_seconds=SHORT, attempts=1))
    assert "did not reply" in meta.search([{"use_case": "send an email"}], "auto", None).results[0].error
    assert "did not reply" in meta.schemas([SEND])[1]
    assert "did not reply" in meta.connect(["gmail"], afresh=False)["gmail"]["error"]
    assert meta.connections(["gmail"]) == {"gmail": False}
    requests_end()
    assert len(fake.calls("toolkits")) == 1, "The SDK's own retries do not go out after the deadline."


def test_a_write_with_no_time_left_is_not_sent(fake):
    assert ready(fake.client(), seconds_left=lambda: 0).execute(SEND, EMAIL, write=True).kind == "failed"
    assert fake.calls(SEND) == []


def test_a_stalled_session_fails_its_write_and_delays_no_other_user(fake):
    composio, begun, finish = fake.client(), threading.Event(), threading.Event()

    def make(user):
        if user == "stalled":
            begun.set()
            finish.wait()
        return new_session(composio, user)

    gateway, caller = Gateway(None, make), Caller()
    with ThreadPoolExecutor() as pool:
        first = pool.submit(client_of(gateway, "stalled", sleep=caller.sleep).execute, SEND, EMAIL, write=True)
        begun.wait()
        assert client_of(gateway, "other").execute(READ, {}).kind == "ok"
        assert client_of(gateway, "stalled", request_seconds=SHORT).execute(SEND, EMAIL, write=True).kind == "failed"
        caller.cancel()
        with pytest.raises(CancelledError):
            first.result()
    assert client_of(gateway, "stalled", request_seconds=SHORT).execute(SEND, EMAIL, write=True).kind == "failed"
    finish.set()
    requests_end()
    assert fake.calls(SEND) == []
    assert client_of(gateway, "stalled").execute(SEND, EMAIL, write=True).kind == "ok"


def test_a_write_that_never_got_a_connection_is_failed_and_stays_unsent(fake, url, held):
    begun, finish = held
    one_connection = httpx.Client(limits=httpx.Limits(max_connections=1))
    client = ready(fake.client(base_url=url, http_client=one_connection))
    with ThreadPoolExecutor() as pool:
        slow = pool.submit(client.execute, "SLOW_SEND", {})
        begun.wait()
        reply = client_of(client.gateway, request_seconds=1, attempts=1).execute(SEND, EMAIL, write=True)
        finish.set()
    requests_end()
    assert (slow.result().kind, reply.kind, fake.calls(SEND)) == ("ok", "failed", [])


def test_a_write_held_up_in_the_transport_does_not_go_out_late(fake, url):
    go = threading.Event()

    class Slow(httpx.HTTPTransport):
        def handle_request(self, request):
            if SEND.encode() in request.content:
                go.wait()
            return super().handle_request(request)

    client = ready(fake.client(base_url=url, http_client=httpx.Client(transport=Slow())), request_seconds=SHORT)
    assert client.execute(SEND, EMAIL, write=True).kind == "unknown"
    go.set()
    requests_end()
    assert client_of(client.gateway).execute(READ, {}).kind == "ok"
    assert fake.calls(SEND) == []


def test_a_trickling_reply_is_given_up(fake, url):
    def trickle(listener):
        with listener.accept()[0] as connection, suppress(ConnectionError):
            connection.sendall(b"HTTP/1.1 200 OK\r\ncontent-length: 1000000\r\n\r\n")
            while not threading.Event().wait(0.02):
                connection.sendall(b" ")

    def redirect(request):
        if SEND.encode() in request.content:
            request.url = request.url.copy_with(port=listener.getsockname()[1])

    with socket.create_server(("127.0.0.1", 0)) as listener:
        server = threading.Thread(target=trickle, args=(listener,), daemon=True)
        server.start()
        http = httpx.Client(event_hooks={"request": [redirect]})
        client = ready(fake.client(base_url=url, http_client=http), request_seconds=SHORT)
        assert client.execute(SEND, EMAIL, write=True).kind == "unknown"
        server.join()  # it ends only when the client hangs up


def test_the_programs_own_requests_and_shorter_timeout_are_left_alone(fake, url):
    seen = []
    http = httpx.Client(event_hooks={"response": [lambda response: seen.append(response.request.extensions)]})
    composio = fake.client(base_url=url, http_client=http, timeout=20)
    for _ in range(2):
        client_of(composio).execute(READ, {})
    assert (seen[-1]["timeout"]["read"], len(http.event_hooks["request"])) == (20, 1)
    composio.sessions.create(user_id="u2")
    assert "trace" not in seen[-1]


@pytest.mark.parametrize(
    ("write", "answers", "kind"), [(False, False, None), (True, True, "ok"), (True, False, "unknown")]
)
def test_cancelling_drops_a_read_but_waits_a_little_for_a_write(fake, held, monkeypatch, write, answers, kind):
    begun, finish = held
    monkeypatch.setattr(deadlines, "CANCELLED_WRITE_SECONDS", 60 if answers else 0.1)

    def sleep(seconds):
        if begun.is_set():
            if answers:
                finish.set()
            raise CancelledError

    client = ready(fake.client(), sleep=sleep)
    if write:
        assert client.execute("SLOW_SEND", {}, write=True).kind == kind
    with pytest.raises(CancelledError):
        client.execute("SLOW_SEND", {})
    assert len(fake.calls("SLOW_SEND")) == 1


def test_a_request_that_never_ends_does_not_keep_the_process():
    program = """
import threading, time
from langchain_composio_skills.gateway import Gateway, UserClient
from langchain_composio_skills.testing import FakeComposio

fake = FakeComposio()
fake.add_tool("SLOW_SEND", lambda arguments: threading.Event().wait(), no_auth=True)
gateway = Gateway(None, fake.client().sessions.create(user_id="u1"))
print(UserClient(gateway, "u1", 1, lambda: 0.3, time.sleep).execute("SLOW_SEND", {}, write=True).kind)
"""
    done = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True, timeout=100, check=True)
    assert done.stdout == "unknown\n"
