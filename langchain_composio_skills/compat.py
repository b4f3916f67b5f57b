"""Every reliance on a library's internals, each with its reason.

`tests/test_compat.py` has a test for each, which fails when the library changes.
"""

import re
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import CancelledError
from contextlib import AsyncExitStack
from dataclasses import replace
from itertools import count
from typing import Any, Literal, NamedTuple, TypeVar
from uuid import UUID

from composio.core.models.base import allow_tracking, credential_headers, scope_headers
from langchain_core.runnables import RunnableConfig
from langchain_core.tracers import LangChainTracer, Run
from langgraph._internal._constants import CONFIG_KEY_CALL, CONFIG_KEY_RESUMING, CONFIG_KEY_SCRATCHPAD, CONFIG_KEY_SEND
from langgraph.checkpoint.base import BaseCheckpointSaver
from langgraph.checkpoint.serde.types import ERROR, INTERRUPT, RESUME
from langgraph.constants import CONFIG_KEY_CHECKPOINTER

from langchain_composio_skills.threads import in_pool


class HostTask(NamedTuple):
    """A task of the step that is running."""

    input: Any
    state: Literal["running", "answered", "stopped"]
    """It has not ended; it has written its message; or it paused or raised."""
    writes: dict[str, Any]
    """The last that it wrote to each key, in this run or in one that has been resumed."""


T = TypeVar("T")

_NO_TASK = str(UUID(int=0))


def checkpointer_of(config: RunnableConfig) -> BaseCheckpointSaver[Any] | None:
    """The saver of the run that a node is in. Nothing public tells whether a pause could be resumed."""
    saver: BaseCheckpointSaver[Any] | None = config.get("configurable", {}).get(CONFIG_KEY_CHECKPOINTER)
    return saver


def has_checkpoint(config: RunnableConfig, checkpoint_id: str | None) -> bool:
    """Whether the thread has it, on any of its branches."""
    at = {"thread_id": config["configurable"]["thread_id"], "checkpoint_ns": "", "checkpoint_id": checkpoint_id}
    return bool(checkpoint_id and (saver := checkpointer_of(config)) and saver.get_tuple({"configurable": at}))


def parent_step(config: RunnableConfig) -> str:
    """The step of a parent graph that a node runs in, or "". Only the checkpoint namespace says that there is one."""
    return str(config.get("metadata", {}).get("langgraph_checkpoint_ns", "")).rpartition("|")[0]


def mount_point(config: RunnableConfig) -> str:
    """The parents' node names, without the task ids and counters in a namespace, which change when a run is retried."""
    return re.sub(r":[^|]*|[|][0-9]+(?=[|]|$)", "", parent_step(config))


def shares_its_step(config: RunnableConfig) -> bool:
    """Whether a tool runs in one step with the other calls of its turn, as in a bare `ToolNode`, or has its own."""
    path = config.get("metadata", {}).get("langgraph_path", ())
    return bool(path) and "pull" in path[0]


def enclosing_steps(config: RunnableConfig) -> Iterator[tuple[Any, Any]]:
    """For each graph that a node's own graph runs inside, nearest first: its `messages`, and its running step's input.

    A subagent is given neither its caller's conversation nor the id of the call that it serves. The function with which
    a step starts further tasks knows that step and its graph's loop, and the loop has the config of the step above.
    """

    def step_and_loop(config: RunnableConfig) -> tuple[Any, Any]:
        start: Any = config.get("configurable", {}).get(CONFIG_KEY_CALL)
        loop = getattr(getattr(start, "keywords", {}).get("schedule_task"), "__self__", None)
        return start.args[0]() if loop else None, loop

    _, loop = step_and_loop(config)
    while loop:
        step, loop = step_and_loop(loop.config)
        if step and (messages := loop.channels.get("messages")) and messages.is_available():
            yield messages.get(), step.input


def shared_by_step(config: RunnableConfig, name: str, new: T) -> T:
    """One object for all the tasks of one step of one run: the `new` of whichever asks first.

    Nothing public is shared by those tasks and by nothing else. With a model cache, even their messages are other
    runs' too. The runner's set of the step's futures is, and it is dropped with the step.
    """
    shared: T = vars(_futures_of(config)).setdefault(name, new)
    return shared


def shared_by_run(config: RunnableConfig, name: str, new: T, close: Callable[[T], None]) -> T:
    """The same for all the nodes of one run of one graph. It goes to `close` when that run ends, however it does."""
    loop = _loop_of(config)
    shared: T = vars(loop).setdefault(name, new)
    if shared is new and isinstance(loop.stack, AsyncExitStack):
        loop.stack.push_async_callback(in_pool, close, new)
    elif shared is new:
        loop.stack.callback(close, new)
    return shared


def tasks_of_step(config: RunnableConfig) -> list[HostTask]:
    """In the order in which they were sent. Nothing public tells a tool call what became of those beside it."""
    futures = _futures_of(config)
    running = {task.id for future, task in list(futures.items()) if task and not future.done()}
    tasks = []
    for task in list(_loop_of(config).tasks.values()):
        writes = dict(list(task.writes))
        # Until one task is done, a task with no future is one that is about to be given one.
        has_ended = task.id not in running and bool(futures.done)
        tasks.append(
            HostTask(task.input, "answered" if "messages" in writes else "stopped" if has_ended else "running", writes)
        )
    return tasks


def is_resuming(config: RunnableConfig) -> bool:
    """Whether this step was begun by an earlier run, so that a subgraph of it may have a checkpoint to go on from."""
    return bool(config["configurable"].get(CONFIG_KEY_RESUMING))


def apart_from_subgraphs(config: RunnableConfig) -> RunnableConfig:
    """A config under which any graph may run and leave the next subgraph of this task its place.

    A task's subgraphs are told apart by counting them, so one that a resumed task no longer runs would shift the rest.
    """
    scratchpad = replace(config["configurable"][CONFIG_KEY_SCRATCHPAD], subgraph_counter=count(1_000).__next__)
    return {**config, "configurable": {**config["configurable"], CONFIG_KEY_SCRATCHPAD: scratchpad}}


def _futures_of(config: RunnableConfig) -> Any:
    if (futures := config["configurable"][CONFIG_KEY_CALL].keywords["futures"]()) is None:
        raise CancelledError  # the step is over, and only our thread is left of it
    return futures


def _loop_of(config: RunnableConfig) -> Any:
    return config["configurable"][CONFIG_KEY_CALL].keywords["schedule_task"].__self__


def erase_saved_answer(config: RunnableConfig) -> bool:
    """Erase a resume value from the root graph's checkpoint, and say whether there was one.

    A value that names no interrupt is saved under a null task id until the root's step ends, and would answer the
    next question of that step too.
    """
    saver = checkpointer_of(config)
    root = {"thread_id": config.get("configurable", {}).get("thread_id"), "checkpoint_ns": ""}
    saved = saver.get_tuple({"configurable": root}) if saver else None
    writes = (saved.pending_writes or ()) if saved else ()
    if not saver or not saved or not any(w[:2] == (_NO_TASK, RESUME) and w[2] is not None for w in writes):
        return False
    saver.put_writes(saved.config, [(RESUME, None)], _NO_TASK)
    return True


def give_back_answer(config: RunnableConfig) -> None:
    """Before a node fails, drop the answer that it took. LangGraph would give it that one again, and not the next."""
    config["configurable"][CONFIG_KEY_SEND]([(RESUME, [])])


def erase_saved_question(config: RunnableConfig) -> None:
    """From inside a subgraph, erase the interrupt from the root graph's checkpoint.

    It stays there until the root's step ends, so after a cancel or an error it would seem open, though answered.
    """
    configurable, task_id = config["configurable"], parent_step(config).partition("|")[0].partition(":")[2]
    if task_id and (saver := checkpointer_of(config)):
        at = {"thread_id": configurable["thread_id"], "checkpoint_ns": ""}
        saver.put_writes(
            {"configurable": {**at, "checkpoint_id": configurable["checkpoint_map"][""]}}, [(INTERRUPT, [])], task_id
        )


def write_state(config: RunnableConfig, update: dict[str, Any]) -> None:
    """Update the state from inside a tool, together with the tool's reply.

    The public way is to return a `Command`, but a host's `wrap_tool_call` hooks expect a `ToolMessage`. If such a
    hook then raises, the update is not saved: a task with any saved output counts as done, and would not run again.
    """
    loop = _loop_of(config)
    if save := vars(loop).setdefault("composio_skills_save", loop.checkpointer_put_writes):
        loop.checkpointer_put_writes = lambda at, writes, *more: save(at, _unless_failed(writes), *more)
    config["configurable"][CONFIG_KEY_SEND](list(update.items()))


def _unless_failed(writes: Sequence[tuple[str, Any]]) -> Sequence[tuple[str, Any]]:
    """A task that is cancelled just after writing its reply has an error too, but is done."""
    has_failed = ERROR in dict(writes) and "messages" not in dict(writes)
    return [each for each in writes if not each[0].startswith("skill_")] if has_failed else writes


class AnyProperty(dict[str, Any]):
    """The `properties` of a context's schema, for a context that may have others too.

    LangGraph's server drops each key that is not `in` them, whatever `additionalProperties` says.
    """

    def __contains__(self, name: object) -> bool:
        return True


def open_run(tracer: LangChainTracer, run_id: UUID | None) -> Run | None:
    """A run that has begun and not ended. Callbacks have no way to add metadata or tags to one."""
    return tracer.run_map.get(str(run_id))


def api_client_of(session: Any) -> Any:
    """The REST client that a session uses. Uploads need it, and a program may give us nothing but a session."""
    return session._client


def http_client_of(owner: Any) -> Any:
    """The httpx client inside a Composio client or session. Neither lets a timeout be set for one request."""
    return getattr(getattr(owner, "_client", None), "_client", None)


def forget_connections(http: Any) -> None:
    """Empty an httpx client's pools in a forked child. Closing it is final, and takes a lock that may be held."""
    for transport in (http._transport, *http._mounts.values()):
        if pool := getattr(transport, "_pool", None):
            pool._connections, pool._requests = [], []
            pool._optional_thread_lock = type(pool._optional_thread_lock)()


def project_of(composio: Any) -> tuple[dict[str, str], dict[str, str]]:
    """The headers with a client's key, and those that name its project. The client has no one attribute for either."""
    return dict(credential_headers(composio.client)), dict(scope_headers(composio.client))


def turn_off_telemetry() -> None:
    """For this context. The SDK's switch is a context variable, which a server's threads lose."""
    allow_tracking.set(False)


def recast(graph: Any, subclass: type[T]) -> T:
    """A compiled graph as a subclass that adds only methods. `compile` takes no class, and its copies keep this one."""
    graph.__class__ = subclass
    recast_graph: T = graph
    return recast_graph
