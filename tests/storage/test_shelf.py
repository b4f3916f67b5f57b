from concurrent.futures import ThreadPoolExecutor
from uuid import uuid4

from langgraph.store.memory import InMemoryStore
from langgraph.store.postgres import PostgresStore

from langchain_composio_skills.storage import Shelf

from .stores import exit_codes, open_store, running, with_async_store


def test_a_shelf_holds_its_own_namespace_only(address):
    with open_store(address) as store:
        shelf = Shelf(store, "writes", "a")
        for labels in [("writes", "a"), ("writes", "a", "below"), ("writes", "ab")]:
            Shelf(store, *labels).put(labels[-1], {"labels": list(labels)})
        assert shelf.scan() == {"a": {"labels": ["writes", "a"]}}
        assert {item.key for item in shelf.walk()} == {"a", "below"}
        assert shelf.get("a") == {"labels": ["writes", "a"]}
        shelf.delete("a")
        assert (shelf.get("a"), shelf.scan()) == (None, {})


def test_a_walk_goes_past_its_first_limit(address):
    with open_store(address) as store:
        shelf = Shelf(store, "many")
        for number in range(25):
            shelf.put(str(number), {"number": number})
        assert sorted(item.value["number"] for item in shelf.walk(limit=2)) == list(range(25))


def test_a_scan_renews_the_lifetimes_that_a_store_sets(postgres):
    with PostgresStore.from_conn_string(postgres, ttl={"default_ttl": 60}) as store:
        store.setup()
        shelf = Shelf(store, "writes", "a")
        shelf.put("sent", {})
        store.conn.execute("UPDATE store SET expires_at = now() + interval '1 minute'")
        shelf.scan()
        assert store.conn.execute("SELECT 1 FROM store WHERE expires_at > now() + interval '59 minutes'").fetchone()


def fill(store, threads=4, each=10):
    def work(_):
        shelf = Shelf(store, "filled", uuid4().hex)
        for number in range(each):
            shelf.put(str(number), {"number": number})
            assert shelf.get(str(number)) == {"number": number}
            assert str(number) in shelf.scan()

    with ThreadPoolExecutor(threads) as pool:
        list(pool.map(work, range(threads)))


def test_threads_share_a_store_in_memory():
    store = InMemoryStore()
    fill(store, threads=50, each=20)
    assert len(Shelf(store).walk()) == 1_000


def test_processes_share_an_async_store_that_batches_reads_with_writes(address):
    with running(with_async_store, address, fill, count=3) as workers:
        assert exit_codes(workers) == [0, 0, 0]
    with open_store(address) as store:
        assert len(Shelf(store).walk()) == 120
