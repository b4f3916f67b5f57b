"""Graphs for the server whose scripted model plays the turns that the user's message lists, as JSON.

A turn is a list of `[tool, arguments]`; or `{"fail": ...}`, which sets a fault and takes no turn; or an answer.
The answer "told" is what the model has been told, and "sent" lists all emails.
"""

import json

from langchain.agents import create_agent
from langchain.agents.middleware import AgentMiddleware
from langchain_core.messages import AIMessage, ToolMessage

from langchain_composio_skills import create_skill_agent
from langchain_composio_skills.middleware import SkillMiddleware
from langchain_composio_skills.testing import FakeComposio, ScriptedModel, call

fake = FakeComposio(emails=600)
fake.add_skill(
    "send an email with an attachment", tools=["GMAIL_SEND_EMAIL"], pitfalls=["[GMAIL_SEND_EMAIL] Big files."]
)


def play(prompt):
    start = max(n for n, message in enumerate(prompt.messages) if message.type == "human" and message.text[0] == "[")
    script = json.loads(prompt.messages[start].text)
    position = sum(isinstance(message, AIMessage) for message in prompt.messages[start:])
    for fault in (turn["fail"] for turn in script if isinstance(turn, dict) and not position):
        fake.fail(**fault)
    turn = [turn for turn in script if not isinstance(turn, dict)][position]
    if isinstance(turn, str):
        told = "\n".join(message.text for message in prompt.messages[1:] if not message.text.startswith("["))
        return {"told": told, "sent": json.dumps(fake.apps("demo").gmail.sent)}.get(turn, turn)
    return [_call(prompt, name, arguments) for name, arguments in turn]


def _call(prompt, name, arguments):
    if name in prompt.tools:
        return call(name, **arguments)
    ours = {key: arguments.pop(key) for key in ("again", "fetch", "replaces") if key in arguments}
    return call("call_tool", name=name, arguments=arguments, **ours)


class NoShouting(AgentMiddleware):
    async def awrap_tool_call(self, request, handler):
        if str(request.tool_call["args"].get("body")).isupper():
            return ToolMessage("Do not shout.", tool_call_id=request.tool_call["id"], status="error")
        return await handler(request)


def weather(city: str) -> str:
    """The weather."""
    return "Sunny"


def policy(write):
    return (
        "deny"
        if write["context"].get("tenant") == "closed"
        else "allow"
        if "free" in str(write["arguments"])
        else "ask"
    )


model = ScriptedModel(play)
tools = ["GMAIL_SEND_EMAIL", "GMAIL_FETCH_EMAILS", "SLACK_FIND_CHANNELS"]
options = {"composio": fake.client(max_retries=0), "user_id": "demo", "chat_ui": True, "tools": tools, "writes": policy}
agent = create_skill_agent(model, **options)
chat = create_agent(model, [weather], middleware=[NoShouting(), SkillMiddleware(**options)])
