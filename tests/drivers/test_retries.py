"""Runs that fail, and which later runs are the same task."""

from collections import Counter
from datetime import timedelta
from functools import partial

import pytest
from langchain_core.messages import HumanMessage

from benchmarks import row_jobs as jobs
from benchmarks.row_jobs import judge_urgency
from langchain_composio_skills import Limits, expire_journal
from langchain_composio_skills.testing import ScriptedModel

from ..engine.test_judging import asked
from ..engine.test_writes import SEND
from ..graph.harness import SEARCH_SEND, USER, email, outcomes


@pytest.mark.graph_only
def test_a_schedulers_retry_repeats_no_write_even_reworded(drive, apps):
    first = [SEARCH_SEND, email(), RuntimeError("model down")]
    second = [SEARCH_SEND, [email(body="In other words"), email("ops@example.com")], "Sent."]
    agent = drive([*first, *second], writes="allow")
    crashed = agent.ask(skill_task_id="job-7")
    assert (crashed["skill_status"], crashed["skill_reason"]) == ("partial", "RuntimeError: model down")
    out = agent.ask(skill_task_id="job-7", thread="t2")
    assert "already made" in agent.model.prompts[3].text
    assert outcomes(out) == [(SEND, "ok"), (SEND, "blocked"), (SEND, "ok")]
    assert len(apps.gmail.sent) == 2


def test_a_task_id_is_per_user_and_expires(drive, fake):
    agent = drive([SEARCH_SEND, email(), "Sent."] * 3, writes="allow")
    agent.ask(skill_task_id="job")
    agent.ask(skill_task_id="job", user="u2", thread="t2")
    assert expire_journal(agent.store, older_than=timedelta(days=1)) == 0
    assert expire_journal(agent.store, older_than=timedelta(0)) == 2
    agent.ask(skill_task_id="job", thread="t3")
    assert (len(fake.apps(USER).gmail.sent), len(fake.apps("u2").gmail.sent)) == (2, 1)


def test_a_model_error_before_any_write_is_raised(drive):
    with pytest.raises(RuntimeError, match="model down"):
        drive([SEARCH_SEND, RuntimeError("model down")]).ask()


def test_one_message_object_sent_again_with_nothing_to_resume_is_a_new_task(drive, apps):
    graph = drive(
        [SEARCH_SEND, email(), "Sent."] * 2, writes="allow", user_id=USER, checkpointer=None, store=None
    ).graph
    request = {"messages": [HumanMessage("Ping")]}
    graph.invoke(request)
    graph.invoke(request)
    assert len(apps.gmail.sent) == 2


class Killed(BaseException):
    pass


@pytest.mark.parametrize("fake", [200], indirect=True)
def test_a_killed_run_does_not_pay_again_for_rows_that_it_saved(drive):
    if drive.keywords["asynchronous"]:
        pytest.skip("A BaseException in an event loop's task is no model of a kill.")
    judge = ScriptedModel(lambda prompt: Killed() if len(judge.prompts) == 6 else judge_urgency)
    agent = drive(partial(jobs.play, jobs.TRIAGE[:3]), judge_model=judge, limits=Limits(judges_at_once=1))
    with pytest.raises(Killed):
        agent.ask()
    assert agent.run(None)["skill_status"] == "completed"
    assert asked(judge) == Counter([*range(1, 201), *range(101, 121)])
