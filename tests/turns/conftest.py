from functools import partial

import pytest

from ..graph.harness import Driver, HostDriver


@pytest.fixture(params=[Driver, HostDriver], ids=["graph", "middleware"])
def kind(request):
    return request.param


@pytest.fixture(params=[False, True], ids=["sync", "async"])
def either(request, fake, kind):
    """`either(turns, **options)` builds the graph, or an agent with our middleware."""
    return partial(kind, fake, asynchronous=request.param)
