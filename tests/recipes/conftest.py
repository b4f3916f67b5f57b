import pytest

from langchain_composio_skills import Recipe

from .samples import BUG_COUNT, replaying


@pytest.fixture
def file(tmp_path):
    (path := tmp_path / "bugs.yaml").write_text(BUG_COUNT)
    return path


@pytest.fixture
def bug_count(file):
    return Recipe.load(file)


@pytest.fixture
def replay(drive):
    """`replay(recipe, turns, **options)` builds a Driver. With no turns there is no model."""

    def build(given, turns=None, **options):
        factory = replaying(given, with_model=turns is not None)
        return drive(turns or [], factory=factory, **{"writes": "allow", **options})

    return build
