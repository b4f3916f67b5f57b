"""Stores by address, and workers in processes of their own."""

import asyncio
import multiprocessing
from contextlib import contextmanager

from langgraph.store.postgres import AsyncPostgresStore, PostgresStore
from langgraph.store.sqlite import AsyncSqliteStore, SqliteStore

# Workers are forked from a server that has done the slow imports once.
processes = multiprocessing.get_context("forkserver")
processes.set_forkserver_preload(
    ["langchain_composio_skills.gateway", "langchain_composio_skills.testing", "pytest", __name__]
)


def open_store(address):
    return (SqliteStore if address.endswith(".db") else PostgresStore).from_conn_string(address)


def with_async_store(address, work):
    """Run the blocking `work(store)` in a thread, beside the event loop that serves the store."""

    async def main():
        kind = AsyncSqliteStore if address.endswith(".db") else AsyncPostgresStore
        async with kind.from_conn_string(address) as store:
            return await asyncio.to_thread(work, store)

    return asyncio.run(main())


@contextmanager
def running(target, *arguments, count=1):
    workers = [processes.Process(target=target, args=arguments, daemon=True) for _ in range(count)]
    for worker in workers:
        worker.start()
    try:
        yield workers
    finally:
        for worker in workers:
            worker.kill()
            worker.join()


def exit_codes(workers):
    for worker in workers:
        worker.join()
    return [worker.exitcode for worker in workers]
