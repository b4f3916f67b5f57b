"""A task's searches, and the plans that they brought: search, branch on the skill, and search again on a mismatch."""

from collections.abc import Iterable
from typing import Any

from langchain_composio_skills.engine.catalog import MISSING, Catalog, note_connections
from langchain_composio_skills.engine.ledger import Ledger
from langchain_composio_skills.engine.records import Task
from langchain_composio_skills.engine.services import Services
from langchain_composio_skills.engine.shortfalls import Shortfall, Stop, shortfall
from langchain_composio_skills.gateway import MetaTools
from langchain_composio_skills.skills import plan
from langchain_composio_skills.skills.plan import PlanStep, Query, all_tools, main_tools
from langchain_composio_skills.text import Json

_NO_TOOLS = "No tool was found for a part of the request."


class Plans:
    def __init__(self, task: Task, catalog: Catalog, ledger: Ledger, services: Services, *, in_host: bool) -> None:
        self._task, self._catalog, self._ledger, self._emit = task, catalog, ledger, services.emit
        self.queries, self._ends_with_no_tools = task["queries"], not in_host

    @property
    def live(self) -> list[Query]:
        """The queries whose results are in force."""
        return [query for query in self.queries if query["stage"] == "live"]

    def wanted(self, strategy: str) -> list[Query]:
        return [query for query in self.queries if query["stage"] == "wanted" and query["strategy"] == strategy]

    def add(self, asked: Iterable[Any]) -> None:
        """Queue queries for the next search. Raises ValueError, naming the fix."""
        first = max((query["number"] for query in self.queries), default=0) + 1
        self.queries += [plan.new_query(each, number) for number, each in enumerate(asked, first)]

    def search(self, strategy: str, meta: MetaTools, model_name: str | None) -> None:
        """Ask Composio about the queries that are waiting, and add the tools that come."""
        task, catalog, queries = self._task, self._catalog, self.wanted(strategy)
        if strategy == "auto":
            if not task["searches"]:  # an earlier task's tools stay callable, but are no longer worth their tokens
                catalog.bound[:] = filter(catalog.is_named, catalog.bound)
            task["searches"] += 1
        asked = [
            {key: str(query.get(key)) for key in ("use_case", "known_fields") if query.get(key)} for query in queries
        ]
        reply = meta.search(asked, strategy, model_name)
        task["workflow_id"] = meta.workflow_id
        for query, result in zip(queries, reply.results, strict=True):
            plan.answer(query, result)
            catalog.add_by_name(all_tools(query), query["toolkits"])
            self._emit("search", **search_record(query))
        for slug, info in reply.tools.items():
            if catalog.toolkit_of(slug):
                catalog.add(info)
        if any(not result.error for result in reply.results):
            catalog.add_custom(meta.client.custom_tools().values())
        note_connections(catalog.toolkits, reply.connections)

    def branch(self) -> None:
        """For each new result: a skill came, only tools came, or it does not match."""
        answered = [query for query in self.queries if query["stage"] == "answered"]
        for query in answered:
            apps = plan.missing_apps(query)
            no_app = f"no tool for {', '.join(apps)} came" if apps else None
            if query["error"]:
                self.reject(query, query["error"][:300], retry=False)
            elif reason := plan.mismatch(query) or (no_app if query["strategy"] == "auto" else None):
                self.reject(query, reason)
            else:
                # An app can be named without being needed ("search the web for Slack's prices"), so the model decides.
                query["stage"], query["error"] = "live", no_app
                self._attach_pitfalls(all_tools(query))
                texts = {key: [each["text"] for each in query[key]] for key in ("steps", "pitfalls")}
                self._emit(
                    "plan", use_case=query["use_case"], has_skill=query["has_skill"], tools=main_tools(query), **texts
                )
        # A plan may be withdrawn with its tools, which ends a provider's cache for the tools bound after them.
        for query in sorted(answered, key=lambda query: query["has_skill"]):
            self._task["to_load"] += main_tools(query) if query["stage"] == "live" else []

    def reject(self, query: Query, reason: str, *, retry: bool = True) -> None:
        """Drop a result that does not match, with its plan, pitfalls and unused tools, and search again once."""
        retry = retry and query["strategy"] == "auto"
        query["stage"], query["error"] = "replaced" if retry else "dead", reason
        if retry:
            asked = {key: query.get(key) for key in ("use_case", "known_fields", "expected_tools")}
            self.queries.append(plan.new_query(asked, query["number"], "tool_search"))
        else:
            query["reviewed"] = False  # that it is given up is news
        in_use = {slug for other in self.queries if other["stage"] in ("answered", "live") for slug in all_tools(other)}
        in_use.update(step.tool for step in self._ledger.call_steps())
        for slug in all_tools(query):
            if slug not in in_use and not self._catalog.is_named(slug):
                self._catalog.remove(slug)
        self._attach_pitfalls(all_tools(query))

    def reject_unusable(self, faults: dict[str, str]) -> None:
        """Reject each plan that needs a tool which does not exist, or of whose main tools none can be used."""
        for query in self.live:
            gone = [s for s in (*plan.required_tools(query), *query["expected_tools"]) if faults.get(s) == MISSING]
            if gone := gone or (main_tools(query) if faults.keys() >= set(main_tools(query)) else []):
                retry = self._catalog.tools.keys().isdisjoint(gone)  # still listed, if Composio could not say
                self.reject(query, ", ".join(f"{slug} {faults[slug]}" for slug in gone), retry=retry)

    def must_search_again(self) -> bool:
        """Whether a rejected result is waiting for its `tool_search`.

        Stops the task if every query is given up, unless the model is a host's, which has other tools and work.
        """
        if self._ends_with_no_tools and self.queries and all(q["stage"] in ("replaced", "dead") for q in self.queries):
            raise Stop("no_tools", _NO_TOOLS, " ".join(each["reason"] for each in self.shortfalls(worked=True)))
        return bool(self.wanted("tool_search"))

    def toolkits_of(self, query: Query) -> list[str]:
        """Those that the query cannot do without."""
        return plan.needed_toolkits(query, self._catalog.toolkit_of)

    def jumped_by(self, write: str, coming: set[str]) -> list[PlanStep]:
        """The required reads that a plan puts before this write, and that are neither tried nor among `coming`."""
        steps = (step for query in self.live for step in plan.jumped_steps(query["steps"], write, self._catalog.reads))
        return [step for step in steps if coming.isdisjoint(step["tools"])]

    def mark(self, tool: str, *, ok: bool) -> None:
        for query in self.live:
            plan.mark_steps(query["steps"], tool, ok=ok)

    def shortfalls(self, *, worked: bool) -> list[Shortfall]:
        """Queries that were given up; and, if no call `worked`, those for whose app no tool came."""
        lost = [q for q in self.queries if q["stage"] == "dead" or (q["stage"] == "live" and q["error"] and not worked)]
        return [
            shortfall("no_tools", _NO_TOOLS, f'No tools were found for "{q["use_case"]}": {q["error"]}.') for q in lost
        ]

    def output(self) -> Json:
        steps = [step for query in self.live for step in query["steps"]]
        return {
            "skill_searches": [search_record(query) for query in self.queries if query["stage"] != "wanted"],
            "skill_plan": [{key: value for key, value in step.items() if key != "conditional"} for step in steps],
            "skill_pitfalls": self._pitfalls(),
        }

    def _pitfalls(self) -> list[Json]:
        """The plans', and then the program's for the tools that are bound."""
        own: Json = {}
        for slug in self._catalog.bound:
            for text in self._catalog.tools[slug].get("own_pitfalls", ()):
                own.setdefault(text, {"text": text, "tools": []})["tools"].append(slug)
        planned: Json = {each["text"]: each for query in self.live for each in query["pitfalls"]}
        return [*planned.values(), *(each for text, each in own.items() if text not in planned)]

    def _attach_pitfalls(self, slugs: Iterable[str]) -> None:
        """Give each tool the pitfalls that the plans now in force know of it."""
        pitfalls = [pitfall for query in self.live for pitfall in query["pitfalls"]]
        for slug in self._catalog.tools.keys() & slugs:
            texts = (pitfall["text"] for pitfall in pitfalls if slug in pitfall["tools"])
            self._catalog.tools[slug]["pitfalls"] = list(dict.fromkeys(texts))


def search_record(query: Query) -> Json:
    """One entry of `skill_searches`."""
    facts = {key: query.get(key) for key in ("use_case", "strategy", "has_skill", "difficulty", "snippets", "error")}
    return {**facts, "tools": all_tools(query)}
