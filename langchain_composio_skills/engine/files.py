"""A task's traffic in files: staging those that a request names, and saving a result in the folder."""

import threading
import time
from dataclasses import dataclass, field
from functools import partial
from pathlib import PurePosixPath
from typing import Any

from langchain_composio_skills.engine.catalog import Catalog
from langchain_composio_skills.engine.records import Task
from langchain_composio_skills.files.attachments import Attachment, attachments_in, map_attachments
from langchain_composio_skills.files.folder import FileError, Folder
from langchain_composio_skills.files.formats import FORMATS, encode
from langchain_composio_skills.gateway import UserClient
from langchain_composio_skills.gateway.transfers import download, downloads_in, upload
from langchain_composio_skills.results import Result
from langchain_composio_skills.results.sheets import as_table
from langchain_composio_skills.text import Json, brief, digest
from langchain_composio_skills.writes.journal import Journal

_SECONDS_STAGED = 12 * 3_600
"""Composio deletes a staged file after 24 hours."""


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
