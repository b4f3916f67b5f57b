"""A task's traffic. A request goes through the program's hooks, then the journal, to Composio or to the program's own
tool. Files that it names are staged on the way, and a result's file is fetched to be saved.
"""

import threading
import time
from concurrent.futures import CancelledError
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import PurePosixPath
from typing import Any

from langchain_composio_skills.engine.catalog import Catalog
from langchain_composio_skills.engine.records import Task
from langchain_composio_skills.engine.services import Rules, Services
from langchain_composio_skills.engine.shortfalls import Stop
from langchain_composio_skills.engine.steps import Call, Request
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
from langchain_composio_skills.results import Result
from langchain_composio_skills.results.sheets import as_table
from langchain_composio_skills.text import Json, brief, digest
from langchain_composio_skills.writes.journal import Journal, LeaseLost, NotSent
from langchain_composio_skills.writes.worker import Worker

_SECONDS_STAGED = 12 * 3_600
"""Composio deletes a staged file after 24 hours."""


@dataclass
class Transport:
    task: Task
    rules: Rules
    services: Services
    client: UserClient
    worker: Worker
    files: "Files"

    def carry(self, step: Call, request: Request, arguments: Json, responses: Json | None = None) -> Reply:
        """`responses` are a person's answers to Composio's own question."""
        self.services.caller.check()
        return self.services.around(step, arguments, partial(self._past_the_hooks, step, request, responses))

    def _past_the_hooks(self, step: Call, request: Request, responses: Json | None, arguments: Json) -> Reply:
        try:
            if step.write:
                return self._write_once(step, str(request.key), arguments, responses)
            return self._deliver(step, self.files.stage(step.tool, arguments), responses)
        except NotSent as stopped:
            raise stopped.cause from None
        except FileError as error:
            return Reply("failed", error=str(error))
        except LeaseLost:
            raise Stop("error", "The task was stopped, as another worker may have taken it over.") from None

    def _write_once(self, step: Call, key: str, arguments: Json, responses: Json | None) -> Reply:
        journal = self.worker.journal
        # Files go up before the claim, so that a failed or killed upload leaves no doubt about the write.
        staged = arguments if journal.answers_for(key) else self.files.stage(step.tool, arguments)
        try:
            deliver = partial(self._deliver, step, staged, responses)
            return journal.send_once(key, step.tool, step.account, arguments, deliver)
        finally:
            if key in journal.entries():
                self.task["wrote"] = True

    def _deliver(self, step: Call, arguments: Json, responses: Json | None) -> Reply:
        if step.tool in self.rules.own_tools:
            return self.services.run_own_tool(step, arguments)
        options: Json = {"account": step.account}
        if responses:
            options |= {"input_responses": responses, "request_state": self.worker.journal.recall(step.id)}
        if step.tool == WORKBENCH and self.task["workflow_id"]:
            arguments = {**arguments, "session_id": self.task["workflow_id"]}
        self.task["requests"] += 1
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
        if suffix in FORMATS:
            return encode(as_table(result).get("items", [result["data"]]), suffix)
        if files:
            raise FileError(f"The result has {len(files)} files. Select one with query_results, and save that.")
        raise FileError("The result has no file to download. To save its items, end the name in .csv or .jsonl.")
