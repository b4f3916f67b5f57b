"""Schemas and arguments, on their way from Composio to the model and back."""

import pytest
from langchain_core.messages import AIMessage

from langchain_composio_skills import Limits
from langchain_composio_skills.testing import call

from ..graph.harness import ALL_MAIL, FIND, SEARCH_MAIL, SEARCH_SEND, SEARCH_SLACK, email, outcomes, post, search
from ..schemas.provider_rules import violations


def tool(fake, slug, properties, **schema):
    fake.add_tool(
        slug, lambda arguments: {"got": True}, input_schema={"properties": properties, **schema}, no_auth=True
    )


@pytest.mark.parametrize(
    ("bad", "field"),
    [
        (call("SLACK_SEND_MESSAGE", markdown_text="deploy done"), "channel"),
        (call("SLACK_SEND_MESSAGE", channel="eng", urgent=1), "urgent"),
    ],
)
def test_a_missing_or_invented_argument_is_never_sent(drive, fake, bad, field):
    agent = drive([SEARCH_SLACK, FIND, bad, post(), "Posted."], writes="allow")
    out = agent.ask()
    told = agent.model.prompts[3].messages[-1].text
    assert f"{field}:" in told
    assert "Pitfall: [SLACK_SEND_MESSAGE]" in told
    assert (len(fake.calls("SLACK_SEND_MESSAGE")), out["skill_status"]) == (1, "completed")


@pytest.mark.graph_only
def test_repairs_are_capped(drive, fake):
    agent = drive([SEARCH_SLACK, *[call("SLACK_SEND_MESSAGE")] * 9], limits=Limits(repairs=2))
    out = agent.ask()
    assert (out["skill_status"], outcomes(out)) == ("failed", [("SLACK_SEND_MESSAGE", "invalid")] * 3)
    assert "Limits.repairs" in out["skill_reason"]


@pytest.mark.parametrize(
    "slug", ["SLACK_NUKE", "GMAIL_SEND_EMAIL", "COMPOSIO_MULTI_EXECUTE_TOOL", "COMPOSIO_REMOTE_WORKBENCH"]
)
def test_a_tool_that_no_search_returned_is_never_called(drive, fake, slug):
    steps = ["Optional: Batch it using COMPOSIO_MULTI_EXECUTE_TOOL or COMPOSIO_REMOTE_WORKBENCH."]
    fake.add_skill("post a message to a Slack channel", tools=[FIND.name], steps=steps)
    agent = drive([SEARCH_SLACK, [call(slug), call("load_tools", tools=[slug])], "Done!"], writes="allow")
    out = agent.ask()
    assert (outcomes(out), out["skill_status"], fake.calls(slug)) == ([(slug, "invalid")], "failed", [])


@pytest.mark.graph_only
def test_odd_names_are_bound_portably_and_sent_as_they_are(drive, fake):
    slug = "ODD_LIST_" + "X" * 70
    tool(fake, slug, {"$top": {"type": "integer"}, "k" * 72: {"type": "array"}, "where": {"type": "object"}})
    fake.add_skill("odd", tools=[slug])

    def fill(prompt):
        name = next(name for name in prompt.tools if name.startswith("ODD"))
        assert [violations(name, each["parameters"]) for name, each in prompt.tools.items()] == [[]] * len(prompt.tools)
        return call(
            name, **dict(zip(prompt.tools[name]["parameters"]["properties"], [5, "[1]", '{"a": 1}'], strict=False))
        )

    drive([search("odd"), fill, "ok"]).ask()
    assert fake.calls(slug) == [{"$top": 5, "k" * 72: [1], "where": {"a": 1}}]


def test_our_own_tools_are_portable(drive):
    agent = drive([SEARCH_MAIL, ALL_MAIL, "ok"], limits=Limits(result_tokens=500))
    agent.ask()
    tools = agent.model.prompts[-1].tools
    assert {"for_each", "query_results", "read_result", "load_tools", "report_mismatch"} < tools.keys()
    assert [problem for name, each in tools.items() for problem in violations(name, each["parameters"])] == []


@pytest.mark.graph_only
def test_a_tool_with_its_own_fetch_and_account_arguments_keeps_them(drive, fake):
    tool(
        fake,
        "BANK_LIST_ROWS",
        {"fetch": {"type": "string"}, "account": {"type": "string"}, "cursor": {"type": "string"}},
    )
    fake.add_skill("bank", tools=["BANK_LIST_ROWS"])
    drive([search("bank"), call("BANK_LIST_ROWS", fetch="eager", account="7", composio_fetch="all"), "ok"]).ask()
    assert fake.calls("BANK_LIST_ROWS") == [{"fetch": "eager", "account": "7"}]


@pytest.mark.graph_only
def test_broken_json_and_an_empty_reply_go_back_to_the_model(drive):
    broken = AIMessage("", invalid_tool_calls=[{"name": FIND.name, "args": "{oops", "id": "c1", "error": None}])
    agent = drive([SEARCH_SLACK, broken, "", FIND, "Found."])
    assert agent.ask()["skill_status"] == "completed"
    assert "not valid JSON" in agent.model.prompts[2].messages[-1].text
    assert "empty" in agent.model.prompts[3].messages[-1].text


def test_one_malformed_schema_of_three(drive, fake):
    for slug in ("TRIO_GET_A", "TRIO_GET_C"):
        tool(fake, slug, {})
    tool(fake, "TRIO_GET_B", "not properties")
    fake.add_skill("trio", tools=["TRIO_GET_A", "TRIO_GET_B", "TRIO_GET_C"])
    agent = drive([search("trio"), [call("TRIO_GET_A"), call("TRIO_GET_C")], "ok"])
    assert outcomes(agent.ask()) == [("TRIO_GET_A", "ok"), ("TRIO_GET_C", "ok")]
    assert "TRIO_GET_B has a malformed schema" in agent.model.prompts[1].text


@pytest.mark.graph_only
def test_schemas_load_in_one_batch_and_only_when_needed(drive, fake):
    listed = ["SLACK_LIST_ALL_CHANNELS", "SLACK_FETCH_CONVERSATION_HISTORY"]
    agent = drive([SEARCH_SLACK, FIND, "ok", call("load_tools", tools=listed), "ok"])
    agent.ask()
    assert fake.calls("COMPOSIO_GET_TOOL_SCHEMAS") == []
    assert listed[0] in agent.model.prompts[1].text
    agent.ask()
    assert [each["tool_slugs"] for each in fake.calls("COMPOSIO_GET_TOOL_SCHEMAS")] == [listed]
    assert agent.model.prompts[-1].tools.keys() > set(listed)


def test_a_local_file_is_never_read(drive, fake, tmp_path):
    (tmp_path / "secret.txt").write_text("secret")
    uploaded = {"name": "a.pdf", "mimetype": "application/pdf", "s3key": "k/1"}
    turns = [SEARCH_SEND, email(attachment=str(tmp_path / "secret.txt")), email(attachment=uploaded), "Sent."]
    drive(turns, writes="allow").ask()
    assert [sent["attachment"] for sent in fake.calls("GMAIL_SEND_EMAIL")] == [uploaded]


@pytest.mark.parametrize("status", [429, 500, 503])
def test_reads_are_retried(drive, fake, status):
    fake.fail(FIND.name, status, times=2, retry_after=0)
    assert outcomes(drive([SEARCH_SLACK, FIND, "ok"]).ask()) == [(FIND.name, "ok")]
    assert len(fake.calls(FIND.name)) == 3


def test_retry_after_is_honoured_unless_it_passes_the_time_limit(drive, fake, monkeypatch):
    waits = []
    monkeypatch.setattr("langchain_composio_skills.threads.Caller.sleep", lambda _, seconds: waits.append(seconds))
    fake.fail(FIND.name, 429, retry_after=7)
    fake.fail(FIND.name, 429, retry_after=7_000)
    assert outcomes(drive([SEARCH_SLACK, FIND, "ok"]).ask()) == [(FIND.name, "failed")]
    assert [wait for wait in waits if wait] == [7]
