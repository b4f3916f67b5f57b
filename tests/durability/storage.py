"""A checkpointer and a store on one real database, named by an address that can be handed to another process."""

from contextlib import asynccontextmanager, contextmanager

from langgraph.checkpoint.postgres import PostgresSaver
from langgraph.checkpoint.postgres.aio import AsyncPostgresSaver
from langgraph.checkpoint.sqlite import SqliteSaver
from langgraph.checkpoint.sqlite.aio import AsyncSqliteSaver
from langgraph.store.postgres import AsyncPostgresStore, PostgresStore
from langgraph.store.sqlite import AsyncSqliteStore, SqliteStore


def _is_sqlite(address):
    return address.endswith(".sqlite")


@contextmanager
def opened(address):
    savers, stores = (SqliteSaver, SqliteStore) if _is_sqlite(address) else (PostgresSaver, PostgresStore)
    with savers.from_conn_string(address) as saver, stores.from_conn_string(address) as store:
        saver.setup()
        store.setup()
        yield saver, store


@asynccontextmanager
async def opened_async(address):
    sqlite = _is_sqlite(address)
    savers, stores = (AsyncSqliteSaver, AsyncSqliteStore) if sqlite else (AsyncPostgresSaver, AsyncPostgresStore)
    async with savers.from_conn_string(address) as saver, stores.from_conn_string(address) as store:
        await saver.setup()
        await store.setup()
        yield saver, store
