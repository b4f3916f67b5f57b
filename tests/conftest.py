"""A test of a whole task takes the fixture `drive`, whose driver depends on the folder.

| Folder | Holds | By default | As `slow` tests |
|---|---|---|---|
| `engine` | The rules | `bare.py`: the engine and a model loop, with no graph | Both drivers, sync and async |
| `drivers/test_contract.py` | One case of each kind of work, pause and ending | Both drivers, sync and async | |
| The rest of `drivers` | Options, users, retries and usage | The graph sync, the middleware async | The other two |
| `graph`, and others | What only the graph has, and what is built on it | The graph, sync | The graph, async |

The mark `by_default` changes which drivers are slow, and `graph_only` leaves out the middleware. `turns` plays the same
seeded turns through both drivers. `durability` has kills, races, takeovers, random faults (`chaos`), and what earlier
releases stored (`released`, whose `generate` scripts say how it was made).
"""

import os
from functools import partial

import pytest

from langchain_composio_skills.testing import FakeComposio

from .engine.desk import PDF, Desk
from .graph.harness import DRIVERS, USER, drivers_for

os.environ["LANGSMITH_TRACING"] = "false"
os.environ["LANGCHAIN_TRACING_V2"] = "false"


def pytest_generate_tests(metafunc):
    if "graph_driver" in metafunc.fixturenames:
        metafunc.parametrize(
            "graph_driver", drivers_for(metafunc.definition, among=("sync", "async"), by_default=("sync",))
        )


@pytest.fixture
def fake(request):
    """Parametrise it indirectly with the size of the inbox."""
    return FakeComposio(emails=getattr(request, "param", 45))


@pytest.fixture
def apps(fake):
    return fake.apps(USER)


@pytest.fixture
def desk(fake):
    return Desk(fake)


@pytest.fixture
def folder(tmp_path):
    (tmp_path / "files").mkdir()
    (tmp_path / "files" / "report.pdf").write_bytes(PDF)
    (tmp_path / "outside.txt").write_text("private")
    return tmp_path / "files"


@pytest.fixture
def drive(graph_driver, fake):
    """`drive(turns, **options)` builds a Driver of the graph, sync or async."""
    return partial(DRIVERS[graph_driver], fake)
