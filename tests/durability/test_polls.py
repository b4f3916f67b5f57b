"""A recipe with `once` polls a changing app, in processes that overlap and are killed, on real databases.

The app's items come late and are edited, and its writes fail or lose their replies. `COMPOSIO_SKILLS_POLLS` is the
number of seeds.
"""

import json
import os
import random
import re
import signal
from collections import Counter
from datetime import timedelta
from itertools import count

import httpx
import pytest

from langchain_composio_skills import Limits, Recipe, expire_journal
from langchain_composio_skills.templates import create_replay
from langchain_composio_skills.testing import FakeComposio

from .storage import opened
from .worker import _NO_CERTIFICATES, PROCESSES

LIST, TELL = "FEED_LIST_ITEMS", "FEED_SEND_NOTICE"
WAYS = [
    {"sql": "select id, json_array(id || ' ' || title) as lines from feed"},
    {"sql": "select id, json_array(id || ' ' || title) as lines from feed", "any_order": True},
    {"sql": "select id, id || ' ' || title from feed", "collect": "lines", "batch_size": 2},
]


def poll(url, database, way, fatal=None, writes="allow"):
    """With `fatal`, the process dies at that moment: each change to the store has two, and each write's reply one."""
    moments = count()

    def reach():
        if next(moments) == fatal:
            os.kill(os.getpid(), signal.SIGKILL)

    def on_response(response):
        if json.loads(response.request.content or "{}").get("tool_slug") == TELL:
            reach()

    def watched(operations):
        changes = any(hasattr(each, "value") for each in operations)
        changes and reach()
        results = batch(operations)
        changes and reach()
        return results

    http = httpx.Client(verify=_NO_CERTIFICATES, event_hooks={"response": [on_response]})
    composio = FakeComposio().client(base_url=url, http_client=http, max_retries=0)
    steps = [{"id": "feed", "tool": LIST}, {"id": "tell", "tool": TELL, "once": "id", **way}]
    with opened(database) as (_, store):
        batch, store.batch = store.batch, watched
        options = {"composio": composio, "user_id": "u1", "writes": writes, "limits": Limits(lease_seconds=1)}
        return create_replay(Recipe.model_validate({"name": "poll", "steps": steps}), store=store, **options).invoke({})


@pytest.mark.slow
@pytest.mark.timeout(300)
@pytest.mark.parametrize("seed", range(int(os.environ.get("COMPOSIO_SKILLS_POLLS", len(WAYS)))))
def test_each_item_is_written_once_or_named_as_in_doubt(database, seed):
    rng, fake, way = random.Random(seed), FakeComposio(emails=0, issues=0), WAYS[seed % len(WAYS)]
    feed, told, ids, kills = [], [], rng.sample(range(1_000), 100), 0
    takes = {"properties": {"lines": {"type": "array", "items": {"type": "string"}}}}
    fake.add_tool(LIST, lambda _: {"items": [dict(item) for item in feed]}, no_auth=True)
    fake.add_tool(TELL, lambda given: told.extend(given["lines"]) or {"id": "n1"}, input_schema=takes, no_auth=True)
    with fake.serve() as url, opened(database) as (_, store):
        for _ in range(10):
            for _ in range(rng.randint(1, 5)):
                feed.insert(rng.randint(0, len(feed)), {"id": ids.pop(), "title": "new"})
            rng.choice(feed)["title"] += ", edited"
            if rng.random() < 0.5:
                fake.fail(TELL, rng.choice(["refuse", "refuse", "drop", "crash"]), after=rng.randint(0, 2))
            fatal = [rng.choice([None, rng.randint(0, 36)]) for _ in range(rng.randint(1, 3))]
            policies = rng.choices(["allow", "preview"], [8, 1], k=len(fatal))
            runs = [(url, database, way, *each) for each in zip(fatal, policies, strict=True)]
            workers = [PROCESSES.Process(target=poll, args=run, daemon=True) for run in runs]
            [worker.start() for worker in workers]
            [worker.join() for worker in workers]
            assert {worker.exitcode for worker in workers} <= {0, -signal.SIGKILL}
            kills += sum(bool(worker.exitcode) for worker in workers)
            if rng.random() < 0.2:
                expire_journal(store, older_than=timedelta(0))
        while (last := poll(url, database, way))["skill_calls"][1:]:  # until the faults are used up
            pass
    times = Counter(int(line.split()[0]) for line in told)
    in_doubt = set(map(int, re.findall(r'id "(\d+)" of tell', last["skill_reason"] or "")))
    print(f"{len(feed)} items, {kills} kills, {len(in_doubt)} in doubt")
    assert (max(times.values()), times.keys() | in_doubt) == (1, {item["id"] for item in feed})
    assert kills
    assert len(in_doubt) < len(feed) * 0.7
