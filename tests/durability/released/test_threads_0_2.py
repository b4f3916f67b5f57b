"""Today's code takes up what release 0.2 stored. The apps begin with what had been sent by then."""

from contextlib import ExitStack

import pytest
from langgraph.types import Command

from langchain_composio_skills import Recipe, ThreadOwnerError
from langchain_composio_skills.testing import ScriptedModel

from ...integrations.clients import serve
from ..jobs import APPROVE, CONFIG, CONTEXT, FETCH, SEND, SENDERS, USER
from ..storage import opened, opened_async
from .scenarios import ALERTS, BILLING, email, lengthen_inbox
from .scenarios_0_2 import DRIVERS, RECIPE_FILE, TWELVE, hosts_approval, play, rows_to_judge
from .stored import ACCEPT, CONFIRM, Thread, all_ok, emails, read, recipients, restore

THREADS = read("threads_0_2.json.xz")
KILLS = [name for name in THREADS if name.startswith("middleware: one write, killed ")]
KILLS_IN_FLIGHT = [name for name in KILLS if name.endswith(("after claim 1", "before record 1"))]
_QUICK_KILLS = ("before SkillMiddleware.after_model 2", "after SkillMiddleware.after_model 2", "after record 1")


def slow(*values):
    return pytest.param(*values, marks=pytest.mark.slow)


model_drivers = pytest.mark.parametrize("driver", ["middleware", slow("graph")])
all_drivers = pytest.mark.parametrize("driver", ["middleware", slow("graph"), "recipe"])


@pytest.fixture
def reopen(fake, sqlite):
    """`reopen(name, **options)` gives the stored thread, under today's build of the driver in its name."""
    with ExitStack() as stack:

        def reopen(name, **options):
            restore(name, sqlite, fake, THREADS)
            saver, store = stack.enter_context(opened(sqlite))
            build = DRIVERS[name.partition(":")[0]]
            return Thread(build(composio=fake.client(), checkpointer=saver, store=store, **options))

        yield reopen


def bodies(apps):
    return [sent["body"] for sent in apps.gmail.sent]


def assert_completed(output, apps, addresses):
    assert (recipients(apps), emails(output)) == (addresses, all_ok(addresses))
    assert ("__interrupt__" in output, output["skill_status"]) == (False, "completed")


@model_drivers
def test_one_write_is_sent_as_it_was_shown_when_answered_by_id(reopen, fake, apps, driver):
    thread = reopen(f"{driver}: approval of one write")
    (pause,) = thread.graph.get_state(CONFIG).interrupts

    output = thread.resume({pause.id: APPROVE})

    assert fake.calls(SEND) == [request["args"] for request in pause.value["action_requests"]] == [email(BILLING).args]
    assert_completed(output, apps, [BILLING])
    assert (output["messages"][-1].text, fake.calls("COMPOSIO_SEARCH_TOOLS")) == ("Done.", [])


@pytest.mark.slow
def test_a_write_can_be_edited(reopen, apps):
    edit = {"type": "edit", "edited_action": {"name": SEND, "args": email(ALERTS).args}}

    assert_completed(reopen("middleware: approval of one write").resume({"decisions": [edit]}), apps, [ALERTS])


@pytest.mark.slow
def test_another_user_cannot_answer(reopen, apps):
    thread = reopen("middleware: approval of one write")
    with pytest.raises(ThreadOwnerError):
        thread.graph.invoke(Command(resume=APPROVE), CONFIG, context={"user_id": "u2"})
    assert recipients(apps) == []

    assert_completed(thread.resume(APPROVE), apps, [BILLING])


@pytest.mark.slow
@model_drivers
def test_each_of_two_writes_gets_its_own_decision(reopen, apps, driver):
    thread = reopen(f"{driver}: approval of two writes")

    output = thread.resume({"decisions": [{"type": "reject"}, {"type": "approve"}]})

    assert recipients(apps) == [ALERTS]
    assert (dict(emails(output)), output["skill_status"]) == ({BILLING: "rejected", ALERTS: "ok"}, "partial")


@model_drivers
def test_a_bulk_call(reopen, fake, apps, driver):
    assert_completed(reopen(f"{driver}: approval of a bulk call").resume(APPROVE), apps, SENDERS)
    assert fake.calls(FETCH) == []


@all_drivers
def test_a_recipe_goes_on_with_its_inputs_and_tables(reopen, fake, apps, driver):
    output = reopen(f"{driver}: approval of a recipe").resume(APPROVE)

    assert_completed(output, apps, SENDERS)
    assert ({sent["subject"] for sent in apps.gmail.sent}, fake.calls(FETCH)) == ({"Receipt"}, [])
    assert output["messages"][-1].text == ("Answered 5" if driver == "recipe" else "Done.")


@pytest.mark.parametrize(
    ("name", "answer", "addresses"),
    [
        ("middleware: approval of two writes", {"decisions": [{"type": "approve"}] * 2}, [BILLING, ALERTS]),
        slow("middleware: sign-in in an approved bulk", ACCEPT, SENDERS),
        ("graph: approval of a bulk call", APPROVE, SENDERS),
        slow("recipe: approval of a recipe", APPROVE, SENDERS),
    ],
)
async def test_an_async_driver_resumes_too(fake, apps, sqlite, name, answer, addresses):
    restore(name, sqlite, fake, THREADS)
    async with opened_async(sqlite) as (saver, store):
        graph = DRIVERS[name.partition(":")[0]](composio=fake.client(), checkpointer=saver, store=store)
        (pause,) = (await graph.aget_state(CONFIG)).interrupts
        output = await graph.ainvoke(Command(resume={pause.id: answer}), CONFIG, context=CONTEXT)

    assert_completed(output, apps, addresses)


@pytest.mark.parametrize("threads", [6, slow(2), slow(16)])
def test_the_second_part_of_a_long_turn_sends_the_rest(reopen, apps, threads):
    """The release ran six tool calls at once. The machine that resumes may run another number."""
    thread = reopen("middleware: approval of a second part")
    thread.graph = thread.graph.with_config(max_concurrency=threads)
    assert recipients(apps) == TWELVE[:6]
    assert [request["args"]["recipient_email"] for request in thread.question["action_requests"]] == TWELVE[6:]

    assert_completed(thread.resume({"decisions": [{"type": "approve"}] * 6}), apps, TWELVE)


def test_a_write_that_was_queued_ahead_of_its_recipe_and_cannot_come_first(reopen, apps):
    thread = reopen("middleware: approval of a write that follows a recipe")
    thread.graph = thread.graph.with_config(max_concurrency=1)

    assert "__interrupt__" in thread.resume(APPROVE)

    assert_completed(thread.resume(APPROVE), apps, [*SENDERS, TWELVE[0]])


@pytest.mark.parametrize("side", ["before", "after"])
@pytest.mark.parametrize(("decision", "addresses"), [("approve", [BILLING]), slow("reject", [])])
def test_the_hosts_own_approval(reopen, apps, side, decision, addresses):
    thread = reopen(f"middleware: the host's approval, listed {side}", **hosts_approval(side))

    output = thread.resume({"decisions": [{"type": decision}]})

    assert (recipients(apps), emails(output, "ok")) == (addresses, all_ok(addresses))
    assert output["skill_status"] == ("completed" if addresses else "failed")


@model_drivers
def test_a_sign_in(reopen, apps, driver):
    thread = reopen(f"{driver}: sign-in", writes="allow")
    assert thread.question["type"] == "connection_required"

    assert_completed(thread.resume(ACCEPT), apps, [BILLING])


@pytest.mark.slow
def test_a_sign_in_can_be_declined(reopen, apps):
    output = reopen("middleware: sign-in", writes="allow").resume({"action": "decline"})

    assert (recipients(apps), output["skill_status"]) == ([], "failed")


@model_drivers
def test_an_approval_outlasts_a_sign_in_in_mid_bulk(reopen, apps, driver):
    assert_completed(reopen(f"{driver}: sign-in in an approved bulk").resume(ACCEPT), apps, SENDERS)


@model_drivers
@pytest.mark.parametrize(
    ("name", "addresses"), [("question on a write", [BILLING]), slow("question in a bulk", SENDERS)]
)
def test_the_answer_to_composios_question_reaches_it(reopen, fake, apps, driver, name, addresses):
    thread = reopen(f"{driver}: {name}", writes="allow")
    assert thread.question["type"] == "input_required"
    fake.fail(SEND, "input_required")  # asks again, unless the next request brings the answer

    assert_completed(thread.resume(CONFIRM), apps, addresses)


@model_drivers
@pytest.mark.parametrize(
    ("name", "action", "addresses", "in_doubt"),
    [
        ("unknown write", "skip", [BILLING], BILLING),
        slow("unknown write", "resend", [BILLING] * 2, BILLING),
        slow("unknown row", "skip", SENDERS, SENDERS[2]),
        slow("unknown row", "resend", SENDERS[:3] + SENDERS[2:], SENDERS[2]),
    ],
)
def test_a_write_in_doubt_goes_again_only_if_a_person_says_so(reopen, apps, driver, name, action, addresses, in_doubt):
    thread = reopen(f"{driver}: {name}", writes="allow")
    assert thread.question["type"] == "outcome_unknown"

    output = thread.resume({"action": action})

    assert (recipients(apps), emails(output, "unknown")) == (addresses, [(in_doubt, "unknown")])
    assert output["skill_status"] == ("partial" if action == "skip" else "completed")


@model_drivers
@pytest.mark.parametrize(
    ("name", "given", "pages_read"),
    [
        slow("question in mid-paging", Command(resume=CONFIRM), 3),
        slow("sign-in in mid-paging", Command(resume=ACCEPT), 3),
        ("killed in mid-paging", None, 26),
    ],
)
def test_paging_goes_on_from_the_next_page(reopen, fake, apps, driver, name, given, pages_read):
    lengthen_inbox(fake)
    if name.startswith("question"):
        fake.fail(FETCH, "input_required")

    output = reopen(f"{driver}: {name}", writes="allow").run(given)

    assert_completed(output, apps, [BILLING])
    assert bodies(apps) == ["120 rows, 120 ids"]
    assert [int(arguments["page_token"]) for arguments in fake.calls(FETCH)] == list(range(2 * pages_read, 120, 2))


@pytest.mark.slow
@model_drivers
def test_rows_that_were_judged_before_a_kill_are_not_judged_again(reopen, apps, driver):
    judge = ScriptedModel(play)

    output = reopen(f"{driver}: killed in mid-judging", writes="allow", judge_model=judge).run(None)

    assert (bodies(apps), output["skill_status"]) == (["5 of 45"], "completed")
    assert sorted(row for prompt in judge.prompts for row in rows_to_judge(prompt)) == list(range(21, 46))


@all_drivers
@pytest.mark.parametrize("row", [slow(1), 3])
def test_an_approved_bulk_outlasts_a_kill(reopen, apps, driver, row):
    """After the first row only the journal knows of it. After the third, a checkpoint holds the first two."""
    assert_completed(reopen(f"{driver}: approved bulk, killed after record {row}").run(None), apps, SENDERS)


@pytest.mark.slow
@all_drivers
def test_a_row_in_flight_at_the_kill_is_unknown_and_not_sent_again(reopen, fake, apps, driver):
    thread = reopen(f"{driver}: approved bulk, killed before record 4")

    output = thread.run(None)
    if "__interrupt__" in output:
        output = thread.resume({"action": "skip"})

    sent_now = [arguments["recipient_email"] for arguments in fake.calls(SEND)]
    assert sent_now + [to for to, _ in emails(output, "blocked")] == SENDERS[4:]
    assert emails(output, "ok") == all_ok(SENDERS[:3] + sent_now)
    assert (emails(output, "unknown"), output["skill_status"]) == ([(SENDERS[3], "unknown")], "partial")


@pytest.mark.parametrize(
    "name",
    [name if name.endswith(_QUICK_KILLS) else slow(name) for name in KILLS if name not in KILLS_IN_FLIGHT],
)
def test_a_run_killed_with_no_write_in_flight_completes(reopen, apps, name):
    output = reopen(name, writes="allow").run(None)

    assert_completed(output, apps, [BILLING])
    assert [message.type for message in output["messages"]] == ["human", "ai", "tool", "ai", "tool", "ai"]


@pytest.mark.parametrize("name", KILLS_IN_FLIGHT)
def test_a_write_in_flight_at_the_kill_is_unknown_and_not_sent_again(reopen, fake, name):
    output = reopen(name, writes="allow").run(None)

    assert (fake.calls(SEND), emails(output), output["skill_status"]) == ([], [(BILLING, "unknown")], "partial")


@model_drivers
def test_a_follow_up_queries_a_big_result(reopen, fake, apps, driver):
    """The middleware kept it in the store, and the graph in its state."""
    thread = reopen(f"{driver}: finished with a big result", writes="allow")
    assert thread.graph.get_state(CONFIG).values["skill_status"] == "completed"

    assert_completed(thread.ask("Now count it"), apps, [BILLING])
    assert (bodies(apps), fake.calls(FETCH), fake.calls("COMPOSIO_SEARCH_TOOLS")) == (["45 rows, 45 ids"], [], [])


@pytest.mark.parametrize(
    ("name", "sent"),
    [
        ("middleware: approval of two writes", []),
        slow("middleware: approval of a recipe", []),
        slow("middleware: sign-in in an approved bulk", SENDERS[:2]),
        slow("middleware: approval of a second part", TWELVE[:6]),
        slow("graph: approval of a bulk call", []),
    ],
)
def test_a_new_message_abandons_the_pending_writes(reopen, apps, name, sent):
    output = reopen(name).ask("Never mind")

    assert (recipients(apps), output["skill_calls"], output["skill_status"]) == (sent, [], "completed")
    asked = [call["id"] for message in output["messages"] if message.type == "ai" for call in message.tool_calls]
    assert sorted(asked) == sorted(message.tool_call_id for message in output["messages"] if message.type == "tool")


@pytest.mark.slow
@model_drivers
def test_a_new_message_can_ask_for_another_write(reopen, apps, driver):
    thread = reopen(f"{driver}: approval of one write")

    thread.ask("Email alerts instead")
    assert recipients(apps) == []

    assert_completed(thread.resume(APPROVE), apps, [ALERTS])


@all_drivers
def test_a_finished_task_id_gives_its_stored_outcome(reopen, fake, apps, driver):
    given = {"inputs": {"subject": "Receipt"}} if driver == "recipe" else {"messages": [("user", "Email five senders")]}

    output = reopen(f"{driver}: stored outcome", writes="allow").run({**given, "skill_task_id": "job-1"})

    assert_completed(output, apps, SENDERS)
    assert output["messages"][-1].text == ("Answered 5" if driver == "recipe" else "Done.")
    assert fake.calls(FETCH) == fake.calls("COMPOSIO_SEARCH_TOOLS") == []


def test_a_saved_recipe_runs_and_is_saved_as_it_was(fake, apps, tmp_path):
    output = DRIVERS["recipe"](composio=fake.client(), user_id=USER, writes="allow").invoke({"inputs": {}})
    Recipe.load(RECIPE_FILE).save(tmp_path / "again.yaml")

    assert_completed(output, apps, SENDERS)
    assert ({sent["subject"] for sent in apps.gmail.sent}, output["messages"][-1].text) == ({"Invoice"}, "Answered 5")
    assert (tmp_path / "again.yaml").read_text(encoding="utf-8") == RECIPE_FILE.read_text(encoding="utf-8")


def test_a_thread_with_thinking_of_an_earlier_day_goes_on(reopen, apps):
    with serve("thinking", ["You are welcome."]) as (model, server):
        output = reopen("middleware: thinking of an earlier day", model=model, writes="allow").ask("Thank you")

    assert (output["messages"][-1].text, output["skill_status"]) == ("You are welcome.", "completed")
    assert (recipients(apps), server.refusals) == ([BILLING], [])
