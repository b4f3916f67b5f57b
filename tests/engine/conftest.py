"""These tests run through the graph with `invoke`, and through the middleware with `ainvoke`.

One that is marked `graph_only` runs through the graph both ways.
"""

from functools import partial

import pytest

from ..graph.harness import Driver, HostDriver
from .desk import SEARCH_DESK, Desk


def pytest_generate_tests(metafunc):
    if "driver" in metafunc.fixturenames:
        graph_only = metafunc.definition.get_closest_marker("graph_only")
        metafunc.parametrize("driver", ["sync", "async" if graph_only else "middleware-async"])


@pytest.fixture
def drive(driver, fake):
    return partial(HostDriver if "middleware" in driver else Driver, fake, asynchronous=driver != "sync")


@pytest.fixture
def desk(fake):
    return Desk(fake)


@pytest.fixture
def play(drive, desk):
    """`play(*turns)` runs them at the help desk, with writes allowed and a model that then claims success."""

    def run(*turns, **options):
        return drive([SEARCH_DESK, *turns, "Done!"], **{"writes": "allow", **options}).ask()

    return run
