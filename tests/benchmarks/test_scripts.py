from dataclasses import replace

import pytest

from benchmarks import captures
from benchmarks.harness import INLINE, MIDDLEWARE, OURS, PLAYERS, STOCK, Trial, player_of
from benchmarks.measure import overheads
from benchmarks.scripts.player import FETCH_EMAILS
from benchmarks.scripts.skills import MiddlewarePlayer, SkillPlayer
from benchmarks.scripts.stock import InlinePlayer
from benchmarks.tasks import TASKS
from langchain_composio_skills.testing import ScriptedModel, call
from tests.real_data import DATA, needs_data


@pytest.mark.parametrize("agent", PLAYERS)
@pytest.mark.parametrize("task", TASKS)
@needs_data
@pytest.mark.slow
def test_every_script_finishes_its_task(task, agent):
    assert Trial(TASKS[task], agent, captures.load(DATA)).run().fault is None


@pytest.mark.parametrize("agent", PLAYERS)
@pytest.mark.parametrize("task", ["sign_in", "follow_up", "export_300"])
def test_scripts_also_play_on_the_fakes_own_schemas(task, agent):
    assert Trial(TASKS[task], agent, {}).run().fault is None


def test_only_paging_inline_costs_a_model_call_per_page():
    task = replace(TASKS["count_1000"], world={"emails": 2_500})
    outcomes = {agent: Trial(task, agent, {}).run() for agent in PLAYERS}
    assert [outcome.fault for outcome in outcomes.values()] == [None] * 4
    assert {agent: len(each.meter.prompts) for agent, each in outcomes.items()} == {
        OURS: 3,
        MIDDLEWARE: 3,
        STOCK: 4,
        INLINE: 7,
    }


def test_the_workbench_makes_its_requests_to_the_fake():
    trial = Trial(TASKS["archive_1200"], STOCK, {})
    assert trial.run().fault is None
    assert [page["max_results"] for page in trial.fake.calls(FETCH_EMAILS)] == [500] * 3
    assert sorted(len(batch["messageIds"]) for batch in trial.fake.calls("GMAIL_BATCH_MODIFY_MESSAGES")) == [200, 1000]


@pytest.mark.parametrize("agent", [OURS, MIDDLEWARE, STOCK])
def test_concurrent_runs_each_play_their_own_script(agent):
    trial = Trial(TASKS["look_up_then_post"], agent, {}, users=3)
    assert trial.run_together()[1] == []
    assert [len(trial.fake.apps(f"u{n}").slack.posted) for n in range(3)] == [1, 1, 1]


@pytest.mark.parametrize(
    ("agent", "player"), [(OURS, SkillPlayer), (MIDDLEWARE, MiddlewarePlayer), (STOCK, InlinePlayer)]
)
def test_a_script_cannot_use_a_tool_that_it_was_not_shown(agent, player):
    def cheat(model):
        yield from model.search("send an email with Gmail")
        yield from model.use(call("SLACK_SEND_MESSAGE", channel="eng", markdown_text="deploy done"))

    model = ScriptedModel(player_of(cheat(player())))
    assert "The script cannot go on" in Trial(TASKS["look_up_then_post"], agent, {}, model=model).run().fault


@pytest.mark.slow
def test_own_time_is_taken_over_several_users_who_each_sign_in():
    assert overheads(TASKS["sign_in"], {}, repeats=5)[OURS].cpu_seconds > 0
