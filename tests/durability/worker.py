"""Runs a job in a process of its own, which can be made to die by SIGKILL at a chosen point.

The kills are placed from outside the package, round the store's `put` and in an httpx hook. Processes are forked from
a server that has done the imports, which take seconds.
"""

import asyncio
import gc
import json
import multiprocessing
import os
import signal
import ssl
import time
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import httpx
from langchain.agents import create_agent
from langgraph.types import Command

from langchain_composio_skills import Limits, create_skill_agent, create_skill_tool
from langchain_composio_skills.middleware import SkillMiddleware
from langchain_composio_skills.testing import FakeComposio, ScriptedModel

from ..graph.harness import HostedModel
from . import jobs
from .storage import opened, opened_async

PROCESSES = multiprocessing.get_context("forkserver")
PROCESSES.set_forkserver_preload(["pytest", "httpcore", "anyio", __name__])
_NO_CERTIFICATES = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
"""The fake speaks plain HTTP, and loading them is slow."""


@dataclass(frozen=True)
class Worker:
    url: str
    database: str
    job: Callable = jobs.one_email
    durability: str = "async"
    writes: str = "allow"
    asynchronous: bool = False
    as_tool: bool = False
    as_middleware: bool = False
    keeps_journal: bool = True
    lease_seconds: float = 1
    seconds_later: float = 0
    """How far its clock is ahead, so that it need not wait for a dead worker's lease to run out."""
    behind: bool = False
    """Whether saving stalls once the search is back. With "async" that can happen; this makes it certain."""

    def die(self, given, point, nth=1):
        """Run until `point` is reached for the nth time."""
        process, _ = self._start(given, "Paid in full", (point, nth))
        process.join()
        assert process.exitcode == -signal.SIGKILL, f"The run never came to {point!r}."

    def run(self, given, wording="Settled, with thanks"):
        """Run to the end or to a pause, and give the output."""
        process, pipe = self._start(given, wording, None)
        output = pipe.recv()
        process.join()
        return output

    def _start(self, given, wording, fatal):
        ours, theirs = PROCESSES.Pipe(duplex=False)
        process = PROCESSES.Process(target=_work, args=(self, given, wording, fatal, theirs), daemon=True)
        process.start()
        theirs.close()
        return process, ours


@dataclass(frozen=True)
class Resume:
    """Go on from the checkpoint. If none was saved, send the request again."""

    request: dict


def _work(worker, given, wording, fatal, pipe):
    gc.disable()  # a collection would copy every page inherited from the fork server
    seen, now = Counter(), time.time
    time.time = lambda: now() + worker.seconds_later

    def reach(point):
        seen[point] += 1
        if (point, seen[point]) == fatal:
            os.kill(os.getpid(), signal.SIGKILL)

    def build(saver, store):
        if worker.behind and fatal:
            _stall(saver, lambda: seen["search"])
        return build_graph(worker, wording, saver, watched(store, reach) if worker.keeps_journal else None, reach)

    options = {"config": jobs.CONFIG, "context": jobs.CONTEXT, "durability": worker.durability}

    def run():
        with opened(worker.database) as (saver, store):
            graph = build(saver, store)
            output = graph.invoke(_input(given, saver.get_tuple(jobs.CONFIG)), **options)
            while answer := _cautious_answer(output):
                output = graph.invoke(answer, **options)
            return output

    async def arun():
        async with opened_async(worker.database) as (saver, store):
            graph = build(saver, store)
            output = await graph.ainvoke(_input(given, await saver.aget_tuple(jobs.CONFIG)), **options)
            while answer := _cautious_answer(output):
                output = await graph.ainvoke(answer, **options)
            return output

    pipe.send(asyncio.run(arun()) if worker.asynchronous else run())


def _input(given, checkpoint):
    if isinstance(given, Resume):
        return None if checkpoint else given.request
    return given


def _cautious_answer(output):
    """The person never risks a second send. Other questions go back to the test."""
    in_doubt = any(pause.value.get("type") == "outcome_unknown" for pause in output.get("__interrupt__", ()))
    return Command(resume={"action": "skip"}) if in_doubt else None


def build_graph(worker, wording, saver, store, reach):
    points = {jobs.SEND: "after send", jobs.FETCH: "after page", "COMPOSIO_SEARCH_TOOLS": "search"}

    def on_response(response):
        body = json.loads(response.request.content or "{}")
        reach(points.get(body.get("tool_slug") or body.get("slug")))

    http = httpx.Client(verify=_NO_CERTIFICATES, event_hooks={"response": [on_response]})
    options = {"composio": FakeComposio().client(base_url=worker.url, http_client=http), "writes": worker.writes}
    options["limits"] = Limits(lease_seconds=worker.lease_seconds)
    model = ScriptedModel(partial(worker.job, wording=wording))
    if worker.as_middleware:
        model = HostedModel(partial(worker.job, wording=wording))
        return create_agent(model, middleware=[SkillMiddleware(**options)], checkpointer=saver, store=store)
    if not worker.as_tool:
        return create_skill_agent(model, checkpointer=saver, store=store, **options)
    outer = ScriptedModel(partial(jobs.delegate, wording=wording))
    return create_agent(outer, [create_skill_tool(model, **options)], checkpointer=saver, store=store)


def watched(store, reach):
    put = store.put

    def watched_put(namespace, key, value, **options):
        entry = {"unknown": "claim", "done": "record"}.get(value.get("state"))
        reach(f"before {entry}")
        put(namespace, key, value, **options)
        reach(f"after {entry}")

    store.put = watched_put
    return store


def _stall(saver, stalled):
    def unless_stalled(save):
        return lambda config, *more, **options: config if stalled() else save(config, *more, **options)

    saver.put, saver.put_writes = unless_stalled(saver.put), unless_stalled(saver.put_writes)
