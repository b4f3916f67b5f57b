"""`demo`: the real graph and SDK on the fake apps. A script stands in for the model, and another for the person."""

import re
from functools import partial

from langgraph.checkpoint.memory import InMemorySaver
from rich.console import Group
from rich.panel import Panel

from langchain_composio_skills.cli import questions
from langchain_composio_skills.cli.driver import Driver
from langchain_composio_skills.cli.progress import Display, count
from langchain_composio_skills.cli.report import Report
from langchain_composio_skills.cli.source import FAKE_USER
from langchain_composio_skills.cli.terminal import Terminal, one_line, styled
from langchain_composio_skills.graph import create_skill_agent
from langchain_composio_skills.testing import FakeComposio, ScriptedModel, call
from langchain_composio_skills.testing.model import Prompt, Turn
from langchain_composio_skills.text import Json

TASK = "Count the open bugs in acme/api and post the number in #eng."
ISSUES = 2_000
_WATCHABLE_SECONDS = 0.3


def play(report: Report) -> None:
    terminal = report.terminal
    latency = _WATCHABLE_SECONDS if terminal.console.is_interactive else 0
    fake = FakeComposio(connected=["github"], issues=ISSUES, latency=latency)
    model = ScriptedModel(_script(), latency=2 * latency)
    agent = create_skill_agent(model, composio=fake.client(), user_id=FAKE_USER, checkpointer=InMemorySaver())

    notice = "The graph and Composio's SDK are real. The apps are fakes and the model is scripted."
    _panel(terminal, "composio-skills demo", "cyan", TASK, [notice])
    halt = Driver(agent, Display(terminal), ask=partial(_stand_in, fake)).run({"messages": [("user", TASK)]})

    facts = [f"The fake Slack holds, in #{p['channel']}: {p['text']}" for p in fake.apps(FAKE_USER).slack.posted]
    facts.append(f"{count(len(model.prompts), 'scripted model turn')}, {count(len(fake.requests), 'request')}.")
    _panel(terminal, halt.status, "green" if halt.status == "completed" else "red", one_line(halt.answer), facts)
    terminal.line(("With a real model: ", "dim"), 'composio-skills run "TASK" --model provider:name --fake')
    report.exit(halt.status)


def _panel(terminal: Terminal, title: str, colour: str, heading: str, notes: list[str]) -> None:
    body = Group(styled((heading, "bold")), *(styled((note, "dim")) for note in notes))
    terminal.console.print(Panel(body, title=title, title_align="left", border_style=colour, expand=False))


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
    ]


def _bugs(prompt: Prompt) -> str:
    return _seen(prompt, r"of ([\d,]+) items; the list is complete")


def _seen(prompt: Prompt, pattern: str) -> str:
    return str(re.findall(pattern, prompt.text)[0])
