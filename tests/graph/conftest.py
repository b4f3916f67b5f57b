"""The tests in this folder run through the graph and through the middleware, unless they are marked `graph_only`."""

from functools import partial

import pytest

from .harness import Driver, HostDriver

_DRIVERS = {
    "sync": (Driver, False),
    "async": (Driver, True),
    "middleware-sync": (HostDriver, False),
    "middleware-async": (HostDriver, True),
}


def pytest_generate_tests(metafunc):
    if "driver" in metafunc.fixturenames:
        graph_only = metafunc.definition.get_closest_marker("graph_only")
        metafunc.parametrize("driver", [name for name in _DRIVERS if not (graph_only and "middleware" in name)])


@pytest.fixture
def drive(driver, fake):
    """`drive(turns, **options)` builds a Driver."""
    kind, asynchronous = _DRIVERS[driver]
    return partial(kind, fake, asynchronous=asynchronous)
