"""Runs each notebook in a kernel: with no keys, and with keys that lead to stand-ins on loopback."""

import os
import re
from pathlib import Path

import nbformat
import pytest
from nbclient import NotebookClient
from nbclient.exceptions import CellExecutionError

from langchain_composio_skills.testing import FakeComposio, call

from .cli.provider import Provider
from .graph.harness import ALL_MAIL, MISMATCH, SEARCH_ISSUES, SEARCH_MAIL, SEARCH_SLACK, post
from .integrations.collector import Collector
from .integrations.loopback import listen

FOLDER = Path(__file__).parent.parent / "notebooks"
NOTEBOOKS = sorted(path.stem for path in FOLDER.glob("*.ipynb"))
SETTINGS = re.compile(r"(COMPOSIO|LANGSMITH|LANGCHAIN|OPENAI|ANTHROPIC)_.*|.*_API_KEY")

SHOWN = {
    "1_quick_start": ["Sign in to slack", "completed\nr1 ok SLACK_FIND_CHANNELS", "r2 ok SLACK_SEND_MESSAGE"],
    "2_skills": ["draft: no skill", "dropped: the plan creates", "dropped: the expected tool", "invalid  GMAIL_FETCH"],
    "3_composing": ["artifact: completed", "Handing over", "('SLACK_SEND_MESSAGE', 'blocked')"],
    "4_templates": [
        "Collected 2,000 items",
        "'stop_reason': 'page_limit'",
        "{'bugs': 2000, 'unanswered': 500}",
        "ok GOOGLESHEETS_SPREADSHEETS_VALUES_APPEND 2,000 rows",
        "APPEND - from the journal\nSLACK_SEND_MESSAGE - from the journal",
    ],
    "5_tracing": ["not uploaded", "  paginate\n", "'items': 300", "'composio_search_strategy': 'tool_search'"],
    "6_recipes": ["came from a result", "0 model calls", "previewed SLACK_SEND_MESSAGE", "expects 1 row and found 0"],
    "7_your_own_agent": ["Sign in to slack", "tool get_on_call", "tool SLACK_SEND_MESSAGE", "completed"],
}


def read(name):
    return nbformat.read(FOLDER / f"{name}.ipynb", as_version=4)


def outputs(notebook):
    return [output for cell in notebook.cells for output in cell.get("outputs", ())]


def text(notebook):
    return "".join(output.get("text") or output.data["text/plain"] for output in outputs(notebook))


def execute(name, typed=None, **variables):
    """`typed` is the person's answer to every question. Without it, asking one raises."""
    notebook = read(name)
    if typed is not None:
        notebook.cells.insert(0, nbformat.v4.new_code_cell(f"import services\nservices.input = lambda _: {typed!r}"))
    environment = {key: value for key, value in os.environ.items() if not SETTINGS.fullmatch(key)} | variables
    return NotebookClient(notebook, timeout=90, resources={"metadata": {"path": FOLDER}}).execute(env=environment)


def check(name, notebook):
    shown = text(notebook)
    assert [part for part in ["FakeComposio", "ScriptedModel", *SHOWN[name]] if part not in shown] == []
    assert [output.text for output in outputs(notebook) if output.get("name") == "stderr"] == []
    assert any("image/png" in output.get("data", ()) for output in outputs(notebook)) == (name == "1_quick_start")


@pytest.mark.parametrize("name", [NOTEBOOKS[0], *(pytest.param(n, marks=pytest.mark.slow) for n in NOTEBOOKS[1:])])
def test_it_runs_with_no_keys(name):
    check(name, execute(name))


@pytest.mark.parametrize("name", NOTEBOOKS)
def test_its_saved_outputs_are_of_one_clean_run(name):
    notebook = read(name)
    nbformat.validate(notebook)
    check(name, notebook)
    counts = [cell.execution_count for cell in notebook.cells if cell.cell_type == "code"]
    assert counts == list(range(1, len(counts) + 1))
    assert not re.search(r"/(home|Users|tmp|usr)/|site-packages", text(notebook) + str(notebook.metadata))


USER, CHANNEL, SHEET = "u7", "releases", "sheet-q3"
ISSUES = "GITHUB_LIST_REPOSITORY_ISSUES"
READ_BUGS = [SEARCH_ISSUES, MISMATCH, call(ISSUES, owner="example", repo="shop", labels="bug", fetch="all"), "Two."]
APPEND = call(
    "for_each",
    sql="select number from r1",
    tool="GOOGLESHEETS_SPREADSHEETS_VALUES_APPEND",
    arguments={"spreadsheetId": SHEET, "range": "Sheet1", "valueInputOption": "RAW"},
    collect="values",
)
DIGEST = [*READ_BUGS, APPEND, post("two bugs", CHANNEL), "Over."]


def posting(message):
    return [SEARCH_SLACK, call("SLACK_FIND_CHANNELS", query=CHANNEL), post(message, CHANNEL), "Over."]


TURNS = {
    "1_quick_start": posting("one"),
    "2_skills": [*READ_BUGS, SEARCH_MAIL, ALL_MAIL, "None."],
    "3_composing": [call("composio_task", task="Post"), *posting("a"), "Over.", *posting("b"), *posting("@channel")],
    "4_templates": [*READ_BUGS, *DIGEST, *DIGEST],
    "5_tracing": READ_BUGS,
}


@pytest.fixture
def fake():
    """Apps that hold none of what the notebooks' own fakes do."""
    fake = FakeComposio(emails=0, issues=0)
    fake.apps(USER).sheets.rows = {SHEET: []}
    fake.apps(USER).slack.channels = [{"id": "C00000042", "name": CHANNEL}]

    def issues(arguments):
        assert (arguments["owner"], arguments["repo"]) == ("example", "shop")
        return {"issues": [{"id": n, "number": n} for n in (7, 8) if arguments.get("page", 1) == 1]}

    fake.add_tool(ISSUES, issues)
    return fake


@pytest.fixture
def with_keys(fake):
    provider = Provider()
    with fake.serve() as composio, provider.serve() as openai:

        def run(name, typed=None, **variables):
            provider.turns = list(TURNS[name])
            keys = {
                "COMPOSIO_API_KEY": fake.api_key,
                "COMPOSIO_BASE_URL": composio,
                "OPENAI_API_KEY": "test",
                "OPENAI_BASE_URL": openai,
                "COMPOSIO_SKILLS_MODEL": "openai:test",
                "COMPOSIO_SKILLS_USER": USER,
                "COMPOSIO_SKILLS_CHANNEL": CHANNEL,
                "COMPOSIO_SKILLS_REPO": "example/shop",
                "COMPOSIO_SKILLS_SHEET": SHEET,
            }
            shown = text(execute(name, typed, **keys | variables))
            assert "u7's real ones\nModel: openai:test" in shown
            return shown

        yield run


def written(fake):
    apps = fake.apps(USER)
    return [message["text"] for message in apps.slack.posted] + apps.sheets.rows[SHEET]


@pytest.mark.parametrize(
    ("name", "held_back", "writes"),
    [
        ("1_quick_start", "rejected SLACK_SEND_MESSAGE", ["one"]),
        ("3_composing", "Handing over", ["a", "b"]),
        ("4_templates", "needs_approval", ["two bugs", [7], [8]]),
    ],
)
@pytest.mark.parametrize("typed", ["", "yes"])
@pytest.mark.slow
def test_with_keys_it_writes_only_after_a_yes(with_keys, fake, name, held_back, writes, typed):
    assert (held_back in with_keys(name, typed)) == (not typed)
    assert written(fake) == (writes if typed else [])


@pytest.mark.slow
def test_with_keys_the_skills_notebook_asks_nothing(with_keys, fake):
    assert "completed - Two." in with_keys("2_skills")
    assert len(fake.calls("GMAIL_FETCH_EMAILS")) == 1


@pytest.mark.parametrize("key", ["", "test"])
@pytest.mark.slow
def test_the_trace_is_uploaded_only_with_a_langsmith_key(with_keys, key):
    collector = Collector()
    with listen(collector.respond) as url:
        shown = with_keys("5_tracing", LANGSMITH_TRACING="true", LANGSMITH_API_KEY=key, LANGSMITH_ENDPOINT=url)
    assert "'composio_status': 'completed'" in shown
    assert [trace.facts["status"] for trace in collector.traces()] == (["completed"] if key else [])


@pytest.mark.slow
def test_a_composio_key_without_a_model_is_refused(with_keys, fake):
    with pytest.raises(CellExecutionError, match="a script cannot drive real apps"):
        with_keys("1_quick_start", COMPOSIO_SKILLS_MODEL="")
    assert fake.requests == []
