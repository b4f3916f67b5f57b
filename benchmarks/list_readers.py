"""One reader of a long inbox, in a process of its own: `python -m benchmarks.list_readers READER URL KEY FOLDER`.

Imports are inside the readers, so that the bare loop's memory holds none of the graph's dependencies. Each reader sets
itself up, and returns the work to time, which gives the items that it kept.
"""

import json
import sys
import time
from collections.abc import Callable
from contextlib import ExitStack
from functools import partial
from itertools import pairwise
from pathlib import Path
from typing import Any

from composio import Composio

BARE = "bare SDK loop"
SQLITE = "agent, SQLite checkpoints"
FACTS = "facts.json"
CHECKPOINTS = "checkpoints.sqlite"

_TOOL = "GMAIL_FETCH_EMAILS"

Work = Callable[[], list[Any]]


def bare_loop(client: Any, session: Any, **_: Any) -> Work:
    def work() -> list[Any]:
        items: list[Any] = []
        arguments: dict[str, Any] = {"max_results": 500}
        while arguments.get("page_token", True):
            page = session.execute(_TOOL, arguments=arguments).data
            items += page["messages"]
            arguments["page_token"] = page["nextPageToken"]
        return items

    return work


def collector(client: Any, session: Any, **_: Any) -> Work:
    from langchain_composio_skills.templates import create_collector

    graph = create_collector(composio=client, session=session)
    return lambda: graph.invoke({"tool": _TOOL})["skill_results"]["r1"]["items"]


def agent(
    client: Any, session: Any, *, prompts: list[Any], stack: ExitStack, folder: Path, sql: bool, lasting: bool
) -> Work:
    from langgraph.checkpoint.sqlite import SqliteSaver

    from benchmarks.meter import Meter
    from langchain_composio_skills import create_skill_agent
    from langchain_composio_skills.testing import ScriptedModel, call

    turns: list[Any] = [
        call("search_tools", queries=[{"use_case": "fetch emails in Gmail"}]),
        call(_TOOL, fetch="all"),
        *([call("query_results", sql="SELECT sender, count(*) FROM r1 GROUP BY 1")] if sql else []),
        "Done.",
    ]
    saver = stack.enter_context(SqliteSaver.from_conn_string(str(folder / CHECKPOINTS))) if lasting else None
    graph = create_skill_agent(
        ScriptedModel(turns), composio=client, session=session, writes="deny", checkpointer=saver
    )
    meter = Meter()
    stack.callback(lambda: prompts.extend(meter.blocks()))

    def work() -> list[Any]:
        config: Any = {"configurable": {"thread_id": "t"}, "callbacks": [meter]}
        results = graph.invoke({"messages": [("user", "Go through all my emails.")]}, config)["skill_results"]
        items: list[Any] = results["r1"]["items"]
        if sql and sum(list(row.values())[1] for row in results["r2"]["items"]) != len(items):
            raise RuntimeError(f"The query's counts do not add up: {results['r2']}")
        return items

    return work


READERS: dict[str, Callable[..., Work]] = {
    BARE: bare_loop,
    "collector": collector,
    "agent": partial(agent, sql=False, lasting=False),
    "agent, with a SQL query": partial(agent, sql=True, lasting=False),
    SQLITE: partial(agent, sql=False, lasting=True),
}


def main(reader: str, url: str, key: str, folder: str) -> None:
    client: Any = Composio(api_key=key, base_url=url, allow_tracking=False)
    prompts: list[list[str]] = []
    with ExitStack() as stack:
        session = client.sessions.create(user_id="u")
        work = READERS[reader](client, session, prompts=prompts, stack=stack, folder=Path(folder))
        started = time.perf_counter()
        items = work()
        seconds = time.perf_counter() - started
    in_order = all(one["messageId"] < other["messageId"] for one, other in pairwise(items))
    facts = {"items": len(items), "in_order": in_order, "seconds": seconds, "prompts": prompts}
    (Path(folder) / FACTS).write_text(json.dumps(facts))


if __name__ == "__main__":
    main(*sys.argv[1:])
