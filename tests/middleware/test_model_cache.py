"""With a model cache, runs that ask the same at once are handed the very same message object."""

import asyncio
from concurrent.futures import ThreadPoolExecutor

import pytest
from langchain.agents import create_agent
from langchain_core.caches import InMemoryCache

from langchain_composio_skills import Recipe
from langchain_composio_skills.middleware import SkillMiddleware
from langchain_composio_skills.testing import ScriptedModel, call

USERS = [f"u{number}" for number in range(10)]
FORWARD = Recipe.model_validate(
    {
        "name": "forward",
        "steps": [
            {"id": "mail", "tool": "GMAIL_FETCH_EMAILS", "fetch": 1},
            {
                "tool": "GMAIL_SEND_EMAIL",
                "sql": "select 'me@example.com' as recipient_email, subject as body from mail",
            },
        ],
        "answer": "select subject from mail",
    }
)


def repeat_the_result(prompt):
    return prompt.messages[-1].text if prompt.messages[-1].type == "tool" else call("forward")


@pytest.mark.parametrize("fake", [1], indirect=True)
@pytest.mark.parametrize("asynchronous", [pytest.param(False, marks=pytest.mark.slow), True], ids=["sync", "async"])
def test_each_user_gets_their_own_mail(fake, asynchronous):
    model = ScriptedModel(repeat_the_result, cache=InMemoryCache())
    agent = create_agent(model, middleware=[SkillMiddleware(composio=fake.client(), writes="allow", recipes=[FORWARD])])
    for user in ["first", *USERS]:
        fake.apps(user).gmail.messages[0]["subject"] = f"secret of {user}."

    def ask(user, invoke=agent.invoke):
        return invoke({"messages": [("user", "Forward my mail")]}, context={"user_id": user})

    async def ask_together():
        return await asyncio.gather(*(ask(user, agent.ainvoke) for user in USERS))

    ask("first")  # fills the cache
    fake.latency = 0.05
    with ThreadPoolExecutor(len(USERS)) as pool:
        outputs = asyncio.run(ask_together()) if asynchronous else list(pool.map(ask, USERS))

    for user, out in zip(USERS, outputs, strict=True):
        assert f"secret of {user}." in out["messages"][-1].text
        assert [sent["body"] for sent in fake.apps(user).gmail.sent] == [f"secret of {user}."]
