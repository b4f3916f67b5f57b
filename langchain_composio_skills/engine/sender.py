"""Sends requests and records what came of them. Single, paged and bulk calls all take this one path."""

from dataclasses import dataclass
from typing import Any

from langchain_composio_skills.engine import tables, transitions
from langchain_composio_skills.engine.catalog import Catalog
from langchain_composio_skills.engine.plans import Plans
from langchain_composio_skills.engine.records import Records, size
from langchain_composio_skills.engine.services import Clock
from langchain_composio_skills.engine.shortfalls import Stop
from langchain_composio_skills.engine.steps import Bulk, Call, Cause, Outcome, Request
from langchain_composio_skills.engine.transport import Transport
from langchain_composio_skills.gateway import Reply
from langchain_composio_skills.paging import Progress, advance, identities, smaller
from langchain_composio_skills.text import Json
from langchain_composio_skills.threads import concurrently

_PAGES_BETWEEN_SAVES = 25
_MOST_RECONNECTS = 2
_MOST_FAILURES_IN_A_ROW = 5
_GIVEN_UP = "The bulk call stopped at an earlier request."


@dataclass
class _Exchange:
    """One request's traffic: one reply, or several pages. It is gathered in a thread, and recorded afterwards."""

    step: Call
    request: Request
    progress: Progress | None
    reply: Reply | None = None
    items: list[Any] | None = None
    bytes: int = 0
    error: BaseException | None = None


@dataclass
class Sender:
    records: Records
    catalog: Catalog
    plans: Plans
    transport: Transport
    clock: Clock
    seen: dict[str, set[int]]

    def send_together(self, requests: list[Request]) -> None:
        """Send the requests at the same time. Whatever goes wrong with one, what came of the others is recorded."""
        exchanges = [_Exchange(self.records.ledger.step_of(r), r, r.progress) for r in requests]
        concurrently(self._exchange, exchanges)
        for exchange in exchanges:
            self._record(exchange)
        for exchange in exchanges:
            if exchange.error:
                raise exchange.error
            if exchange.reply and exchange.reply.stop:
                text = "Composio blocked this task"
                raise Stop("blocked", f"{text}.", f"{text}: {exchange.reply.error}")
        for exchange in exchanges:
            self._give_up_if_hopeless(exchange)

    def _exchange(self, exchange: _Exchange) -> None:
        step, request, progress = exchange.step, exchange.request, exchange.progress
        arguments = progress["arguments"] if progress else request.arguments
        further = request.outcome is not None

        def describe(reply: Reply) -> Json:
            if further and (now := exchange.progress):
                return {"pages": now["pages"], "items": now["count"], "complete": now["complete"]}
            return {"data": reply.data} if step.write else {"pages": 1, "data": reply.data}

        def fetch() -> Reply:
            if progress:
                return self._pages(exchange, progress, _PAGES_BETWEEN_SAVES if further else 1)
            exchange.reply = self.transport.carry(step, request, arguments, request.responses)
            exchange.bytes = size(exchange.reply.data)
            return exchange.reply

        try:
            if step.tool in self.transport.rules.own_tools:  # it traces itself
                fetch()
            else:
                self.transport.services.trace(step.tool, arguments, fetch, describe)
        except BaseException as error:
            exchange.error = error

    def _pages(self, exchange: _Exchange, progress: Progress, most: int) -> Reply:
        step, request, responses = exchange.step, exchange.request, exchange.request.responses
        if request.id not in self.seen:
            self.seen[request.id] = identities(progress, tables.items_of(request, self.records.results))
        last_page = progress["pages"] + most
        while True:
            reply = exchange.reply = self.transport.carry(step, request, progress["arguments"], responses)
            responses = None
            if reply.kind == "ok":
                items, progress = advance(progress, reply.data, self.seen[request.id])
                exchange.progress, exchange.bytes = progress, exchange.bytes + size(reply.data)
                if items is not None:
                    exchange.items = (exchange.items or []) + items
                    page = {"page": progress["pages"], "items": progress["count"]}
                    self.transport.services.emit("page", id=step.id, tool=step.tool, **page)
                if progress["done"] or progress["pages"] >= last_page or self._limit(progress, exchange.bytes):
                    return reply
                if self.clock.is_time_to_save():
                    return reply
            elif _may_be_too_big(reply) and (humbler := smaller(progress, too_large=reply.too_large)):
                progress = exchange.progress = humbler
            else:
                return reply

    def _limit(self, progress: Progress, more_bytes: int = 0) -> str | None:
        """The limit that forbids another page, if there is another."""
        limits = self.transport.rules.limits
        reached = {
            "page_limit": progress["pages"] >= limits.pages,
            "item_limit": progress["count"] >= limits.items,
            "byte_limit": self.records.task["bytes"] + more_bytes > limits.bytes,
            "time_limit": self.clock.left() <= 0,
        }
        return None if progress["done"] else next((reason for reason, hit in reached.items() if hit), None)

    def _record(self, exchange: _Exchange) -> None:
        ledger, step, request, reply = self.records.ledger, exchange.step, exchange.request, exchange.reply
        if reply is None:
            return
        self.records.task["bytes"] += exchange.bytes
        set_aside = self._set_aside(step, request, reply)
        if not request.outcome and not set_aside:
            outcome: Outcome = reply.kind if reply.kind in ("ok", "unknown", "blocked") else "failed"
            cause: Cause | None = "not_found" if reply.not_found else None
            transitions.settle(ledger, request, outcome, reply.error, cause=cause, log_id=reply.log_id)
            if outcome != "blocked":
                self.plans.mark(step.tool, ok=outcome == "ok")
            if isinstance(step, Bulk):
                transitions.count_failure(step, failed=outcome != "ok")
            tables.keep_reply(step, request, reply.data, self.records.results)
        if (progress := exchange.progress) and request.outcome == "ok":
            cut = self._limit(progress)
            if reply.kind != "ok" and not set_aside:
                cut = cut or "error"
                transitions.fail_page(request, f"Page {progress['pages'] + 1} failed: {reply.error}")
            page = tables.Pages(progress, reply.data, exchange.items, cut)
            tables.keep_pages(step, request, page, self.records, self.catalog, self.transport.rules.limits.items)
        elif progress:
            transitions.turn_page(request, progress if set_aside else None)
        if not request.progress:
            self.seen.pop(request.id, None)

    def _set_aside(self, step: Call, request: Request, reply: Reply) -> bool:
        """Keep a request for later, if the reply says that nothing ran and someone must sign in or answer first."""
        toolkit, reconnects = self.catalog.toolkit_of(step.tool), request.reconnects
        if reply.kind == "no_connection" and toolkit and reconnects < _MOST_RECONNECTS:
            transitions.record_try(request, reconnects=reconnects + 1)
            # Refused twice, the connection is stale even if Composio calls it active.
            self.catalog.toolkits.setdefault(toolkit, {}).update({"active": False, "stale": reconnects > 0})
            return True
        transitions.record_try(request, reconnects=0 if reply.kind == "ok" else reconnects)
        if reply.kind == "input_required" and not step.question:
            self.transport.worker.journal.remember(step.id, reply.request_state)
            transitions.ask(step, {"type": "input_required", "request": request.id, "requests": reply.data})
        return reply.kind == "input_required"

    def _give_up_if_hopeless(self, exchange: _Exchange) -> None:
        """A bulk call stops at a write in doubt, or when it keeps failing. Other writes must pass the gate again."""
        ledger, step = self.records.ledger, exchange.step
        in_doubt = exchange.request.outcome == "unknown"
        if in_doubt or (isinstance(step, Bulk) and step.failures_in_a_row >= _MOST_FAILURES_IN_A_ROW):
            for request in ledger.unsent(step):
                if step.write and self.transport.worker.journal.answers_for(str(request.key)):
                    continue  # it was sent before a crash, beside the doubtful one, and its record is still to be read
                transitions.settle(ledger, request, "blocked", _GIVEN_UP, cause="given_up")
                transitions.turn_page(request, None)
                tables.keep_reply(step, request, None, self.records.results)
        for other in ledger.call_steps() if in_doubt else ():
            if other.tool == step.tool and other is not step and not other.closed:
                transitions.return_to_gate(other)


def _may_be_too_big(reply: Reply) -> bool:
    """Whether the reply was too large, or the app may have refused the page size that we chose."""
    forbidden = any(word in (reply.error or "").lower() for word in ("forbidden", "unauthori", "permission", "403"))
    return reply.too_large or (reply.kind == "failed" and not (reply.transient or reply.not_found or forbidden))
