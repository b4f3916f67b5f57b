from functools import partial

import pytest

from ..graph.harness import HostDriver


@pytest.fixture(params=[False, True], ids=["sync", "async"])
def host(request, fake):
    """`host(turns, **options)` builds an agent with our middleware."""
    return partial(HostDriver, fake, asynchronous=request.param)


@pytest.fixture(params=["before", "after"])
def beside(request):
    """`beside(*middleware)` gives the options that put others on one side of ours."""
    return lambda *middleware: {request.param: middleware}
