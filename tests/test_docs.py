"""The docs' examples run, and what they state of the code is so."""

import re
from dataclasses import asdict
from pathlib import Path

import pytest

import langchain_composio_skills as package
from langchain_composio_skills.options import AgentOptions
from langchain_composio_skills.testing import ScriptedModel

from .graph.harness import FIND, SEARCH_SLACK, HostedModel, post

ROOT = Path(__file__).parents[1]
README = ROOT / "README.md"
PAGES = sorted((ROOT / "docs").glob("*.md"))


def blocks(page, language):
    return re.findall(rf"^```{language}\n(.*?)^```", page.read_text(encoding="utf-8"), re.MULTILINE | re.DOTALL)


def anchors(page):
    headings = re.findall(r"^#+ (.*)", page.read_text(encoding="utf-8"), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


def run(page, edit=str):
    namespace = {"__name__": "example"}
    for block in blocks(page, "python"):
        exec(compile(edit(block), page.name, "exec"), namespace)


@pytest.mark.parametrize("page", [page for page in PAGES if blocks(page, "python")], ids=lambda page: page.name)
def test_the_examples_run(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.delenv("COMPOSIO_API_KEY", raising=False)
    run(page)


@pytest.mark.parametrize("agent", ["graph", "own"])
def test_the_readmes_example_posts(fake, apps, monkeypatch, agent):
    turns = [SEARCH_SLACK, FIND, post(), "ok"]
    monkeypatch.setattr("langchain.chat_models.init_chat_model", lambda _: ScriptedModel(turns))
    monkeypatch.setattr("langchain.agents.factory.init_chat_model", lambda *_, **__: HostedModel(turns))
    with fake.serve() as url:
        monkeypatch.setenv("COMPOSIO_BASE_URL", url)
        monkeypatch.setenv("COMPOSIO_API_KEY", fake.api_key)
        run(README, lambda block: block.replace("agent = graph", f"agent = {agent}"))
    assert [message["text"] for message in apps.slack.posted] == ["deploy done"]


def test_the_diagram_is_the_real_graph():
    (diagram,) = blocks(ROOT / "docs" / "how-it-works.md", "mermaid")
    drawn = {
        (source, target)
        for source, targets in re.findall(r"(\w+) --> (.*)", diagram)
        for target in targets.split(" & ")
    }
    edges = package.create_skill_agent(ScriptedModel([])).get_graph().edges
    assert drawn == {(e.source, e.target) for e in edges if e.source != e.target and "__" not in e.source + e.target}


def test_the_api_page_has_every_export_option_and_limit():
    page = (ROOT / "docs" / "api.md").read_text(encoding="utf-8")
    assert [name for name in [*package.__all__, *AgentOptions.__annotations__] if f"`{name}" not in page] == []
    assert [name for name, value in asdict(package.Limits()).items() if f"| `{name}` | {value:,} |" not in page] == []


@pytest.mark.parametrize("page", [README, *PAGES], ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    targets = re.findall(r"\]\((?!https?:)([^)#]+)", page.read_text(encoding="utf-8"))
    assert [target for target in targets if not (page.parent / target).exists()] == []


@pytest.mark.parametrize("page", [README, *PAGES], ids=lambda page: page.name)
def test_links_to_sections_name_a_heading(page):
    links = re.findall(r"\]\((?!https?:)([^)#]*)#([^)]+)", page.read_text(encoding="utf-8"))
    assert [(path, name) for path, name in links if name not in anchors(page.parent / (path or page.name))] == []


@pytest.mark.parametrize("page", [README, *PAGES], ids=lambda page: page.name)
def test_the_paths_named_exist(page):
    folders = "tests|benchmarks|examples|docs|notebooks|langchain_composio_skills"
    paths = re.findall(rf"[` ]((?:{folders})/[\w/.-]*[\w/])", page.read_text(encoding="utf-8"))
    assert [path for path in paths if not (ROOT / path).exists()] == []
