"""One thread on LangGraph's server, driven with the requests that LangChain's Agent Chat UI makes."""

import json
from uuid import uuid4


class Chat:
    def __init__(self, client, assistant):
        self.client, self.assistant = client, assistant
        self.thread, self.streamed = client.threads.create()["thread_id"], 0

    @property
    def state(self):
        return self.client.threads.get_state(self.thread)

    @property
    def messages(self):
        return self.state["values"].get("messages", [])

    @property
    def answer(self):
        return self.messages[-1]["content"]

    @property
    def status(self):
        return self.state["values"]["skill_status"]

    @property
    def cards(self):
        """The actions of the open question, checked against what the UI needs in order to draw it with buttons."""
        if not (pauses := [pause for task in self.state["tasks"] for pause in task["interrupts"]]):
            return []
        value = pauses[0]["value"]
        assert self.messages[-1]["type"] in ("ai", "tool")
        assert [each["action_name"] for each in value["review_configs"]] == [
            each["name"] for each in value["action_requests"]
        ]
        return [
            action | config for action, config in zip(value["action_requests"], value["review_configs"], strict=True)
        ]

    def say(self, text):
        """The UI makes up a reply to each call that has none."""
        made_up = [
            {
                "type": "tool",
                "tool_call_id": call["id"],
                "name": call["name"],
                "content": "Successfully handled tool call.",
            }
            for message in self.messages[-1:]
            for call in message.get("tool_calls") or ()
        ]
        return self._run(input={"messages": [*made_up, {"id": uuid4().hex, "type": "human", "content": text}]})

    def edit_last_message(self, text, history=10):
        """The UI forks from before the oldest of the checkpoints that it has fetched which holds the message."""
        id_ = next(message["id"] for message in reversed(self.messages) if message["type"] == "human")
        states = self.client.threads.get_history(self.thread, limit=history)
        first = [state for state in states if any(m["id"] == id_ for m in state["values"].get("messages", ()))][-1]
        return self._run(
            input={"messages": [{"type": "human", "content": text}]}, checkpoint=first["parent_checkpoint"]
        )

    def approve(self):
        return self.decide(*[{"type": "approve"}] * len(self.cards))

    def reject(self):
        return self.decide({"type": "reject", "message": "No"})

    def edit(self, **typed):
        (card,) = self.cards
        assert "edit" in card["allowed_decisions"]
        return self.decide({"type": "edit", "edited_action": {"name": card["name"], "args": card["args"] | typed}})

    def decide(self, *decisions):
        return self._run(command={"resume": {"decisions": list(decisions)}})

    def _run(self, **run):
        options = {"stream_mode": ["values", "messages-tuple", "custom"], "stream_subgraphs": True}
        parts = list(self.client.runs.stream(self.thread, self.assistant, **options, **run))
        assert not [part.data for part in parts if part.event == "error"]
        self.streamed = len(json.dumps([part.data for part in parts]))
        return self
