import os
import signal
import threading
import time
from concurrent.futures import CancelledError, ThreadPoolExecutor

import pytest
from langgraph.store.base import PutOp
from langgraph.store.memory import InMemoryStore

from langchain_composio_skills.storage import Lease, Shelf

from .stores import exit_codes, open_store, processes, running, with_async_store

SHORT = 0.6


def wait_for(lease):
    return lease.acquire(time.sleep, lambda: 60)


def try_once(lease):
    return lease.acquire(time.sleep, lambda: 0)


def bids(store):
    return Shelf(store, "leases", "job").scan()


def until(condition):
    while not condition():
        time.sleep(0.01)


class Watched(InMemoryStore):
    """Counts calls, and runs `before_put` ahead of the next value that is put."""

    calls, before_put = 0, None

    def batch(self, ops):
        self.calls += 1
        if self.before_put and isinstance(ops[0], PutOp) and ops[0].value:
            action, self.before_put = self.before_put, None
            action()
        return super().batch(ops)


def count_up(store, threads=3, each=4):
    """Add to a number by reading and then writing it, which loses a step unless the lease excludes."""

    def work(_):
        counter, lease = Shelf(store, "counter"), Lease(store, "job")
        for _ in range(each):
            assert wait_for(lease)
            with lease.renewing():
                seen = counter.get("n") or {"n": 0}
                time.sleep(0.001)
                counter.put("n", {"n": seen["n"] + 1})
            lease.release()

    with ThreadPoolExecutor(threads) as pool:
        list(pool.map(work, range(threads)))


def count_up_at(address):
    with open_store(address) as store:
        count_up(store)


def hold(address, pipe):
    """Take the lease and freeze. Once woken, say whether it is still held."""
    with open_store(address) as store:
        lease = Lease(store, "job", SHORT)
        with lease.renewing():
            pipe.send(wait_for(lease))
            with store.lock:  # frozen inside a transaction, it would lock the whole of a SQLite file
                os.kill(os.getpid(), signal.SIGSTOP)
            time.sleep(SHORT / 3)  # the heartbeat gets its turn
            pipe.send(lease.held)


def test_an_uncontended_lease_costs_three_calls_however_often_it_is_entered():
    store = Watched()
    lease = Lease(store, "job", seconds=600)
    for _ in range(50):
        with lease.renewing():
            assert try_once(lease)
    lease.release()
    lease.release()
    assert (store.calls, lease.held, bids(store)) == (3, False, {})


def test_only_a_held_lease_has_a_heartbeat(monkeypatch):
    started = []
    monkeypatch.setattr("langchain_composio_skills.storage.in_background", started.append)
    lease = Lease(InMemoryStore(), "job", seconds=600)
    with lease.renewing():
        assert started == []
        assert try_once(lease)
        lease.release()
        (heartbeat,) = started
        heartbeat()  # it ends at once


def test_a_waiter_that_gives_up_or_is_cancelled_leaves_no_bid():
    def cancelled(seconds):
        raise CancelledError

    store = InMemoryStore()
    holder, waiter, left = Lease(store, "job"), Lease(store, "job"), iter([0.02, 0.01, 0])
    assert try_once(holder)
    assert not waiter.acquire(time.sleep, lambda: next(left))
    with pytest.raises(CancelledError):
        waiter.acquire(cancelled, lambda: 60)
    waiter.release()
    assert (len(bids(store)), holder.held, waiter.held) == (1, True, False)
    assert try_once(Lease(store, "another job"))


def test_a_lease_lives_through_many_short_blocks_and_expires_after_the_last():
    store = InMemoryStore()
    holder, waiter = Lease(store, "job", 1), Lease(store, "job")
    assert try_once(holder)
    for _ in range(30):
        with holder.renewing():
            time.sleep(0.02)
        time.sleep(0.02)
        assert not try_once(waiter)
    assert holder.held
    assert wait_for(waiter)
    assert (holder.held, try_once(holder), len(bids(store))) == (False, False, 1)


def test_one_failed_renewal_does_not_lose_the_lease():
    def fail():
        raise OSError("The store is away.")

    store = Watched()
    lease = Lease(store, "job", 1.5)
    assert try_once(lease)
    first, store.before_put = bids(store), fail
    with lease.renewing():
        until(lambda: bids(store) != first)
    assert (store.before_put, lease.held) == (None, True)


def test_a_renewal_that_lands_after_a_takeover_is_withdrawn(tmp_path, monkeypatch):
    address, stalled, taken_over = str(tmp_path / "store.db"), threading.Event(), threading.Event()
    with open_store(address) as slow, open_store(address) as store:
        holder, successor, put = Lease(slow, "job", SHORT), Lease(store, "job"), slow.put

        def late_put(*arguments, **options):
            stalled.set()
            taken_over.wait()
            put(*arguments, **options)
            stalled.clear()

        assert wait_for(holder)
        monkeypatch.setattr(slow, "put", late_put)
        with holder.renewing():
            stalled.wait()
            assert wait_for(successor)
            only = bids(store)
            taken_over.set()
            until(lambda: not stalled.is_set() and bids(store) == only)
            assert (holder.held, successor.held) == (False, True)


def test_a_crowd_of_threads_all_get_their_turn():
    store = InMemoryStore()
    count_up(store, threads=60, each=2)
    assert (Shelf(store, "counter").get("n"), bids(store)) == ({"n": 120}, {})


def test_processes_exclude_each_other_on_blocking_and_async_stores(address):
    with running(count_up_at, address, count=2) as some, running(with_async_store, address, count_up, count=2) as more:
        assert exit_codes(some + more) == [0] * 4
    with open_store(address) as store:
        assert (Shelf(store, "counter").get("n"), bids(store)) == ({"n": 48}, {})


def test_a_killed_worker_is_taken_over(address):
    ours, theirs = processes.Pipe()
    with open_store(address) as store, running(hold, address, theirs) as [worker]:
        assert ours.recv()
        dead = bids(store).keys()
        worker.kill()
        assert wait_for(Lease(store, "job"))
        assert len(dead) == len(bids(store)) == 1
        assert bids(store).keys() != dead


def test_a_frozen_worker_that_wakes_leaves_its_successor_alone(address):
    ours, theirs = processes.Pipe()
    with open_store(address) as store, running(hold, address, theirs) as [worker]:
        assert ours.recv()
        successor = Lease(store, "job")
        assert wait_for(successor)
        only = bids(store)
        os.kill(worker.pid, signal.SIGCONT)
        assert (ours.recv(), successor.held, bids(store)) == (False, True, only)
