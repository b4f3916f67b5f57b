"""What a driver lends the engine: the run's user, time zone, event loop and stream, and the program's tools."""

import asyncio
import os
from datetime import UTC, datetime

import pytest
from langchain_core.messages import AIMessage

from langchain_composio_skills.testing import call

from ..engine.desk import NOTE, SEARCH_DESK, note, note_each
from ..engine.test_files import ATTACH, SEND, save
from ..graph.harness import ALL_MAIL, SEARCH_MAIL, SEARCH_SEND, SEARCH_SLACK, USER, Driver, outcomes


@pytest.mark.parametrize(
    ("verdict", "notes", "status"),
    [("allow", ["a"], "completed"), ("deny", [], "failed"), ("preview", [], "needs_approval")],
)
@pytest.mark.parametrize(("asynchronous", "turn"), [(False, note("a")), (True, note_each("a"))])
def test_the_policy_may_be_async(drive, desk, asynchronous, turn, verdict, notes, status):
    async def policy(write):
        await asyncio.sleep(0)
        return verdict if write["arguments"] == {"text": "a"} else "ask"

    out = drive([SEARCH_DESK, turn, "Done!"], writes=policy, asynchronous=asynchronous).ask()
    assert (out["skill_status"], desk.notes) == (status, notes)


@pytest.fixture
def friday_evening_in_california(monkeypatch):
    class Frozen(datetime):
        @classmethod
        def now(cls, tz=None):
            return datetime(2026, 3, 7, 3, 30, tzinfo=UTC).astimezone(tz)

    monkeypatch.setattr("langchain_composio_skills.turn.briefing.datetime", Frozen)


@pytest.mark.usefixtures("friday_evening_in_california")
@pytest.mark.parametrize(
    ("option", "context", "day", "time"),
    [
        (
            "America/Los_Angeles",
            None,
            "Fri 2026-03-06 in the user's time zone, America/Los_Angeles",
            "19:30 local (-0800)",
        ),
        (
            "America/Los_Angeles",
            "Asia/Tokyo",
            "Sat 2026-03-07 in the user's time zone, Asia/Tokyo",
            "12:30 local (+0900)",
        ),
        (None, None, "Sat 2026-03-07 in UTC; the user's time zone is unknown", "03:30 UTC"),
    ],
)
def test_the_day_is_the_users_from_the_first_turn(drive, option, context, day, time):
    agent = drive([SEARCH_SLACK, "Tomorrow."], timezone=option)
    context = {"user_id": USER, "timezone": context}
    agent.graph.invoke({"messages": [("user", "When?")]}, {"configurable": {"thread_id": "t"}}, context=context)
    assert day in agent.model.prompts[0].text
    assert time in agent.told


@pytest.mark.parametrize(
    ("then", "notes", "status"), [([], [], "failed"), ([note("We accept")], ["We accept"], "completed")]
)
def test_a_streamed_call_that_stops_half_way_is_never_sent(drive, desk, then, notes, status):
    half = AIMessage("", invalid_tool_calls=[{"name": NOTE, "args": '{"text": "We accept only if', "id": "c"}])
    agent = drive([SEARCH_DESK, half, *then, "Noted."], writes="allow", user_id=USER)
    request = ({"messages": [("user", "Note it")]}, {"configurable": {"thread_id": "t"}})
    chunks = list(agent.graph.stream(*request, stream_mode=["messages", "values"]))
    assert (desk.notes, [chunk for mode, chunk in chunks if mode == "values"][-1]["skill_status"]) == (notes, status)


def test_users_folders_stay_apart(drive, fake, folder):
    folders = {USER: folder, "u2": folder.parent / "u2"}
    agent = drive([SEARCH_SEND, ATTACH, SEARCH_MAIL, ALL_MAIL, save("m.csv", "r2"), "No."], files=folders.get)
    assert outcomes(agent.ask(user="u2"))[0] == (SEND, "invalid")
    assert (os.listdir(folder), os.listdir(folders["u2"])) == (["report.pdf"], ["m.csv"])


def test_a_programs_own_save_file_keeps_its_name(drive):
    def save_file(text: str) -> str:
        """Save a note."""
        return f"kept {text}"

    agent = drive([call("save_file", text="this"), "Saved."], tools=[save_file], writes="allow")
    assert outcomes(agent.ask()) == [("save_file", "ok")]


def test_only_the_graph_has_a_judge_by_default(drive):
    agent = drive(["Hello."])
    agent.ask()
    assert ("judge_rows" in agent.model.prompts[0].tools) == (type(agent) is Driver)
    assert "save_file" not in agent.model.prompts[0].tools
