import json

import click
import pytest
from click.testing import CliRunner

from benchmarks import __main__ as command
from benchmarks import big_lists, captures, chart, measure, meter, page, report
from benchmarks.harness import INLINE, OUR_AGENTS, OURS, STOCK
from benchmarks.list_readers import BARE, READERS, SQLITE
from benchmarks.meter import Tokens
from benchmarks.tasks import TASKS
from langchain_composio_skills.testing import FakeComposio, ScriptedModel
from tests import real_data


def test_the_captures_are_looked_for_where_the_tests_look():
    assert captures.DATA == real_data.DATA


def test_missing_captures_are_explained(monkeypatch, tmp_path):
    monkeypatch.setattr(captures, "DATA", tmp_path)
    result = CliRunner().invoke(command.main)
    assert result.exit_code == 1
    assert "Set COMPOSIO_SKILLS_DATA" in result.output


@pytest.mark.parametrize(
    ("arguments", "error"),
    [
        (["-k", "2"], "go with --model"),
        (["--model", "a:b", "--tasks", "x"], "no task 'x'"),
        (["--model", "a:b", "--timings"], "does not go with"),
    ],
)
def test_bad_options_are_refused(arguments, error):
    result = CliRunner().invoke(command.main, arguments)
    assert result.exit_code == 2
    assert error in result.output


def test_a_named_model_is_tried_on_both_agents(monkeypatch, tmp_path):
    model = ScriptedModel(["51", "51", "52", TimeoutError("no reply")])
    monkeypatch.setattr(command, "init_chat_model", {"scripted:one": model}.__getitem__)
    monkeypatch.setattr(captures, "load", lambda folder: {})
    monkeypatch.setattr(meter, "load_tokenizer", lambda: lambda block: 1)
    log = tmp_path / "log.jsonl"

    result = CliRunner().invoke(command.main, ["--model", "scripted:one", "--tasks", "no_tool", "-k", 2, "--log", log])

    blocks = len(model.prompts[0].tools) + len(model.prompts[0].messages)
    assert f"| {OURS} | 2 of 2 | 1 of 1 | {blocks} | 1 |" in result.output
    assert f"| {INLINE} | 0 of 2 | 0 of 1 | none finished | none finished |" in result.output
    faults = [json.loads(line)["fault"] for line in log.read_text().splitlines()]
    assert faults == [None, None, "wrong answer: '52'", "TimeoutError: no reply"]


@pytest.fixture
def copy(tmp_path):
    path = tmp_path / "page.md"
    path.write_text(page.PAGE.read_text(encoding="utf-8"), encoding="utf-8")
    return path


def test_tokens_are_judged_against_the_better_stock_route_of_each_task(copy):
    def by_agent(ours, stock, inline, calls=4):
        billed = dict.fromkeys(OUR_AGENTS, ours) | {STOCK: stock, INLINE: inline}
        return {agent: measure.Cost(calls, Tokens(tokens, tokens, 0)) for agent, tokens in billed.items()}

    costs = {"chat": by_agent(10, 900, 900, 1), "near": by_agent(1_000, 1_500, 9_000), "far": by_agent(100, 900, 600)}

    page.publish(copy, report.cost_sections(costs))
    chart.draw(costs, copy.with_suffix(".svg"))

    text = copy.read_text(encoding="utf-8")
    assert "of 2 tasks with tools | 2.5x fewer | 3.00x fewer: met |" in text
    assert "| 1.50x fewer (`near`): **missed** |" in text
    assert "| fewer on 0, more on 0: met |" in text
    assert text.count("<!-- headline -->") == 1
    assert "near" in copy.with_suffix(".svg").read_text()


def test_missed_times_are_stated(copy):
    seconds = dict.fromkeys(OUR_AGENTS, 4.4) | {STOCK: 4.0, INLINE: 9.0}
    own = dict.fromkeys(
        TASKS, dict.fromkeys(OUR_AGENTS, measure.Overhead(0.02, 15)) | {STOCK: measure.Overhead(0.01, 9)}
    )
    timings = measure.Timings(dict.fromkeys(TASKS, seconds), own, dict.fromkeys(seconds, 11), (0.05, 1.0))

    page.publish(copy, report.time_sections(timings))

    text = copy.read_text(encoding="utf-8")
    assert "`one_tool` 1.10x" in text
    assert "| 2x faster | 2.05x: met |" in text
    assert "| at most 1.5x | 2.00x: **missed** |" in text
    assert "| at most 15 | 15: met |" in text
    assert "(11.0 s) | at most 1.5x | 1.00x: met |" in text


@pytest.mark.slow
def test_the_command_counts_tokens_and_leaves_the_timings_alone(monkeypatch, copy):
    monkeypatch.setattr(captures, "load", lambda folder: {})
    monkeypatch.setattr(meter, "load_tokenizer", lambda: len)
    monkeypatch.setattr(measure, "TASKS", {"one_tool": TASKS["one_tool"]})
    before = copy.read_text(encoding="utf-8").partition("<!-- /tasks -->")

    assert CliRunner().invoke(command.main, ["--page", copy]).exit_code == 0

    after = copy.read_text(encoding="utf-8").partition("<!-- /tasks -->")
    assert "geometric mean of 1 tasks" in after[0]
    assert after[2] == before[2]


def test_a_page_without_markers_is_left_alone(tmp_path):
    (other := tmp_path / "other.md").write_text("Mine")
    with pytest.raises(click.ClickException, match="no place for targets"):
        page.publish(other, {"targets": "table"})
    assert other.read_text() == "Mine"


@pytest.mark.slow
def test_a_reader_keeps_a_list_in_a_process_of_its_own():
    fake = FakeComposio(emails=1_200)
    reading = big_lists.read(SQLITE, fake, len)
    assert len(fake.calls("GMAIL_FETCH_EMAILS")) == 3
    assert len(reading.prompt_tokens) == 3
    assert reading.checkpoints_over_data > 0.5


def test_big_list_misses_are_stated():
    def readers(seconds):
        ours = dict.fromkeys(READERS, big_lists.Reading([100], seconds * 1.2, 200, 4.0))
        return ours | {BARE: big_lists.Reading([], seconds, 100, 0)}

    text = big_lists.sections({10: readers(1), 100: readers(10)})["big-lists"]
    assert "| Time against the bare loop, 100 items | within 1.5x | 1.20x to 1.20x | met |" in text
    assert "| within 1.5x | 2.00x to 2.00x (over: collector;" in text
    assert "| within 3x | 4.00x | **missed** |" in text
