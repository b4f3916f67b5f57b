import os

import pytest
from langsmith import run_trees, utils

from .collector import Collector
from .loopback import listen


@pytest.fixture
def langsmith():
    """A collector that LangSmith's usual variables point at. The client reads them once, so it is made afresh."""
    collector = Collector()
    with listen(collector.respond) as url, pytest.MonkeyPatch.context() as patch:
        for name in [name for name in os.environ if name.startswith(("LANGSMITH_", "LANGCHAIN_"))]:
            patch.delenv(name)
        patch.setenv("LANGSMITH_TRACING", "true")
        patch.setenv("LANGSMITH_ENDPOINT", url)
        patch.setenv("LANGSMITH_API_KEY", "collector-key")
        patch.setattr(run_trees, "_CLIENT", None)
        utils.get_env_var.cache_clear()
        yield collector
        collector.clear()
        run_trees.get_cached_client().cleanup()
    utils.get_env_var.cache_clear()
