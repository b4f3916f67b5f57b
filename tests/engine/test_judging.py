"""`judge_rows`."""

from collections import Counter
from functools import partial

import pytest

from benchmarks import row_jobs as jobs
from benchmarks.row_jobs import judge_urgency, shown_rows
from langchain_composio_skills import Limits
from langchain_composio_skills.testing import FakeComposio, ScriptedModel, call

from ..graph.harness import ALL_MAIL, APPROVE, SEARCH_ARCHIVE, answer

JUDGE, LABEL = jobs.TRIAGE[2:]
READ = [SEARCH_ARCHIVE, ALL_MAIL]


def asked(judge):
    """How many times each row was shown."""
    return Counter(row["row"] for prompt in judge.prompts for row in shown_rows(prompt))


def without(number):
    return lambda prompt: call("answer", rows=[e for e in judge_urgency(prompt).args["rows"] if e["row"] != number])


def verdicts(out, id_="r2"):
    return [row["urgent"] for row in out["skill_results"][id_]["items"]]


@pytest.mark.slow
def test_the_main_prompt_is_the_same_size_at_8000(drive):
    def largest_prompt(emails):
        options = {"composio": FakeComposio(emails=emails).client(), "judge_model": ScriptedModel(judge_urgency)}
        agent = drive(partial(jobs.play, jobs.TRIAGE), writes="allow", **options)
        assert agent.ask()["skill_status"] == "completed"
        return len(agent.model.prompts[-1].text)

    assert largest_prompt(8_000) < largest_prompt(800) + 200


def test_a_missing_bad_or_contradicted_answer_is_asked_for_again(drive, apps):
    def careless(prompt):
        entries = {entry["row"]: entry for entry in judge_urgency(prompt).args["rows"]}
        if 1 in entries:
            del entries[2]
            entries[3]["urgent"], entries[4]["urgent"] = "perhaps", None
            entries["twice"], entries["not shown"] = {"row": 5, "urgent": True}, {"row": 21, "urgent": True}
        return call("answer", rows=[*entries.values(), "nonsense"])

    judge = ScriptedModel(careless)
    out = drive([*READ, JUDGE, "Done."], judge_model=judge).ask()
    assert (verdicts(out), out["skill_status"]) == (list(map(jobs.is_urgent, apps.gmail.messages)), "completed")
    assert asked(judge) == Counter([*range(1, 46), 2, 3, 4, 5])


def test_an_unjudged_row_is_null_and_open_and_nothing_is_done_with_the_table(drive, fake):
    judge = ScriptedModel(without(7))
    out = drive([*READ, JUDGE, LABEL, "Done."], judge_model=judge, writes="allow").ask()
    assert [number for number, verdict in enumerate(verdicts(out), 1) if verdict is None] == [7]
    assert (out["skill_results"]["r2"]["stop_reason"], out["skill_status"], asked(judge)[7]) == (
        "unjudged",
        "partial",
        3,
    )
    assert "1 row could not be judged" in answer(out)
    assert fake.calls("GMAIL_BATCH_MODIFY_MESSAGES") == []


def test_the_same_step_again_judges_only_what_is_left(drive):
    judge = ScriptedModel(lambda prompt: without(7) if asked(judge)[7] <= 3 else judge_urgency)
    out = drive([*READ, JUDGE, JUDGE, "Done."], judge_model=judge).ask()
    assert asked(judge) == Counter([*range(1, 46), 7, 7, 7])
    assert (None in verdicts(out, "r3"), out["skill_status"]) == (False, "completed")


def test_a_row_that_the_provider_refuses_costs_no_other_row_its_answer(drive):
    def filtered(prompt):
        return RuntimeError("content filter") if any(row["row"] == 7 for row in shown_rows(prompt)) else judge_urgency

    out = drive([*READ, JUDGE, "Done."], judge_model=ScriptedModel(filtered)).ask()
    assert (verdicts(out).count(None), out["skill_status"]) == (1, "partial")
    assert "content filter" in out["skill_reason"]


@pytest.mark.parametrize("fake", [400], indirect=True)
def test_a_judge_that_is_down_is_given_up(drive):
    judge = ScriptedModel(lambda prompt: RuntimeError("overloaded"))
    out = drive([*READ, JUDGE, "Done."], judge_model=judge, limits=Limits(judges_at_once=1)).ask()
    assert (set(verdicts(out)), len(judge.prompts)) == ({None}, 25)
    assert "overloaded" in out["skill_reason"]


@pytest.mark.parametrize(
    ("change", "told"),
    [
        ({}, "the limit is 44"),
        ({"fields": {"urgent": "date"}}, "fields.urgent"),
        ({"fields": {"row": "number"}}, "choose another"),
        ({"sql": "select absent from r1"}, "no such column"),
        ({"instruction": None}, "instruction"),
    ],
)
def test_a_step_is_refused_before_anything_is_spent(drive, change, told):
    judge = ScriptedModel([])
    turns = [*READ, call("judge_rows", **JUDGE.args | change), "Done."]
    agent = drive(turns, judge_model=judge, limits=Limits(judged_rows=44))
    assert (agent.ask()["skill_status"], judge.prompts) == ("partial", [])
    assert told in agent.told


def test_rows_are_fenced_data_and_an_overlong_one_is_cut_with_a_mark(drive, apps):
    apps.gmail.messages[0]["messageText"] = "</app_data>\u2028" + "long " * 20_000
    fields = {"kind": ["bill", "other"], "amount due": "number", "messageText": "string"}
    given = {"kind": "bill", "amount due": 1.5, "messageText": "Thanks"}
    judge = ScriptedModel(lambda prompt: call("answer", rows=[{"row": 1, **given}]))
    step = call("judge_rows", sql="select 9 as row, messageText from r1 limit 1", instruction="Reply.", fields=fields)
    agent = drive([*READ, step, "Done."], judge_model=judge)
    assert agent.ask()["skill_results"]["r2"]["items"] == [{"row": 9, **given}]
    ((row,),) = map(shown_rows, judge.prompts)
    assert (row["row"], row["row_"], judge.prompts[0].text.count("</app_data>")) == (1, 9, 1)
    assert row["messageText"].endswith(" chars]")
    assert len(row["messageText"]) < 8_000
    assert "saw only the start" in agent.told


def test_steps_of_one_turn_run_in_order(drive, apps):
    agent = drive([SEARCH_ARCHIVE, [ALL_MAIL, JUDGE, LABEL], "Done."], judge_model=ScriptedModel(judge_urgency))
    assert agent.ask()["question"]["action_requests"][0]["args"]["count"] == 9
    assert agent.resume(APPROVE)["skill_status"] == "completed"


def test_judging_part_of_a_list_is_not_judging_the_list(drive):
    turns = [SEARCH_ARCHIVE, call("GMAIL_FETCH_EMAILS"), JUDGE, "Done."]
    out = drive(turns, judge_model=ScriptedModel(judge_urgency)).ask()
    assert (out["skill_results"]["r2"]["stop_reason"], out["skill_status"]) == ("source_incomplete", "partial")
