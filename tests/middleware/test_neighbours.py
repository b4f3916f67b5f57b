"""Beside the host's own tools and LangChain's middleware, on either side of it."""

from concurrent.futures import ThreadPoolExecutor

import pytest
from deepagents import create_deep_agent
from deepagents.middleware import FilesystemMiddleware
from langchain.agents import middleware as stock
from langchain.agents.structured_output import ToolStrategy
from langchain_core.messages import ToolMessage
from langchain_core.tools import tool
from langgraph.graph import START, MessagesState, StateGraph
from langgraph.prebuilt import ToolRuntime
from langgraph.types import Command
from pydantic import BaseModel

from langchain_composio_skills import Limits, SetupError, create_skill_agent
from langchain_composio_skills.middleware import SkillMiddleware
from langchain_composio_skills.testing import ScriptedModel, call

from ..graph.harness import (
    ALL_MAIL,
    APPROVE,
    FIND,
    REJECT,
    SEARCH_MAIL,
    SEARCH_SEND,
    SEARCH_SLACK,
    HostedModel,
    answer,
    email,
    hosted,
    outcomes,
    post,
)
from ..turns.hosts import SEND, A, B, sent_to, shown, to_the_end


@tool
def get_time() -> str:
    """The time."""
    return "noon"


def recipients(fake):
    return [each["recipient_email"] for each in fake.calls(SEND)]


def test_the_hosts_tool_and_ours_share_a_turn(host, fake):
    agent = host(
        [SEARCH_SEND, [call("get_time"), email()], "Done."],
        tools_of_host=[get_time],
        host={"system_prompt": "Be brief."},
    )
    agent.ask()
    out = agent.resume(APPROVE)
    assert (outcomes(out), len(fake.calls(SEND))) == ([(SEND, "ok")], 1)
    assert agent.model.prompts[-1].messages[-2].text == "noon"
    assert agent.model.prompts[0].messages[0].text.startswith("Be brief.")


def test_call_tool_is_no_way_into_the_hosts_tools(host):
    agent = host([call("call_tool", name="get_time"), "ok"], tools_of_host=[get_time])
    assert outcomes(agent.ask()) == [("get_time", "invalid")]


def test_a_handoff_to_another_agent(host, fake):
    @tool
    def hand_over(runtime: ToolRuntime) -> Command:
        """Hand over to billing."""
        reply = ToolMessage("Handed over.", tool_call_id=runtime.tool_call_id)
        return Command(graph=Command.PARENT, goto="billing", update={"messages": [*runtime.state["messages"], reply]})

    def team(model, *, checkpointer, store, **options):
        front = hosted(model, checkpointer=None, store=None, tools_of_host=[hand_over], **options)
        billing = hosted(model, checkpointer=None, store=None, **options)
        graph = StateGraph(MessagesState).add_node("front", front).add_node("billing", billing)
        return graph.add_edge(START, "front").compile(checkpointer, store=store)

    turns = [SEARCH_SEND, email(), call("hand_over"), SEARCH_SEND, [email(), email("ops@example.com")], "Both."]
    assert answer(host(turns, factory=team, writes="allow").ask()) == "Both."
    assert recipients(fake) == ["billing@example.com", "ops@example.com"]


class Report(BaseModel):
    sent: bool


@pytest.mark.parametrize(("fault", "status"), [(None, "completed"), ("refuse", "failed")])
def test_response_format(host, fake, fault, status):
    if fault:
        fake.fail(SEND, fault)
    turns = [SEARCH_SEND, email(), call("Report", sent=True)]
    out = host(turns, writes="allow", host={"response_format": ToolStrategy(Report)}).ask()
    assert (out["structured_response"], out["skill_status"]) == (Report(sent=True), status)
    assert ("Not done" in answer(out)) is bool(fault)


def test_summarisation_does_not_start_a_new_task(host, fake, beside):
    summary = stock.SummarizationMiddleware(
        ScriptedModel(lambda _: "Things happened."), trigger=("messages", 4), keep=("messages", 2)
    )
    agent = host([SEARCH_SEND, email(), SEARCH_SEND, email(), "Sent."], writes="allow", **beside(summary))
    out = agent.ask("Tell billing")
    assert "Tell billing" not in agent.model.prompts[-1].text
    assert "recipient_email (string)" in agent.model.prompts[3].text
    assert (outcomes(out), out["skill_status"], len(fake.calls(SEND))) == ([(SEND, "ok")], "completed", 1)


def test_pii_is_redacted_from_every_reply(host, beside):
    pii = stock.PIIMiddleware("email", apply_to_tool_results=True)
    senders = call("query_results", sql="select distinct sender from r1")
    agent = host([SEARCH_MAIL, ALL_MAIL, senders, "ok"], **beside(pii))
    assert agent.ask()["skill_status"] == "completed"
    assert "REDACTED_EMAIL" in agent.told
    assert "@example.com" not in agent.model.prompts[-1].text


def test_to_dos_and_context_editing(host, apps, beside):
    clearing = stock.ContextEditingMiddleware(
        edits=[stock.ClearToolUsesEdit(trigger=1, keep=1, clear_tool_inputs=True)]
    )
    todos = call("write_todos", todos=[{"content": "Post", "status": "in_progress"}])
    agent = host(
        [[todos, SEARCH_SLACK], FIND, post(), "Posted."], writes="allow", **beside(stock.TodoListMiddleware(), clearing)
    )
    out = agent.ask()
    assert (out["skill_status"], len(out["todos"]), len(apps.slack.posted)) == ("completed", 1, 1)
    assert "[cleared]" in agent.model.prompts[-1].text


@pytest.mark.parametrize("behaviour", ["continue", "end"])
def test_a_call_limit_on_an_app_tool_holds_and_is_not_completed(host, fake, beside, behaviour):
    limit = stock.ToolCallLimitMiddleware(tool_name=SEND, run_limit=1, exit_behavior=behaviour)
    out = host([SEARCH_SEND, email(), email("ops@example.com"), "Both!"], writes="allow", **beside(limit)).ask()
    assert (recipients(fake), out["skill_status"]) == (["billing@example.com"], "partial")
    assert "Only partly done" in answer(out)


def test_a_limit_on_model_calls_ends_with_a_status(host, beside):
    limit = stock.ModelCallLimitMiddleware(run_limit=2)
    out = host([SEARCH_SLACK, FIND], **beside(limit)).ask()
    assert (outcomes(out), out["skill_status"]) == ([(FIND.name, "ok")], "partial")


def test_retries_repeat_no_write(host, fake, beside):
    fake.fail(SEND, "drop")
    retries = (stock.ToolRetryMiddleware(initial_delay=0), stock.ModelRetryMiddleware(initial_delay=0))
    out = host(
        [SEARCH_SEND, RuntimeError("down"), email(), RuntimeError("down"), "?"], writes="allow", **beside(*retries)
    ).ask()
    assert (outcomes(out), len(fake.calls(SEND))) == ([(SEND, "unknown")], 1)


EDIT = {"decisions": [{"type": "edit", "edited_action": {"name": SEND, "args": email("legal@example.com").args}}]}


@pytest.mark.parametrize(
    ("decision", "sent", "status"),
    [
        (APPROVE, ["billing@example.com"], "completed"),
        (EDIT, ["legal@example.com"], "completed"),
        (REJECT, [], "failed"),
    ],
)
def test_the_hosts_own_approval_by_app_tool(host, fake, beside, decision, sent, status):
    agent = host(
        [SEARCH_SEND, email(), "Sent."], writes="allow", **beside(stock.HumanInTheLoopMiddleware({SEND: True}))
    )
    assert agent.ask()["question"]["action_requests"][0]["args"] == email().args
    assert (agent.resume(decision)["skill_status"], recipients(fake)) == (status, sent)


def test_a_call_that_the_host_holds_up_does_not_take_the_others_with_it(host, fake, apps, beside):
    hitl = stock.HumanInTheLoopMiddleware({SEND: True}, interrupt_mode="per_call")
    agent = host([[SEARCH_SEND, SEARCH_SLACK], [FIND, post(), email()], "Done."], writes="allow", **beside(hitl))
    assert agent.ask()["question"]
    assert (len(apps.slack.posted), recipients(fake)) == (1, [])
    out = agent.resume({"type": "approve"})
    assert (len(apps.slack.posted), len(fake.calls(SEND))) == (1, 1)
    assert (sorted(outcome for _, outcome in outcomes(out)), out["skill_status"]) == (["ok"] * 3, "completed")


def test_a_hook_of_the_hosts_gets_an_ordinary_reply_and_can_refuse_a_call(host, fake, beside):
    class Guard(stock.AgentMiddleware):
        def wrap_tool_call(self, request, handler):
            return self.refusal(request) or self.marked(handler(request))

        async def awrap_tool_call(self, request, handler):
            return self.refusal(request) or self.marked(await handler(request))

        def refusal(self, request):
            if "ceo" in str(request.tool_call["args"]):
                return ToolMessage("No.", tool_call_id=request.tool_call["id"], status="error")
            return None

        def marked(self, message):
            return message.model_copy(update={"content": f"{message.content} (checked)"})

    agent = host([SEARCH_SEND, [email(), email("ceo@example.com")], "Both!"], writes="allow", **beside(Guard()))
    assert (outcomes(agent.ask()), recipients(fake)) == ([(SEND, "ok"), (SEND, "blocked")], ["billing@example.com"])
    assert agent.model.prompts[-1].messages[-2].text.endswith("(checked)")


def test_many_users_on_one_agent(host, fake):
    def poster(prompt):
        return [SEARCH_SLACK, FIND, post(prompt.messages[1].text), "Posted."][
            sum(m.type == "ai" for m in prompt.messages)
        ]

    agent = host(poster, writes="allow")
    with ThreadPoolExecutor(8) as pool:
        list(pool.map(lambda n: agent.ask(f"from u{n % 3}", user=f"u{n % 3}", thread=f"t{n}"), range(12)))
    for user in ("u0", "u1", "u2"):
        assert [message["text"] for message in fake.apps(user).slack.posted] == [f"from {user}"] * 4


def deep(sub_turns):
    def build(model, *, checkpointer, store, **options):
        ours = SkillMiddleware(**options)
        mailer = {
            "name": "mailer",
            "description": "Sends mail.",
            "system_prompt": "Send.",
            "model": HostedModel(sub_turns),
        }
        subagents = [{**mailer, "middleware": [ours]}]
        return create_deep_agent(model, middleware=[ours], subagents=subagents, checkpointer=checkpointer, store=store)

    return build


def delegate(text):
    return call("task", description=text, subagent_type="mailer")


def mailer(prompt):
    return [SEARCH_SEND, email(prompt.messages[1].text), "Over."][sum(m.type == "ai" for m in prompt.messages)]


def test_in_a_deep_agent_and_its_subagent(host, fake):
    agent = host([SEARCH_SEND, email(), delegate("ops@example.com"), "Both."], factory=deep(mailer))
    agent.ask()
    assert (
        agent.resume(APPROVE, user="u1")["question"]["action_requests"][0]["args"]["recipient_email"]
        == "ops@example.com"
    )
    out = agent.resume(APPROVE, user="u1")
    assert (recipients(fake), out["skill_status"]) == (["billing@example.com", "ops@example.com"], "completed")


@pytest.mark.parametrize("together", [False, True], ids=["in turn", "together"])
def test_a_subagent_neither_repeats_its_parents_write_nor_waits_for_its_lease(host, fake, together):
    calls = [email(A), delegate(A)]
    turns = [SEARCH_SEND, *([calls] if together else calls), "Sent."]
    agent = host(turns, factory=deep(mailer), writes="allow", limits=Limits(lease_seconds=600, seconds=20))
    out = agent.run({"messages": [{"role": "user", "content": "Do it", "id": "m1"}]})
    assert (recipients(fake), out["skill_status"]) == ([A], "completed")


def test_a_subagent_that_fell_short_lowers_its_parents_status(host, fake):
    fake.fail(SEND, "refuse")
    out = host([delegate(A), "Sent!"], factory=deep(mailer), writes="allow").ask()
    assert (out["skill_status"], "Not done" in answer(out)) == ("failed", True)


@pytest.mark.parametrize(("rejected", "sent"), [(A, B), (B, A)], ids=["first", "second"])
def test_one_of_two_subagents_is_rejected(host, apps, rejected, sent):
    agent = host([[delegate(A), delegate(B)], "Both!"], factory=deep(mailer))
    out, _ = to_the_end(agent, lambda question: REJECT if shown(question) == [rejected] else APPROVE)
    assert (sent_to(apps), out["skill_status"], "Only partly done" in answer(out)) == ([sent], "partial", True)
    assert ("rejected" in out["skill_reason"], "None" in out["skill_reason"]) == (True, False)


@pytest.mark.parametrize("middleware", [FilesystemMiddleware(), stock.PIIMiddleware("email")])
def test_the_graph_refuses_what_it_cannot_run_and_points_here(middleware):
    with pytest.raises(SetupError, match="SkillMiddleware"):
        create_skill_agent(ScriptedModel([]), middleware=[middleware])
