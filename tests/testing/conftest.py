import pytest

from langchain_composio_skills.testing import FakeComposio


@pytest.fixture
def fake():
    return FakeComposio()


@pytest.fixture
def session(fake):
    return fake.client(max_retries=0).sessions.create(user_id="u1")


@pytest.fixture
def run(session):
    return lambda slug, **arguments: session.execute(slug, arguments=arguments)


@pytest.fixture
def search(run):
    return lambda *cases, **more: run("COMPOSIO_SEARCH_TOOLS", queries=[{"use_case": c} for c in cases], **more)
