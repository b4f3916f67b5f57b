"""Asks a person, and makes sure that an answer counts only for the question that it was given to.

LangGraph hands an interrupt whatever resume value it holds, and three things make that the wrong one:

- A child graph that keeps no checkpoints is run again on resume, and its model may make another call this time.
- A resume value stays in the root graph's checkpoint until that step ends. If a child pauses twice within the step,
  `invoke(None)` would answer the second question with the first answer.
- A resume value stays there, too, when we refuse it as another user's.
"""

import time

from langchain_core.runnables import RunnableConfig
from langgraph.errors import GraphInterrupt
from langgraph.types import interrupt

from langchain_composio_skills import compat
from langchain_composio_skills.engine.answers import Question
from langchain_composio_skills.text import digest
from langchain_composio_skills.writes.journal import Journal

_NOTHING = "nothing"


def ask(question: Question, journal: Journal, config: RunnableConfig, *, from_checkpoint: bool) -> None:
    """Pause, or apply the answer. One that was given to something else is dropped, so that the question comes again.

    `from_checkpoint` says that another graph object saved this task, which must then be the one that asked. It counts
    when the journal has no word of the question, as when it was kept in the memory of another process.
    """
    asked = {"about": digest(question.value.get("type"), question.about)}
    try:
        answer = interrupt(question.value, response_schema=question.schema)
    except GraphInterrupt:
        journal.remember(_name(config), asked)
        if compat.parent_step(config):
            compat.erase_saved_answer(config)
        raise
    shown = journal.recall(_name(config))
    if shown == asked or (from_checkpoint and not isinstance(shown, dict) and shown != _NOTHING):
        question.apply(answer)


def discard_answer(journal: Journal, config: RunnableConfig) -> None:
    """Keep the resume value of this run from ever being used."""
    for _ in range(10):  # LangGraph saves it in the background
        if compat.erase_saved_answer(config):
            return
        time.sleep(0.05)
    journal.remember(_name(config), _NOTHING)


def _name(config: RunnableConfig) -> str:
    return f"asked in {compat.parent_step(config)}"
