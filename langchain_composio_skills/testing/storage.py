"""Composio's file storage: addresses to upload to, which are signed for one file, and addresses to download from."""

import hashlib
import mimetypes
from dataclasses import dataclass
from uuid import uuid4

import httpx

from .catalog import AppError, Json
from .faults import HttpError

PREFIX = "/storage/"
_SIGNED = ("toolkit_slug", "tool_slug", "filename", "mimetype", "md5")


@dataclass(frozen=True)
class File:
    """In a built-in tool's reply it becomes `{name, mimetype, s3url}`."""

    name: str
    content: bytes


class Storage:
    def __init__(self) -> None:
        self.uploads: dict[str, bytes] = {}
        self._signed: dict[str, Json] = {}
        self._downloads: dict[str, bytes] = {}

    def sign(self, origin: str, asked: Json) -> Json:
        """Each request gets a new key, even for the same bytes."""
        if missing := [name for name in _SIGNED if not asked.get(name)]:
            raise HttpError(400, "Validation_Error", f"An upload needs {', '.join(missing)}.")
        key = f"uploads/{uuid4().hex}"
        self._signed[key], url = asked, f"{origin}{PREFIX}{key}"
        urls = {"new_presigned_url": url, "newPresignedUrl": url}
        return {"id": key, "key": key, "type": "new", "metadata": {"storage_backend": "s3"}, **urls}

    def offer(self, origin: str, file: File) -> Json:
        key = f"downloads/{uuid4().hex}"
        self._downloads[key] = file.content
        mimetype = mimetypes.guess_type(file.name)[0] or "application/octet-stream"
        return {"name": file.name, "mimetype": mimetype, "s3url": f"{origin}{PREFIX}{key}"}

    def respond(self, http: httpx.Request) -> httpx.Response:
        key = http.url.path.removeprefix(PREFIX)
        if any(name.endswith("api-key") for name in http.headers):
            return httpx.Response(400, text="The storage must not be sent Composio's key.")
        if http.method == "GET" and key in self._downloads:
            return httpx.Response(200, content=self._downloads[key])
        given = http.headers.get("content-type"), hashlib.md5(http.content, usedforsecurity=False).hexdigest()
        if http.method == "PUT" and (signed := self._signed.get(key)) and given == (signed["mimetype"], signed["md5"]):
            self.uploads[key] = http.content
            return httpx.Response(200, text="Stored.")
        return httpx.Response(403, text="SignatureDoesNotMatch")

    def check(self, arguments: Json) -> None:
        """Refuse a key that was issued here and has no bytes. One that a test made up is let through."""
        for key in (value.get("s3key") for value in arguments.values() if isinstance(value, dict)):
            if isinstance(key, str) and key in self._signed and key not in self.uploads:
                raise AppError(f"Failed to download file with s3key {key}", None)
