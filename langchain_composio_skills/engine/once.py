"""A recipe's `once`: which rows are new, and what becomes of them if another run gets there first."""

from collections import Counter
from dataclasses import dataclass

from langchain_composio_skills.engine import transitions
from langchain_composio_skills.engine.ledger import Ledger
from langchain_composio_skills.engine.services import Services
from langchain_composio_skills.engine.steps import Call, array_of
from langchain_composio_skills.text import Json, brief, digest
from langchain_composio_skills.writes.marks import Marks
from langchain_composio_skills.writes.worker import Worker

_RESERVED = "A recipe stopped before this write, and only that recipe may make it."
_OVERTAKEN = "Another run has handled some of these items meanwhile. The others will come back."


def items_of(rows: list[Json], column: str) -> list[str]:
    """Each row's key, as text, so that 7 and "7" are one item. Raises ValueError unless each has one of its own."""
    items = []
    for number, row in enumerate(rows, 1):
        if column not in row:
            raise ValueError(f"once names {column}, and its sql selects only {', '.join(row)}")
        key = whole_if_it_is(row[column])
        if type(key) not in (str, int, float) or not str(key).strip():
            raise ValueError(f"once needs a text or a number in {column}, and row {number} has {brief(key, 60)}")
        items.append(str(key))
    if repeated := [item for item, times in Counter(items).items() if times > 1]:
        raise ValueError(
            f"once needs a column that tells items apart, and several have the {column} {brief(repeated[0], 60)}"
        )
    return items


def whole_if_it_is(value: object) -> object:
    return int(value) if isinstance(value, float) and value.is_integer() else value


def key_of(memory: str, items: list[str]) -> str:
    """In the journal. Two items are two writes even if they read the same, and an item that was edited is still one."""
    return digest(memory, items)


@dataclass
class Once:
    ledger: Ledger
    worker: Worker
    services: Services
    user_id: str

    def marks(self, memory: str) -> Marks:
        return Marks.of(self.services.store, self.user_id, memory)

    def lease(self) -> str | None:
        """The one that the recipe in hand shares with its other runs, from when it has found something new."""
        return next((replay.lease for replay in self.ledger.replays.values() if replay.answer is None), None)

    def check(self, step: Call) -> None:
        """At the gate. A run lets go of its lease while it is paused, and another may have had a turn."""
        replays = self.ledger.replays.values()
        replay = next((each for each in replays if step.id in each.steps), None)
        if step.memory:
            self._leave_out_taken(step, step.memory)
        elif replay and any(self._by_another(memory, items) for memory, items in replay.found.items()):
            transitions.refuse(self.ledger, step, "blocked", _OVERTAKEN, "denied")
        elif not replay and any(step.tool in each.reserved for each in replays):
            transitions.refuse(self.ledger, step, "blocked", _RESERVED, "denied")

    def _by_another(self, memory: str, items: list[str]) -> bool:
        return any(task != self.worker.journal.task for task in self.marks(memory).taken(items).handled.values())

    def _leave_out_taken(self, step: Call, memory: str) -> None:
        # The journal answers for a write that it has.
        requests = [each for each in self.ledger.unsent(step) if each.key not in self.worker.journal.entries()]
        found = self.marks(memory).taken([item for request in requests for item in request.items], alone=True)
        taken, array = found.handled | found.in_doubt, array_of(step)
        for request in requests:
            left = [item for item in request.items if item not in taken]
            if not left:
                transitions.settle(self.ledger, request, "repeat")
            elif array and len(left) < len(request.items):
                pairs = zip(request.items, request.arguments[array], strict=True)
                rows = [row for item, row in pairs if item not in taken]
                transitions.change_arguments(step, request, {**request.arguments, array: rows})
                transitions.give_items(request, left, key_of(memory, left))
