import pytest
from click.testing import CliRunner

from langchain_composio_skills.cli import main
from langchain_composio_skills.cli.terminal import Terminal
from langchain_composio_skills.testing import FakeComposio

from .provider import Provider


@pytest.fixture(autouse=True)
def surroundings(monkeypatch, tmp_path):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.setenv("COLUMNS", "200")
    for name in ("COMPOSIO_API_KEY", "OPENAI_API_KEY", "XDG_DATA_HOME", "FORCE_COLOR", "TTY_COMPATIBLE"):
        monkeypatch.delenv(name, raising=False)
    for name in ("MODEL", "USER", "TRACEBACK"):
        monkeypatch.delenv(f"COMPOSIO_SKILLS_{name}", raising=False)


@pytest.fixture
def fake(monkeypatch):
    fake = FakeComposio(issues=300)
    with fake.serve() as url:
        monkeypatch.setenv("COMPOSIO_BASE_URL", url)
        monkeypatch.setenv("COMPOSIO_API_KEY", fake.api_key)
        monkeypatch.setenv("COMPOSIO_SKILLS_USER", "u1")
        yield fake


@pytest.fixture
def provider(monkeypatch):
    provider = Provider()
    with provider.serve() as url:
        monkeypatch.setenv("OPENAI_BASE_URL", url)
        monkeypatch.setenv("OPENAI_API_KEY", "unused")
        monkeypatch.setenv("COMPOSIO_SKILLS_MODEL", "openai:scripted")
        yield provider


@pytest.fixture
def cli(monkeypatch):
    """`cli(*words)` has no terminal. With `typed=[lines]` a person types those, and then ends the input."""

    def invoke(*words, typed=None, stdin=None):
        with monkeypatch.context() as patch:
            if typed is not None:
                patch.setattr(Terminal, "attended", True)
                stdin = "".join(f"{line}\n" for line in typed)
            return CliRunner().invoke(main, words, input=stdin, catch_exceptions=False)

    return invoke
