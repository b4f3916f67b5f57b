"""One turn: accept the model's reply, start its calls, write their replies, and in the end conclude the task.

A driver decides only when each of these happens, and where the messages are kept.
"""

import logging
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple
from zoneinfo import ZoneInfo

from langchain_core.messages import AIMessage
from typing_extensions import TypedDict

from langchain_composio_skills.engine import Engine, Stop, transitions
from langchain_composio_skills.engine.gate import same_target, target
from langchain_composio_skills.engine.prepare import EXTRAS
from langchain_composio_skills.engine.shortfalls import limit_reached
from langchain_composio_skills.engine.status import Ending
from langchain_composio_skills.engine.steps import Step
from langchain_composio_skills.errors import SetupError
from langchain_composio_skills.model.replies import FAULTS
from langchain_composio_skills.skills.plan import main_tools
from langchain_composio_skills.text import Json, in_words
from langchain_composio_skills.turn import briefing, calls, prompts
from langchain_composio_skills.turn.calls import ModelCall
from langchain_composio_skills.turn.chat import Awaited, Chat, say_once, spend
from langchain_composio_skills.turn.replies import Replies, Reply
from langchain_composio_skills.turn.tools import describe_tool

_TURNS_OF_WARNING = 5
_NOTHING_CALLED = "Tools were found, and the model answered without calling any."


class Caveat(TypedDict):
    """What a `caveats=` function is given, for each shortfall."""

    kind: str
    tool: str | None
    text: str


WriteCaveats = Callable[[list[Caveat]], str]


class Conclusion(NamedTuple):
    added: str
    """Our words, to follow the model's answer."""
    output: Json


@dataclass
class Turn:
    engine: Engine
    chat: Chat
    zone: ZoneInfo | None
    caveats: WriteCaveats | None

    @property
    def writer(self) -> Replies:
        return Replies(self.engine, self.chat["shown"])

    def accept(self, reply: AIMessage) -> list[ModelCall]:
        """Count what a reply cost, and give its calls. Those that were not JSON come last, with their text."""
        spend(self.chat, reply.usage_metadata or {})
        faults = reply.response_metadata.get(FAULTS, {})
        whole = [
            ModelCall(id=str(call["id"]), name=call["name"], args=call["args"], fault=faults.get(call["id"]))
            for call in reply.tool_calls
        ]
        return whole + [
            ModelCall(id=str(call["id"]), name=call["name"] or "", args={"": call["args"]}, fault=prompts.BROKEN_CALL)
            for call in reply.invalid_tool_calls
        ]

    def start(self, call: ModelCall) -> Awaited:
        """Set a call going. If its step was queued ahead, that step is taken up as the call now stands."""
        engine = self.engine
        try:
            if step := self.step_of(call):
                self._take_up(step, call)
            elif calls.makes_a_step(engine, call["name"]):
                step = calls.queue(engine, call)
            else:
                return calls.run(engine, call, self.zone)
        except ValueError as error:
            if engine.rules.in_host and isinstance(error, calls.SearchedAlready):
                for query in engine.plans.live:  # the search's reply may have been summarised away: give it again
                    query["reviewed"] = False
                return {}
            return {"refused": str(error)}
        engine.keep_order(step)
        return {"step": step.id}

    def step_of(self, call: ModelCall) -> Step | None:
        wanted = call["id"], self.engine.task["turn"]
        return next((step for step in self.engine.ledger.steps.values() if (step.reference, step.turn) == wanted), None)

    def call_of(self, step: Step) -> str | None:
        """The id of the call that asked for a step, or for the recipe that it is a step of."""
        replays = self.engine.ledger.replays.values()
        return step.reference or next((each.reference for each in replays if step.id in each.steps), None)

    def still_asks_for(self, call: ModelCall, step: Step) -> bool:
        """Whether a call that has passed a host's hooks anew goes where its step does. A hook's wording may vary."""
        engine = self.engine
        if not step.reference:
            replay = next(each for each in engine.ledger.replays.values() if step.id in each.steps)
            return call["name"] == replay.recipe["name"] and same_target(call["args"], replay.inputs)
        try:
            asked = calls.asked_by(engine, call)
        except ValueError:
            return False
        differing = target(asked.get("arguments", {})) ^ target(vars(step).get("arguments", {}))
        is_same_target = all(name.removeprefix("composio_") in EXTRAS for name, _ in differing)
        return engine.is_alike(step, asked) and is_same_target and asked.get("sql") == vars(step).get("sql")

    def has_ended(self, awaited: Awaited) -> bool:
        ledger = self.engine.ledger
        if "replay" in awaited:
            return ledger.replays[awaited["replay"]].answer is not None
        return "step" not in awaited or ledger.steps[awaited["step"]].closed

    def _take_up(self, step: Step, call: ModelCall) -> None:
        if step.phase != "queued":
            return
        try:
            if self.engine.is_alike(step, asked := calls.asked_by(self.engine, call)):
                transitions.ask_instead(step, asked)
            else:
                self.engine.refuse(step, "blocked", prompts.RENAMED, "denied")
        except ValueError as error:
            self.engine.refuse(step, "invalid", str(error))

    def replies(self, awaited: list[Awaited], turns_left: int, share: float = 1) -> list[Reply]:
        """A reply to each call, within that `share` of a turn's budget.

        The news goes to the first call that asked for tools. If none did, it is one reply more, at the end.
        """
        results = [each for each in awaited if each.keys() - {"tools"}]
        written = iter(self.writer.to_turn(results, share))
        self._warn_of_limits(turns_left)
        news = self._news([slug for each in awaited for slug in each.get("tools", ())])
        replies = []
        for each in awaited:
            if each.keys() - {"tools"}:
                replies.append(next(written))
            elif self.engine.is_stopped:
                replies.append(Reply(prompts.STOPPED, is_error=True))
            else:
                replies.append(news or Reply("Done."))
                news = None
        return [*replies, news] if news else replies

    def _news(self, loaded: list[str]) -> Reply | None:
        """All that the model has yet to be told and that is no call's result."""
        engine, chat, catalog = self.engine, self.chat, self.engine.catalog
        queries = enumerate(engine.plans.queries)
        plans = {at: query for at, query in queries if not query["reviewed"] and query["stage"] in ("live", "dead")}
        for query in plans.values():
            query["reviewed"] = True
        lines = []
        if engine.rules.in_host:
            slugs = dict.fromkeys([*(slug for query in plans.values() for slug in main_tools(query)), *loaded])
            lines += [describe_tool(catalog, slug) for slug in catalog.permitted(slugs) if slug in catalog.bound]
        if plans or (catalog.tools and not engine.rules.in_host and not chat["transcript"]):
            lines += briefing.circumstances(engine, self.zone)
        recovered = [step for step in engine.ledger.call_steps() if step.origin == "recovered"]
        lines += [*chat["notices"], *briefing.recovered(engine, recovered[chat["recovered"] :])]
        chat["notices"], chat["recovered"] = [], len(recovered)
        return Reply("\n".join(lines), plans=tuple(plans)) if lines else None

    def _warn_of_limits(self, turns_left: int) -> None:
        """A model that is told to answer now may have work left, so its last turn counts as the limit reached."""
        engine, chat, limits = self.engine, self.chat, self.engine.rules.limits
        if turns_left == 1 and engine.ledger.steps:
            say_once(chat, prompts.LAST_TURN)
            engine.add_gap(self.out_of_turns().shortfall)
        elif 1 < turns_left == min(_TURNS_OF_WARNING, limits.model_turns // 2):
            say_once(chat, prompts.FEW_TURNS.format(turns=turns_left))
        if engine.clock.left() < limits.seconds / 10:
            say_once(chat, prompts.LITTLE_TIME)
        if self.writer.turn_budget() < limits.result_tokens // 4:
            say_once(chat, prompts.LITTLE_ROOM)

    def out_of_turns(self) -> Stop:
        return limit_reached("model_turns", f"{self.engine.rules.limits.model_turns} model turns")

    def may_stream(self) -> bool:
        """An answer that needs a caveat is not streamed, so that nobody reads it without the caveat."""
        return not self.engine.ending().caveats

    def last_words(self, answer: str) -> str:
        """What `conclude` would add to this answer. It finishes the engine, and stores nothing."""
        stored = self.engine.finish_as_stored()
        return str(stored["answer"]) if stored else self._caveat_text(self.engine.finish(), answer)

    def conclude(self, answer: str, more_output: Json, *, has_last_words: bool = False) -> Conclusion:
        """End the task with a status computed from the ledger, and store its outcome for other workers."""
        engine = self.engine
        if stored := engine.finish_as_stored():
            words = stored.pop("answer")
            return Conclusion("" if has_last_words else words, stored)
        ending, remarks = engine.finish(), self.writer.unseen()
        if ending.status == "completed" and engine.plans.live and not engine.ledger.steps:
            remarks.append(_NOTHING_CALLED)
        reason = " ".join(filter(None, [ending.reason, *remarks])) or None
        output = {"skill_status": ending.status, "skill_reason": reason, **more_output}
        added = "" if has_last_words else self._caveat_text(ending, answer)
        engine.store_outcome({**output, "answer": "\n\n".join(filter(None, [answer, added]))})
        return Conclusion(added, output)

    def _caveat_text(self, ending: Ending, answer: str) -> str:
        """The words that keep an answer from claiming more than the ledger. With no answer they say what was done."""
        if not ending.caveats:
            return ""
        try:
            if self.caveats:
                return _in_the_programs_words(ending, self.caveats)
        except Exception:
            if not self.engine.task["wrote"]:
                raise
            logging.getLogger("langchain_composio_skills").warning("The caveats= function failed", exc_info=True)
        texts, ledger = [each["text"] for each in ending.caveats], self.engine.ledger
        counts = Counter(in_words(call["tool"]) for call in ledger.calls() if call["outcome"] == "ok")
        done = [f'"{tool}"' if count == 1 else f'"{tool}" ({count:,} requests)' for tool, count in counts.items()]
        texts += [f"Done before that: {', '.join(done)}."] if done and not answer else []
        label = {"completed": "Note", "partial": "Only partly done"}.get(ending.status, "Not done")
        writes = [r for r in ledger.requests.values() if ledger.step_of(r).write]
        # A look-up for a write that was not made is no part of what the user asked for.
        if ending.status == "partial" and writes and all(r.outcome not in ("ok", "unknown") for r in writes):
            label = label if self.engine.task.get("helped") else "Not done"
        return f"{label}: " + "\n".join(texts)


def _in_the_programs_words(ending: Ending, write: WriteCaveats) -> str:
    added: Any = write([Caveat(kind=each["kind"], tool=each["tool"], text=each["text"]) for each in ending.caveats])
    if not isinstance(added, str):
        raise SetupError(f'The caveats= function must return text, or "" for none, not {added!r}.')
    return added
