"""The tasks of one thread that wrote in the last day, so that a later task can start from the writes of an earlier one.

It is in the store, because an edited message forks the thread from a checkpoint that knows nothing of what came after.
It lists the tasks and no more: their writes are read from their journals.

Namespace `("composio_skills", "users", digest of the user, "threads", digest of the thread)`, with an `EarlierTask`
for each job of a task.
"""

import time
from collections.abc import Callable, Sequence
from typing import cast

from langgraph.store.base import BaseStore
from typing_extensions import TypedDict

from langchain_composio_skills.storage import user_shelf
from langchain_composio_skills.text import digest

_SECONDS_REMEMBERED = 86_400

StoreOf = Callable[[str], BaseStore]
"""The store that holds what has this name. A graph with none keeps each in a memory of its own."""


class Place(TypedDict):
    """Where a task's request stands in its thread."""

    thread: str
    request: str | None
    opening: str | None
    """The ids of its human message and of the conversation's first, if the task has the conversation itself."""
    checkpoint: str | None
    """The one that it began at."""
    number: int
    """Counts the tasks of its branch of the thread, from 1."""


class EarlierTask(Place):
    task: str
    at: float
    stands: bool
    """It completed, and has not been found cut out of the conversation."""
    finishes: list[str]
    """Earlier tasks whose writes it has all counted as its own. While it stands, they are not carried."""


class Conversation:
    def __init__(self, store_of: StoreOf, user_id: str, thread: str) -> None:
        self._shelf = user_shelf(store_of(digest(user_id, thread)), user_id, "threads", digest(thread))

    def note(self, task: str, job: str, place: Place, *, completed: bool, finishes: Sequence[str] = ()) -> None:
        """Before a task's first write, and at its end. If the first lands last, the task is only carried needlessly."""
        earlier = {**place, "task": task, "at": time.time(), "stands": completed, "finishes": list(finishes)}
        self._shelf.put(f"{task}:{job}", earlier)

    def rivals(self, place: Place, started: float) -> list[str]:
        """The tasks that have written since this one began: on another branch, or in place of its open question."""
        return _names([e for e in self._recent().values() if e["at"] > started and e["number"] >= place["number"]])

    def tasks(self) -> list[str]:
        """Newest first."""
        return _names(list(self._recent().values()))

    def carried(self, is_cut_out: Callable[[EarlierTask], bool]) -> list[str]:
        """The tasks that fell short, never ended, or are no longer in the conversation. Newest first."""
        recent = self._recent()
        for key, earlier in recent.items():
            if earlier["stands"] and is_cut_out(earlier):
                earlier["stands"] = False  # a later task may not be able to tell
                self._shelf.put(key, dict(earlier))
        finished = {task for earlier in recent.values() if earlier["stands"] for task in earlier["finishes"]}
        return _names([each for each in recent.values() if not each["stands"] and each["task"] not in finished])

    def _recent(self) -> dict[str, EarlierTask]:
        recent = {}
        for key, saved in self._shelf.scan().items():
            if saved["at"] > time.time() - _SECONDS_REMEMBERED:
                recent[key] = cast("EarlierTask", dict(saved))
            else:
                self._shelf.delete(key)
        return recent


def _names(tasks: list[EarlierTask]) -> list[str]:
    return list(dict.fromkeys(earlier["task"] for earlier in sorted(tasks, key=lambda earlier: -earlier["at"])))
