"""The program's own tools and hooks, which the graph runs itself."""

import pytest
from langchain.agents.middleware import AgentMiddleware
from langchain_core.tools import StructuredTool

from benchmarks import row_jobs as jobs
from benchmarks.row_jobs import judge_urgency
from langchain_composio_skills import Limits, create_skill_tool
from langchain_composio_skills.testing import ScriptedModel, call

from .harness import SEARCH_SEND, email


def from_mcp(**hints):
    """The metadata that `langchain.mcp` gives a tool."""
    return {"mcp": {"tool": {"annotations": hints}, "server": {"name": "jobs"}}}


@pytest.mark.parametrize(
    ("name", "metadata", "runs"),
    [
        ("get_next_job", None, True),
        ("get_next_job", from_mcp(title="Next job"), True),
        ("get_next_job", {"readOnlyHint": None, "destructiveHint": None}, True),
        ("get_next_job", from_mcp(destructive_hint=True), False),
        ("get_next_job", from_mcp(destructiveHint=True), False),
        ("get_next_job", from_mcp(destructive_hint=False), False),
        ("get_next_job", from_mcp(read_only_hint=False), False),
        ("get_next_job", from_mcp(read_only_hint=True, destructive_hint=True), False),
        ("get_next_job", {"destructiveHint": True}, False),
        ("get_next_job", {"readOnlyHint": False}, False),
        ("get_next_job", {"readOnlyHint": "false"}, False),
        ("get_next_job", {"readOnlyHint": True, **from_mcp(read_only_hint=False)}, False),
        ("get_next_job", {"mcp": {"tool": {"annotations": "destructive"}}}, False),
        ("next_job", None, False),
        ("next_job", {"readOnlyHint": True}, True),
        ("next_job", {"read_only_hint": True}, True),
        ("next_job", from_mcp(read_only_hint=True, destructive_hint=False), True),
    ],
)
def test_an_own_tools_hints_decide_before_its_name(drive, name, metadata, runs):
    jobs = ["first"]
    tool = StructuredTool.from_function(lambda: jobs.pop(), name=name, description="The next job.", metadata=metadata)
    drive([call(name), "ok"], tools=[tool], writes="deny").ask()
    assert jobs == ([] if runs else ["first"])


def test_an_agent_can_be_a_tool_of_another(drive, fake, apps):
    inner = create_skill_tool(ScriptedModel([SEARCH_SEND, email(), "Sent."]), composio=fake.client(), writes="allow")
    agent = drive([call(inner.name, task="Pay"), "Paid."], tools=[inner], writes="allow", limits=Limits(seconds=30))
    assert (agent.ask()["skill_status"], len(apps.gmail.sent)) == ("completed", 1)


def test_the_agents_model_judges_through_the_hooks_and_is_not_streamed(drive):
    seen = []

    class Watch(AgentMiddleware):
        def wrap_model_call(self, request, handler):
            seen.append(len(request.tools))
            return handler(request)

    def script(prompt):
        return judge_urgency if "answer" in prompt.tools else jobs.play(jobs.TRIAGE[:3], prompt)

    graph = drive(script, middleware=[Watch()], user_id="u1", checkpointer=None).graph
    chunks = [chunk for chunk, _ in graph.stream({"messages": [("user", "Go")]}, stream_mode="messages")]
    streamed = {part["name"] for chunk in chunks for part in getattr(chunk, "tool_call_chunks", ())}
    assert ("judge_rows" in streamed, "answer" in streamed, seen.count(1)) == (True, False, 3)
