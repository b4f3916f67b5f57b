"""What became of a request.

The line that matters runs between `failed`, which is certain to have changed nothing, and `unknown`, which may have.
Whatever is not recognised as a refusal is `unknown`.
"""

import json
import re
from dataclasses import dataclass, replace
from datetime import UTC, datetime
from email.utils import parsedate_to_datetime
from typing import Any, Literal

import httpx
from composio.exceptions import ToolInputRequiredError
from composio_client import APIConnectionError, APIStatusError

from langchain_composio_skills.errors import SetupError
from langchain_composio_skills.gateway.storable import storable

_MAX_ERROR = 1_500
_NO_REASON = "The app gave no reason."
_INVALID = re.compile(r"\W*(invalid request data|input validation failed)", re.IGNORECASE)
_NEVER_LEFT = (httpx.ConnectError, httpx.ConnectTimeout, httpx.PoolTimeout)
_RESTRICTED = "[Session Restriction]"
_NO_CONNECTION = re.compile(r"NoActiveConnection|no active connection", re.IGNORECASE)
_NO_SESSION = re.compile(r"session\w*[^.]{0,60}not.?found|session[^.]{0,60}deleted", re.IGNORECASE)
_NOT_FOUND = re.compile(r"not.?found|no such|does not exist", re.IGNORECASE)
_RATE_LIMIT = re.compile(r"^\W*429\b|rate.?limit|too many requests", re.IGNORECASE)
_IN_DOUBT = re.compile(
    r"timed.?out|time.?out|deadline|connection (reset|aborted|closed|error)|socket hang|ECONNRESET|bad gateway"
    r"|internal.(server.)?error|service.unavailable|(^|status|http|error|code)\W{0,3}5\d\d\b",
    re.IGNORECASE,
)
_TRY_AGAIN = re.compile(r"(?:try again in|retry.after\W*)\s*(\d+(?:\.\d+)?)\s*(ms)?", re.IGNORECASE)


@dataclass(frozen=True)
class Reply:
    kind: Literal["ok", "failed", "unknown", "blocked", "no_connection", "no_session", "input_required"]
    data: Any = None
    error: str | None = None
    log_id: str | None = None
    transient: bool = False
    """Nothing happened, and the same request may well succeed later."""
    retry_after: float | None = None
    stop: bool = False
    """Composio's rules forbid this, so the task must look for no way round."""
    request_state: str | None = None
    not_found: bool = False
    """The app answered that there is no such thing."""
    too_large: bool = False
    """The reply was too large to be delivered, so a smaller page may succeed."""

    def __repr__(self) -> str:
        return f"Reply({self.kind!r}, error={self.error!r})"  # request_state belongs in no log


def read_response(response: Any, *, write: bool) -> Reply:
    """Read what `session.execute` returned."""
    data, log_id = storable(response.data), response.log_id or None
    fields = data if isinstance(data, dict) else {}
    error = str(response.error or fields.get("error") or fields.get("message") or _NO_REASON)
    error = storable(error[:_MAX_ERROR])
    if response.result_type == "blocked":
        ran = getattr(response, "block_reason", {}).get("type") == "response_blocked"
        return Reply("unknown" if ran and write else "blocked", error=error, log_id=log_id, stop=True)
    # A read may be about something that failed; a write that says so is speaking of itself.
    # `{"ok": false, "error": ...}` is a refusal in either.
    refusal = _refusal(fields) if write or (fields.get("ok") is False and fields.get("error")) else None
    error = error if response.error else refusal or error
    if response.result_type == "completed" and not refusal:
        return Reply("ok", data, log_id=log_id)
    status = fields.get("status_code")
    return _failure(status if isinstance(status, int) else None, error, data=data, log_id=log_id)


def _refusal(fields: dict[str, Any]) -> str | None:
    """What an app said no with, inside a reply that Composio calls a success."""
    for part in (fields, fields.get("response_data")):
        if not isinstance(part, dict):
            continue
        graphql = part.get("errors") and "data" in part and part["data"] is None
        if graphql or any(part.get(flag) is False for flag in ("ok", "success", "successful")):
            return str(part.get("error") or part.get("errors") or part.get("message") or _NO_REASON)[:_MAX_ERROR]
    return None


def read_exception(error: Exception) -> Reply:
    """Read what the SDK raised. Raises SetupError for a bad key."""
    if isinstance(error, ToolInputRequiredError):
        return Reply("input_required", error.input_requests, request_state=error.request_state)
    if isinstance(error, APIConnectionError) and isinstance(error.__cause__, _NEVER_LEFT):
        return Reply("failed", error="Composio could not be reached.", transient=True)
    if not isinstance(error, APIStatusError):
        return Reply("unknown", error=f"No usable reply from Composio ({type(error).__name__}).")

    status, details = error.status_code, error.details or {}
    text = " ".join(str(details[key]) for key in ("message", "suggested_fix") if details.get(key))
    for header, value in error.response.request.headers.items():
        if header.endswith("api-key") and value:
            text = text.replace(value, "[key]")
    text = f"HTTP {status}: {text[:_MAX_ERROR]}".rstrip(": ")
    cause = f"{details.get('slug')} {text}"
    if status < 500 and _NO_CONNECTION.search(cause):
        return Reply("no_connection", error=text)
    if status == 404 and _NO_SESSION.search(cause):
        return Reply("no_session", error=text)
    if status in (401, 403) and _RESTRICTED not in text:
        fix = "Check COMPOSIO_API_KEY." if status == 401 else "Give the API key this permission, or use another key."
        raise SetupError(f"Composio refused the API key ({text}). {fix}") from None
    return _failure(status, text, retry_after=_seconds(error.response.headers.get("retry-after")))


def without_key(reply: Reply, key: str) -> Reply:
    """An error may quote the request that caused it."""
    if reply.kind == "ok" or not key or key not in f"{reply.error} {reply.data}":
        return reply
    error, data = json.loads(json.dumps([reply.error, reply.data], default=str).replace(key, "[key]"))
    return replace(reply, error=error, data=data)


def rate_limit(error: str | None) -> float | None:
    """The seconds that a rate limit inside a reply asks for: 0 if it does not say, None if it is no rate limit."""
    if not error or not _RATE_LIMIT.search(error):
        return None
    wait = _TRY_AGAIN.search(error)
    return float(wait[1]) / (1000 if wait[2] else 1) if wait else 0


def _failure(
    status: int | None, error: str, *, data: Any = None, log_id: str | None = None, retry_after: float | None = None
) -> Reply:
    if _RESTRICTED in error:
        return Reply("blocked", data, error, log_id, stop=True)
    if (status >= 500 or status == 408) if status else _IN_DOUBT.search(error) and not _INVALID.match(error):
        return Reply("unknown", data, error, log_id, retry_after=retry_after)
    if status == 401 or _NO_CONNECTION.search(error):
        return Reply("no_connection", data, error, log_id)
    wait = rate_limit(error)
    transient = status == 429 or (status in (None, 403) and wait is not None)
    reply = Reply("failed", data, error, log_id, transient, (wait or None) if retry_after is None else retry_after)
    return replace(reply, not_found=status == 404 or bool(_NOT_FOUND.search(error)), too_large=status == 413)


def _seconds(retry_after: str | None) -> float | None:
    if not retry_after:
        return None
    try:
        if retry_after[0].isdigit():
            return float(retry_after)
        return max(0.0, (parsedate_to_datetime(retry_after) - datetime.now(UTC)).total_seconds())
    except (TypeError, ValueError):
        return None
