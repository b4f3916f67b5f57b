"""A thread's results: what each step returned, by the step's id."""

from collections.abc import Sequence
from typing import Any, NotRequired, cast

import orjson
from typing_extensions import TypedDict

from langchain_composio_skills.limits import Limits
from langchain_composio_skills.results import Result
from langchain_composio_skills.text import Json

_LONGEST_CALL_KEPT = 4_000


class ResultFacts(TypedDict):
    """What is known of a result without reading it."""

    bytes: int
    call: Json | None
    """The arguments of the call that made it, if they are small."""
    filter: NotRequired[str]
    """As in `ListRead`."""


def merge_results(results: dict[str, Result], writes: Sequence[Json]) -> dict[str, Result]:
    """Apply changes by id: None deletes a result, `more_items` extends one, and anything else replaces it."""
    merged: Json = dict(results)
    for write in writes:
        for id_, change in write.items():
            if change is None:
                merged.pop(id_, None)
            elif "more_items" in change:
                merged[id_] = {**merged[id_], **change, "items": merged[id_]["items"] + change["more_items"]}
                del merged[id_]["more_items"]
            else:
                merged[id_] = change
    return cast("dict[str, Result]", merged)


class Results:
    """The results, and apart from them the `changes`, so that a checkpoint saves only a list's new items."""

    def __init__(self, saved: dict[str, Result], facts: dict[str, ResultFacts]) -> None:
        self.by_id, self.facts = saved, facts
        facts |= {id_: ResultFacts(bytes=0, call=None) for id_ in saved if id_ not in facts}  # saved by a parallel task
        self.changes: Json = {}

    def keep(self, id_: str, result: Result, call: Json | None = None) -> None:
        self.facts[id_] = ResultFacts(bytes=0, call=call if size(call) < _LONGEST_CALL_KEPT else None)
        self._change(id_, result, size(result.get("items", result["data"])))

    def extend(self, id_: str, items: list[Any], **fields: Any) -> None:
        self._change(id_, {"more_items": items, **fields}, size(items))

    def trim(self, limits: Limits) -> None:
        """Drop the oldest, past the number and the size that are kept for follow-ups."""
        total = 0
        for age, (id_, facts) in enumerate(reversed(list(self.facts.items()))):
            total += facts["bytes"]
            if age >= limits.kept_results or total > limits.bytes:
                self.drop(id_)

    def drop(self, id_: str) -> None:
        self._change(id_, None, 0)
        del self.facts[id_]

    def _change(self, id_: str, change: Any, added: int) -> None:
        self.facts[id_]["bytes"] += added
        self.by_id = merge_results(self.by_id, [{id_: change}])
        earlier = self.changes.get(id_)
        if earlier and change and "more_items" in change:
            key = "more_items" if "more_items" in earlier else "items"
            fields = {name: value for name, value in change.items() if name != "more_items"}
            change = {**earlier, **fields, key: earlier[key] + change["more_items"]}
        self.changes[id_] = change


def size(value: Any) -> int:
    """Bytes as JSON."""
    try:
        return len(orjson.dumps(value))
    except TypeError:  # integers past 64 bits, lone surrogates
        return len(ascii(value))
