"""The engine: steps go in, ledger entries come out.

A driver (the graph, the middleware or a recipe) hands it steps. Each step is prepared,
gated, sent and recorded. The engine knows no graph state, transcript or prompt, and never pauses a run itself.
"""

from langchain_composio_skills.engine.engine import Engine
from langchain_composio_skills.engine.records import Records, Task, Thread, new_task, new_thread
from langchain_composio_skills.engine.services import Rules, Services
from langchain_composio_skills.engine.shortfalls import Status, Stop

__all__ = ["Engine", "Records", "Rules", "Services", "Status", "Stop", "Task", "Thread", "new_task", "new_thread"]
