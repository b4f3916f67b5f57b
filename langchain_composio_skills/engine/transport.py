"""Carries one request: through the program's hooks, then the journal, to Composio or to the program's own tool."""

from dataclasses import dataclass

from langchain_composio_skills.engine.ledger import Request, Step
from langchain_composio_skills.engine.records import Task
from langchain_composio_skills.engine.services import Rules, Services
from langchain_composio_skills.errors import SetupError
from langchain_composio_skills.gateway import Reply, UserClient
from langchain_composio_skills.gateway.meta import WORKBENCH
from langchain_composio_skills.text import Json
from langchain_composio_skills.writes.journal import Journal, NotSent


@dataclass
class Transport:
    task: Task
    rules: Rules
    services: Services
    client: UserClient
    journal: Journal

    def send(self, step: Step, request: Request, arguments: Json, responses: Json | None = None) -> Reply:
        self.services.caller.check()

        def deliver(arguments: Json) -> Reply:
            if step["tool"] in self.rules.own_tools:
                return self.services.run_own_tool(step, arguments)
            options: Json = {"account": step.get("account")}
            if responses:
                options |= {"input_responses": responses, "request_state": self.journal.recall(step["id"])}
            if step["tool"] == WORKBENCH and self.task["workflow_id"]:
                arguments = {**arguments, "session_id": self.task["workflow_id"]}
            self.task["requests"] += 1
            try:
                return self.client.execute(step["tool"], arguments, write=step["write"], **options)
            except SetupError as refused_key:
                raise NotSent(refused_key) from None

        def read(arguments: Json) -> Reply:
            try:
                return deliver(arguments)
            except NotSent as stopped:
                raise stopped.cause from None

        def write(arguments: Json) -> Reply:
            key = str(request["key"])
            try:
                return self.journal.send_once(
                    key, step["tool"], step.get("account"), arguments, lambda: deliver(arguments)
                )
            finally:
                self.task["wrote"] |= key in self.journal.entries()

        return self.services.around(step, arguments, write if step["write"] else read)
