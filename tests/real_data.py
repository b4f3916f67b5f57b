"""Captures of the real service. Their licences keep them out of this project, so tests skip without them."""

import json
import os
from functools import cache
from pathlib import Path

import pytest

DATA = Path(os.environ.get("COMPOSIO_SKILLS_DATA", Path(__file__).parents[2] / "shared" / "data"))

needs_data = pytest.mark.skipif(not DATA.is_dir(), reason="no captures of Composio: set COMPOSIO_SKILLS_DATA")


@cache
def records(pattern):
    """Every line of the JSON Lines files that match `pattern`."""
    return [json.loads(line) for path in sorted(DATA.glob(pattern)) for line in path.read_bytes().splitlines()]
