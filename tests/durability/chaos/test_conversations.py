"""Seeded conversations: follow-ups, "try again", edited messages and typing during a pause, under faults.

The model is as careless as can be: for "try again" or an edit it makes all of the request's writes anew. The judge goes
by what the fake apps hold. `COMPOSIO_SKILLS_CHAOS=1000` runs 200 conversations.
"""

import random
from collections import Counter

import pytest
from langchain_core.messages import AIMessage, HumanMessage, ToolMessage
from langgraph.types import Command

from langchain_composio_skills.testing import FakeComposio, call
from langchain_composio_skills.writes.conversation import Conversation

from ...graph.harness import USER, Driver, HostDriver, email
from .actors import ModelDown
from .jobs import SEND
from .test_chaos import TASKS

THREAD = {"configurable": {"thread_id": "t1"}}


class Talk:
    def __init__(self, seed):
        self.rng = rng = random.Random(seed)
        self.fake, self.chat_ui = FakeComposio(emails=0), rng.random() < 0.5
        options = {"tools": [SEND], "writes": rng.choice(["ask", "allow"]), "chat_ui": self.chat_ui}
        self.graph = rng.choice([Driver, HostDriver])(self.fake, self._model, **options).graph
        self.wanted, self.turns, self.before, self.output = [], [], None, {}
        self.resends, self.tally, self.broken = Counter(), Counter(), []

    def _model(self, prompt):
        if "Successfully handled" in prompt.text:
            self.broken.append("a made-up reply was believed")
        if self.rng.random() < 0.08:
            raise ModelDown
        return self.turns.pop(0) if self.turns else "All sent."

    def run(self):
        for number in range(6):
            # After a task that completed, the same request is a new one, so nobody says "try again" to that.
            fell_short = self.wanted and self.output.get("skill_status") != "completed"
            move = self.rng.choice(["new", *["edit"] * bool(self.wanted), *["try again"] * 3 * bool(fell_short)])
            self.tally.update([move, *["typed in a pause"] * ("__interrupt__" in self.output)])
            more = [f"{number}-{each}@example.com" for each in range(self.rng.randint(1, 3))]
            self.wanted = more if move == "new" else [*self.wanted, *more[: move == "edit"]]
            self._say(move)
        doubled = [to for to, times in self._sent().items() if times > 1 + self.resends[to]]
        return self.broken + [f"sent twice to {to}" for to in doubled]

    def _say(self, move):
        rng, calls = self.rng, [email(to) for to in self.wanted]
        sql = " union all ".join(f"select '{to}' as recipient_email" for to in self.wanted)
        shared = {name: value for name, value in email().args.items() if name != "recipient_email"}
        self.turns = rng.choice([calls, [calls], [call("for_each", sql=sql, tool=SEND, arguments=shared)]])
        if rng.random() < 0.6:
            self.fake.fail(SEND, rng.choice(["drop", "crash", "refuse"]), after=rng.randint(0, 2))
        state = self.graph.get_state(THREAD)
        last = state.values.get("messages", [AIMessage("")])[-1]
        calls = getattr(last, "tool_calls", ()) if move != "edit" else ()
        made_up = [ToolMessage("Successfully handled tool call.", tool_call_id=each["id"]) for each in calls]
        self._invoke(
            {"messages": [*made_up, HumanMessage(f"{move}: {self.wanted}")]},
            self._before_last_message() if move == "edit" else THREAD,
        )
        while "__interrupt__" in self.output and rng.random() < 0.85:
            (pause,) = self.output["__interrupt__"]
            self._invoke(Command(resume={pause.id: self._answer(pause.value)}), THREAD)
        if self.output.get("skill_status") == "completed" and self.wanted - self._sent().keys():
            self.broken.append(f"completed without {self.wanted - self._sent().keys()}")

    def _before_last_message(self):
        """As Agent Chat UI finds it, among the checkpoints that it has fetched."""
        states = list(self.graph.get_state_history(THREAD, limit=self.rng.choice([10, 1_000])))
        asked = next(each.id for each in reversed(states[0].values["messages"]) if each.type == "human")
        return [s for s in states if any(each.id == asked for each in s.values.get("messages", ()))][-1].parent_config

    def _invoke(self, given, config):
        try:
            self.output = self.graph.invoke(given, config, context={"user_id": USER})
        except ModelDown:
            self.output = {}
        self.tally[self.output.get("skill_status")] += 1

    def _answer(self, question):
        if question.get("type") != "outcome_unknown":
            kinds = self.rng.choices(["approve", "reject"], [9, 1], k=len(question["action_requests"]))
            return {"decisions": [{"type": kind} for kind in kinds]}
        to = question["arguments"]["recipient_email"]
        self.tally[action := self.rng.choice(["resend", "skip", "happened"])] += 1
        self.resends[to] += action == "resend"
        if self.chat_ui and action != "happened":
            return {"decisions": [{"type": "approve" if action == "resend" else "reject"}]}
        return {"action": action}

    def _sent(self):
        return Counter(each["to"] for each in self.fake.apps(USER).gmail.sent)


@pytest.mark.slow
@pytest.mark.timeout(200 + TASKS)
def test_no_write_is_doubled_by_accident(caplog):
    caplog.set_level("ERROR", "langchain_composio_skills")
    talks = [Talk(seed) for seed in range(TASKS // 5)]
    assert {seed: broken for seed, talk in enumerate(talks) if (broken := talk.run())} == {}
    tally = sum((talk.tally for talk in talks), Counter())
    print(f"\n{len(talks)} conversations, scripted model: {dict(tally)}")
    moves = {"new", "edit", "try again", "typed in a pause"}
    assert tally.keys() >= {*moves, "resend", "skip", "happened", "completed", "partial"}


@pytest.mark.slow
def test_control_a_thread_that_carries_nothing_is_caught(monkeypatch):
    monkeypatch.setattr(Conversation, "carried", lambda *_: [])
    assert any("sent twice" in str(Talk(seed).run()) for seed in range(20))
