"""Which items a recipe's `once` step has handled, across all its runs.

For a write, the journal is the truth. Before the write is claimed, a pointer to its entry is stored, so whatever then
happens to the worker, the next run finds what the journal says of it. Once that is `done`, the pointer is exchanged
for a mark for each item, which is looked up by its key and outlasts the journal. So a poll costs one short list and
one read for each of its own items, however many came before.

Runs take turns under a lease, which `Worker.take_lease` takes with the task's own.

| Namespace under `("composio_skills", "users", digest of the user)` | Key | Value |
|---|---|---|
| `"pending", memory` | Random | The `task` and the `write` that is for some `items` |
| `"handled", memory` | Digest of an item | The task that it was handled `by`; `open` until a run with it completes |

`memory` is a digest of the recipe's name, its inputs and the step's id.
"""

from collections.abc import Iterable, Sequence
from functools import cache
from typing import NamedTuple
from uuid import uuid4

from langgraph.store.base import BaseStore

from langchain_composio_skills.storage import Shelf, user_shelf
from langchain_composio_skills.text import Json, digest
from langchain_composio_skills.writes.journal import Journal


class Taken(NamedTuple):
    handled: dict[str, str]
    """By item, the task that handled it."""
    in_doubt: dict[str, str]
    """The same for items whose write may or may not have been made. They need not be among those asked about."""
    open: set[str]
    """Those of the handled items that no run has taken to its end."""


class Marks:
    def __init__(self, store: BaseStore, user: Shelf, memory: str) -> None:
        self._store = store
        self._pending, self._handled = user.below("pending", memory), user.below("handled", memory)

    @classmethod
    def of(cls, store: BaseStore, user_id: str, memory: str) -> "Marks":
        return cls(store, user_shelf(store, user_id), memory)

    def point(self, items: Sequence[str], task: str, write: str) -> None:
        """Before each try of a write."""
        self._pending.put(uuid4().hex, {"task": task, "write": write, "items": list(items)})

    def mark(self, items: Iterable[str], task: str) -> None:
        self._handled.put_many({digest(item): {"by": task} for item in items})

    def taken(self, items: Sequence[str], *, alone: bool = False) -> Taken:
        """`alone` says that no other worker can be about to write, so that a pointer to no entry can be dropped."""
        in_doubt = self.follow_pointers(alone=alone)  # first, since a mark is put before its pointer is deleted
        found = zip(items, self._handled.get_many(list(map(digest, items))), strict=True)
        marks = {item: mark for item, mark in found if mark}
        return Taken(
            {item: mark["by"] for item, mark in marks.items()},
            {item: task for item, task in in_doubt.items() if item not in marks},
            {item for item, mark in marks.items() if mark.get("open")},
        )

    def follow_pointers(self, *, alone: bool = False) -> dict[str, str]:
        """Mark the items whose writes were made. Gives those in doubt, each with its task."""
        entries_of = cache(lambda task: Journal(self._store, task, "").entries())
        in_doubt: dict[str, str] = {}
        made: dict[str, Json] = {}
        over = []
        for key, pointer in self._pending.scan().items():
            entry = entries_of(pointer["task"]).get(pointer["write"])
            if entry and entry["state"] != "done":
                in_doubt |= dict.fromkeys(pointer["items"], pointer["task"])
            elif entry or alone:
                made |= {digest(item): {"by": pointer["task"], "open": True} for item in pointer["items"] if entry}
                over.append(key)
        self._handled.put_many(made)
        self._pending.put_many(dict.fromkeys(over))
        return in_doubt
