"""One session and one sign-in link for each user, however many workers ask."""

from concurrent.futures import ThreadPoolExecutor

import pytest
from langgraph.store.memory import InMemoryStore

from langchain_composio_skills.gateway import Gateway
from langchain_composio_skills.gateway.meta import Connection
from langchain_composio_skills.storage import Shelf
from langchain_composio_skills.testing import FakeComposio

from ..storage.conftest import address, postgres  # noqa: F401
from ..storage.stores import exit_codes, open_store, processes, running
from .clients import READ, client_of, meta_of, new_session


@pytest.fixture
def fake():
    return FakeComposio(connected=["gmail"])


@pytest.fixture
def store():
    return InMemoryStore()


def link(client, toolkit="slack", afresh=False):
    meta = meta_of(client)
    meta.connections([toolkit])
    return meta.connect([toolkit], afresh=afresh)[toolkit].get("url")


def together(work, count=6):
    with ThreadPoolExecutor(count) as pool:
        return set(pool.map(lambda _: work(), range(count)))


@pytest.mark.parametrize("kept", [True, False], ids=["store", "memory"])
def test_threads_share_a_session_and_a_link(fake, store, kept):
    fake.latency, gateway = 0.02, Gateway(fake.client(), None)
    for round_ in (1, 2):
        urls = together(lambda: link(client_of(gateway, store=store if kept else None)))
        assert (len(fake.sessions), len(fake.links), urls) == (round_, round_, {fake.links[-1]})
        fake.delete_sessions()
        fake.expire_links()


def ask_for_link(where, url, barrier):
    composio = FakeComposio().client(base_url=url)
    with open_store(where) as store:
        barrier.wait()
        assert link(client_of(composio, store=store))


def test_processes_share_a_session_and_a_link(fake, address):  # noqa: F811
    fake.latency, barrier = 0.05, processes.Barrier(3)
    with fake.serve() as url, running(ask_for_link, address, url, barrier, count=3) as workers:
        assert exit_codes(workers) == [0, 0, 0]
    assert (len(fake.sessions), len(fake.links)) == (1, 1)


def test_a_deleted_session_is_replaced_once_for_running_and_restarted_workers(fake, store):
    running_workers = [client_of(fake.client(), store=store) for _ in range(2)]
    assert [client.execute(READ, {}).kind for client in running_workers] == ["ok", "ok"]
    fake.delete_sessions()
    workers = [client_of(fake.client(), store=store), *running_workers]
    assert [client.execute(READ, {}).kind for client in workers] == ["ok"] * 3
    assert [session.deleted for session in fake.sessions] == [True, False]


@pytest.mark.parametrize(
    ("fault", "kind", "sessions"), [(503, "failed", 1), ("malformed", "failed", 1), (403, "ok", 2)]
)
def test_a_kept_session_outlives_an_outage_but_not_a_refusal(fake, store, fault, kind, sessions):
    client_of(fake.client(), store=store).session()
    fake.fail("sessions", fault)
    assert client_of(fake.client(max_retries=0), store=store).execute(READ, {}).kind == kind
    assert len(fake.sessions) == sessions


def test_users_keys_and_projects_are_kept_apart_and_no_key_is_stored(fake, store):
    other = FakeComposio(connected=[], api_key="other-key")
    scoped = fake.client(org_id="org_1", project_id="pr_1")
    for _ in range(2):
        for composio, user in [(fake.client(), "u1"), (fake.client(), "u.2"), (scoped, "u1"), (other.client(), "u1")]:
            link(client_of(composio, user, store=store))
    assert [(len(each.sessions), len(each.links)) for each in (fake, other)] == [(3, 3), (1, 1)]
    assert "-key" not in repr(Shelf(store).walk())


def test_another_users_session_is_never_used(fake, store):
    client = client_of(fake.client(), store=store)
    theirs = fake.client().sessions.create(user_id="u2")
    Shelf(store, "sessions", client.gateway.owner("u1", client.options())).put("session", {"id": theirs.session_id})
    assert client.session().config.user_id == "u1"


def test_a_programs_own_session_is_neither_kept_nor_replaced_by_a_kept_one(fake, store):
    composio = fake.client()
    ours = link(client_of(composio, store=store))
    before = Shelf(store, "sessions").walk()
    gateway = Gateway(composio, lambda user: new_session(composio, user))
    assert together(lambda: link(client_of(gateway, store=store))) == set(fake.links) - {ours}
    assert (len(fake.sessions), len(fake.links), Shelf(store, "sessions").walk()) == (2, 2, before)


def test_a_link_is_forgotten_once_used(fake, store):
    client = client_of(fake.client(), store=store)
    fake.sign_in(link(client))
    assert meta_of(client).connections(["slack", "github", "nothing"]) == {
        "slack": True,
        "github": False,
        "nothing": False,
    }
    assert meta_of(client).connect(["slack"], afresh=False) == {"slack": {"active": True}}
    fake.disconnect("u1", "slack")
    assert link(client) == link(client) == fake.links[1]


def test_a_link_is_replaced_when_its_time_is_up(fake, monkeypatch):
    monkeypatch.setattr("langchain_composio_skills.gateway.meta.LINK_SECONDS", 0)
    client = client_of(fake.client())
    assert [link(client), link(client)] == fake.links


def test_only_missing_links_are_asked_for_and_errors_are_not_kept(fake):
    fake.refuse_connection("googlesheets", "Not today")
    client = client_of(fake.client())
    first = link(client)
    for _ in range(2):
        outcomes = meta_of(client).connect(["github", "slack", "googlesheets"], afresh=False)
        assert list(outcomes.values()) == [{"url": fake.links[1]}, {"url": first}, {"error": "Not today"}]
    asked = [call["toolkits"] for call in fake.calls("COMPOSIO_MANAGE_CONNECTIONS")]
    assert asked == [["slack"], ["github", "googlesheets"], ["googlesheets"]]


def test_a_fresh_link_for_a_stale_connection_is_shared(fake):
    meta = meta_of(client_of(fake.client()))
    assert together(lambda: meta.connect(["gmail"], afresh=True)["gmail"]["url"]) == set(fake.links)
    assert len(fake.links) == 1


@pytest.mark.parametrize(("account", "ended"), [("ca_old", True), ("ca_new", False), (None, True)])
def test_an_earlier_dead_account_does_not_end_a_later_link(account, ended):
    assert Connection(active=False, dead_account="ca_old").ends({"account": account}) is ended
