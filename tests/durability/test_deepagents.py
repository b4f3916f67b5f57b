"""Under deepagents, whose messages may have no id and whose subagents get a new message each time they are called."""

import asyncio

import pytest
from deepagents import create_deep_agent
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.store.memory import InMemoryStore
from langgraph.types import Command

from langchain_composio_skills import create_skill_agent, create_skill_tool
from langchain_composio_skills.testing import ScriptedModel, call

from .jobs import APPROVE, CONFIG, SEND, USER
from .jobs import SENDERS as ADDRESSES

REQUEST = {"messages": [("user", "Tell them that the invoice is paid")]}
WAYS = ("our tool", "our graph as a subagent", "our tool in a subagent")


def once(make_call):
    """A model that makes one call from the words of its request, and then answers."""

    def play(prompt):
        request = next(message.text for message in prompt.messages if message.type == "human")
        return "Done." if any(message.type == "tool" for message in prompt.messages) else make_call(request)

    return ScriptedModel(play)


def host(fake, way, turns, *, writes="allow", **storage):
    """`turns` are the host's: answers, and lists of the tasks to hand on. A task is an address and a body."""
    sender = once(lambda task: call(SEND, recipient_email=task.split()[0], body=task.split()[1]))
    options = {"composio": fake.client(), "user_id": USER, "writes": writes, "tools": [SEND]}
    tool, subagent = create_skill_tool(sender, **options), {"name": "apps", "description": "Acts in the user's apps."}

    def hand_on(task):
        return call(tool.name, task=task) if way == "our tool" else call("task", description=task, subagent_type="apps")

    if way == "our graph as a subagent":
        subagent["runnable"] = create_skill_agent(sender, **options)
    else:
        subagent |= {"system_prompt": "Do it.", "tools": [tool], "model": once(lambda task: call(tool.name, task=task))}
    model = ScriptedModel([turn if isinstance(turn, str) else list(map(hand_on, turn)) for turn in turns])
    return create_deep_agent(model, [tool], subagents=[subagent], **storage)


def emails(apps):
    return [f"{email['to']} {email['body']}" for email in apps.gmail.sent]


PAID, THANKS = f"{ADDRESSES[0]} Paid", f"{ADDRESSES[0]} Thanks"


@pytest.fixture(params=["nothing saved", "store", "checkpointer and store"])
def storage(request):
    given = {"checkpointer": InMemorySaver(), "store": InMemoryStore()}
    return {name: value for name, value in given.items() if name in request.param}


@pytest.mark.parametrize("way", WAYS)
def test_two_calls_for_one_request_send_once_and_a_new_request_sends_again(fake, apps, way, storage):
    graph = host(fake, way, [[PAID], [f"{PAID} please"], "Done.", [PAID], [PAID], "Done."], **storage)

    graph.invoke(REQUEST, CONFIG)
    assert emails(apps) == [PAID]
    asyncio.run(graph.ainvoke(REQUEST, CONFIG))
    assert emails(apps) == [PAID] * 2


@pytest.mark.parametrize("way", WAYS)
def test_calls_made_together_send_each_different_email_once(fake, apps, way):
    host(fake, way, [[PAID, THANKS, f"{PAID} please"], "Done."]).invoke(REQUEST)

    assert sorted(emails(apps)) == [PAID, THANKS]


@pytest.mark.parametrize("way", WAYS)
def test_the_request_is_known_again_after_an_approval(fake, apps, way):
    graph = host(
        fake, way, [[PAID], [PAID], "Done."], writes="ask", checkpointer=InMemorySaver(), store=InMemoryStore()
    )
    (pause,) = graph.invoke(REQUEST, CONFIG)["__interrupt__"]
    output = graph.invoke(Command(resume={pause.id: APPROVE}), CONFIG)

    assert (output["messages"][-1].text, emails(apps)) == ("Done.", [PAID])
