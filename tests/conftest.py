import os
from functools import partial

import pytest

from langchain_composio_skills.testing import FakeComposio

from .graph.harness import USER, Driver

os.environ["LANGSMITH_TRACING"] = "false"
os.environ["LANGCHAIN_TRACING_V2"] = "false"


@pytest.fixture
def fake(request):
    """Parametrise it indirectly with the size of the inbox."""
    return FakeComposio(emails=getattr(request, "param", 45))


@pytest.fixture
def apps(fake):
    return fake.apps(USER)


@pytest.fixture(params=[False, True], ids=["sync", "async"])
def drive(request, fake):
    """`drive(turns, **options)` builds a Driver."""
    return partial(Driver, fake, asynchronous=request.param)
