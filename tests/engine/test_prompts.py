"""What the model is shown, and what is sent of what it says."""

import json
from itertools import pairwise

import pytest
from langchain_core.messages import AIMessage, HumanMessage, ToolMessage

from langchain_composio_skills import Limits, SetupError
from langchain_composio_skills.testing import call

from ..graph.harness import ALL_MAIL, APPROVE, FIND, SEARCH_MAIL, SEARCH_SLACK, USER, answer, outcomes, post, search
from .desk import GET, NOTE, SEARCH_DESK, UPDATE, add_tool, get, note
from .test_lists import ALL_ROWS, SEARCH_ROWS, rows_app

CHARACTERS_A_TOKEN = 4


def growth(agent, first, last=-1):
    """In tokens, how much longer one prompt is than an earlier one."""
    return (len(agent.model.prompts[last].text) - len(agent.model.prompts[first].text)) / CHARACTERS_A_TOKEN


def app_tools(prompt):
    return [name for name in prompt.tools if name.isupper()]


# Budgets and limits


def test_forty_reads_in_one_turn_share_the_turns_budget(drive, fake, desk):
    fake.add_tool(GET, lambda given: {"id": given["id"], "body": "word " * 5_000})
    agent = drive([SEARCH_DESK, [get(f"ticket-{n}") for n in range(40)], "Read."])
    assert agent.ask()["skill_status"] == "completed"
    assert growth(agent, 1) < Limits().turn_tokens
    assert all(f"ticket-{n}" in agent.model.prompts[-1].text for n in range(40))


@pytest.mark.graph_only
def test_reading_a_result_twenty_times_stays_within_the_tasks_budget(drive, fake):
    rows_app(fake, total=6_000, size=3_000)
    slices = [call("read_result", id="r1", offset=n * 250) for n in range(20)]
    agent = drive([SEARCH_ROWS, ALL_ROWS, *slices, "Read."])
    agent.ask()
    assert growth(agent, 1) < Limits().task_tokens
    assert "Little room is left" in agent.model.prompts[-1].text


def test_thirty_one_deletions_one_a_turn_are_an_ordinary_job(play, desk):
    desk.tickets = {str(n): {"id": str(n)} for n in range(31)}
    out = play(*(call("DESK_DELETE_TICKET", id=id_) for id_ in desk.tickets))
    assert (out["skill_status"], answer(out), desk.tickets) == ("completed", "Done!", {})


@pytest.mark.graph_only
def test_the_model_is_warned_and_has_a_last_turn_to_answer(drive, desk):
    def model(prompt):
        if "last turn" in prompt.messages[-1].text:
            return f"I added {len(desk.notes)}."
        return note(str(len(desk.notes))) if len(prompt.messages) > 2 else SEARCH_DESK

    agent = drive(model, writes="allow", limits=Limits(model_turns=12))
    out = agent.ask()
    assert (out["skill_status"], answer(out).splitlines()[0], len(desk.notes)) == ("partial", "I added 10.", 10)
    assert "Only 5 turns are left" in agent.model.prompts[-5].messages[-1].text
    assert "Limits.model_turns" in out["skill_reason"]


# Results


@pytest.mark.parametrize("counted", [False, True])
def test_rows_that_were_shown_are_told_from_rows_that_were_fetched(drive, fake, counted):
    rows_app(fake, total=800, size=800)
    then = call("query_results", sql="select count(*) from r1") if counted else call("read_result", id="r1")
    agent = drive([SEARCH_ROWS, ALL_ROWS, then, "All 800 are fine."])
    reason = agent.ask()["skill_reason"] or ""
    assert all(word in agent.model.prompts[2].messages[-1].text for word in ("800", "fetched", "shown"))
    assert ("of the 800 items fetched" in reason) is not counted


@pytest.mark.parametrize("size", [400, 2_000])
def test_a_sheet_is_a_table_with_its_header(drive, fake, apps, size):
    apps.sheets.rows["sheet-bugs"] = [["Title", "Owner"], *([f"Bug {n} " * 9, f"dev{n % 4}"] for n in range(size))]
    read = call("GOOGLESHEETS_BATCH_GET", spreadsheet_id="sheet-bugs", ranges=["Sheet1"])
    count = call("query_results", sql="select count(*) as n from r1 where Owner = 'dev1'")
    agent = drive([read, count, "Counted."], tools=[read.name])
    agent.ask()
    assert all(word in agent.model.prompts[1].messages[-1].text for word in ("Title", "Owner", "query_results"))
    assert str(size // 4) in agent.told


@pytest.mark.parametrize("fake", [240], indirect=True)
def test_ids_that_only_feed_a_bulk_call_are_not_printed(drive, apps):
    agent = drive([SEARCH_MAIL, ALL_MAIL, call("query_results", sql="select messageId from r1"), "240."])
    agent.ask()
    assert "240" in agent.told
    assert 0 < sum(message["messageId"] in agent.told for message in apps.gmail.messages) < 10


def test_forty_emails_are_shown_with_their_keys_once(drive, apps):
    agent = drive([SEARCH_MAIL, call("GMAIL_FETCH_EMAILS", fetch=40), "Forty."])
    agent.ask()
    assert all(message["messageId"] in agent.told for message in apps.gmail.messages[:40])
    assert agent.told.count('"subject"') == 1


# The time


def test_a_zone_that_does_not_exist(drive):
    with pytest.raises(SetupError, match="IANA"):
        drive([], timezone="Pacific Time")


# Arguments


def test_a_null_that_the_tool_asks_for_is_sent(play, desk):
    assert (play(call(UPDATE, id="1", milestone=None))["skill_status"], desk.tickets["1"]["milestone"]) == (
        "completed",
        None,
    )


def test_an_empty_string_is_absent_where_it_cannot_be_a_value(play, fake, desk):
    out = play(call(UPDATE, id="1", state="closed", rank="", milestone="", replaces="", again=""))
    assert (out["skill_status"], fake.calls(UPDATE)) == ("completed", [{"id": "1", "state": "closed"}])


@pytest.mark.graph_only
def test_a_call_that_is_written_as_text_gets_a_repair_turn(play, desk):
    out = play(json.dumps({"name": NOTE, "arguments": {"text": "a"}}), note("a"))
    assert (answer(out), out["skill_status"], desk.notes) == ("Done!", "completed", ["a"])


@pytest.mark.graph_only
def test_a_history_that_begins_with_a_tools_reply_is_repaired(drive):
    agent = drive(["Hello."])
    agent.run({"messages": [ToolMessage("42", tool_call_id="trimmed"), AIMessage("It is 42."), HumanMessage("Hi")]})
    kinds = [message.type for message in agent.model.prompts[0].messages]
    assert (kinds[:2], "tool" in kinds) == (["system", "human"], False)


# The tool list


@pytest.mark.graph_only
def test_the_tool_list_changes_only_when_app_tools_arrive(drive, fake):
    rows_app(fake, total=800, size=800)
    load = call("load_tools", tools=["SLACK_LIST_ALL_CHANNELS"])
    turns = [SEARCH_ROWS, ALL_ROWS, call("read_result", id="r1"), SEARCH_SLACK, FIND, load, post(urgent=1), post()]
    agent = drive([*turns, "Posted.", "Welcome."])
    agent.ask()
    agent.resume(APPROVE)
    agent.ask("Thanks")
    lists = [list(prompt.tools.values()) for prompt in agent.model.prompts]
    assert [turn for turn, (old, new) in enumerate(pairwise(lists)) if old != new] == [0, 3, 5]
    assert all(new[: len(old)] == old for old, new in pairwise(lists))


@pytest.mark.graph_only
def test_the_tool_list_stays_within_128_and_the_others_can_be_called(drive, fake):
    slugs = [f"MANY_GET_THING_{n}" for n in range(140)]
    for slug in slugs:
        add_tool(fake, slug, lambda _: {"ok": True})
    fake.add_skill("get many things", tools=slugs)
    agent = drive([search("get many things"), [call(slugs[0]), call(slugs[-1])], "Got them."], tools=[FIND.name])
    assert outcomes(agent.ask()) == [(slugs[0], "ok"), (slugs[-1], "ok")]
    assert all(len(prompt.tools) <= 128 and FIND.name in prompt.tools for prompt in agent.model.prompts)


@pytest.mark.graph_only
@pytest.mark.parametrize(
    ("tag", "bound"),
    [
        ("[Required] [Step]:", True),
        ("Required Step 1:", True),
        ("[Required (if sending now)] [Step]:", True),
        ("[Step 1]", True),
        ("", True),
        ("[Optional] [Step]:", False),
        ("Optional Next Step (if it is long) Step:", False),
    ],
)
def test_a_steps_tool_is_bound_unless_the_step_is_optional(drive, fake, desk, tag, bound):
    fake.add_skill("work at the help desk", tools=[NOTE], related=[GET], steps=[f"{tag} Read it using {GET}."])
    agent = drive([SEARCH_DESK, "Seen."])
    agent.ask()
    assert app_tools(agent.model.prompts[1]) == [NOTE, *[GET] * bound]


@pytest.mark.graph_only
def test_a_pinned_tool_needs_no_search_and_outlasts_one(drive, fake, apps):
    agent = drive([post(), "Posted.", SEARCH_MAIL, "Seen."], tools=["slack_send_message"], writes="allow")
    assert (agent.ask()["skill_status"], len(apps.slack.posted)) == ("completed", 1)
    assert fake.calls("COMPOSIO_SEARCH_TOOLS") == []
    agent.ask()
    assert all("SLACK_SEND_MESSAGE" in prompt.tools for prompt in agent.model.prompts)


def test_a_pinned_tool_asks_for_a_sign_in_only_when_it_is_called(drive, fake, apps):
    fake.disconnect(USER, "slack")
    agent = drive(["Hello.", post(), "Posted."], tools=["SLACK_SEND_MESSAGE"], writes="allow")
    assert (agent.ask("Hi")["question"], fake.links) == (None, [])
    assert (bool(agent.ask()["question"]), apps.slack.posted) == (True, [])
    fake.sign_in()
    assert (agent.resume({"action": "accept"})["skill_status"], len(apps.slack.posted)) == ("completed", 1)


def test_a_pinned_tool_that_does_not_exist_is_the_programs_mistake(drive):
    with pytest.raises(SetupError, match="SLACK_TELEPORT does not exist"):
        drive([], tools=["SLACK_TELEPORT"]).ask()
