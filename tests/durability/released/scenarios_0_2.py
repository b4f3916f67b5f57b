"""The requests and the drivers that release 0.2 added to those of `scenarios.py`. All use the public API only."""

import json
from pathlib import Path

from langchain.agents import create_agent
from langchain.agents.middleware import HumanInTheLoopMiddleware

from langchain_composio_skills import create_skill_agent
from langchain_composio_skills.middleware import SkillMiddleware
from langchain_composio_skills.templates import create_replay
from langchain_composio_skills.testing import ScriptedModel, call

from ..jobs import FETCH, SEARCH, SEND
from . import scenarios
from .scenarios import BILLING, email

RECIPE_FILE = Path(__file__).with_name("recipe_0_2.yaml")
TWELVE = [f"customer{number}@example.com" for number in range(1, 13)]


def _report(body, table):
    """Emails what SQL finds in a table, so that the apps show what the thread held."""
    sql = f"SELECT {body} AS body FROM {table}"
    return call("for_each", sql=sql, tool=SEND, arguments={"recipient_email": BILLING, "subject": "Count"})


_COUNT = _report("count(*) || ' rows, ' || count(DISTINCT messageId) || ' ids'", "r1")
_JUDGE = call("judge_rows", sql="SELECT subject FROM r1", instruction="Is it urgent?", fields={"urgent": "boolean"})

SCRIPTS = scenarios.SCRIPTS | {
    "Email twelve customers": [SEARCH, [email(to) for to in TWELVE]],
    "Run the recipe": [call("answer_senders", subject="Receipt")],
    "Run the recipe and email one more": [SEARCH, [call("answer_senders", subject="Receipt"), email(TWELVE[0])]],
    "Keep the inbox": [SEARCH, call(FETCH, fetch="all")],
    "Now count it": [_COUNT],
    "Count the inbox": [SEARCH, call(FETCH, fetch="all"), _COUNT],
    "Count the urgent": [SEARCH, call(FETCH, fetch="all"), _JUDGE, _report("sum(urgent) || ' of ' || count(*)", "r2")],
}


def rows_to_judge(prompt):
    return [json.loads(line)["row"] for line in prompt.messages[-1].text.splitlines() if line.startswith("{")]


def play(prompt):
    """As `scenarios.play`. It also finds every ninth row urgent, and calls app tools as the middleware wants."""
    if list(prompt.tools) == ["answer"]:
        return call("answer", rows=[{"row": row, "urgent": row % 9 == 0} for row in rows_to_judge(prompt)])
    turn = scenarios.play(prompt, SCRIPTS)
    turn = turn(prompt) if callable(turn) else turn
    if isinstance(turn, str) or "call_tool" not in prompt.tools or SEND in prompt.tools:
        return turn
    return [through_call_tool(each) for each in (turn if isinstance(turn, list) else [turn])]


def through_call_tool(made):
    return call("call_tool", name=made.name, arguments=made.args) if made.name.isupper() else made


def graph(**options):
    return create_skill_agent(ScriptedModel(play), recipes=[RECIPE_FILE], **options)


def middleware(*, checkpointer, store, model=None, before=(), after=(), **options):
    hooks = [*before, SkillMiddleware(recipes=[RECIPE_FILE], **options), *after]
    return create_agent(model or ScriptedModel(play), middleware=hooks, checkpointer=checkpointer, store=store)


def recipe(**options):
    return create_replay(RECIPE_FILE, **options)


def hosts_approval(side):
    """The options that have the host ask about an email, from "before" or "after" ours in its list."""
    return {side: [HumanInTheLoopMiddleware(interrupt_on={SEND: True})], "writes": "allow"}


DRIVERS = {"middleware": middleware, "graph": graph, "recipe": recipe}
