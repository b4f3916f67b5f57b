"""Deleting the journals of tasks that are long over."""

from datetime import UTC, datetime, timedelta

from langgraph.store.base import BaseStore, Item

from langchain_composio_skills.storage import Shelf, delete_items, walk_all
from langchain_composio_skills.writes.journal import TASK_SHELVES
from langchain_composio_skills.writes.marks import Marks


def expire_journal(store: BaseStore, *, older_than: timedelta) -> int:
    """Delete the journals of tasks untouched for that long, and return how many tasks that was.

    A task whose journal is gone can repeat its writes, so choose an age past any retry or pause that you expect. What
    a recipe's `once` has handled stays handled, and a journal in which such an item is in doubt stays until that is
    settled.
    """
    cutoff, of_users = datetime.now(UTC) - older_than, Shelf(store, "users").walk()
    kept: set[str] = set()
    for _, users, user, _, memory in {item.namespace for item in of_users if item.namespace[3] == "pending"}:
        kept.update(Marks(store, Shelf(store, users, user), memory).follow_pointers().values())
    items = [(item.namespace[2], item) for item in walk_all(store, ([shelf] for shelf in TASK_SHELVES))]
    stored = {task for task, _ in items}
    # What lists a task for its user goes with it, and goes last.
    listings = [(task, item) for item in of_users if (task := _task_listed_by(item))]
    # A run that only gives a stored outcome lists its task again, and that does not make the task new.
    dated = [*items, *(each for each in listings if each[0] not in stored)]
    kept |= {task for task, item in dated if item.updated_at.replace(tzinfo=item.updated_at.tzinfo or UTC) > cutoff}
    delete_items(store, (item for task, item in [*items, *listings] if task not in kept))
    return len(stored - kept)


def _task_listed_by(item: Item) -> str | None:
    return item.key if ["writes", item.key] in item.value.get("shelves", ()) else item.value.get("task")
