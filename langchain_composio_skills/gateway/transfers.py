"""Uploads to Composio's storage, and downloads from it. `session.execute` does neither.

An address to upload to comes from Composio. An address to download from comes inside an app's reply, so it is followed
only to Composio's own origin or to a public https host, at each redirect too. Neither request carries the API key.
"""

import hashlib
from collections.abc import Iterator
from contextlib import closing, contextmanager
from functools import partial
from typing import Any

import httpx
from composio.exceptions import BlockedInternalUrlError
from composio.utils.url_safety import safe_get

from langchain_composio_skills import compat
from langchain_composio_skills.gateway.replies import Reply
from langchain_composio_skills.gateway.user import UserClient
from langchain_composio_skills.text import Json

_MOST_REDIRECTS = 5
_CHUNK_BYTES = 65_536
_NOT_PUBLIC = "The file's address is neither Composio's nor a public https one, so it was not fetched."


def upload(client: UserClient, toolkit: str, tool: str, name: str, mimetype: str, content: bytes) -> Reply:
    """Stage a file for a tool. The data of an `ok` reply is what the tool's argument takes."""

    def request(session: Any) -> Reply:
        md5 = hashlib.md5(content, usedforsecurity=False).hexdigest()
        place = compat.api_client_of(session).files.create_presigned_url(
            toolkit_slug=toolkit, tool_slug=tool, filename=name, mimetype=mimetype, md5=md5
        )
        headers = {"Content-Type": mimetype}
        if getattr(place.metadata, "storage_backend", None) == "azure_blob_storage":
            headers["x-ms-blob-type"] = "BlockBlob"
        put = httpx.Request("PUT", place.new_presigned_url, headers=headers, content=content)
        response = compat.http_client_of(session).send(put, auth=None, follow_redirects=False)
        if not response.is_success:
            return _refusal(response.status_code)
        return Reply("ok", {"name": name, "mimetype": mimetype, "s3key": place.key})

    return client.retry(tool, partial(client.using, request))


def download(client: UserClient, url: str, most_bytes: int) -> Reply:
    """The data of an `ok` reply is the file's bytes."""

    def request(session: Any) -> Reply:
        try:
            return _follow(session, httpx.URL(url), most_bytes, client.request_seconds)
        except (BlockedInternalUrlError, httpx.InvalidURL):
            return Reply("failed", error=_NOT_PUBLIC)

    return client.retry("save_file", partial(client.using, request))


def downloads_in(value: Any) -> Iterator[Json]:
    """The files that a reply offers."""
    if isinstance(value, dict) and isinstance(value.get("s3url"), str):
        yield value
    elif isinstance(value, dict | list):
        for each in value.values() if isinstance(value, dict) else value:
            yield from downloads_in(each)


def _follow(session: Any, url: httpx.URL, most_bytes: int, seconds: float) -> Reply:
    for _ in range(_MOST_REDIRECTS + 1):
        with _get(session, url, seconds) as (response, chunks):
            if response.is_redirect and "location" in response.headers:
                url = url.join(response.headers["location"])
                continue
            if response.status_code != 200:
                return _refusal(response.status_code)
            content = bytearray()
            for chunk in chunks:
                content += chunk
                if len(content) > most_bytes:
                    return Reply("failed", error=f"It is over the limit of {most_bytes:,} bytes (Limits.file_bytes).")
            return Reply("ok", bytes(content))
    return Reply("failed", error="The file's address redirects too many times.")


@contextmanager
def _get(session: Any, url: httpx.URL, seconds: float) -> Iterator[tuple[Any, Iterator[bytes]]]:
    home = httpx.URL(str(compat.api_client_of(session).base_url))
    if (url.scheme, url.host, url.port) == (home.scheme, home.host, home.port):
        http = compat.http_client_of(session)
        with closing(http.send(httpx.Request("GET", url), stream=True, auth=None, follow_redirects=False)) as response:
            yield response, response.iter_bytes(_CHUNK_BYTES)
    elif url.scheme == "https":
        # The SDK refuses a host that is not public, and connects to the very address that it checked.
        with safe_get(str(url), stream=True, timeout=seconds) as response:
            yield response, response.iter_content(_CHUNK_BYTES)
    else:
        raise BlockedInternalUrlError(_NOT_PUBLIC)


def _refusal(status: int) -> Reply:
    advice = " Its link may have expired: get the file again." if status in (403, 404, 410) else ""
    error = f"The file's storage answered HTTP {status}.{advice}"
    return Reply("failed", error=error, transient=status == 429 or status >= 500)
