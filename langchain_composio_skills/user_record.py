"""What the store holds for one user. It finds the journal's entries through the user's index, and keeps no copy."""

from datetime import UTC, datetime
from typing import Literal, TypedDict

from langgraph.store.base import BaseStore

from langchain_composio_skills.adapter import stash
from langchain_composio_skills.errors import SetupError
from langchain_composio_skills.storage import UserIndex
from langchain_composio_skills.text import Json
from langchain_composio_skills.threads import in_pool
from langchain_composio_skills.writes.grants import Grant, Grants
from langchain_composio_skills.writes.journal import AllowedBy, Journal, JournalEntry, outcome_of, sent_writes


class Write(TypedDict):
    id: str
    at: datetime
    tool: str
    account: str | None
    arguments: Json
    outcome: Literal["ok", "failed", "unknown"]
    thread_id: str | None
    log_id: str | None
    allowed_by: AllowedBy | None
    """None for a write that a release before 0.4 made, in a task that was resumed since."""


class UserRecord:
    """A user's writes and standing approvals, and the way to delete all that is stored for them.

    With an async store, use the methods that begin with `a`.
    """

    def __init__(self, store: BaseStore, user_id: str) -> None:
        if not isinstance(store, BaseStore):
            raise SetupError(f"UserRecord needs the LangGraph store that the runs were given, not {store!r}.")
        if user_id is None or not str(user_id).strip():
            raise SetupError("UserRecord needs the user_id that the runs were given.")
        self._store, self._user_id = store, str(user_id)
        self._index, self._grants = UserIndex(store, self._user_id), Grants(store, self._user_id)

    def writes(self, since: datetime | None = None) -> list[Write]:
        """Every write that was sent, newest first. A `since` with no zone is local time."""
        if not isinstance(since, datetime | None):
            raise SetupError(f"since= takes a datetime, not {since!r}.")
        found = [_write(id_, entry) for id_, entry in sent_writes(self._store, self._index.names("writes")).items()]
        recent = [write for write in found if since is None or write["at"] >= since.astimezone(UTC)]
        return sorted(recent, key=lambda write: write["at"], reverse=True)

    def settle(self, id: str, *, happened: bool) -> None:
        """End the doubt about a write whose outcome is `unknown`. One that did not happen may be sent again."""
        if not isinstance(happened, bool):
            raise SetupError(f"happened= takes True or False, not {happened!r}.")
        task, _, attempt = str(id).partition(":")
        entry = sent_writes(self._store, [task]).get(id) if task in self._index.names("writes") else None
        if entry is None:
            raise SetupError(f"This user has no write with the id {id!r}. Take one from writes().")
        if outcome_of(entry) == "unknown":
            Journal(self._store, task, "").settle(attempt, happened=happened)
        elif (outcome_of(entry) == "ok") != happened:
            raise SetupError(f"That write is not in doubt: its outcome is {outcome_of(entry)}.")

    def grants(self) -> list[Grant]:
        """The standing approvals that are in force, newest first."""
        return self._grants.live()

    def revoke(self, id: str) -> None:
        if not self._grants.revoke(str(id)):
            raise SetupError(f"This user has no standing approval with the id {id!r}. Take one from grants().")

    def forget(self) -> None:
        """Delete all that this package has stored for the user. Checkpoints are the program's to delete.

        End the user's runs first: with its journal gone, a task that is resumed or retried can repeat its writes.
        """
        shelves = self._index.delete_everything()
        stash.drop_cached({task for kind, task in shelves if kind == "notes"})

    async def awrites(self, since: datetime | None = None) -> list[Write]:
        return await in_pool(self.writes, since)

    async def asettle(self, id: str, *, happened: bool) -> None:
        await in_pool(lambda: self.settle(id, happened=happened))

    async def agrants(self) -> list[Grant]:
        return await in_pool(self.grants)

    async def arevoke(self, id: str) -> None:
        await in_pool(self.revoke, id)

    async def aforget(self) -> None:
        await in_pool(self.forget)


def _write(id_: str, entry: JournalEntry) -> Write:
    return Write(
        id=id_,
        at=datetime.fromtimestamp(entry["at"], UTC),
        tool=entry["tool"],
        account=entry["account"],
        arguments=entry["arguments"],
        outcome=outcome_of(entry),
        thread_id=entry.get("thread_id"),
        log_id=entry["log_id"],
        allowed_by=entry.get("allowed_by"),
    )
