"""A finished run, as its output tells it: what was asked, each call, and what the call brought."""

from dataclasses import dataclass
from typing import Any

from langchain_core.messages import convert_to_messages

from langchain_composio_skills.errors import RecipeError
from langchain_composio_skills.paging import advance, begin
from langchain_composio_skills.recipes.tables import listed
from langchain_composio_skills.results import Result
from langchain_composio_skills.text import Json


@dataclass
class Call:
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


class Recording:
    def __init__(self, output: Json) -> None:
        if (status := output.get("skill_status")) != "completed":
            raise RecipeError(
                f"A recipe is made from the output of a completed run, and this one's status is {status}."
            )
        if "skill_results" not in output:
            raise RecipeError("A recipe is made from the output of create_skill_agent, which has the run's results.")
        messages = convert_to_messages(output["messages"])
        self.requests = [str(message.text) for message in messages if message.type == "human"]
        self.requests = self.requests or [search["use_case"] for search in output["skill_searches"]]
        self.answer = str(messages[-1].text)
        self.results: dict[str, Result] = output["skill_results"]
        steps = {step["id"]: step for step in output["skill_steps"]}
        first = min((_number(id_) for id_ in steps), default=0)
        self.earlier = {id_: result for id_, result in self.results.items() if _number(id_) < first}
        self.calls = [
            Call(step, call["tool"], call["arguments"], self._result_of(call["id"], step))
            for call in output["skill_calls"]
            if call["outcome"] == "ok" and (step := steps.get(call["id"].partition(".")[0]))
        ]
        if not self.calls:
            raise RecipeError("The run called no app tool, so there is nothing to make a recipe of.")
        if lost := [call["tool"] for call in output["skill_calls"] if _is_recovered(call, steps)]:
            raise RecipeError(f"An earlier attempt made this run's {lost[0]}. Make the recipe from an unbroken run.")
        made = {call.step["id"] for call in self.calls}
        self.steps = [step for step in steps.values() if step["id"] in made or "tool" not in step]
        self.calls += [Call({}, result["tool"], None, result) for result in reversed(self.earlier.values())]

    @property
    def writes(self) -> list[Call]:
        return [call for call in self.calls if call.is_write]

    def _result_of(self, id_: str, step: Json) -> Result:
        """What one request brought, as if it had been a call of its own."""
        tool, row = step["tool"], id_.partition(".")[2]
        result = self.results.get(step["id"], Result(tool=tool, data=None))
        if not row:
            return result
        if step.get("fetch") or ("tables" in step and not step["write"]):
            own = [_unmarked(item) for item in result.get("items", ()) if item["_row"] == int(row)]
            return {**result, "items": own}
        data = result["items"][int(row) - 1] if int(row) <= len(result["items"]) else {}
        data = (
            data if data.get("row") == int(row) else next(each for each in result["items"] if each["row"] == int(row))
        )
        items = None if step["write"] else advance(begin({}, {}, None), data["data"], set())[0]
        return Result(tool=tool, data=data["data"]) if items is None else listed(tool, items)


def _number(id_: str) -> int:
    return int(id_[1:])


def _unmarked(item: Json) -> Any:
    return {name: value for name, value in item.items() if name != "_row"}


def _is_recovered(call: Json, steps: dict[str, Json]) -> bool:
    """A call that no step asked for. One with a dash in its id is our own look-up for an approval."""
    return call["id"].partition(".")[0] not in steps and "-" not in call["id"]
