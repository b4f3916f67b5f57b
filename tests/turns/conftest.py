from functools import partial

import pytest

from ..graph.harness import Driver, HostDriver


def pytest_generate_tests(metafunc):
    """Both drivers, sync and async. Two of the four are `slow`."""
    if {"kind", "asynchronous"} <= set(metafunc.fixturenames):
        cases = [
            pytest.param(Driver, False, id="graph-sync"),
            pytest.param(HostDriver, True, id="middleware-async"),
            pytest.param(Driver, True, id="graph-async", marks=pytest.mark.slow),
            pytest.param(HostDriver, False, id="middleware-sync", marks=pytest.mark.slow),
        ]
        metafunc.parametrize(("kind", "asynchronous"), cases)


@pytest.fixture
def either(fake, kind, asynchronous):
    """`either(turns, **options)` builds the graph, or an agent with our middleware."""
    return partial(kind, fake, asynchronous=asynchronous)
