import pytest

from ..durability.conftest import postgres  # noqa: F401
from .stores import open_store


@pytest.fixture(params=["sqlite", "postgres"])
def address(request, tmp_path):
    """The address of an empty store that processes can share."""
    found = request.getfixturevalue("postgres") if request.param == "postgres" else str(tmp_path / "store.db")
    with open_store(found) as store:
        store.setup()
    return found
