"""Runs a graph through its pauses, until it ends or a question is left open."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from langgraph.errors import is_invalid_resume
from langgraph.types import Command
from pydantic import ValidationError

from langchain_composio_skills.cli import questions
from langchain_composio_skills.cli.progress import Display
from langchain_composio_skills.cli.terminal import Terminal
from langchain_composio_skills.errors import SetupError
from langchain_composio_skills.graph import Agent
from langchain_composio_skills.text import Json


@dataclass(frozen=True)
class Halt:
    """Where a run stands: at its end, or at a question."""

    state: Json
    question: Json | None = None
    question_id: str = ""

    @property
    def status(self) -> str:
        if self.question:
            return "needs_connection" if questions.is_sign_in(self.question) else "needs_approval"
        return str(self.state["skill_status"])

    @property
    def answer(self) -> str | None:
        return None if self.question else str(self.state["messages"][-1].text)


@dataclass(frozen=True)
class Driver:
    graph: Agent
    display: Display
    thread_id: str = "main"
    ask: Callable[[Terminal, Json], Json | None] = questions.ask

    def run(self, given: Json | None) -> Halt:
        """Start on an input, or with None go on from the last checkpoint."""
        return self.settle(self._advance(given))

    def settle(self, halt: Halt) -> Halt:
        while halt.question and (answer := self.ask(self.display.terminal, halt.question)) is not None:
            halt = self.resume(halt, answer)
        return halt

    def resume(self, halt: Halt, answer: Json) -> Halt:
        """Answer by the interrupt's id, so that the answer can reach no other question."""
        try:
            return self._advance(Command(resume={halt.question_id: answer}))
        except ValidationError as error:
            if not is_invalid_resume(error):
                raise
            faults = "; ".join(f"{'.'.join(map(str, e['loc'])) or 'answer'}: {e['msg']}" for e in error.errors())
            raise SetupError(f"The answer was refused, and the question is still open. {faults}") from None

    def _advance(self, given: Any) -> Halt:
        state: Json = {}
        pause = None
        stream: Any = self.graph.stream(
            given,
            {"configurable": {"thread_id": self.thread_id}},
            stream_mode=["custom", "updates", "values"],
            durability="sync" if self.graph.checkpointer else None,
        )
        with self.display.working():
            for mode, chunk in stream:
                if mode == "custom":
                    self.display.event(chunk)
                elif mode == "values":
                    state |= chunk
                elif "__interrupt__" in chunk:
                    pause = chunk["__interrupt__"][0]
                else:
                    for update in filter(None, chunk.values()):
                        self.display.searches(update.get("skill_searches", []))
        return Halt(state, pause.value, pause.id) if pause else Halt(state)
