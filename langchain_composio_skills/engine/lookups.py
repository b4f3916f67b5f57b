"""Reads that tell a person what an id in a write stands for: for a `draft_id`, what `GET_DRAFT` says.

One is made only if a search returned that tool. It is checked and recorded like any call, as `r2-draft_id`, and has no
bearing on the status or the plan.
"""

import re
from dataclasses import dataclass
from functools import partial
from typing import Any

from langchain_composio_skills.engine.catalog import Catalog
from langchain_composio_skills.engine.ledger import Ledger, Step
from langchain_composio_skills.engine.services import Services
from langchain_composio_skills.engine.transport import Transport


@dataclass
class Lookups:
    ledger: Ledger
    catalog: Catalog
    transport: Transport
    services: Services

    def look_up(self, write: Step, name: str, value: str | int) -> Any:
        """What the app says of the thing that an argument names, or None."""
        ledger, catalog = self.ledger, self.catalog
        noun = re.sub(r"_?id$", "", name, flags=re.IGNORECASE)
        slug, id_ = f"{catalog.toolkit_of(write['tool'])}_GET_{noun}".upper(), f"{write['id']}-{name}"
        if noun == name or slug not in catalog.tools or id_ in ledger.steps or not catalog.reads(slug):
            return None
        if catalog.fetch_schemas([slug]):
            return None
        try:
            arguments = catalog.schema(slug).check({name: value})
        except ValueError:
            return None
        step = Step(id=id_, tool=slug, arguments=arguments, turn=write["turn"], write=False, closed=True)
        step = ledger.update_step(step, origin="lookup", account=write.get("account"))
        request = ledger.add_request(step, id_, arguments)
        send = partial(self.transport.send, step, request, arguments)
        reply = self.services.trace(slug, arguments, send, lambda reply: {"data": reply.data})
        ledger.settle(request, "ok" if reply.kind == "ok" else "failed", reply.error, log_id=reply.log_id)
        return reply.data if reply.kind == "ok" else None
