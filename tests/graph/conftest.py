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
_BY_DEFAULT = ("sync", "middleware-async")


def pytest_generate_tests(metafunc):
    if "driver" in metafunc.fixturenames:
        graph_only = metafunc.definition.get_closest_marker("graph_only")
        names = [name for name in _DRIVERS if not (graph_only and "middleware" in name)]
        marks = {name: () if name in _BY_DEFAULT else pytest.mark.slow for name in names}
        metafunc.parametrize("driver", [pytest.param(name, marks=marks[name]) for name in names])


@pytest.fixture
def drive(driver, fake):
    """`drive(turns, **options)` builds a Driver."""
    kind, asynchronous = _DRIVERS[driver]
    return partial(kind, fake, asynchronous=asynchronous)
