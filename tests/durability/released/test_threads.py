"""Today's code takes up the threads that the release stored. The apps begin with what had been sent by then."""

from contextlib import ExitStack

import pytest
from langgraph.types import Command

from langchain_composio_skills import ThreadOwnerError

from ..jobs import APPROVE, CONFIG, CONTEXT, FETCH, SEND, SENDERS
from ..storage import opened, opened_async
from . import scenarios
from .scenarios import ALERTS, BILLING, LONG_INBOX, MODIFY, POST
from .stored import ACCEPT, CONFIRM, THREADS, Thread, all_ok, emails, recipients, restore

KILLS = [name for name in THREADS if name.startswith("killed ")]
KILLS_IN_FLIGHT = [name for name in KILLS if "after claim" in name or "before record" in name]


@pytest.fixture
def reopen(fake, sqlite):
    """`reopen(name, build, **options)` gives the stored thread, under a graph built by today's code."""
    with ExitStack() as stack:

        def reopen(name, build=scenarios.agent, **options):
            restore(name, sqlite, fake)
            saver, store = stack.enter_context(opened(sqlite))
            return Thread(build(composio=fake.client(), checkpointer=saver, store=store, **options))

        yield reopen


def message_ids(result):
    return [item["messageId"] for item in result["items"]]


def test_one_write_is_sent_as_it_was_shown(reopen, fake):
    thread = reopen("approval of one write")
    (request,) = thread.question["action_requests"]

    output = thread.resume(APPROVE)

    assert fake.calls(SEND) == [request["args"]] == [scenarios.email(BILLING).args]
    assert (emails(output), output["skill_status"]) == (all_ok([BILLING]), "completed")
    assert output["skill_results"]["r1"]["data"]["labelIds"] == ["SENT"]
    assert [message.text for message in output["messages"]] == ["Email billing", "Done."]
    assert fake.calls("COMPOSIO_SEARCH_TOOLS") == []
    assert [search["use_case"] for search in output["skill_searches"]] == ["send an email with Gmail"]
    assert "done" in [step["status"] for step in output["skill_plan"] if SEND in step["tools"]]


async def test_an_async_graph_resumes_too(fake, apps, sqlite):
    restore("approval of a for_each", sqlite, fake)
    async with opened_async(sqlite) as (saver, store):
        graph = scenarios.agent(composio=fake.client(), checkpointer=saver, store=store)
        output = await graph.ainvoke(Command(resume=APPROVE), CONFIG)

    assert (recipients(apps), output["skill_status"]) == (SENDERS, "completed")


def test_a_write_can_be_edited(reopen, apps):
    edit = {"type": "edit", "edited_action": {"name": SEND, "args": scenarios.email(ALERTS).args}}

    output = reopen("approval of one write").resume({"decisions": [edit]})

    assert (recipients(apps), emails(output), output["skill_status"]) == ([ALERTS], all_ok([ALERTS]), "completed")


def test_another_user_cannot_answer(reopen, apps):
    thread = reopen("approval of one write")
    with pytest.raises(ThreadOwnerError):
        thread.graph.invoke(Command(resume=APPROVE), CONFIG, context={"user_id": "u2"})
    assert recipients(apps) == []

    assert (thread.resume(APPROVE)["skill_status"], recipients(apps)) == ("completed", [BILLING])


def test_two_writes_are_sent_in_order(reopen, apps):
    output = reopen("approval of two writes").resume({"decisions": [{"type": "approve"}] * 2})

    assert recipients(apps) == [BILLING, ALERTS]
    assert (emails(output), output["skill_status"]) == (all_ok([BILLING, ALERTS]), "completed")


def test_each_of_two_writes_gets_its_own_decision(reopen, apps):
    output = reopen("approval of two writes").resume({"decisions": [{"type": "approve"}, {"type": "reject"}]})

    assert recipients(apps) == [BILLING]
    assert (dict(emails(output)), output["skill_status"]) == ({BILLING: "ok", ALERTS: "rejected"}, "partial")


def test_a_for_each(reopen, fake, apps):
    output = reopen("approval of a for_each").resume(APPROVE)

    assert (recipients(apps), emails(output), output["skill_status"]) == (SENDERS, all_ok(SENDERS), "completed")
    assert [item["sender"] for item in output["skill_results"]["r1"]["items"]] == SENDERS
    assert [row["outcome"] for row in output["skill_results"]["r2"]["items"]] == ["ok"] * 5
    assert fake.calls(FETCH) == []


def test_a_for_each_that_collects(reopen, fake, apps):
    output = reopen("approval of a collect").resume(APPROVE)

    assert [len(arguments["messageIds"]) for arguments in fake.calls(MODIFY)] == [20, 20, 5]
    assert not any("INBOX" in message["labelIds"] for message in apps.gmail.messages)
    assert [call["outcome"] for call in output["skill_calls"] if call["tool"] == MODIFY] == ["ok"] * 3
    assert output["skill_status"] == "completed"


def test_a_failure_before_the_pause_still_counts(reopen, apps):
    output = reopen("post after a failure").resume(APPROVE)

    assert (recipients(apps), len(apps.slack.posted)) == ([], 1)
    _, email, post = output["skill_calls"]
    assert [(call["tool"], call["outcome"]) for call in (email, post)] == [(SEND, "failed"), (POST, "ok")]
    assert "Mailbox full" in email["error"]
    assert output["skill_status"] == "partial"


def test_a_failure_before_the_pause_is_made_good_by_the_same_call(reopen, apps):
    output = reopen("retry after a failure").resume(APPROVE)

    assert recipients(apps) == [BILLING]
    assert (emails(output), output["skill_status"]) == ([(BILLING, "failed"), (BILLING, "ok")], "completed")


def test_a_rejection_before_the_pause_is_not_asked_about_again(reopen, apps):
    output = reopen("post after a rejection").resume(APPROVE)

    assert (recipients(apps), len(apps.slack.posted), "__interrupt__" in output) == ([], 1, False)
    assert (emails(output)[0], output["skill_status"]) == ((BILLING, "rejected"), "partial")


def test_a_sign_in_for_a_plan(reopen, fake):
    thread = reopen("sign-in for a plan")
    assert thread.question["type"] == "connection_required"

    output = thread.resume(ACCEPT)

    assert (len(output["skill_results"]["r1"]["items"]), output["skill_status"]) == (45, "completed")
    assert (fake.links, fake.calls("COMPOSIO_SEARCH_TOOLS")) == ([], [])


def test_a_sign_in_whose_link_has_lapsed_gets_a_new_one(reopen, fake):
    fake.disconnect(CONTEXT["user_id"], "gmail")
    thread = reopen("sign-in for a plan")

    thread.resume(ACCEPT)
    assert thread.question["connections"] == [{"toolkit": "gmail", "url": fake.links[0]}]
    fake.sign_in()

    assert thread.resume(ACCEPT)["skill_status"] == "completed"


def test_a_sign_in_can_be_declined(reopen, apps):
    output = reopen("sign-in for an approved write").resume({"action": "decline"})

    assert (recipients(apps), output["skill_status"]) == ([], "failed")


def test_an_approval_outlasts_a_sign_in(reopen, apps):
    output = reopen("sign-in for an approved write").resume(ACCEPT)

    assert (recipients(apps), emails(output), output["skill_status"]) == ([BILLING], all_ok([BILLING]), "completed")


@pytest.mark.parametrize(("name", "expected"), [("question on a write", [BILLING]), ("question in a bulk", SENDERS)])
def test_the_answer_to_composios_question_reaches_it(reopen, fake, apps, name, expected):
    thread = reopen(name, writes="allow")
    assert thread.question["type"] == "input_required"
    fake.fail(SEND, "input_required")  # asks again, unless the next request brings the answer

    output = thread.resume(CONFIRM)

    assert (recipients(apps), emails(output), output["skill_status"]) == (expected, all_ok(expected), "completed")


def test_composios_question_can_be_declined(reopen, apps):
    output = reopen("question on a write", writes="allow").resume({"responses": {"confirm": {"action": "decline"}}})

    assert (recipients(apps), output["skill_status"]) == ([], "failed")


@pytest.mark.parametrize(
    ("name", "given", "pages_read"),
    [
        ("question in mid-paging", Command(resume=CONFIRM), 3),
        ("sign-in in mid-paging", Command(resume=ACCEPT), 3),
        ("paging, killed at page 2", None, 1),
        ("paging, killed at page 27", None, 26),
    ],
)
def test_paging_goes_on_from_the_next_page(reopen, fake, name, given, pages_read):
    scenarios.lengthen_inbox(fake)
    if name.startswith("question"):
        fake.fail(FETCH, "input_required")

    output = reopen(name).run(given)

    result = output["skill_results"]["r1"]
    assert (message_ids(result), result["pages"], result["complete"]) == (LONG_INBOX, 60, True)
    assert [int(arguments["page_token"]) for arguments in fake.calls(FETCH)] == list(range(2 * pages_read, 120, 2))
    assert ([call["outcome"] for call in output["skill_calls"]], output["skill_status"]) == (["ok"], "completed")


def test_an_unknown_write_is_skipped(reopen, apps):
    thread = reopen("unknown write", writes="allow")
    assert thread.question["type"] == "outcome_unknown"

    output = thread.resume({"action": "skip"})

    assert (recipients(apps), emails(output, "ok", "unknown")) == ([BILLING], [(BILLING, "unknown")])
    assert output["skill_status"] == "partial"


def test_an_unknown_write_is_sent_again_when_a_person_says_so(reopen, apps):
    output = reopen("unknown write", writes="allow").resume({"action": "resend"})

    assert (recipients(apps), emails(output)) == ([BILLING] * 2, [(BILLING, "unknown"), (BILLING, "ok")])


def test_an_unknown_row_is_skipped_and_the_rest_are_sent(reopen, apps):
    output = reopen("unknown row", writes="allow").resume({"action": "skip"})

    assert recipients(apps) == SENDERS
    assert [outcome for _, outcome in emails(output, "ok", "unknown")] == ["ok", "ok", "unknown", "ok", "ok"]
    assert output["skill_status"] == "partial"


def test_an_unknown_row_is_the_only_one_sent_again(reopen, apps):
    output = reopen("unknown row", writes="allow").resume({"action": "resend"})

    assert (recipients(apps), emails(output, "ok")) == (SENDERS[:3] + SENDERS[2:], all_ok(SENDERS))


@pytest.mark.parametrize("name", [name for name in KILLS if name not in KILLS_IN_FLIGHT])
def test_a_run_killed_with_no_write_in_flight_completes(reopen, apps, name):
    """Killed round each checkpoint and after each row. The third `call_tools` begins with two rows in the state."""
    output = reopen(name, writes="allow").run(None)

    assert (recipients(apps), emails(output), output["skill_status"]) == (SENDERS, all_ok(SENDERS), "completed")
    assert [item["sender"] for item in output["skill_results"]["r1"]["items"]] == SENDERS
    assert [message.text for message in output["messages"]] == ["Email five senders", "Done."]


@pytest.mark.parametrize("name", KILLS_IN_FLIGHT)
def test_a_row_in_flight_at_the_kill_is_unknown_and_not_sent_again(reopen, fake, apps, name):
    row = int(name.split()[-1]) - 1
    thread = reopen(name, writes="allow")

    output = thread.run(None)
    if "__interrupt__" in output:
        output = thread.resume({"action": "skip"})

    sent_now = [arguments["recipient_email"] for arguments in fake.calls(SEND)]
    assert sent_now + [to for to, _ in emails(output, "blocked")] == SENDERS[row + 1 :]
    assert emails(output, "ok") == all_ok(SENDERS[:row] + sent_now)
    assert (emails(output, "unknown"), output["skill_status"]) == ([(SENDERS[row], "unknown")], "partial")


def test_an_approval_outlasts_a_kill(reopen, apps):
    output = reopen("approved bulk, killed").run(None)

    assert (recipients(apps), emails(output), output["skill_status"]) == (SENDERS, all_ok(SENDERS), "completed")


def test_a_retry_with_the_task_id_needs_only_the_journal(reopen, apps):
    output = reopen("journal of three rows", writes="allow").ask("Email five senders", skill_task_id="job-1")

    assert (recipients(apps), emails(output, "ok"), output["skill_status"]) == (SENDERS, all_ok(SENDERS), "completed")


def test_a_finished_thread_still_shows_its_output(reopen):
    state = reopen("finished").graph.get_state(CONFIG).values

    assert (state["skill_status"], [call["tool"] for call in state["skill_calls"]]) == ("completed", [FETCH])
    assert [item["sender"] for item in state["skill_results"]["r1"]["items"]] == SENDERS


def test_a_follow_up_uses_the_earlier_results_and_tools(reopen, fake, apps):
    output = reopen("finished", writes="allow").ask("Now answer them")

    assert (recipients(apps), output["skill_status"]) == (SENDERS, "completed")
    assert [(call["id"], call["outcome"]) for call in output["skill_calls"]] == [(f"r2.{n}", "ok") for n in range(1, 6)]
    assert list(output["skill_results"]) == ["r1", "r2"]
    assert fake.calls("COMPOSIO_SEARCH_TOOLS") == fake.calls(FETCH) == []


@pytest.mark.parametrize("name", ["approval of one write", "approval of a for_each", "sign-in for an approved write"])
def test_a_new_message_abandons_the_pending_write(reopen, apps, name):
    output = reopen(name).ask("Never mind")

    assert (recipients(apps), output["skill_calls"], output["skill_status"]) == ([], [], "completed")


def test_a_new_message_can_ask_for_another_write(reopen, apps):
    thread = reopen("approval of one write")

    thread.ask("Email alerts instead")
    assert recipients(apps) == []
    output = thread.resume(APPROVE)

    assert (recipients(apps), emails(output), output["skill_status"]) == ([ALERTS], all_ok([ALERTS]), "completed")


def test_a_subgraph_inside_a_parent(reopen, apps):
    output = reopen("approval in a subgraph", scenarios.mounted).resume(APPROVE)

    assert (recipients(apps), emails(output), output["skill_status"]) == ([BILLING], all_ok([BILLING]), "completed")


def test_the_skill_tool_inside_an_agent(reopen, apps):
    output = reopen("approval in a tool", scenarios.as_tool).resume(APPROVE)

    (task,) = [message.artifact for message in output["messages"] if message.type == "tool"]
    assert (recipients(apps), emails(task), task["skill_status"]) == ([BILLING], all_ok([BILLING]), "completed")


def test_the_collector(reopen, apps):
    output = reopen("sign-in for the collector", scenarios.collector).resume(ACCEPT)

    unread = [message["messageId"] for message in apps.gmail.messages if "UNREAD" in message["labelIds"]]
    assert (message_ids(output["skill_results"]["r1"]), output["skill_status"]) == (unread, "completed")


def test_the_digest_delivers_without_reading_again(reopen, fake, apps):
    output = reopen("approval in a digest", scenarios.digest).resume(APPROVE)

    assert ([message["text"] for message in apps.slack.posted], fake.calls(FETCH)) == (["Invoice paid"], [])
    assert [(call["tool"], call["outcome"]) for call in output["skill_calls"]] == [(FETCH, "ok"), (POST, "ok")]
    assert (len(output["skill_results"]["r1"]["items"]), output["skill_status"]) == (45, "completed")
