from functools import partial

import pytest

from langchain_composio_skills.testing import FakeComposio

from .harness import USER, Driver


@pytest.fixture
def fake():
    return FakeComposio()


@pytest.fixture
def apps(fake):
    return fake.apps(USER)


@pytest.fixture(params=[False, True], ids=["sync", "async"])
def drive(request, fake):
    """`drive(turns, **options)` builds a Driver."""
    return partial(Driver, fake, asynchronous=request.param)
