"""The graph's model loop: ask the model, and turn its reply into an answer or into work for the engine."""

import json
from dataclasses import dataclass
from typing import Any
from zoneinfo import ZoneInfo

from langchain_core.messages import AIMessage, AnyMessage, HumanMessage, SystemMessage, message_to_dict

from langchain_composio_skills.engine import Engine, Stop
from langchain_composio_skills.engine.ledger import SENT, is_local
from langchain_composio_skills.engine.repeats import replays
from langchain_composio_skills.engine.shortfalls import shortfall
from langchain_composio_skills.model import actions, briefing, prompts, transcript
from langchain_composio_skills.model.builtin import (
    QUEUED_TOOLS,
    SEARCHING_TOOLS,
    builtin,
    check_builtin,
    offered,
)
from langchain_composio_skills.model.client import ModelClient
from langchain_composio_skills.model.cut_calls import call_in_text, was_cut_off
from langchain_composio_skills.model.history import repair
from langchain_composio_skills.model.structured import ResponseFormat
from langchain_composio_skills.model.toolbox import app_tool, recipe_tool
from langchain_composio_skills.model.transcript import Chat, Entry
from langchain_composio_skills.model.warnings import out_of_turns, say_once, warn_of_limits
from langchain_composio_skills.storable import require_storable, storable
from langchain_composio_skills.text import Json


@dataclass(frozen=True, kw_only=True)
class ModelOptions:
    system_prompt: str | None
    response_format: ResponseFormat | None
    workbench: bool
    can_search: bool


@dataclass
class ModelLoop:
    engine: Engine
    chat: Chat
    conversation: list[AnyMessage]
    client: ModelClient
    options: ModelOptions
    zone: ZoneInfo | None

    def take_turn(self, tools: list[Json] | None = None) -> bool:
        """True if the model answered. Otherwise the engine has its queries, steps and tools to load."""
        chat, engine = self.chat, self.engine
        if _got_somewhere(engine):
            chat["idle_turns"] = 0
        if chat["idle_turns"] > engine.rules.limits.repairs:
            reason = f"The model made no usable call in {chat['idle_turns']} turns in a row (Limits.repairs)."
            raise Stop("limit", "The task was stopped, as it was getting nowhere.", reason)
        engine.begin_turn()
        transcript.write_replies(chat, engine)
        warn_of_limits(chat, engine, engine.rules.limits.model_turns - chat["turns"])
        tools = tools or self._tools()
        # An answer that needs a caveat is not streamed, so that nobody reads it without the caveat.
        message, cut = self._ask([], tools, stream=not engine.needs_caveat())
        chat["idle_turns"] += 1
        if not message.tool_calls and not message.invalid_tool_calls:
            self._read_answer(message, [tool["function"]["name"] for tool in tools])
            return chat["answer"] is not None
        faults = faults_of(message, cut)
        calls: list[Any] = [*message.tool_calls, *message.invalid_tool_calls]
        for call in calls:
            call["args"] = storable(call["args"])
        for position, (call, entry) in enumerate(zip(calls, transcript.add_turn(chat, message), strict=True)):
            fault = faults.get(position) if position < len(message.tool_calls) else prompts.BROKEN_CALL
            try:
                self._start(call, entry, fault, alone=len(calls) == 1)
            except ValueError as error:
                entry["text"], entry["error"] = str(error), True
        return chat["answer"] is not None

    def review_plans(self, missing: list[str]) -> None:
        """Give the model a turn in which to reject plans, before the user is asked to sign in for them."""
        plans = self.engine.plans
        unseen = [
            q for q in plans.live if q["has_skill"] and not q["reviewed"] and set(plans.toolkits_of(q)) & set(missing)
        ]
        if unseen:
            question = HumanMessage(prompts.REVIEW.format(toolkits=", ".join(missing)))
            transcript.write_replies(self.chat, self.engine)
            message, _ = self._ask([question], [builtin("report_mismatch")], stream=False)
            for call in message.tool_calls:
                if call["name"] == "report_mismatch" and (still_live := [q for q in unseen if q["stage"] == "live"]):
                    actions.report_mismatch(self.engine, storable(call["args"]), still_live)

    def _ask(self, more: list[HumanMessage], tools: list[Json], *, stream: bool) -> tuple[AIMessage, list[int]]:
        chat, engine, options = self.chat, self.engine, self.options
        engine.clock.check_limits()
        if chat["turns"] >= engine.rules.limits.model_turns:
            raise out_of_turns(engine.rules.limits)
        chat["turns"] += 1
        transcript.deliver_notices(chat, engine, self.zone)
        ours = [
            prompts.ROLE,
            *[prompts.SEARCH_FIRST] * options.can_search,
            prompts.RULES,
            prompts.ENDING,
            briefing.today(self.zone),
        ]
        theirs = [options.system_prompt, *(each.text for each in self.conversation if isinstance(each, SystemMessage))]
        system = SystemMessage("\n\n".join(filter(None, [" ".join(ours), *theirs])))
        messages = repair(
            [*self.conversation, *transcript.as_messages(chat, engine, snippets=options.workbench), *more]
        )
        message, cut = self.client.call(system, messages, tools, stream=stream)
        transcript.spend(chat, message.usage_metadata or {})
        for query in engine.plans.live:
            query["reviewed"] = True
        return message, cut

    def _tools(self) -> list[Json]:
        """Ours come first and never change, so that a provider's cache holds them whatever app tools arrive."""
        names = offered(self.engine.rules, can_search=self.options.can_search)
        answer = [self.options.response_format.definition] if self.options.response_format else []
        return [
            *map(builtin, names),
            *answer,
            *map(recipe_tool, self.engine.rules.recipes.values()),
            *(app_tool(self.engine.catalog, slug) for slug in self.engine.catalog.bound),
        ]

    def _read_answer(self, message: AIMessage, tool_names: list[str]) -> None:
        chat, response_format, add_gap = self.chat, self.options.response_format, self.engine.ledger.add_gap
        if not message.text.strip():
            chat["notices"].append(prompts.EMPTY_REPLY)
        elif tool := call_in_text(message, [*tool_names, *self.engine.catalog.tools]):
            transcript.add_turn(chat, message)
            chat["notices"].append(prompts.CALL_IN_TEXT.format(tool=tool))
        elif response_format and say_once(chat, prompts.USE_FORMAT.format(name=response_format.name)):
            transcript.add_turn(chat, message)
        else:
            chat["answer"] = message_to_dict(message)
            if was_cut_off(message):
                add_gap(
                    shortfall("answer", "The answer was cut off.", "The answer was cut off at the model's token limit.")
                )
            if response_format:
                add_gap(
                    shortfall(
                        "answer",
                        "The answer is not in the form asked for.",
                        "The model did not answer in the response_format.",
                    )
                )

    def _start(self, call: Json, entry: Entry, fault: str | None, *, alone: bool) -> None:
        chat, engine, name, arguments = self.chat, self.engine, call["name"] or "", call["args"]
        response_format = self.options.response_format
        ends_task = name == "end_task" and name not in engine.rules.own_tools
        if fault:
            known = arguments if isinstance(arguments, dict) else {}
            entry["awaits"] = actions.refuse(engine, name, known, call["id"], fault)
        elif (ends_task or (response_format and name == response_format.name)) and not alone:
            raise ValueError(prompts.CALL_ALONE)
        elif ends_task:
            ending = check_builtin(name, arguments)
            if not ending["message"].strip():
                raise ValueError("message: write what the user is to be told")
            chat["answer"] = message_to_dict(AIMessage(ending["message"]))
            engine.end(ending["status"], ending["message"])
        elif response_format and name == response_format.name:
            chat["structured"] = response_format.read(arguments)
            chat["answer"] = message_to_dict(AIMessage(json.dumps(chat["structured"], ensure_ascii=False)))
        elif name in SEARCHING_TOOLS and not self.options.can_search:
            raise ValueError(
                f"There is no tool {name}. {prompts.USE_ONE_OF.format(tools=', '.join(engine.catalog.tools))}"
            )
        else:
            entry["awaits"] = actions.start(engine, name, arguments, call["id"], self.zone)
            if name in offered(engine.rules) and name not in QUEUED_TOOLS:
                chat["idle_turns"] = 0


def faults_of(message: AIMessage, cut: list[int]) -> dict[int, str]:
    """By position, why a call cannot be sent as the model meant it."""
    faults = dict.fromkeys(cut, prompts.CUT_CALL)
    for position, call in enumerate(message.tool_calls):
        try:
            require_storable(call["args"])
        except ValueError as error:
            faults[position] = str(error)
    return faults


def _got_somewhere(engine: Engine) -> bool:
    """Whether the last turn had a success, a replay, or a first try of something. Polling is a success each time."""
    ledger, replayed = engine.ledger, replays(engine.ledger)
    if any(is_local(s) and s["turn"] == engine.task["turn"] and not s.get("error") for s in ledger.steps.values()):
        return True
    tried, latest = set(), []
    for step in (step for step in ledger.steps.values() if "origin" not in step):
        sent = [r for r in ledger.requests_of(step) if r.get("outcome") in (*SENT, "previewed") or r["id"] in replayed]
        if step["turn"] < engine.task["turn"]:
            tried |= {request["identity"] for request in sent}
        else:
            latest += sent
    return any(r["outcome"] in ("ok", "repeat") or r["identity"] not in tried for r in latest)
