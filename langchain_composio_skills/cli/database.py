"""The SQLite file that keeps threads, the write journal and each user's record.

It holds app data, so only its owner may read it. Rehearsals with `--fake` share it with live runs, and are kept apart.
"""

import hashlib
import sqlite3
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path

from filelock import FileLock, Timeout
from langgraph.checkpoint.sqlite import SqliteSaver
from langgraph.store.base import GetOp, Item, Op, PutOp, Result, SearchOp
from langgraph.store.sqlite import SqliteStore
from platformdirs import user_data_path

from langchain_composio_skills.errors import SetupError
from langchain_composio_skills.state import thread_owner
from langchain_composio_skills.storage import USERS

_FAKE_USERS = (*USERS, "fake")


def thread_id_of(name: str, fake: bool) -> str:
    """A rehearsal is never resumed on the real apps."""
    return f"{'fake' if fake else 'live'}:{name}"


class RehearsalStore(SqliteStore):
    """Has users of its own, so that a rehearsal's standing approvals and writes are never a live user's.

    All else stays where every release has put it: a journal goes by its thread's id, and a session by its project.
    """

    def batch(self, ops: Iterable[Op]) -> list[Result]:
        results = super().batch(map(_for_fake_users, ops))
        for result in results:
            for item in result if isinstance(result, list) else [result]:
                if isinstance(item, Item):
                    item.namespace = _moved(item.namespace, _FAKE_USERS, USERS)
        return results


def _for_fake_users(op: Op) -> Op:
    if isinstance(op, SearchOp):
        return op._replace(namespace_prefix=_moved(op.namespace_prefix, USERS, _FAKE_USERS))
    return op._replace(namespace=_moved(op.namespace, USERS, _FAKE_USERS)) if isinstance(op, GetOp | PutOp) else op


def _moved(namespace: tuple[str, ...], old: tuple[str, ...], new: tuple[str, ...]) -> tuple[str, ...]:
    return (*new, *namespace[len(old) :]) if tuple(namespace[: len(old)]) == old else namespace


@dataclass(frozen=True)
class Database:
    path: Path
    saver: SqliteSaver
    store: SqliteStore

    @contextmanager
    def holding(self, thread_id: str) -> Iterator[None]:
        """Be the thread's only worker: two could both send an approved write."""
        name = hashlib.sha256(thread_id.encode()).hexdigest()
        try:
            held = FileLock(_locks(self.path) / name, timeout=0, mode=0o600).acquire()
        except Timeout:
            raise SetupError(
                f'Another process is running this thread, "{thread_id.partition(":")[2]}". '
                "Wait for it to end, or stop it."
            ) from None
        with held:
            yield

    def owner(self, thread_id: str) -> str | None:
        """None if there is no such thread, or it stopped before its first step."""
        saved = self.saver.get({"configurable": {"thread_id": thread_id}})
        return thread_owner(saved["channel_values"]) if saved else None

    def has_thread(self, thread_id: str) -> bool:
        return self.saver.get({"configurable": {"thread_id": thread_id}}) is not None

    def owners(self, fake: bool) -> dict[str, str | None]:
        """By thread id. The checkpointer can list threads only by loading every checkpoint of each."""
        with self.saver.cursor(transaction=False) as cursor:
            query = "SELECT DISTINCT thread_id FROM checkpoints WHERE thread_id GLOB ?"
            rows = cursor.execute(query, [thread_id_of("*", fake)]).fetchall()
        return {thread_id: self.owner(thread_id) for (thread_id,) in rows}

    def journals(self, thread_id: str) -> set[str]:
        """The keys of the journals of all the thread's tasks."""
        saved = self.saver.list({"configurable": {"thread_id": thread_id}})
        tasks = filter(None, (each.checkpoint["channel_values"].get("skill_task") for each in saved))
        return {task.get("key", task)["journal"] for task in tasks}  # format 1 has no `key`

    def erase_deleted(self) -> None:
        """SQLite leaves deleted text in free pages and in its write-ahead log."""
        try:
            with self.saver.cursor(transaction=False) as cursor:
                cursor.execute("VACUUM")
                is_busy, *_ = cursor.execute("PRAGMA wal_checkpoint(TRUNCATE)").fetchone()
            if is_busy:
                raise sqlite3.OperationalError("another process is reading it")
        except sqlite3.OperationalError as error:
            raise SetupError(
                f"The data was deleted, but its text may still be in {self.path} ({error}). Run this command again."
            ) from None


@contextmanager
def open_database(path: Path | None, fake: bool) -> Iterator[Database]:
    path = (path or user_data_path("composio-skills", appauthor=False) / "threads.sqlite").expanduser().resolve()
    with ExitStack() as stack:
        try:
            path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
            _locks(path).mkdir(mode=0o700, exist_ok=True)
            path.touch(mode=0o600)  # SQLite gives its side files the same mode
            saver = stack.enter_context(SqliteSaver.from_conn_string(str(path)))
            store = stack.enter_context((RehearsalStore if fake else SqliteStore).from_conn_string(str(path)))
            with FileLock(_locks(path) / "setup", mode=0o600):
                saver.setup()
                store.setup()
        except (OSError, sqlite3.Error) as error:
            raise SetupError(f"{path} cannot hold the threads ({error}). Name another file with --db.") from None
        yield Database(path, saver, store)


def _locks(path: Path) -> Path:
    return path.with_name(f"{path.name}.locks")
