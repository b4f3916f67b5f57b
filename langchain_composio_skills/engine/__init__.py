"""The engine: steps go in, ledger entries come out.

A driver (the graph, the middleware or a recipe) hands it steps. Each step is prepared, gated, sent and recorded. The
engine knows no graph state, transcript or prompt, and never pauses a run itself.

One write takes this path: `Engine.sign_in`, `prepare.prepare`, `Gate.check`, `Questions.next` if a person is to be
asked and then the gate again, and `Sender.send_together`, which sends it through `Journal.send_once`.
"""

from langchain_composio_skills.engine.engine import Engine
from langchain_composio_skills.engine.records import Records, Task, Thread, new_task, new_thread
from langchain_composio_skills.engine.services import Rules, Services
from langchain_composio_skills.engine.shortfalls import Status, Stop

__all__ = ["Engine", "Records", "Rules", "Services", "Status", "Stop", "Task", "Thread", "new_task", "new_thread"]
