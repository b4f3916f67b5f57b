"""A finished run, as its output or its state tells it: what was asked, each call, and what the call brought."""

import json
import re
import time
import warnings
from bisect import bisect_left
from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass
from datetime import UTC, datetime
from typing import Any

from langchain_core.messages import convert_to_messages
from langgraph.store.base import BaseStore
from langgraph.types import StateSnapshot

from langchain_composio_skills.adapter import stash
from langchain_composio_skills.engine.records import Tool
from langchain_composio_skills.errors import RecipeError
from langchain_composio_skills.paging import advance, begin
from langchain_composio_skills.results import Result
from langchain_composio_skills.results.result import listed, records
from langchain_composio_skills.text import Json, brief, leaves

COMPOSED = re.compile(r"918273645\d{6}")
"""Stands for what a model would compose, and matches any text. As a number, it fits a field of either kind."""
FIRST_COMPOSED = 918273645_000000
"""Each one that is handed out is the next number, so that no two writes are taken for repeats."""
_PAGE_SIZE = re.compile("per_?page|page_?size", re.IGNORECASE)
_SHOWN = 600
_MOMENT = re.compile(r"(\d{4}-\d\d-\d\d[T ]\d\d:\d\d(?::\d\d(?:\.\d+)?)?|\b[12]\d{9}(?:\d{3})?\b)")
_SECONDS_STILL_NOW = 20 * 60
"""A model's idea of now is not the clock's to the second. This is less than any two time zones commonly differ."""
_GONE = "The result of the run's {} has expired, or is in another store. Pass the run's store, or do the task again."


@dataclass(eq=False)
class RecordedCall:
    """One request that succeeded."""

    step: Json
    """Its entry in `skill_steps`; empty for a read of an earlier task."""
    tool: str
    arguments: Json | None
    """None for a read of an earlier task, whose result the output has without its arguments."""
    result: Result

    @property
    def is_write(self) -> bool:
        return bool(self.step.get("write"))

    @property
    def number(self) -> int:
        """The place of its step in the run."""
        return _number(self.step["id"])

    def __str__(self) -> str:
        return f"{self.tool} {brief(self.arguments, _SHOWN)}"

    def matches(self, arguments: Json, account: str | None) -> bool:
        return self.arguments is None or (account == self.step.get("account") and _same(arguments, self.arguments))

    def matches_but_for_now(self, arguments: Json, account: str | None) -> bool:
        """As `matches`, for a draft that reads the clock a few minutes before or after the run's model did."""
        recorded = self.arguments or {}
        return self.matches({k: recorded[k] if _near(v, recorded.get(k)) else v for k, v in arguments.items()}, account)

    def composed(self, arguments: Json) -> Iterator[tuple[int, str]]:
        """Each stand-in in arguments that match, with the run's text in its place."""
        for name, recorded in (self.arguments or {}).items():
            drafted = sorted(leaves(arguments.get(name)), key=lambda leaf: leaf[0])
            for (_, text), (_, was) in zip(drafted, sorted(leaves(recorded), key=lambda leaf: leaf[0]), strict=False):
                if match := _filled(text, was):
                    yield from zip(map(int, COMPOSED.findall(str(text))), match.groups(), strict=True)

    def fetches(self) -> list[Any]:
        """The values of `fetch` that bring what the run read, and that a replay would not stop at as incomplete."""
        fetch, reason = self.step.get("fetch"), self.result.get("stop_reason")
        if reason == "one_page":
            return [len(self.result["items"])]
        # With no `fetch`, a small page size is taken for the number wanted, so a longer list would be cut unseen.
        fitted_a_page = not fetch and not reason and any(map(_PAGE_SIZE.fullmatch, self.arguments or ()))
        return ["all"] if reason == "unconfirmed" or fitted_a_page else [fetch] if reason else [fetch, "all"]


class Recording:
    def __init__(self, run: Json | StateSnapshot, store: BaseStore | None, system_prompt: str | None) -> None:
        output = run if isinstance(run, Mapping) else run.values
        if (status := output.get("skill_status")) != "completed":
            raise RecipeError(
                f"A recipe is made from the output of a completed run, and this one's status is {status}."
            )
        if output.keys().isdisjoint({"skill_results", "skill_records", "skill_thread"}):
            raise RecipeError(
                "This output lacks the run's results. Give the agent a checkpointer, and pass agent.get_state(config)."
            )
        working = output.get("skill_records", output)  # the middleware keeps its working state under one key
        task = working.get("skill_task", {})
        if task.get("host_worked"):
            warnings.warn("The agent also called tools of its own, and the recipe will not.", stacklevel=3)
        self.started: float = task["key"]["started"] if task else time.time()
        self.tools: dict[str, Tool] = working.get("skill_thread", {}).get("tools", {})
        """Their definitions, which a state has and an output does not."""
        messages = convert_to_messages(output["messages"])
        self.rules = [*filter(None, [system_prompt]), *(str(each.text) for each in messages if each.type == "system")]
        self.requests = [str(message.text) for message in messages if message.type == "human"]
        self.requests = self.requests or [search["use_case"] for search in output["skill_searches"]]
        self.answer = str(messages[-1].text)
        steps = {step["id"]: step for step in output.get("skill_steps", ())}
        self.results = _results(output.get("skill_kept") or output.get("skill_results") or {}, steps, store)
        first = min((_number(id_) for id_ in steps), default=0)
        self.earlier = {id_: result for id_, result in self.results.items() if _number(id_) < first}
        self.calls: list[RecordedCall] = []
        for call in output.get("skill_calls", ()):
            step, tool = steps.get(call["id"].partition(".")[0]), call["tool"]
            if not step and "-" not in call["id"]:  # one with a dash in its id is our own look-up for an approval
                raise RecipeError(f"An earlier attempt made this run's {tool}. Make the recipe from an unbroken run.")
            if step and call["outcome"] == "ok":
                self.calls.append(RecordedCall(step, tool, call["arguments"], self._result_of(call["id"], step)))
        if not self.calls:
            raise RecipeError("The run called no app tool, so there is nothing to make a recipe of.")
        made = {call.step["id"] for call in self.calls}
        self.steps = [step for step in steps.values() if step["id"] in made or "tool" not in step]
        self.calls += [RecordedCall({}, result["tool"], None, result) for result in reversed(self.earlier.values())]

    @property
    def writes(self) -> list[RecordedCall]:
        return [call for call in self.calls if call.is_write]

    @property
    def saved(self) -> set[str]:
        """The files that were surely saved. The output does not mark a save that failed, but a later step mends it."""
        replaced = {id_ for step in self.steps for id_ in step.get("replaces", ())}
        saves = (step for step in self.steps if step.get("source") in self.results and step["id"] not in replaced)
        return set({step["source"]: step["name"] for step in saves}.values())

    def calls_of(self, tool: str) -> list[RecordedCall]:
        return [call for call in self.calls if call.tool.upper() == tool.upper()]

    def batches(self, tool: str, argument: str | None) -> list[list[Any]]:
        """The arrays that the run sent in an argument."""
        sent = (call.arguments.get(argument) for call in self.calls_of(tool) if call.arguments and argument)
        return [each for each in sent if isinstance(each, list) and each]

    def verdicts(self, rows: list[Json], fields: list[str]) -> list[Json] | None:
        """What the run's own judging said of each row, if it judged them all."""
        for step in (step for step in self.steps if step.get("fields", {}).keys() >= set(fields)):
            judged = records(self.results[step["id"]])
            shared = sorted(rows[0].keys() & judged[0].keys() - step["fields"].keys()) if judged else []
            by_row = {_key(each, shared): {name: each[name] for name in fields} for each in judged}
            if shared and all(_key(row, shared) in by_row for row in rows):
                return [by_row[_key(row, shared)] for row in rows]
        return None

    def _result_of(self, id_: str, step: Json) -> Result:
        """What one request brought, as if it had been a call of its own."""
        tool, row = step["tool"], id_.partition(".")[2]
        if step["id"] not in self.results and not step.get("write"):
            raise RecipeError(_GONE.format(tool))
        result = self.results.get(step["id"], Result(tool=tool, data=None))
        if not row:
            return result
        if step.get("fetch") or ("tables" in step and not step["write"]):
            own = (item for item in result.get("items", ()) if item["_row"] == int(row))
            return {**result, "items": [{name: item[name] for name in item if name != "_row"} for item in own]}
        replies = result["items"]  # in the order of their rows, less any that a person left out
        data = replies[bisect_left(replies, int(row), key=lambda each: each["row"])]["data"]
        items = None if step["write"] else advance(begin({}, {}, None), data, set())[0]
        return Result(tool=tool, data=data) if items is None else listed(tool, items)


def _results(kept: Json, steps: Json, store: BaseStore | None) -> dict[str, Result]:
    """With those that state only points to. One of an earlier task may be gone, since this task may not need it."""
    results = {}
    for id_, each in kept.items():
        if "stashed" in each and store is None and id_ in steps:
            raise RecipeError(f"The result of the run's {each['tool']} is in the agent's store. Pass that as store=.")
        if (result := stash.get(each, store)).get("pages") != 0 or "stashed" not in each:
            results[id_] = result
        elif id_ in steps:
            raise RecipeError(_GONE.format(each["tool"]))
    return results


def nearest_of(calls: list[RecordedCall], arguments: Json) -> RecordedCall | None:
    return min(calls, key=lambda call: len(_differences(arguments, call)), default=None)


def _differences(arguments: Json, call: RecordedCall) -> list[str]:
    recorded = call.arguments or {}
    return [name for name in {**arguments, **recorded} if not _same(arguments.get(name), recorded.get(name))]


def mismatch(kind: str, arguments: Json, nearest: RecordedCall | None) -> str:
    """Names the arguments that differ from those of the run's nearest call."""
    if not nearest:
        return f"it makes a {kind} more than the run did: {brief(arguments, _SHOWN)}"
    found = [
        f"{name} is {brief(arguments.get(name), _SHOWN)} and was {brief((nearest.arguments or {}).get(name), _SHOWN)}"
        for name in _differences(arguments, nearest)
    ]
    return f"the run made no such {kind}: " + ("; ".join(found) or f"its account was {nearest.step.get('account')}")


def _same(drafted: Any, recorded: Any) -> bool:
    """Equal once a tool's schema has converted it: SQL has 1 for true, and a number may go as text."""
    if isinstance(drafted, dict) and isinstance(recorded, dict):
        return drafted.keys() == recorded.keys() and all(_same(drafted[key], recorded[key]) for key in drafted)
    if isinstance(drafted, list) and isinstance(recorded, list):
        return len(drafted) == len(recorded) and all(map(_same, drafted, recorded))
    if isinstance(drafted, str | int) and COMPOSED.search(str(drafted)):
        return bool(_filled(drafted, recorded))
    return bool(drafted == recorded) or (isinstance(recorded, str | int | float) and str(drafted) == str(recorded))


def _filled(drafted: Any, recorded: Any) -> re.Match[str] | None:
    """With a group for each stand-in."""
    return re.fullmatch("(.*)".join(map(re.escape, COMPOSED.split(str(drafted)))), str(recorded), re.DOTALL)


def _near(drafted: Any, recorded: Any) -> bool:
    """Whether two values differ only in moments that are minutes apart."""
    ours, theirs = _MOMENT.split(str(drafted)), _MOMENT.split(str(recorded))
    with suppress(ValueError):
        gaps = [abs(_seconds(one) - _seconds(other)) for one, other in zip(ours[1::2], theirs[1::2], strict=True)]
        return ours[::2] == theirs[::2] and max(gaps) <= _SECONDS_STILL_NOW
    return False


def _seconds(moment: str) -> float:
    return int(moment[:10]) if moment.isdigit() else datetime.fromisoformat(moment).replace(tzinfo=UTC).timestamp()


def _key(row: Json, names: list[str]) -> str:
    return json.dumps([row[name] for name in names])


def _number(id_: str) -> int:
    return int(id_[1:])
