"""Sends requests and records what came of them. Single, paged and bulk calls all take this one path.

A request goes through the program's hooks, then the journal, to Composio or to the program's own tool. Files that it
names are staged on the way.
"""

import re
import threading
import time
from concurrent.futures import CancelledError
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import PurePosixPath
from typing import Any

from langchain_composio_skills.engine import tables, transitions
from langchain_composio_skills.engine.catalog import Catalog
from langchain_composio_skills.engine.plans import Plans
from langchain_composio_skills.engine.records import Records, Task, size
from langchain_composio_skills.engine.services import Clock, Rules, Services
from langchain_composio_skills.engine.shortfalls import Stop
from langchain_composio_skills.engine.steps import Bulk, Call, Cause, Outcome, Request
from langchain_composio_skills.errors import SetupError
from langchain_composio_skills.files import (
    FORMATS,
    Attachment,
    FileError,
    Folder,
    attachments_in,
    encode,
    map_attachments,
)
from langchain_composio_skills.gateway import Reply, UserClient
from langchain_composio_skills.gateway.meta import WORKBENCH
from langchain_composio_skills.gateway.transfers import download, downloads_in, upload
from langchain_composio_skills.paging import Progress, advance, identities, smaller
from langchain_composio_skills.results import Result
from langchain_composio_skills.results.result import is_empty
from langchain_composio_skills.results.sheets import as_table
from langchain_composio_skills.text import Json, brief, digest
from langchain_composio_skills.threads import concurrently
from langchain_composio_skills.writes.journal import Journal, LeaseLost, NotSent
from langchain_composio_skills.writes.marks import Marks
from langchain_composio_skills.writes.worker import Worker

_SECONDS_STAGED = 12 * 3_600
"""Composio deletes a staged file after 24 hours."""
_PAGES_BETWEEN_SAVES = 25
_MOST_RECONNECTS = 2
_MOST_FAILURES_IN_A_ROW = 5
_GIVEN_UP = "The bulk call stopped at an earlier request."


@dataclass
class Files:
    given_folder: Folder | None
    catalog: Catalog
    client: UserClient
    journal: Journal
    task: Task
    _uploading: threading.Lock = field(default_factory=threading.Lock)

    @property
    def folder(self) -> Folder:
        """A run may be resumed by a program that has none."""
        if not self.given_folder:
            raise FileError("No file can be used, as the program gave no folder (files=).")
        return self.given_folder

    def stage(self, tool: str, arguments: Json) -> Json:
        """The arguments as the service takes them, with each file uploaded. Raises `FileError`."""
        if not (attachments_in(arguments) and self.catalog.takes_files(tool)):
            return arguments
        staged: Json = map_attachments(arguments, partial(self._staged, tool))
        return staged

    def save(self, result: Result, name: str) -> int:
        """Save a result's downloadable file, or else its items, and give the size. Raises `FileError`."""
        return self.folder.save(name, partial(self._content, result, PurePosixPath(name).suffix.lower()))

    def _staged(self, tool: str, file: Attachment) -> Any:
        """A task uploads a file once, since a call that answers Composio's question must repeat the same arguments."""
        note = f"staged {digest(tool, file)}"
        with self._uploading:
            if (known := self.journal.kept(note)) and time.time() - known["at"] < _SECONDS_STAGED:
                return known["file"]
            content, name = self.folder.content(file), PurePosixPath(file["name"]).name
            self.task["requests"] += 1
            reply = upload(self.client, self.catalog.toolkit_of(tool), tool, name, file["mimetype"], content)
            if reply.kind != "ok":
                raise FileError(f"{brief(file['name'])} could not be uploaded, so nothing was sent. {reply.error}")
            self.journal.keep(note, {"file": reply.data, "at": time.time()})
            return reply.data

    def _content(self, result: Result, suffix: str) -> bytes:
        files = list({file["s3url"]: file for file in downloads_in([result["data"], result.get("items")])}.values())
        # A list that mentions one file is still a list, if it is asked for in a format that the file does not have.
        is_list = suffix in FORMATS and "items" in result
        if len(files) == 1 and (not is_list or str(files[0].get("name")).lower().endswith(suffix)):
            self.task["requests"] += 1
            reply = download(self.client, files[0]["s3url"], self.folder.most_bytes)
            if reply.kind != "ok":
                raise FileError(f"The file could not be downloaded. {reply.error}")
            return bytes(reply.data)
        if suffix in FORMATS and sum(str(file.get("name")).lower().endswith(suffix) for file in files) < 2:
            return encode(as_table(result).get("items", [] if is_empty(result) else [result["data"]]), suffix)
        if files:
            raise FileError(f"The result has {len(files)} files. Select one with query_results, and save that.")
        raise FileError("The result has no file to download. To save its items, end the name in .csv or .jsonl.")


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
    rules: Rules
    services: Services
    client: UserClient
    worker: Worker
    files: Files
    clock: Clock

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

    def look_up(self, write: Call, name: str, value: str | int) -> Any:
        """For a `draft_id`, what `GET_DRAFT` says, if a search returned that tool.

        It is checked and recorded like any call, as `r2-draft_id`, and has no bearing on the status or the plan.
        """
        ledger, catalog = self.records.ledger, self.catalog
        noun = re.sub(r"_?id$", "", name, flags=re.IGNORECASE)
        slug, id_ = f"{catalog.toolkit_of(write.tool)}_GET_{noun}".upper(), f"{write.id}-{name}"
        if noun == name or slug not in catalog.tools or id_ in ledger.steps or not catalog.reads(slug):
            return None
        if not catalog.permits(slug) or catalog.fetch_schemas([slug]):
            return None
        try:
            arguments = catalog.schema(slug).check({name: value})
        except ValueError:
            return None
        step = Call(
            id=id_, turn=write.turn, origin="lookup", tool=slug, arguments=arguments, account=write.account, write=False
        )
        request = transitions.add_made(ledger, step, id_)
        send = partial(self._carry, step, request, arguments)
        reply = self.services.trace(slug, arguments, send, lambda reply: {"data": reply.data})
        transitions.settle(ledger, request, "ok" if reply.kind == "ok" else "failed", reply.error, log_id=reply.log_id)
        return reply.data if reply.kind == "ok" else None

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
            exchange.reply = self._carry(step, request, arguments, request.responses)
            exchange.bytes = size(exchange.reply.data)
            return exchange.reply

        try:
            if step.tool in self.rules.own_tools:  # it traces itself
                fetch()
            else:
                self.services.trace(step.tool, arguments, fetch, describe)
        except BaseException as error:
            exchange.error = error

    def _pages(self, exchange: _Exchange, progress: Progress, most: int) -> Reply:
        step, request, responses = exchange.step, exchange.request, exchange.request.responses
        if request.id not in self.worker.seen:
            self.worker.seen[request.id] = identities(progress, tables.items_of(request, self.records.results))
        last_page = progress["pages"] + most
        while True:
            reply = exchange.reply = self._carry(step, request, progress["arguments"], responses)
            responses = None
            if reply.kind == "ok":
                items, progress = advance(progress, reply.data, self.worker.seen[request.id])
                exchange.progress, exchange.bytes = progress, exchange.bytes + size(reply.data)
                if items is not None:
                    exchange.items = (exchange.items or []) + items
                    page = {"page": progress["pages"], "items": progress["count"]}
                    self.services.emit("page", id=step.id, tool=step.tool, **page)
                if progress["done"] or progress["pages"] >= last_page or self._limit(progress, exchange.bytes):
                    return reply
                if self.clock.is_time_to_save():
                    return reply
            elif _may_be_too_big(reply) and (humbler := smaller(progress, too_large=reply.too_large)):
                progress = exchange.progress = humbler
            else:
                return reply

    def _carry(self, step: Call, request: Request, arguments: Json, responses: Json | None = None) -> Reply:
        """`responses` are a person's answers to Composio's own question."""
        self.services.caller.check()
        return self.services.around(step, arguments, partial(self._past_the_hooks, step, request, responses))

    def _past_the_hooks(self, step: Call, request: Request, responses: Json | None, arguments: Json) -> Reply:
        try:
            if step.write:
                return self._write_once(step, request, arguments, responses)
            return self._deliver(step, self.files.stage(step.tool, arguments), responses)
        except NotSent as stopped:
            raise stopped.cause from None
        except FileError as error:
            return Reply("failed", error=str(error))
        except LeaseLost:
            raise Stop("error", "The task was stopped, as another worker may have taken it over.") from None

    def _write_once(self, step: Call, request: Request, arguments: Json, responses: Json | None) -> Reply:
        journal, key = self.worker.journal, str(request.key)
        audit = {"thread_id": self.services.thread_id, "allowed_by": request.allowed_by}
        audit |= {"step": step.in_recipe} if step.in_recipe else {}
        # Files go up before the claim, so that a failed or killed upload leaves no doubt about the write.
        staged = arguments if journal.answers_for(key) else self.files.stage(step.tool, arguments)
        self.worker.begin_writing()
        if step.memory:
            Marks.of(self.services.store, self.client.user_id, step.memory).point(request.items, journal.task, key)
        try:
            deliver = partial(self._deliver, step, staged, responses)
            return journal.send_once(key, step.tool, step.account, arguments, deliver, **audit)
        finally:
            if key in journal.entries():
                self.records.task["wrote"] = True

    def _deliver(self, step: Call, arguments: Json, responses: Json | None) -> Reply:
        if step.tool in self.rules.own_tools:
            return self.services.run_own_tool(step, arguments)
        options: Json = {"account": step.account}
        if responses:
            options |= {"input_responses": responses, "request_state": self.worker.journal.recall(step.id)}
        if step.tool == WORKBENCH and self.records.task["workflow_id"]:
            arguments = {**arguments, "session_id": self.records.task["workflow_id"]}
        self.records.task["requests"] += 1
        client = replace(self.client, sleep=self._sleep_with_lease) if step.write else self.client
        try:
            return client.execute(step.tool, arguments, write=bool(step.write), **options)
        except (SetupError, LeaseLost, CancelledError) as stopped:  # a refused key, or what `sleep` raised
            raise NotSent(stopped) from None

    def _sleep_with_lease(self, seconds: float) -> None:
        """Runs before each try of a write, which may come a minute after the last."""
        self.services.caller.sleep(seconds)
        if not self.worker.has_lease:
            raise LeaseLost

    def _limit(self, progress: Progress, more_bytes: int = 0) -> str | None:
        """The limit that forbids another page, if there is another."""
        limits = self.rules.limits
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
        if reply.tries > 1 and reply.kind != "ok":
            transitions.count_tries(request, reply.tries)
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
                transitions.fail(request, f"Page {progress['pages'] + 1} failed: {reply.error}")
            page = tables.Pages(progress, reply.data, exchange.items, cut)
            tables.keep_pages(step, request, page, self.records, self.catalog, self.rules.limits.items)
        elif progress:
            transitions.turn_page(request, progress if set_aside else None)
        if not request.progress:
            self.worker.seen.pop(request.id, None)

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
            self.worker.journal.remember(step.id, reply.request_state)
            transitions.ask(step, {"type": "input_required", "request": request.id, "requests": reply.data})
        return reply.kind == "input_required"

    def _give_up_if_hopeless(self, exchange: _Exchange) -> None:
        """A bulk call stops at a write in doubt, or when it keeps failing. Other writes must pass the gate again."""
        ledger, step = self.records.ledger, exchange.step
        in_doubt = exchange.request.outcome == "unknown"
        if in_doubt or (isinstance(step, Bulk) and step.failures_in_a_row >= _MOST_FAILURES_IN_A_ROW):
            for request in ledger.unsent(step):
                if step.write and self.worker.journal.answers_for(str(request.key)):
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
