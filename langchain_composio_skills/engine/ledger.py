"""The ledger: what was asked in a task, and what became of it. Entries are added and filled in, and never removed.

This is the side that reads. It is stored as plain JSON: `Ledger.changes` gives only what is new, so that a checkpoint
saves no more than that, and `merge_ledger` puts the changes together again.
"""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

from langchain_composio_skills.engine.shortfalls import Shortfall
from langchain_composio_skills.engine.steps import Asked, Call, ListRead, Replay, Request, Step, kind_of
from langchain_composio_skills.text import Json

Entries = dict[str, dict[str, Any]]
"""By section (`steps`, `requests`, `lists`, `replays`, `gaps`, `answers`) and id."""

_PUBLIC_IN_A_CALL = ("id", "tool", "arguments", "outcome", "error", "log_id")
_PUBLIC_IN_A_STEP = ("id", "write", *Asked.__annotations__)


def merge_ledger(saved: Entries, changes: Sequence[Entries]) -> Entries:
    merged = {section: dict(entries) for section, entries in saved.items()}
    for change in changes:
        for section, entries in change.items():
            target = merged.setdefault(section, {})
            for id_, fields in entries.items():
                target[id_] = {**target.get(id_, {}), **fields}
    return merged


class Ledger:
    def __init__(self, saved: Entries | None = None) -> None:
        self._saved: Entries = defaultdict(dict, saved or {})
        self.steps = {id_: kind_of(fields)(**fields) for id_, fields in self._saved["steps"].items()}
        self.requests = {id_: Request(**fields) for id_, fields in self._saved["requests"].items()}
        self.lists = {id_: ListRead(**fields) for id_, fields in self._saved["lists"].items()}
        self.replays = {id_: Replay(**fields) for id_, fields in self._saved["replays"].items()}
        self.gaps: dict[str, Shortfall] = dict(self._saved["gaps"])
        """Shortfalls that no request shows, such as a limit. Nothing closes them."""
        self.answers: dict[str, dict[str, Json]] = dict(self._saved["answers"])
        """A judge's answers, by batch and row number."""
        self.by_step: dict[str, list[Request]] = defaultdict(list)
        for request in self.requests.values():
            self.by_step[request.step].append(request)
        self.last_order = max((request.order for request in self.requests.values()), default=0)

    def changes(self) -> Entries:
        """The fields that differ from what was saved."""
        changes: Entries = {}
        for section, id_, fields in self._stored_form():
            if fields != (old := self._saved[section].get(id_)):
                new = {name: value for name, value in fields.items() if not old or old.get(name, ...) is not value}
                changes.setdefault(section, {})[id_] = new
        return changes

    def _stored_form(self) -> Iterator[tuple[str, str, Any]]:
        for section in ("steps", "requests", "lists", "replays"):
            yield from ((section, id_, vars(entry)) for id_, entry in getattr(self, section).items())
        for section in ("gaps", "answers"):
            yield from ((section, id_, fields) for id_, fields in getattr(self, section).items())

    def unclosed(self) -> list[Step]:
        return [step for step in self.steps.values() if not step.closed]

    def open_steps(self) -> list[Step]:
        """The steps that can be worked on, in their order."""
        return [step for step in self.unclosed() if not step.behind or self.replays[step.behind].answer is not None]

    def call_steps(self) -> list[Call]:
        return calls_among(self.steps.values())

    def step_of(self, request: Request) -> Call:
        step = self.steps[request.step]
        assert isinstance(step, Call)
        return step

    def requests_of(self, step: Step) -> list[Request]:
        return self.by_step[step.id]

    def unsent(self, step: Step) -> list[Request]:
        return [request for request in self.requests_of(step) if not request.outcome]

    def original_of(self, repeat: Request) -> Request | None:
        """The request of this task that a held one repeats."""
        return self.requests.get(repeat.repeat_of or "")

    def calls(self) -> list[Json]:
        """The public record, `skill_calls`."""
        settled = [request for request in self.requests.values() if request.outcome not in (None, "repeat")]
        settled.sort(key=lambda request: request.order)
        return [{key: getattr(request, key) for key in _PUBLIC_IN_A_CALL} for request in settled]

    def asked(self) -> list[Json]:
        """The public list of what was asked, `skill_steps`."""
        steps = (vars(step) for step in self.steps.values() if not step.origin)
        return [{key: step[key] for key in _PUBLIC_IN_A_STEP if step.get(key) is not None} for step in steps]


def calls_among(steps: Iterable[Step]) -> list[Call]:
    return [step for step in steps if isinstance(step, Call)]
