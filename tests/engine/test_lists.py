"""Whole lists and big results, through the graph."""

import threading

import pytest

from langchain_composio_skills import Limits, Paging
from langchain_composio_skills.testing import AppError, call

from ..graph.harness import ALL_MAIL, FIND, SEARCH_MAIL, SEARCH_SLACK, answer, email, search

SEARCH_ROWS = search("list rows")

ALL_ROWS = call("DB_LIST_ROWS", fetch="all")

CURSOR = {"type": "object", "properties": {"cursor": {"type": "string"}, "limit": {"type": "integer"}}}


def rows_app(fake, total=45, size=20, page=None, schema=CURSOR):
    def paged(arguments):
        start = int(arguments.get("cursor", "c0")[1:])
        end = min(total, start + min(size, arguments.get("limit", size)))
        rows = [{"id": n, "text": f"record {n} " + "x" * 100} for n in range(start, end)]
        return {"rows": rows, "next_cursor": f"c{end}" if end < total else None}

    fake.add_tool("DB_LIST_ROWS", page or paged, input_schema=schema, no_auth=True)
    fake.add_skill("list rows", tools=["DB_LIST_ROWS", "GMAIL_SEND_EMAIL"])


def extent(out, id_="r1"):
    result = out["skill_results"][id_]
    return len(result["items"]), result["complete"], result["stop_reason"]


def test_every_page_arrives_with_no_model_turn_between(drive, fake):
    rows_app(fake)
    agent = drive([SEARCH_ROWS, ALL_ROWS, "Found."])
    out = agent.ask()
    assert (extent(out), out["skill_results"]["r1"]["pages"], out["skill_status"]) == ((45, True, None), 3, "completed")
    assert "record 43 " in agent.told
    assert [event["page"] for event in agent.events if event["type"] == "page"] == [1, 2, 3]


def test_the_latest_five_is_one_request(drive, fake):
    out = drive([SEARCH_MAIL, call("GMAIL_FETCH_EMAILS", fetch=5), "Five."]).ask()
    assert fake.calls("GMAIL_FETCH_EMAILS") == [{"max_results": 5}]
    assert (extent(out), out["skill_status"], answer(out)) == ((5, False, "enough"), "completed", "Five.")


def test_one_page_is_never_passed_off_as_the_list(drive, fake):
    rows_app(fake)
    out = drive([SEARCH_ROWS, call("DB_LIST_ROWS"), "There are 20."]).ask()
    assert out["skill_status"] == "partial"
    assert "incomplete at 20 items" in answer(out)
    assert drive([SEARCH_ROWS, call("DB_LIST_ROWS"), ALL_ROWS, "45."]).ask()["skill_status"] == "completed"


def test_a_page_that_served_as_a_look_up_is_noted_and_no_shortfall(drive, fake):
    rows_app(fake)
    out = drive([SEARCH_ROWS, call("DB_LIST_ROWS"), email(), "Sent."], writes="allow").ask()
    assert out["skill_status"] == "completed"
    assert 'Note: The list from "Db: list rows" is incomplete' in answer(out)


def test_endless_empty_pages_never_read_as_none(drive, fake):
    rows_app(fake, page=lambda arguments: {"rows": [], "next_cursor": arguments.get("cursor", "") + "c"})
    agent = drive([SEARCH_ROWS, ALL_ROWS, "No rows."])
    out = agent.ask()
    assert (extent(out), out["skill_status"]) == ((0, False, "empty_pages"), "partial")
    assert "INCOMPLETE" in agent.told


def test_a_preview_is_not_the_data(drive, fake):
    rows_app(fake, page=lambda _: {"data_preview": {"rows": [{"id": 1}, "...6 more items"]}})
    out = drive([SEARCH_ROWS, ALL_ROWS, "One."]).ask()
    assert (extent(out)[1:], out["skill_status"]) == ((False, "preview"), "partial")


def test_what_came_before_page_57_failed_is_kept(drive, fake):
    rows_app(fake, total=1_000, size=10)
    fake.fail("DB_LIST_ROWS", 429, after=10, retry_after=0)
    fake.fail("DB_LIST_ROWS", 500, after=57, times=None, retry_after=0)
    agent = drive([SEARCH_ROWS, ALL_ROWS, "560."])
    out = agent.ask()
    assert (extent(out), out["skill_status"]) == ((560, False, "error"), "partial")
    assert "Page 57 failed" in agent.told


def test_a_page_size_that_the_app_refuses_is_lowered(drive, fake):
    def strict(arguments):
        if arguments.get("limit", 0) > 50:
            raise AppError("limit must be at most 50")
        return {"rows": [{"id": 1}], "has_more": False}

    rows_app(fake, page=strict)
    assert extent(drive([SEARCH_ROWS, ALL_ROWS, "1."]).ask()) == (1, True, None)


def test_stated_paging(drive, fake):
    pages = {None: {"stuff": [{"id": 1}], "zork": "z"}, "z": {"stuff": [{"id": 2}], "zork": None}}
    rows_app(
        fake, page=lambda arguments: pages[arguments.get("frob")], schema={"properties": {"frob": {"type": "string"}}}
    )
    paging = {"DB_LIST_ROWS": Paging(style="cursor", param="frob", next_path="zork")}
    assert extent(drive([SEARCH_ROWS, ALL_ROWS, "2."], paging=paging).ask()) == (2, True, None)


@pytest.mark.parametrize(
    ("limits", "expected"),
    [
        (Limits(pages=2), (40, False, "page_limit")),
        (Limits(items=30), (30, False, "item_limit")),
        (Limits(bytes=4_000), (40, False, "byte_limit")),
    ],
)
def test_a_limit_ends_a_list_with_what_was_gathered(drive, fake, limits, expected):
    rows_app(fake, total=500)
    out = drive([SEARCH_ROWS, ALL_ROWS, "All of them!"], limits=limits).ask()
    assert (extent(out), out["skill_status"]) == (expected, "partial")


@pytest.mark.graph_only
def test_the_time_limit(drive, fake, monkeypatch):
    rows_app(fake, total=500)
    clock = "langchain_composio_skills.engine.services.Clock.left"
    monkeypatch.setattr(clock, lambda _: 60 * (3 - len(fake.calls("DB_LIST_ROWS"))))
    out = drive([SEARCH_ROWS, ALL_ROWS]).ask()
    assert (extent(out), out["skill_status"]) == ((60, False, "time_limit"), "partial")
    assert "Limits.seconds" in out["skill_reason"]


@pytest.mark.parametrize(
    ("limits", "turn", "name"),
    [(Limits(model_turns=4), FIND, "model_turns"), (Limits(searches=2), SEARCH_SLACK, "searches")],
)
@pytest.mark.graph_only
def test_a_model_that_never_stops_is_stopped(drive, limits, turn, name):
    out = drive([SEARCH_SLACK, *[turn] * 30], limits=limits).ask()
    assert out["skill_status"] != "completed"
    assert f"Limits.{name}" in out["skill_reason"]


def test_the_reads_of_a_turn_run_together(drive, fake):
    both = threading.Barrier(2, timeout=10)
    rows_app(fake, page=lambda _: {"position": both.wait()})
    out = drive([SEARCH_ROWS, [call("DB_LIST_ROWS"), call("DB_LIST_ROWS")], "ok"]).ask()
    assert {result["data"]["position"] for result in out["skill_results"].values()} == {0, 1}


def test_a_huge_body_is_cut_for_the_model_and_whole_for_the_program(drive, apps):
    message = apps.gmail.messages[0]
    message["messageText"] = "word " * 400_000
    opened = call("GMAIL_FETCH_MESSAGE_BY_MESSAGE_ID", message_id=message["messageId"])
    agent = drive(
        [SEARCH_MAIL, opened, call("read_result", id="r1", fields=["messageText"], offset=1_999_990), "Long."]
    )
    out = agent.ask()
    shown = agent.model.prompts[2].messages[-1].text
    assert len(shown) < Limits().result_tokens * 4
    assert message["messageId"] in shown
    assert "word word" in agent.told
    assert len(out["skill_results"]["r1"]["data"]["messageText"]) == 2_000_000


def test_sql_errors_go_back_to_the_model(drive):
    agent = drive(
        [SEARCH_MAIL, ALL_MAIL, call("query_results", sql="drop table r1"), call("read_result", id="r9"), "ok"]
    )
    assert extent(agent.ask())[0] == 45
    assert [prompt.messages[-1].status for prompt in agent.model.prompts[3:]] == ["error", "error"]


def test_old_results_are_dropped_and_ids_never_reused(drive):
    agent = drive([SEARCH_SLACK, *[FIND, "ok"] * 4], limits=Limits(kept_results=2))
    outputs = [agent.ask() for _ in range(4)]
    assert list(outputs[-1]["skill_results"]) == ["r2", "r3", "r4"]


def test_counting_an_earlier_tasks_short_list_is_partial(drive, fake):
    rows_app(fake)
    agent = drive(
        [SEARCH_ROWS, call("DB_LIST_ROWS"), "Some.", call("query_results", sql="select count(*) from r1"), "20."]
    )
    agent.ask()
    out = agent.ask("How many?")
    assert (extent(out, "r2"), out["skill_status"]) == ((1, False, "source_incomplete"), "partial")


def test_a_reply_that_is_no_list_where_one_was_asked_for(drive, fake):
    rows_app(fake, page=lambda _: {"body": "<html>Down</html>"})
    agent = drive([SEARCH_ROWS, ALL_ROWS, "None."])
    out = agent.ask()
    assert (extent(out), out["skill_status"]) == ((0, False, "not_a_list"), "partial")
    assert "Down" in agent.told


def test_a_list_that_does_not_exist_is_asked_for_once(drive, fake):
    rows_app(fake)
    fake.fail("DB_LIST_ROWS", "refuse", message="Not Found", status=404, times=None)
    assert drive([SEARCH_ROWS, ALL_ROWS, "No."]).ask()["skill_status"] == "failed"
    assert len(fake.calls("DB_LIST_ROWS")) == 1
