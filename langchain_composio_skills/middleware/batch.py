"""Gathers the calls of one turn, which the host starts as separate tasks, so that the engine can order them.

A call joins only once it has passed the host's own middleware, which may refuse or change it. The earliest call runs
all that have come, and the others wait for their replies. Calls that come late form a further batch.
"""

import threading
from collections.abc import Callable

from langchain_core.messages import AIMessage, ToolCall
from langgraph.errors import GraphBubbleUp, GraphInterrupt, is_invalid_resume

from langchain_composio_skills.model.replies import Reply

_WAIT_FOR_EARLIER_CALL = 2.0
"""Seconds. It may never come, if the host answered it. A later call can do without: its order is kept anyway."""
_WAIT_FOR_LATER_CALL = 0.05

RunCalls = Callable[[list[ToolCall]], dict[str, Reply]]


class Batches:
    """The calls of one model reply, within one run of the host."""

    def __init__(self, reply: AIMessage, expected: list[str]) -> None:
        self._reply, self._expected = reply, expected
        self._changed = threading.Condition()
        self._waiting: dict[str, ToolCall] = {}
        self._outcomes: dict[str, Reply | BaseException] = {}
        self._running = self._paused = False

    def _position(self, call_id: str | None) -> int:
        return [call["id"] for call in self._reply.tool_calls].index(call_id)

    def join(self, call: ToolCall, run: RunCalls) -> Reply:
        id_ = str(call["id"])
        with self._changed:
            if not isinstance(self._outcomes.get(id_), Reply):  # after an error, the host may try the call again
                self._outcomes.pop(id_, None)
                self._waiting[id_] = call
                self._changed.notify_all()
            calls = self._wait_to_lead(id_)
        if calls:
            self._lead(calls, run)
        if isinstance(outcome := self._outcomes[id_], BaseException):
            raise outcome
        return outcome

    def _wait_to_lead(self, id_: str) -> list[ToolCall]:
        """The calls to run, or none once another call has run this one."""
        while id_ not in self._outcomes:
            if self._paused:
                raise GraphInterrupt  # with no question of its own, so that the task is simply run again on resume
            order = sorted(self._waiting, key=self._position)
            if self._running or order[0] != id_:
                self._changed.wait()
                continue
            missing = [self._position(each) for each in self._expected if each not in {*self._waiting, *self._outcomes}]
            is_earlier = missing and min(missing) < self._position(order[-1])
            if not missing or not self._changed.wait(_WAIT_FOR_EARLIER_CALL if is_earlier else _WAIT_FOR_LATER_CALL):
                self._running, self._expected = (
                    True,
                    [each for each in self._expected if self._position(each) > self._position(order[-1])],
                )
                return [self._waiting.pop(each) for each in order]
        return []

    def _lead(self, calls: list[ToolCall], run: RunCalls) -> None:
        outcomes: dict[str, Reply | BaseException] = {}
        try:
            outcomes |= run(calls)
        except BaseException as error:
            self._paused = isinstance(error, GraphBubbleUp) or is_invalid_resume(error)
            outcomes = dict.fromkeys((str(call["id"]) for call in calls[: 1 if self._paused else None]), error)
        finally:
            with self._changed:
                self._outcomes |= outcomes
                # A batch that was resumed runs the calls that it began with, and any others are still to run.
                self._waiting |= {str(call["id"]): call for call in calls if call["id"] not in self._outcomes}
                self._running = False
                self._changed.notify_all()
