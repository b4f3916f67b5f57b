import json

import click
import pytest
from click.testing import CliRunner

from benchmarks import __main__ as command
from benchmarks import big_lists, captures, chart, measure, meter, page, report
from benchmarks.harness import INLINE, OURS, STOCK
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
    ("arguments", "error"), [(["-k", "2"], "go with --model"), (["--model", "a:b", "--tasks", "x"], "no task 'x'")]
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

    assert f"| {OURS} | 2 of 2 | 1 of 1 | 3 | 1 |" in result.output
    assert f"| {INLINE} | 0 of 2 | 0 of 1 | none finished | none finished |" in result.output
    faults = [json.loads(line)["fault"] for line in log.read_text().splitlines()]
    assert faults == [None, None, "wrong answer: '52'", "TimeoutError: no reply"]


def test_the_page_gets_its_figures_and_states_misses(tmp_path):
    def cost(tokens, seconds):
        return measure.Cost(4, 3, Tokens(*[tokens] * 6), seconds, 0.01)

    costs = {OURS: cost(1_000, 4.4), STOCK: cost(5_000, 4.0), INLINE: cost(20_000, 9.0)}
    measured = measure.Measurements(dict.fromkeys(TASKS, costs), costs, {OURS: (4, 9), STOCK: (4, 5)}, (0.05, 1.0))
    copy = tmp_path / "page.md"
    copy.write_text(page.PAGE.read_text(encoding="utf-8"), encoding="utf-8")

    page.publish(copy, report.sections(measured, {}))
    chart.draw(measured.costs, tmp_path / "chart.svg")

    text = copy.read_text(encoding="utf-8")
    assert "| 4x fewer | 5.0x fewer (1,000 against 5,000) | met |" in text
    assert "| 30x fewer | 20.0x fewer (1,000 against 20,000) | **missed** |" in text
    assert "`one_tool` 1.10x" in text
    assert "2.25x (9.00 s against 4.00 s; stock: 1.25x) | **missed** |" in text
    assert text.count("<!-- targets -->") == 1
    assert "archive_1200" in (tmp_path / "chart.svg").read_text()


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
        ours = dict.fromkeys(READERS, big_lists.Reading([100], seconds * 1.2, 0, 200, 4.0))
        return ours | {BARE: big_lists.Reading([], seconds, 0, 100, 0)}

    text = big_lists.sections({10: readers(1), 100: readers(10)})["big-lists"]
    assert "| Time against the bare loop, 100 items | within 1.5x | 1.20x to 1.20x | met |" in text
    assert "| within 1.5x | 2.00x to 2.00x (over: collector;" in text
    assert "| within 3x | 4.00x | **missed** |" in text
