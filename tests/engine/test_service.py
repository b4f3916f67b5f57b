"""The service's faults, as a whole task meets them. The reading of each reply is tested in `tests/gateway`."""

import pytest

from langchain_composio_skills import Limits
from langchain_composio_skills.testing import call
from langchain_composio_skills.testing.catalog import integer, string, takes
from langchain_composio_skills.testing.faults import SHAPES

from ..graph.harness import ACCEPT, ALL_MAIL, email, outcomes

SEND, FETCH, ARCHIVE = "GMAIL_SEND_EMAIL", "GMAIL_FETCH_EMAILS", "GMAIL_BATCH_MODIFY_MESSAGES"
LIST = "GMAIL_LIST_THINGS"
SENDING = {"tools": [SEND], "writes": "allow"}


def fates(output):
    return [outcome for _, outcome in outcomes(output)]


def only_result(output):
    (result,) = output["skill_results"].values()
    return result


def test_a_write_whose_reply_never_comes_ends_the_task_in_time(fake, apps, drive):
    with fake.serve() as url:
        fake.fail(SEND, "stall")
        agent = drive([email(), "Sent."], **SENDING, composio=fake.client(base_url=url), limits=Limits(seconds=2))
        output = agent.ask()

    assert (output["skill_status"], fates(output), len(apps.gmail.sent)) == ("partial", ["unknown"], 1)


def test_tags_that_never_come_do_not_hold_the_task(fake, apps, drive):
    fake.fail("tags", "stall", times=None)
    output = drive([email(), "Sent."], **SENDING, limits=Limits(request_seconds=0.5)).ask()
    fake.release()

    assert (output["skill_status"], len(apps.gmail.sent)) == ("completed", 1)


@pytest.mark.parametrize("fault", ["too_large", "fatal_error"])
def test_a_write_that_ran_under_an_error_is_in_doubt_and_not_sent_again(fake, apps, drive, fault):
    fake.fail(SEND, fault)
    agent = drive([email(), email(), "Sent."], **SENDING)

    assert agent.ask()["question"]["type"] == "outcome_unknown"
    output = agent.resume({"action": "skip"})
    assert (output["skill_status"], fates(output)[0], len(apps.gmail.sent)) == ("partial", "unknown", 1)


@pytest.mark.parametrize("shape", SHAPES)
def test_a_refusal_inside_a_success_is_not_completed(fake, apps, drive, shape):
    fake.fail(SEND, "refuse", shape=shape)
    output = drive([email(), "Sent."], **SENDING).ask()

    assert (output["skill_status"], fates(output), apps.gmail.sent) == ("failed", ["failed"], [])


def test_a_batch_that_half_worked_is_partial(fake, apps, drive):
    fake.fail(ARCHIVE, "half")
    ids = [message["messageId"] for message in apps.gmail.messages[:4]]
    turns = [call(ARCHIVE, messageIds=ids, removeLabelIds=["INBOX"]), "Archived."]
    output = drive(turns, tools=[ARCHIVE], writes="allow").ask()

    assert (output["skill_status"], fates(output)) == ("partial", ["unknown"])


def test_a_record_that_echoes_success_false_is_made_once(fake, drive):
    made = []

    def create(arguments):
        made.append(arguments)
        return {"id": len(made), **arguments}

    schema = takes(success={"type": "boolean"})
    fake.add_tool("GMAIL_CREATE_RUN", create, input_schema=schema)
    turns = [call("GMAIL_CREATE_RUN", success=False)] * 3 + ["Made."]
    drive(turns, tools=["GMAIL_CREATE_RUN"], writes="allow", interactive=False).ask()

    assert made == [{"success": False}]


def test_a_refusal_that_mentions_a_deadline_can_be_corrected(fake, apps, drive):
    fake.fail(SEND, "refuse", message="deadline must be in the future")
    output = drive([email(), email(body="Due tomorrow", replaces=["r1"]), "Sent."], **SENDING).ask()

    assert (output["skill_status"], fates(output), len(apps.gmail.sent)) == ("completed", ["failed", "ok"], 1)


@pytest.mark.parametrize("fault", ["expired", "revoked"])
def test_a_dead_account_brings_a_sign_in(fake, apps, drive, fault):
    fake.fail(SEND, fault)
    agent = drive([email(), "Sent."], **SENDING)

    (link,) = agent.ask()["question"]["connections"]
    fake.sign_in(link["url"])
    assert (agent.resume(ACCEPT)["skill_status"], len(apps.gmail.sent)) == ("completed", 1)


def test_a_quota_is_waited_out_with_an_event(fake, apps, drive):
    fake.fail(SEND, "quota", times=2)
    agent = drive([email(), "Sent."], **SENDING, limits=Limits(attempts=8))

    assert (agent.ask()["skill_status"], len(apps.gmail.sent)) == ("completed", 1)
    assert [event["tool"] for event in agent.events if event["type"] == "waiting"] == [SEND] * 2


@pytest.mark.parametrize("fake", [1_100], indirect=True)
def test_a_later_page_that_is_too_large_is_read_in_smaller_ones(fake, apps, drive):
    fake.fail(FETCH, "too_large", after=1, times=None, over=130)
    output = drive([ALL_MAIL, "Read."], tools=[FETCH]).ask()

    assert [item["messageId"] for item in only_result(output)["items"]] == [m["messageId"] for m in apps.gmail.messages]
    assert output["skill_status"] == "completed"


def things(start, end):
    return [{"id": number} for number in range(start, min(end, 25))]


def truncated_at_the_end(arguments):
    start = int(arguments.get("start_cursor") or 0)
    more = {"has_more": True, "next_cursor": str(start + 10)}
    last = {"has_more": False, "next_cursor": None, "request_status": {"type": "incomplete"}}
    return {"results": things(start, start + 10), **(more if start < 20 else last)}


def skip_runs_ahead(arguments):
    """It hides some items, so that its own count of the position is ahead of what it has sent."""
    if (skip := arguments.get("skip") or 0) % 14:
        return {"value": []}
    start = skip // 14 * 10
    link = {"@odata.nextLink": f"https://app.example/things?$skip={skip + 14}"} if start < 20 else {}
    return {"value": things(start, start + 10), **link}


def pages_and_no_cursor(arguments):
    page = arguments.get("page") or 1
    return {"things": things(page * 10 - 10, page * 10)}


def token_in_a_sibling(arguments):
    start = int(arguments.get("cursor") or 0)
    return {"things": things(start, start + 10), "summary": {"next_cursor": str(start + 10) if start < 20 else None}}


@pytest.mark.parametrize(
    ("app", "schema", "status"),
    [
        (truncated_at_the_end, takes(start_cursor=string("Next.")), "partial"),
        (skip_runs_ahead, takes(skip=integer("Items to skip.")), "completed"),
        (pages_and_no_cursor, takes(page=integer("From 1."), cursor=string("Next.")), "completed"),
        (token_in_a_sibling, takes(cursor=string("Next.")), "completed"),
    ],
)
def test_a_list_is_followed_by_the_apps_own_word(fake, drive, app, schema, status):
    fake.add_tool(LIST, app, input_schema=schema)
    output = drive([call(LIST, fetch="all"), "Read."], tools=[LIST]).ask()

    result = only_result(output)
    assert (result["items"], result["complete"], output["skill_status"]) == (
        things(0, 25),
        status == "completed",
        status,
    )


@pytest.mark.parametrize(("decision", "fate", "emails"), [("deny", "rejected", 0), ("approve", "ok", 1)])
def test_composios_approval_form(fake, apps, drive, decision, fate, emails):
    fake.fail(SEND, "approval")
    agent = drive([email(), "Sent."], **SENDING)

    (id_,) = agent.ask()["question"]["requests"]
    output = agent.resume({"responses": {id_: {"action": "accept", "content": {"decision": decision}}}})
    assert (fates(output), len(apps.gmail.sent)) == ([fate], emails)


def test_every_one_of_many_tools_is_judged_by_its_tags(fake, drive):
    slugs = [f"GMAIL_ZAP_{number}" for number in range(25)]
    for slug in slugs:
        fake.add_tool(slug, lambda arguments: {"count": 1}, tags=["readOnlyHint"])
    output = drive([[call(slug) for slug in slugs], "Read."], tools=slugs, writes="deny").ask()

    assert fates(output) == ["ok"] * 25
