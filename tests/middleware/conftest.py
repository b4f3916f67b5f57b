"""Each test runs sync and async, and with other middleware before and after ours. Half of those cases are `slow`."""

from functools import partial

import pytest

from ..graph.harness import HostDriver


def pytest_generate_tests(metafunc):
    slow, given = pytest.mark.slow, metafunc.definition.iter_markers("parametrize")
    if "beside" in metafunc.fixturenames:
        cases = [("sync", "before"), ("async", "after")]
        cases += [pytest.param("sync", "after", marks=slow), pytest.param("async", "before", marks=slow)]
        metafunc.parametrize(("mode", "side"), cases)
    elif "mode" in metafunc.fixturenames and not any("mode" in mark.args[0] for mark in given):
        metafunc.parametrize("mode", ["sync", pytest.param("async", marks=slow)])


@pytest.fixture
def host(mode, fake):
    """`host(turns, **options)` builds an agent with our middleware."""
    return partial(HostDriver, fake, asynchronous=mode == "async")


@pytest.fixture
def beside(side):
    """`beside(*middleware)` gives the options that put others on one side of ours."""
    return lambda *middleware: {side: middleware}
