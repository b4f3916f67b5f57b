"""One try of one query as a task keeps it, and the rules on its plan: mismatch, needed apps, order and progress."""

import json
from collections.abc import Callable, Mapping
from dataclasses import asdict
from typing import Any, Literal

from typing_extensions import TypedDict

from langchain_composio_skills.skills import SearchResult, is_optional, named_apps

MAX_USE_CASE = 1024
MAX_KNOWN_FIELDS = 500


class PlanStep(TypedDict):
    text: str
    tools: list[str]
    required: bool
    conditional: bool
    status: Literal["pending", "done", "failed", "skipped"]


class Query(TypedDict):
    number: int
    """From 1 within a task. A retry keeps the number of the try that it replaces."""
    use_case: str
    known_fields: str
    expected_tools: list[str]
    strategy: Literal["auto", "tool_search"]
    stage: Literal["wanted", "answered", "live", "replaced", "dead"]
    """`replaced` did not match and is searched again; `dead` failed, or did not match twice."""
    has_skill: bool
    difficulty: str | None
    plan_id: str | None
    primary: list[str]
    related: list[str]
    toolkits: list[str]
    steps: list[PlanStep]
    pitfalls: list[dict[str, Any]]
    snippets: list[dict[str, str]]
    memory: list[str]
    error: str | None
    reviewed: bool
    """Whether the model has had a turn with this plan in view."""
    started: bool
    """Whether its sign-ins are done. From then on a toolkit is connected only when it is called."""


def new_query(raw: Any, number: int, strategy: Literal["auto", "tool_search"] = "auto") -> Query:
    """A query to be searched, from a use case alone or a dict. Raises ValueError, naming the fix."""
    raw = {"use_case": raw} if isinstance(raw, str) else raw
    if not isinstance(raw, Mapping) or not isinstance(raw.get("use_case"), str) or not raw["use_case"].strip():
        raise ValueError('each query needs a use_case, as in {"use_case": "send an email with Gmail"}')
    if unknown := raw.keys() - {"use_case", "known_fields", "expected_tools"}:
        raise ValueError(f"a query takes use_case, known_fields and expected_tools, not {', '.join(sorted(unknown))}")
    known, expected = raw.get("known_fields") or "", raw.get("expected_tools") or []
    if isinstance(known, Mapping):
        known = ", ".join(f"{key}:{value}" for key, value in known.items())
    known = known if isinstance(known, str) else json.dumps(known)
    for name, text, most in (("use_case", raw["use_case"], MAX_USE_CASE), ("known_fields", known, MAX_KNOWN_FIELDS)):
        if len(text) > most:
            raise ValueError(f"{name} has {len(text)} characters and Composio takes {most}: shorten it")
    return Query(
        number=number,
        use_case=raw["use_case"].strip(),
        known_fields=known,
        expected_tools=[str(slug).upper() for slug in (expected if isinstance(expected, list | tuple) else [expected])],
        strategy=strategy,
        stage="wanted",
        has_skill=False,
        difficulty=None,
        plan_id=None,
        primary=[],
        related=[],
        toolkits=[],
        steps=[],
        pitfalls=[],
        snippets=[],
        memory=[],
        error=None,
        reviewed=False,
        started=False,
    )


def answer(query: Query, result: SearchResult) -> None:
    """Fill a query in from Composio's result."""
    query["stage"] = "answered"
    query["error"], query["difficulty"] = result.error, result.difficulty
    query["primary"], query["related"] = list(result.primary_tools), list(result.related_tools)
    query["toolkits"], query["memory"] = list(result.toolkits), list(result.memory)
    if skill := result.skill:
        query["has_skill"], query["plan_id"] = True, skill.plan_id
        query["steps"] = [
            PlanStep(text=s.text, tools=list(s.tools), required=s.required, conditional=s.conditional, status="pending")
            for s in skill.steps
        ]
        query["pitfalls"] = [{"text": pitfall.text, "tools": list(pitfall.tools)} for pitfall in skill.pitfalls]
        query["snippets"] = [asdict(snippet) for snippet in skill.snippets]


def all_tools(query: Query) -> list[str]:
    return list(dict.fromkeys([*query["primary"], *query["related"], *(t for s in query["steps"] for t in s["tools"])]))


def required_tools(query: Query) -> list[str]:
    return [slug for step in query["steps"] if step["required"] for slug in step["tools"]]


def main_tools(query: Query) -> list[str]:
    """The tools to bind at once. A step with no tag is not enforced, but is most likely needed."""
    needed = [slug for step in query["steps"] if not is_optional(step["text"]) for slug in step["tools"]]
    return list(dict.fromkeys([*query["primary"], *needed, *query["expected_tools"]]))


def mismatch(query: Query) -> str | None:
    """Why a result cannot be the one that was asked for."""
    tools = all_tools(query)
    if missing := [slug for slug in query["expected_tools"] if slug not in tools]:
        return f"the expected tool {', '.join(missing)} did not come"
    return None if tools or query["has_skill"] else "no tool came"


def missing_apps(query: Query) -> list[str]:
    """Apps that the use case names and that no tool of the result belongs to."""
    offered = [name.lower().replace("_", "") for name in (*query["toolkits"], *all_tools(query))]
    google = any(name.startswith("googlesuper") for name in offered)
    return [
        app
        for app in named_apps(query["use_case"])
        if not any(name.startswith(app) for name in offered) and not (google and app.startswith(("google", "gmail")))
    ]


def needed_toolkits(query: Query, toolkit_of: Callable[[str], str]) -> list[str]:
    """Toolkits that the query cannot do without. Where tools of several apps would do, only a named one counts."""
    groups = [s["tools"] for s in query["steps"] if s["required"] and not s["conditional"] and s["tools"]]
    needed = []
    for group in groups or [query["primary"]]:
        toolkits = list(dict.fromkeys(map(toolkit_of, group)))
        named = named_apps(query["use_case"], toolkits)
        needed += [toolkit for toolkit in toolkits if len(toolkits) == 1 or toolkit in named]
    return needed


def jumped_steps(steps: list[PlanStep], write: str, is_read: Callable[[str], bool]) -> list[PlanStep]:
    """The unconditional required reads that come before this write in the plan and have not been tried."""
    own = [position for position, step in enumerate(steps) if write in step["tools"]]
    required = [position for position in own if steps[position]["required"]]
    return [
        step
        for step in steps[: required[-1] if required else min(own, default=0)]
        if step["required"] and not step["conditional"] and step["status"] == "pending"
        if step["tools"] and all(map(is_read, step["tools"]))
    ]


def mark_steps(steps: list[PlanStep], tool: str, *, ok: bool) -> None:
    """Settle the first open step that names the tool, and later required ones up to a step still to be done."""
    marked = False
    for step in steps:
        if tool in step["tools"] and step["status"] != "done" and (step["required"] or not marked):
            step["status"], marked = "done" if ok else "failed", True
        elif marked and step["required"] and step["tools"] and step["status"] == "pending":
            return
