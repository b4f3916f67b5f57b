import pytest

from .desk import SEARCH_DESK, Desk


@pytest.fixture
def desk(fake):
    return Desk(fake)


@pytest.fixture
def play(drive, desk):
    """`play(*turns)` runs them at the help desk, with writes allowed and a model that then claims success."""

    def run(*turns, **options):
        return drive([SEARCH_DESK, *turns, "Done!"], **{"writes": "allow", **options}).ask()

    return run
