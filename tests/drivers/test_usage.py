"""`skill_usage`, which a driver adds up."""

import threading
from collections import Counter
from functools import partial

import pytest
from langchain_core.messages import AIMessage

from benchmarks import row_jobs as jobs
from benchmarks.row_jobs import judge_urgency, shown_rows
from langchain_composio_skills.testing import ScriptedModel

from ..engine.desk import SEARCH_DESK, get, note_each
from ..engine.test_judging import JUDGE, READ, asked
from ..graph.harness import APPROVE


def test_skill_usage_counts_one_task_across_its_pause(drive, fake, desk):
    def costing(turn):
        calls = [] if isinstance(turn, str) else [{"name": turn.name, "args": turn.args, "id": turn.name}]
        usage = {"input_tokens": 100, "output_tokens": 7, "total_tokens": 107}
        return AIMessage("" if calls else turn, tool_calls=calls, usage_metadata=usage)

    agent = drive([*map(costing, [SEARCH_DESK, get(), note_each("a", "b"), "Noted.", "Welcome."])])
    agent.ask()
    usage = agent.resume(APPROVE)["skill_usage"]
    requests = sum(request.target.isupper() for request in fake.requests)
    assert usage == {"model_calls": 4, "input_tokens": 400, "output_tokens": 28, "requests": requests}
    assert agent.ask("Thanks")["skill_usage"] == {
        "model_calls": 1,
        "input_tokens": 100,
        "output_tokens": 7,
        "requests": 0,
    }


@pytest.mark.parametrize("fake", [800], indirect=True)
def test_800_emails_are_each_judged_once_and_the_urgent_ones_labelled(drive, apps):
    judge = ScriptedModel(judge_urgency)
    agent = drive(partial(jobs.play, jobs.TRIAGE), judge_model=judge)
    agent.ask()
    out = agent.resume(APPROVE)
    assert out["skill_status"] == "completed"
    assert ["IMPORTANT" in m["labelIds"] for m in apps.gmail.messages] == list(map(jobs.is_urgent, apps.gmail.messages))
    assert asked(judge) == Counter(range(1, 801))
    assert all(list(prompt.tools) == ["answer"] and len(shown_rows(prompt)) <= 20 for prompt in judge.prompts)
    assert out["skill_usage"]["model_calls"] == 5 + 40
    assert [event["judged"] for event in agent.events if event["type"] == "judged"] == list(range(20, 801, 20))
    assert out["skill_steps"][1] == {"id": "r2", "write": False, **JUDGE.args}


def test_calls_overlap_and_their_tokens_are_counted(drive):
    together = threading.Barrier(3, timeout=30)

    class Waiting(ScriptedModel):
        async def _agenerate(self, *arguments, **options):
            return await super(ScriptedModel, self)._agenerate(*arguments, **options)  # in a thread

    def reply(prompt):
        together.wait()
        calls = [{"name": "answer", "args": judge_urgency(prompt).args, "id": "a"}]
        return AIMessage(
            "", tool_calls=calls, usage_metadata={"input_tokens": 7, "output_tokens": 2, "total_tokens": 9}
        )

    out = drive([*READ, JUDGE, "Done."], judge_model=Waiting(reply)).ask()
    assert out["skill_status"] == "completed"
    assert (out["skill_usage"]["input_tokens"], out["skill_usage"]["output_tokens"]) == (21, 6)


@pytest.mark.parametrize("repositories", [3, 30])
def test_every_pull_request_reaches_the_sheet_in_six_model_calls(drive, fake, apps, repositories):
    expected = jobs.add_repositories(fake, repositories)
    out = drive(partial(jobs.play, jobs.PULL_REQUESTS), writes="allow").ask()
    assert apps.sheets.rows["sheet-bugs"] == expected
    assert (out["skill_status"], out["skill_usage"]["model_calls"]) == ("completed", 6)
    assert out["skill_results"]["r2"]["items"][0] == {"_row": 2, "_repo": "repo-1", "id": 101, "number": 1}
