"""Asks a person, and makes sure that an answer counts only for the question that it was given to.

LangGraph hands an interrupt whatever resume value it holds, and three things make that the wrong one:

- A child graph that keeps no checkpoints is run again on resume, and its model may make another call this time.
- A resume value stays in the root graph's checkpoint until that step ends. If a child pauses twice within the step,
  `invoke(None)` would answer the second question with the first answer.
- A resume value stays there, too, when we refuse it as another user's.
"""

import time
from typing import Any
from uuid import UUID

from langgraph.checkpoint.serde.types import RESUME
from langgraph.errors import GraphInterrupt
from langgraph.types import interrupt

from langchain_composio_skills.runtime.run import Run
from langchain_composio_skills.state import Json
from langchain_composio_skills.writes.identity import digest

_NO_TASK = str(UUID(int=0))
"""The task id under which LangGraph saves a resume value that names no interrupt."""


def ask(run: Run, question: Json, schema: Any, about: Any = None) -> Any:
    """The answer, or None if it was given to something else, so that the node must ask again."""
    asked = digest(question, about)
    try:
        answer = interrupt(question, response_schema=schema)
    except GraphInterrupt:
        run.journal.set_note(_note(run), asked)
        if run.parent_step:
            _erase_saved_answer(run)
        raise
    shown = run.journal.note(_note(run))
    # With no note, a task that another worker ran last can only have come from the checkpoint that asked.
    return answer if shown == asked or (shown is None and run.task["worker"] != run.settings.worker) else None


def discard_answer(run: Run) -> None:
    """Keep the resume value of this run from ever being used."""
    for _ in range(10):  # LangGraph saves it in the background
        if _erase_saved_answer(run):
            return
        time.sleep(0.05)
    run.journal.set_note(_note(run), "nothing")


def _note(run: Run) -> str:
    return f"asked in {run.parent_step}"


def _erase_saved_answer(run: Run) -> bool:
    settings = run.config.get("configurable", {})
    root = {"thread_id": settings.get("thread_id"), "checkpoint_ns": ""}
    saved = run.checkpointer and run.checkpointer.get_tuple({"configurable": root})
    writes = (saved.pending_writes or ()) if saved else ()
    if not run.checkpointer or not saved or not any(w[:2] == (_NO_TASK, RESUME) and w[2] is not None for w in writes):
        return False
    run.checkpointer.put_writes(saved.config, [(RESUME, None)], _NO_TASK)
    return True
