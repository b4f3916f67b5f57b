"""What needs a real driver. These run through the graph and the middleware, unless they are marked `graph_only`."""

from functools import partial

import pytest

from ..graph.harness import DRIVERS, drivers_for


def pytest_generate_tests(metafunc):
    if "driver" in metafunc.fixturenames:
        metafunc.parametrize("driver", drivers_for(metafunc.definition, by_default=("sync", "middleware-async")))


@pytest.fixture
def drive(driver, fake):
    """`drive(turns, **options)` builds a Driver."""
    return partial(DRIVERS[driver], fake)
