"""`demo`: the real graph and SDK on the fake apps, then a replay. Scripts stand in for the model and the person."""

import re
from functools import partial

from langgraph.checkpoint.memory import InMemorySaver

from langchain_composio_skills.cli import questions
from langchain_composio_skills.cli.driver import FAKE_USER, Display, Driver, Halt
from langchain_composio_skills.cli.report import Report
from langchain_composio_skills.cli.terminal import Terminal, one_line
from langchain_composio_skills.graph import create_skill_agent
from langchain_composio_skills.recipes.drafting import make_recipe
from langchain_composio_skills.templates import create_replay
from langchain_composio_skills.testing import FakeComposio, ScriptedModel, call
from langchain_composio_skills.testing.model import Prompt, Turn
from langchain_composio_skills.text import Json, counted

TASK = "Count the open bugs in acme/api and post the number in #eng."
ISSUES = 2_000
_WATCHABLE_SECONDS = 0.3
_RECIPE: Json = {
    "name": "post_bug_count",
    "description": "Post the number of open bugs of acme/api in a Slack channel",
    "inputs": {"channel": {"type": "string", "default": "eng"}},
    "steps": [
        {
            "id": "bugs",
            "tool": "GITHUB_LIST_REPOSITORY_ISSUES",
            "arguments": {"owner": "acme", "repo": "api", "labels": "bug"},
            "fetch": "all",
        },
        {
            "id": "found",
            "tool": "SLACK_FIND_CHANNELS",
            "arguments": {"exact_match": True},
            "sql": "select :channel as query",
        },
        {
            "tool": "SLACK_SEND_MESSAGE",
            "sql": "select id as channel, 'acme/api has ' || (select count(*) from bugs) || ' open bugs.' "
            "as markdown_text from found where name = :channel",
            "rows": 1,
        },
    ],
    "answer": "select 'I counted ' || count(*) || ' open bugs and posted the number in #' || :channel from bugs",
}


def play(report: Report) -> None:
    terminal = report.terminal
    latency = _WATCHABLE_SECONDS if terminal.console.is_interactive else 0
    fake = FakeComposio(connected=["github"], issues=ISSUES, latency=latency)
    model = ScriptedModel(_script(), latency=2 * latency)
    agent = create_skill_agent(model, composio=fake.client(), user_id=FAKE_USER, checkpointer=InMemorySaver())

    notice = "The graph and Composio's SDK are real. The apps are fakes and the model is scripted."
    terminal.panel("composio-skills demo", "cyan", TASK, [notice], "dim")
    halt = Driver(agent, Display(terminal), ask=partial(_stand_in, fake)).run({"messages": [("user", TASK)]})

    _outcome(terminal, halt, fake)

    recipe = make_recipe(model, halt.state)
    apps = fake.apps(FAKE_USER)
    del apps.github.issues[ISSUES // 2 :]
    for number, channel in enumerate(apps.slack.channels):
        channel["id"] = f"C9{number:07}"
    notes = ["The model drafted it, and code checked it against the run."]
    notes.append("Since then, half the issues have gone and every channel has a new id.")
    terminal.panel("replay, with no model", "cyan", f"The task as a recipe: {recipe.name}", notes, "dim")
    replay = create_replay(recipe, composio=fake.client(), user_id=FAKE_USER, writes="allow")
    halt = Driver(replay, Display(terminal)).run({"inputs": {}})
    _outcome(terminal, halt, fake)
    terminal.line(("With a real model: ", "dim"), 'composio-skills run "TASK" --model provider:name --fake')
    report.exit(halt.status)


def _outcome(terminal: Terminal, halt: Halt, fake: FakeComposio) -> None:
    usage = halt.state["skill_usage"]
    facts = [f"The fake Slack holds, in #{p['channel']}: {p['text']}" for p in fake.apps(FAKE_USER).slack.posted]
    facts.append(f"{counted(usage['model_calls'], 'scripted model turn')}, {counted(usage['requests'], 'request')}.")
    terminal.panel(halt.status, "green" if halt.status == "completed" else "red", one_line(halt.answer), facts, "dim")


def _stand_in(fake: FakeComposio, terminal: Terminal, question: Json) -> Json:
    questions.show(terminal, question)
    if questions.is_sign_in(question):
        fake.sign_in()
        terminal.item(("✓", "green"), "The demo follows the link for you.")
        return {"action": "accept"}
    terminal.item(("✓", "green"), "The demo approves for you.")
    return {"decisions": [{"type": "approve"} for _ in question["action_requests"]]}


def _script() -> list[Turn]:
    """Like a model, it knows the count and the channel's id only from its prompt."""
    use_cases = ("list open issues in a GitHub repository", "post a message to a Slack channel")
    return [
        call("search_tools", queries=[{"use_case": use_case} for use_case in use_cases]),
        call("report_mismatch", query=1, reason="the plan creates an issue instead of listing them"),
        call("GITHUB_LIST_REPOSITORY_ISSUES", owner="acme", repo="api", labels="bug", fetch="all"),
        call("SLACK_FIND_CHANNELS", query="eng", exact_match=True),
        lambda prompt: call(
            "SLACK_SEND_MESSAGE",
            channel=_seen(prompt, r"\b(C\d{8})\b"),
            markdown_text=f"acme/api has {_bugs(prompt)} open bugs.",
        ),
        lambda prompt: f"I counted {_bugs(prompt)} open bugs and posted the number in #eng.",
        call("save_recipe", **_RECIPE),
    ]


def _bugs(prompt: Prompt) -> str:
    return _seen(prompt, r"of ([\d,]+) items; the list is complete")


def _seen(prompt: Prompt, pattern: str) -> str:
    return str(re.findall(pattern, prompt.text)[0])
