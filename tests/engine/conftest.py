"""The rules. They run on the bare engine, and as `slow` tests through the graph and the middleware too."""

from functools import partial

import pytest

from ..graph.harness import DRIVERS, drivers_for
from .bare import BareDriver
from .desk import SEARCH_DESK


def pytest_generate_tests(metafunc):
    if "driver" in metafunc.fixturenames:
        metafunc.parametrize("driver", ["bare", *drivers_for(metafunc.definition, by_default=())])


@pytest.fixture
def drive(driver, fake):
    return partial(BareDriver if driver == "bare" else DRIVERS[driver], fake)


@pytest.fixture
def play(drive, desk):
    """`play(*turns)` runs them at the help desk, with writes allowed and a model that then claims success."""

    def run(*turns, **options):
        return drive([SEARCH_DESK, *turns, "Done!"], **{"writes": "allow", **options}).ask()

    return run
