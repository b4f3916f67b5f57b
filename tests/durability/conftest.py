import os
from uuid import uuid4

import psycopg
import pytest
from psycopg.conninfo import make_conninfo


@pytest.fixture
def sqlite(tmp_path):
    return str(tmp_path / "threads.sqlite")


@pytest.fixture
def postgres():
    """A schema of its own, dropped afterwards."""
    url = os.environ.get("COMPOSIO_SKILLS_POSTGRES")
    if not url:
        pytest.skip("Set COMPOSIO_SKILLS_POSTGRES to the URL of a throwaway PostgreSQL, as .ci/run does.")
    schema = f"test_{uuid4().hex}"
    with psycopg.connect(url, autocommit=True) as connection:
        connection.execute(f"CREATE SCHEMA {schema}")
        yield make_conninfo(url, options=f"-csearch_path={schema}")
        connection.execute(f"DROP SCHEMA {schema} CASCADE")


@pytest.fixture(params=["sqlite", "postgres"])
def database(request):
    """The address of an empty database."""
    return request.getfixturevalue(request.param)
