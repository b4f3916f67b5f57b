"""The SQLite file that keeps threads and the write journal. It holds app data, so only its owner may read it."""

import hashlib
import sqlite3
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

from filelock import FileLock, Timeout
from langgraph.checkpoint.sqlite import SqliteSaver
from langgraph.store.sqlite import SqliteStore
from platformdirs import user_data_path

from langchain_composio_skills.errors import SetupError


@contextmanager
def open_thread(path: Path | None, thread_id: str) -> Iterator[tuple[SqliteSaver, SqliteStore]]:
    """The storage, with this process as the thread's only worker: two could both send an approved write."""
    path = (path or user_data_path("composio-skills", appauthor=False) / "threads.sqlite").expanduser().resolve()
    with ExitStack() as stack:
        try:
            locks = path.with_name(f"{path.name}.locks")
            path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
            locks.mkdir(mode=0o700, exist_ok=True)
            stack.enter_context(FileLock(locks / hashlib.sha256(thread_id.encode()).hexdigest(), timeout=0, mode=0o600))
            path.touch(mode=0o600)  # SQLite gives its side files the same mode
            saver = stack.enter_context(SqliteSaver.from_conn_string(str(path)))
            store = stack.enter_context(SqliteStore.from_conn_string(str(path)))
            with FileLock(locks / "setup", mode=0o600):
                saver.setup()
                store.setup()
        except Timeout:
            raise SetupError("Another process is running this thread. Wait for it to end, or stop it.") from None
        except (OSError, sqlite3.Error) as error:
            raise SetupError(f"{path} cannot hold the threads ({error}). Name another file with --db.") from None
        yield saver, store
