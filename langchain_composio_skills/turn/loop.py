"""The graph's own model loop: ask the model, and turn its reply into an answer or into work for the engine.

The task's turns follow the conversation in the prompt. That transcript only grows at its end, so that providers' caches
hit. The one exception is a plan that is withdrawn.
"""

import json
from dataclasses import dataclass

from langchain_core.messages import (
    AIMessage,
    AnyMessage,
    BaseMessage,
    HumanMessage,
    SystemMessage,
    ToolMessage,
    message_to_dict,
    messages_from_dict,
)

from langchain_composio_skills.engine import Engine, Stop
from langchain_composio_skills.engine.repeats import retried
from langchain_composio_skills.engine.shortfalls import shortfall
from langchain_composio_skills.engine.steps import Local
from langchain_composio_skills.model.client import ModelClient
from langchain_composio_skills.model.history import repair
from langchain_composio_skills.model.replies import call_in_text, was_cut_off
from langchain_composio_skills.text import Json
from langchain_composio_skills.turn import briefing, prompts
from langchain_composio_skills.turn.calls import ModelCall, report_mismatch
from langchain_composio_skills.turn.chat import Awaited, Entry, say_once
from langchain_composio_skills.turn.tools import (
    IMMEDIATE_TOOLS,
    SEARCHING_TOOLS,
    ResponseFormat,
    app_tool,
    builtin,
    check_builtin,
    offered,
    recipe_tool,
)
from langchain_composio_skills.turn.turn import Turn


@dataclass(frozen=True, kw_only=True)
class ModelOptions:
    system_prompt: str | None
    response_format: ResponseFormat | None
    workbench: bool
    can_search: bool


class ModelLoop:
    def __init__(self, turn: Turn, conversation: list[AnyMessage], client: ModelClient, options: ModelOptions) -> None:
        self.turn, self.engine, self.chat = turn, turn.engine, turn.chat
        self.conversation, self.client, self.options = conversation, client, options

    def take_turn(self, tools: list[Json] | None = None) -> bool:
        """True if the model answered. Otherwise the engine has its queries, steps and tools to load."""
        chat, engine = self.chat, self.engine
        if _got_somewhere(engine):
            chat["idle_turns"] = 0
        if chat["idle_turns"] > engine.rules.limits.repairs:
            reason = f"The model made no usable call in {chat['idle_turns']} turns in a row (Limits.repairs)."
            raise Stop("limit", "The task was stopped, as it was getting nowhere.", reason)
        engine.begin_turn()
        tools = tools or self._tools()
        message = self._ask([], tools, may_answer=True)
        chat["idle_turns"] += 1
        if calls := self.turn.accept(message):
            self._add_to_transcript(message)
        else:
            self._read_answer(message, [tool["function"]["name"] for tool in tools])
        for call in calls:
            try:
                awaits = self._start(call, alone=len(calls) == 1)
            except ValueError as error:
                awaits = {"refused": str(error)}
            chat["transcript"].append(
                Entry(role="tool", text="", reply_to=call["id"], name=call["name"], awaits=awaits)
            )
        return chat["answer"] is not None

    def review_plans(self, missing: list[str]) -> None:
        """Give the model a turn in which to reject plans, before the user is asked to sign in for them."""
        plans = self.engine.plans
        unseen = [query for query in plans.live if query["has_skill"] and not query["reviewed"]]
        if unseen := [query for query in unseen if set(plans.toolkits_of(query)) & set(missing)]:
            question = HumanMessage(prompts.REVIEW.format(toolkits=", ".join(missing)))
            for call in self.turn.accept(self._ask([question], [builtin("report_mismatch")], may_answer=False)):
                if call["name"] == "report_mismatch" and (still_live := [q for q in unseen if q["stage"] == "live"]):
                    report_mismatch(self.engine, call["args"], still_live)

    def _ask(self, more: list[HumanMessage], tools: list[Json], *, may_answer: bool) -> AIMessage:
        chat, engine, options = self.chat, self.engine, self.options
        self._write_replies(turns_left := engine.rules.limits.model_turns - chat["turns"])
        engine.clock.check_limits()
        if turns_left <= 0:
            raise self.turn.out_of_turns()
        chat["turns"] += 1
        searching = [prompts.SEARCH_FIRST] if options.can_search else []
        ours = [prompts.ROLE, *searching, prompts.RULES, prompts.ENDING, briefing.today(self.turn.zone)]
        theirs = [options.system_prompt, *(each.text for each in self.conversation if isinstance(each, SystemMessage))]
        system = SystemMessage("\n\n".join(filter(None, [" ".join(ours), *theirs])))
        messages = repair([*self.conversation, *map(self._as_message, chat["transcript"]), *more])
        return self.client.call(system, messages, tools, stream=may_answer and self.turn.may_stream())

    def _write_replies(self, turns_left: int) -> None:
        transcript = self.chat["transcript"]
        waiting = [each for each in transcript if each["role"] == "tool" and not (each["text"] or each.get("queries"))]
        replies = self.turn.replies([entry.pop("awaits", {}) for entry in waiting], turns_left)
        if len(replies) > len(waiting):
            waiting.append(Entry(role="notice", text=""))
            transcript.append(waiting[-1])
        for entry, reply in zip(waiting, replies, strict=True):
            entry["text"], entry["error"], entry["queries"] = reply.text, reply.is_error, list(reply.plans)

    def _add_to_transcript(self, message: AIMessage) -> None:
        self.chat["transcript"].append(Entry(role="ai", text="", message=message_to_dict(message)))

    def _as_message(self, entry: Entry) -> BaseMessage:
        if entry["role"] == "ai":
            return messages_from_dict([entry["message"]])[0]
        text = briefing.after_plans(self.engine, entry.get("queries", ()), entry["text"], self.options.workbench)
        if entry["role"] == "notice":
            return HumanMessage(text)
        status = "error" if entry.get("error") else "success"
        return ToolMessage(text, tool_call_id=entry["reply_to"], name=entry["name"], status=status)

    def _tools(self) -> list[Json]:
        """Ours come first and never change, so that a provider's cache holds them whatever app tools arrive."""
        names = offered(self.engine.rules, can_search=self.options.can_search)
        answer = [self.options.response_format.definition] if self.options.response_format else []
        return [
            *map(builtin, names),
            *answer,
            *map(recipe_tool, self.engine.recipes()),
            *(app_tool(self.engine.catalog, slug) for slug in self.engine.catalog.permitted(self.engine.catalog.bound)),
        ]

    def _read_answer(self, message: AIMessage, tool_names: list[str]) -> None:
        chat, response_format = self.chat, self.options.response_format
        if not message.text.strip():
            chat["notices"].append(prompts.EMPTY_REPLY)
        elif tool := call_in_text(message, [*tool_names, *self.engine.catalog.tools]):
            self._add_to_transcript(message)
            chat["notices"].append(prompts.CALL_IN_TEXT.format(tool=tool))
        elif response_format and say_once(chat, prompts.USE_FORMAT.format(name=response_format.name)):
            self._add_to_transcript(message)
        else:
            chat["answer"] = message_to_dict(message)
            if was_cut_off(message):
                reason = "The answer was cut off at the model's token limit."
                self.engine.add_gap(shortfall("answer", "The answer was cut off.", reason))
            if response_format:
                reason = "The model did not answer in the response_format."
                self.engine.add_gap(shortfall("answer", "The answer is not in the form asked for.", reason))

    def _start(self, call: ModelCall, *, alone: bool) -> Awaited:
        """Only the graph has calls that end the task. Raises ValueError, with a message for the model."""
        name, response_format = call["name"], self.options.response_format
        gives_up = name == "end_task" and name not in self.engine.rules.own_tools
        if gives_up or (response_format and name == response_format.name):
            if call["fault"] or not alone:
                raise ValueError(call["fault"] or prompts.CALL_ALONE)
            self._end(call["args"], None if gives_up else response_format)
            return {}
        if name in SEARCHING_TOOLS and not self.options.can_search:
            known = prompts.USE_ONE_OF.format(tools=", ".join(self.engine.catalog.tools))
            raise ValueError(f"There is no tool {name}. {known}")
        awaits = self.turn.start(call)
        if name in IMMEDIATE_TOOLS and "refused" not in awaits:
            self.chat["idle_turns"] = 0
        return awaits

    def _end(self, arguments: Json, response_format: ResponseFormat | None) -> None:
        if response_format:
            self.chat["structured"] = response_format.read(arguments)
            text = json.dumps(self.chat["structured"], ensure_ascii=False)
        else:
            ending = check_builtin("end_task", arguments)
            if not (text := ending["message"]).strip():
                raise ValueError("message: write what the user is to be told")
            self.engine.give_up(ending["status"], text)
        self.chat["answer"] = message_to_dict(AIMessage(text))


def _got_somewhere(engine: Engine) -> bool:
    """Whether the last turn had a success, a retry, or a first try of something. Polling is a success each time."""
    ledger, turn, retries = engine.ledger, engine.task["turn"], retried(engine.ledger)
    if any(isinstance(step, Local) and step.turn == turn and not step.error for step in ledger.steps.values()):
        return True
    tried, latest = set(), []
    for step in (step for step in ledger.steps.values() if not step.origin):
        own = ledger.requests_of(step)
        sent = [r for r in own if r.outcome in ("ok", "failed", "unknown", "previewed") or r.id in retries]
        if step.turn < turn:
            tried |= {request.identity for request in sent}
        else:
            latest += sent
    return any(request.outcome in ("ok", "repeat") or request.identity not in tried for request in latest)
