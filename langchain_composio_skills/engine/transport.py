"""Carries one request: through the program's hooks, then the journal, to Composio or to the program's own tool."""

from concurrent.futures import CancelledError
from dataclasses import dataclass, replace
from functools import partial

from langchain_composio_skills.engine.files import Files
from langchain_composio_skills.engine.ledger import Request, Step
from langchain_composio_skills.engine.records import Task
from langchain_composio_skills.engine.services import Rules, Services
from langchain_composio_skills.engine.shortfalls import Stop
from langchain_composio_skills.errors import SetupError
from langchain_composio_skills.files.folder import FileError
from langchain_composio_skills.gateway import Reply, UserClient
from langchain_composio_skills.gateway.meta import WORKBENCH
from langchain_composio_skills.text import Json
from langchain_composio_skills.writes.journal import LeaseLost, NotSent
from langchain_composio_skills.writes.worker import Worker


@dataclass
class Transport:
    task: Task
    rules: Rules
    services: Services
    client: UserClient
    worker: Worker
    files: Files

    def send(self, step: Step, request: Request, arguments: Json, responses: Json | None = None) -> Reply:
        self.services.caller.check()

        staged = partial(self.files.stage, step["tool"])

        def deliver(arguments: Json) -> Reply:
            if step["tool"] in self.rules.own_tools:
                return self.services.run_own_tool(step, arguments)
            options: Json = {"account": step.get("account")}
            if responses:
                options |= {"input_responses": responses, "request_state": self.worker.journal.recall(step["id"])}
            if step["tool"] == WORKBENCH and self.task["workflow_id"]:
                arguments = {**arguments, "session_id": self.task["workflow_id"]}
            self.task["requests"] += 1
            client = replace(self.client, sleep=self._sleep_with_lease) if step["write"] else self.client
            try:
                return client.execute(step["tool"], arguments, write=step["write"], **options)
            except (SetupError, LeaseLost, CancelledError) as stopped:  # a refused key, or what `sleep` raised
                raise NotSent(stopped) from None

        def read(arguments: Json) -> Reply:
            try:
                return deliver(staged(arguments))
            except NotSent as stopped:
                raise stopped.cause from None

        def write(arguments: Json) -> Reply:
            key = str(request["key"])
            # Files go up before the claim, so that a failed or killed upload leaves no doubt about the write.
            ready = arguments if self.worker.journal.answers_for(key) else staged(arguments)
            try:
                return self.worker.journal.send_once(
                    key, step["tool"], step.get("account"), arguments, lambda: deliver(ready)
                )
            finally:
                if key in self.worker.journal.entries():
                    self.task["wrote"] = True

        def send(arguments: Json) -> Reply:
            try:
                return write(arguments) if step["write"] else read(arguments)
            except FileError as error:
                return Reply("failed", error=str(error))
            except LeaseLost:
                raise Stop("error", "The task was stopped, as another worker may have taken it over.") from None

        return self.services.around(step, arguments, send)

    def _sleep_with_lease(self, seconds: float) -> None:
        """Runs before each try of a write, which may come a minute after the last."""
        self.services.caller.sleep(seconds)
        if not self.worker.has_lease:
            raise LeaseLost
