"""Runs a task on an agent as a user would, and grades it.

Set-up is off the clock: sessions are made, the stock agent's tools are fetched and the graphs are
compiled before it starts. Every agent has an in-memory checkpointer and store, and none asks before a write.
"""

import asyncio
import time
from collections.abc import Callable, Generator
from concurrent.futures import ThreadPoolExecutor
from contextvars import ContextVar
from dataclasses import dataclass
from typing import Any

from composio_langgraph import LanggraphProvider
from langchain.agents import create_agent
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.store.memory import InMemoryStore
from langgraph.types import Command

from benchmarks.captures import Json, new_fake
from benchmarks.meter import Meter
from benchmarks.scripts import workbench
from benchmarks.scripts.player import Play, Player
from benchmarks.scripts.plays import PLAYS
from benchmarks.scripts.skills import MiddlewarePlayer, SkillPlayer
from benchmarks.scripts.stock import InlinePlayer, WorkbenchPlayer
from benchmarks.tasks import Task
from langchain_composio_skills import Limits, create_skill_agent
from langchain_composio_skills.middleware import SkillMiddleware
from langchain_composio_skills.testing import ScriptedModel
from langchain_composio_skills.testing.model import Prompt, Turn

OURS, MIDDLEWARE, STOCK, INLINE = "graph", "middleware", "stock, workbench", "stock, inline"
OUR_AGENTS = (OURS, MIDDLEWARE)
PLAYERS: dict[str, Callable[[], Player]] = {
    OURS: SkillPlayer,
    MIDDLEWARE: MiddlewarePlayer,
    STOCK: WorkbenchPlayer,
    INLINE: InlinePlayer,
}

_MOST_SIGN_INS = 5

_script: ContextVar[Callable[[Prompt], Turn]] = ContextVar("script")


@dataclass(frozen=True)
class Latency:
    model: float = 0.0
    composio: float = 0.0


INSTANT, REALISTIC = Latency(), Latency(model=0.8, composio=0.15)


@dataclass(frozen=True)
class Outcome:
    fault: str | None
    seconds: float
    cpu_seconds: float
    """Of all threads: the agent, LangGraph, the SDK and the fake."""
    meter: Meter


def player_of(play: Play[None]) -> Callable[[Prompt], Turn]:
    """A script as the function that `ScriptedModel` takes."""

    def primed() -> Generator[Any, Prompt, None]:
        yield None
        yield from play

    turns = primed()
    next(turns)
    return turns.send


class Trial:
    """One agent, set up for one task, on a fake of its own. Without a `model`, the task's script plays."""

    def __init__(
        self,
        task: Task,
        agent: str,
        captures: dict[str, Json],
        latency: Latency = INSTANT,
        *,
        model: Any = None,
        users: int = 1,
    ) -> None:
        self.task, self.agent = task, agent
        self.opened: set[str] = set()
        self.fake = fake = new_fake(captures, **task.world)
        self.expected = {f"u{n}": task.seed(fake.apps(f"u{n}")) for n in range(users)}
        # The stock agent gets as many model turns as ours: a turn is two steps of its graph.
        self.config = {"recursion_limit": 2 * Limits().model_turns} if model and agent != OURS else {}
        model = model or ScriptedModel(lambda prompt: _script.get()(prompt), latency=latency.model)
        client = fake.client() if agent in OUR_AGENTS else fake.client(provider=LanggraphProvider())
        options: Json = {"workbench": {"enable": False}} if agent == INLINE else {}
        sessions = {user: client.sessions.create(user_id=user, **options) for user in self.expected}
        ours: Json = {"composio": client, "session": sessions.__getitem__, "writes": "allow"}
        self.saver = InMemorySaver()
        kept: Json = {"checkpointer": self.saver, "store": InMemoryStore()}
        self.graphs: Json
        if agent == OURS:
            self.graphs = dict.fromkeys(sessions, create_skill_agent(model, **ours, **kept))
        elif agent == MIDDLEWARE:
            host = create_agent(model, middleware=[SkillMiddleware(**ours)], **kept)
            self.graphs = dict.fromkeys(sessions, host)
        else:
            self.graphs = {u: create_agent(model, s.tools(), **kept) for u, s in sessions.items()}
        fake.workbench = lambda user, code: workbench.answer(sessions[user], code)
        fake.latency = latency.composio

    def run(self, user: str = "u0") -> Outcome:
        """Through `invoke`. An agent that raises has failed the task."""
        meter, talk = Meter(), self._conversation()
        options, output, error = self._begin(user, meter), None, None
        started, cpu = time.perf_counter(), time.process_time()
        try:
            while given := talk.send(output):
                output = self.graphs[user].invoke(given, **options)
        except Exception as raised:
            error = f"{type(raised).__name__}: {raised}"[:600]
        seconds, cpu = time.perf_counter() - started, time.process_time() - cpu
        return Outcome(error or self._fault(user, output), seconds, cpu, meter)

    def checkpoints(self, user: str = "u0") -> int:
        """How many the user's thread has, those of subgraphs included."""
        return sum(1 for _ in self.saver.list({"configurable": {"thread_id": user}}))

    def warm_up(self, user: str) -> None:
        """The stock agent has a graph for each user, whose first run is slow. A service would have had that one."""
        _script.set(lambda prompt: "Hello.")
        self.graphs[user].invoke({"messages": [("user", "Hi")]}, **self._options(user, f"warming {user}", Meter()))

    def run_together(self) -> tuple[float, list[str]]:
        """Every user at once, through `ainvoke` on one event loop. Gives the seconds and any faults."""

        async def one(user: str) -> Any:
            talk, options, output = self._conversation(), self._begin(user, Meter()), None
            while given := talk.send(output):
                output = await self.graphs[user].ainvoke(given, **options)
            return output

        async def everyone() -> tuple[float, list[Any]]:
            if self.agent not in OUR_AGENTS:  # Its tools block, and would otherwise queue for a handful of threads.
                asyncio.get_running_loop().set_default_executor(ThreadPoolExecutor(2 * len(self.graphs)))
            started = time.perf_counter()
            outputs = await asyncio.gather(*map(one, self.graphs))
            return time.perf_counter() - started, outputs

        seconds, outputs = asyncio.run(everyone())
        return seconds, list(filter(None, map(self._fault, self.graphs, outputs)))

    def _begin(self, user: str, meter: Meter) -> Json:
        _script.set(player_of(PLAYS[self.task.name](PLAYERS[self.agent]())))
        return self._options(user, user, meter)

    def _options(self, user: str, thread: str, meter: Meter) -> Json:
        config = {"configurable": {"thread_id": thread}, "callbacks": [meter], **self.config}
        return {"config": config, **({"context": {"user_id": user}} if self.agent in OUR_AGENTS else {})}

    def _conversation(self) -> Generator[Any, Any, None]:
        """The user, who opens any sign-in link that they are shown. Yields inputs, then None, and is sent outputs."""
        for request in self.task.requests:
            output = yield {"messages": [("user", request)]}
            while self._open_links(str(output.get("__interrupt__") or output["messages"][-1].text)):
                paused = "__interrupt__" in output
                output = (
                    yield Command(resume={"action": "accept"}) if paused else {"messages": [("user", "Signed in.")]}
                )
        yield None

    def _open_links(self, text: str) -> bool:
        links = [link for link in self.fake.links if link in text and link not in self.opened]
        if len(self.opened) >= _MOST_SIGN_INS * len(self.graphs):
            return False
        self.opened.update(links)
        for link in links:
            self.fake.sign_in(link)
        return bool(links)

    def _fault(self, user: str, output: Any) -> str | None:
        return self.task.fault(self.fake.apps(user), self.expected[user], output["messages"][-1].text)
