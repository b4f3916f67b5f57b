"""Whether a write is allowed: the program's policy, and then the user's standing approvals."""

from collections.abc import Iterator
from copy import deepcopy
from dataclasses import dataclass
from typing import Any

from langchain_composio_skills.engine.answers import Always
from langchain_composio_skills.engine.catalog import Catalog
from langchain_composio_skills.engine.descriptions import names_of
from langchain_composio_skills.engine.records import Results
from langchain_composio_skills.engine.services import VERDICTS, Rules, Services, Verdict, WriteCall
from langchain_composio_skills.engine.steps import Call
from langchain_composio_skills.errors import SetupError
from langchain_composio_skills.text import Json, digest
from langchain_composio_skills.writes.grants import Grants, fixed_part


@dataclass
class WritePolicy:
    """Its methods take a step's requests by their arguments."""

    rules: Rules
    services: Services
    user_id: str
    catalog: Catalog
    results: Results

    def verdicts(self, step: Call, requests: list[Json]) -> list[Verdict]:
        if not callable(policy := self.rules.writes):
            return [policy] * len(requests)
        verdicts = [self.services.caller.resolve(policy(call)) for call in self._calls(step, requests)]
        for verdict in verdicts:
            if verdict not in VERDICTS:
                raise SetupError(
                    f'The writes= function must return "allow", "ask", "preview" or "deny", not {verdict!r}.'
                )
        return verdicts

    def is_granted(self, step: Call, requests: list[Json]) -> bool:
        return self.services.store is not None and self._grants.cover(*self._place(step), requests)

    def check_grant(self, step: Call, requests: list[Json], always: Always) -> None:
        """Raises ValueError unless one standing approval can be made of these requests."""
        schema = self.catalog.schema(step.tool)
        if self.services.store is None:
            raise ValueError("always needs a store: pass store= to the agent, or approve this once")
        vary = self._vary(step, always)
        if unknown := [name for name in vary if not schema.has_argument(name)]:
            known = ", ".join(schema.json_schema.get("properties", ()))
            raise ValueError(f"vary: {step.tool} has no argument {', '.join(unknown)}. It has: {known}")
        if len({digest(fixed_part(each, vary)) for each in requests}) != 1:
            raise ValueError("always needs rows that differ only in the arguments that vary names")

    def grant(self, step: Call, requests: list[Json], always: Always) -> None:
        self._grants.give(*self._place(step), requests[0], self._vary(step, always), always.days)

    def accounts(self, step: Call) -> Any:
        """Whatever in the session decides which account of the app the step reaches."""
        toolkit = self.catalog.toolkit_of(step.tool)
        return self.catalog.scope.identity(toolkit) if toolkit else None

    @property
    def _grants(self) -> Grants:
        return Grants(self.services.store, self.user_id)

    def _place(self, step: Call) -> tuple[str, str | None, Any]:
        return step.tool, step.account, self.accounts(step)

    def _vary(self, step: Call, always: Always) -> list[str]:
        return list(map(self.catalog.schema(step.tool).real_name, always.vary))

    def _calls(self, step: Call, requests: list[Json]) -> Iterator[WriteCall]:
        names, context = names_of(step, requests, self.results, self.catalog), self.services.context
        for arguments, own in zip(requests, names, strict=True):
            yield WriteCall(
                tool=step.tool,
                arguments=deepcopy(arguments),  # the function must not change what is sent
                account=step.account,
                user_id=self.user_id,
                context=context,
                names=own,
            )
