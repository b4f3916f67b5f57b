"""What became of a request.

The line that matters runs between `failed`, which is certain to have changed nothing, and `unknown`, which may have.
A write is `ok` only if nothing in its reply says no, and `failed` only on evidence: a 4xx status, a request that never
left, the app's own refusal, or words that plainly are one. `refusals` finds the no, and `vocabulary` reads its words.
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
from langchain_composio_skills.gateway import vocabulary
from langchain_composio_skills.gateway.refusals import Findings, inspect_read, inspect_write
from langchain_composio_skills.storable import storable

_MAX_ERROR = 1_500
_NO_REASON = "The app gave no reason."
_NEVER_LEFT = (httpx.ConnectError, httpx.ConnectTimeout, httpx.PoolTimeout)
_RESTRICTED = "[Session Restriction]"
_NO_SESSION = re.compile(r"session\w*[^.]{0,60}not.?found|session[^.]{0,60}deleted", re.IGNORECASE)
_CREDENTIALS = {"token", "access token", "refresh token", "auth token", "password"}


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
    rate_limited: bool = False
    """A quota of Composio's or the app's is used up for now. Such a reply is also `transient`."""
    tries: int = 1

    def __repr__(self) -> str:
        return f"Reply({self.kind!r}, error={self.error!r})"  # request_state belongs in no log


def read_response(response: Any, *, write: bool, arguments: dict[str, Any] | None = None) -> Reply:
    """Read what `session.execute` returned. With the `arguments`, what the reply only repeats is not taken for a no."""
    if response.result_type == "completed" and not (write and response.error):
        return replace(read_data(response.data, write=write, arguments=arguments), log_id=response.log_id or None)
    data, log_id = storable(response.data), response.log_id or None
    fields = data if isinstance(data, dict) else {}
    error = storable(str(response.error or fields.get("error") or fields.get("message") or "")[:_MAX_ERROR])
    if response.result_type == "blocked":
        ran = getattr(response, "block_reason", {}).get("type") != "request_blocked"
        return Reply("unknown" if ran and write else "blocked", error=error or _NO_REASON, log_id=log_id, stop=True)
    # Composio's own words on the failure are no evidence of anything else, so only the rest is searched.
    rest = {key: value for key, value in fields.items() if key not in ("message", "status_code")} if fields else data
    findings = inspect_write(rest, arguments or {}, refused=True) if write else inspect_read(data)
    if write and response.result_type == "completed":
        reply = Reply("unknown", error=error)
    else:
        status = fields.get("status_code")
        # Composio reports its own crashes in the same way, so only Slack's form is known to be the app's.
        by_app = fields.get("ok") is False and bool(fields.get("error"))
        reply = _refused(findings, error, status if isinstance(status, int) else None, write, arguments, by_app=by_app)
    return replace(reply, data=data, log_id=log_id)


def read_data(data: Any, *, write: bool, arguments: dict[str, Any] | None = None) -> Reply:
    """Read what a tool returned without raising: an app's data, or the result of a program's own tool."""
    data = storable(data)
    findings = inspect_write(data, arguments or {}) if write else inspect_read(data)
    if not findings.refusals:
        return Reply("ok", data)
    return replace(_refused(findings, "", None, write, arguments, by_app=True), data=data)


def read_exception(error: Exception, *, write: bool = True) -> Reply:
    """Read what the SDK raised. Raises SetupError for a bad key."""
    if isinstance(error, ToolInputRequiredError):
        return Reply("input_required", storable(error.input_requests), request_state=error.request_state)
    if isinstance(error, APIConnectionError) and isinstance(error.__cause__, _NEVER_LEFT):
        return Reply("failed", error="Composio could not be reached.", transient=True)
    if not isinstance(error, APIStatusError):
        return Reply("unknown", error=f"No usable reply from Composio ({type(error).__name__}).")

    status, details = error.status_code, error.details or {}
    text = " ".join(str(details[key]) for key in ("message", "suggested_fix") if details.get(key))
    for header, value in error.response.request.headers.items():
        if header.endswith("api-key") and value:
            text = text.replace(value, "[key]")
    text = storable(f"HTTP {status}: {text[:_MAX_ERROR]}".rstrip(": "))
    cause = f"{details.get('slug')} {text}"
    if write and not _shows_no_change(status, text):
        return Reply("unknown", error=text, too_large=status == 413, stop=_RESTRICTED in text)
    if status < 500 and vocabulary.no_account(cause):
        return Reply("no_connection", error=text)
    if status == 404 and _NO_SESSION.search(cause):
        return Reply("no_session", error=text)
    if status in (401, 403) and _RESTRICTED not in text:
        fix = "Check COMPOSIO_API_KEY." if status == 401 else "Give the API key this permission, or use another key."
        raise SetupError(f"Composio refused the API key ({text}). {fix}") from None
    reply = _failure(status, text, write=write, retry_after=_seconds(error.response.headers.get("retry-after")))
    return replace(reply, not_found=reply.not_found and vocabulary.not_found(cause, status))


def without_key(reply: Reply, key: str) -> Reply:
    """An error may quote the request that caused it."""
    if reply.kind == "ok" or not key or key not in f"{reply.error} {reply.data}":
        return reply
    error, data = json.loads(json.dumps([reply.error, reply.data], default=str).replace(key, "[key]"))
    return replace(reply, error=error, data=data)


def _refused(
    findings: Findings, error: str, status: int | None, write: bool, arguments: dict[str, Any] | None, *, by_app: bool
) -> Reply:
    """The verdict on a reply that holds a no. `error` and `status` are Composio's word on it, if it gave any."""
    halves = findings.halves()
    reason = halves or findings.reason
    told = " ".join(filter(None, [error, "" if reason in error else reason]))
    told = storable(told[:_MAX_ERROR]) or _NO_REASON
    if not findings.certain:
        return Reply("unknown", error=told, stop=_RESTRICTED in told)
    if write and (findings.status or 0) >= 500:
        status = findings.status
    status = status if status and status >= 400 else findings.status
    if write and not _shows_no_change(status, told, by_app=by_app):
        too_large = status == 413 or (status is None and vocabulary.too_large(told))
        return Reply("unknown", error=told, too_large=too_large, stop=_RESTRICTED in told)
    reply = _failure(status or vocabulary.status_in(told), told, write=write)
    # A tool that takes a token as an argument is complaining of that one, which no sign-in would mend.
    own_token = any(vocabulary.name_of(name) in _CREDENTIALS for name in arguments or ())
    if reply.kind == "no_connection" and own_token and status != 401 and not vocabulary.no_account(told):
        return replace(reply, kind="failed")
    return reply


def _shows_no_change(status: int | None, error: str, *, by_app: bool = False) -> bool:
    """Whether there is evidence that a write did nothing. `by_app`: the reply is the app's own, and says no."""
    if status is None and (vocabulary.crashed(error) or vocabulary.too_large(error)):
        return False
    status = status or vocabulary.status_in(error)
    if vocabulary.in_doubt(error, status):
        return False
    if status:
        return status >= 400 and status != 413
    return by_app or _RESTRICTED in error or vocabulary.refused(error)


def _failure(status: int | None, error: str, *, write: bool, retry_after: float | None = None) -> Reply:
    """The kind of a read's failure, or of a write's that is known to have changed nothing."""
    if _RESTRICTED in error:
        return Reply("blocked", error=error, stop=True)
    if status == 413 or (status is None and vocabulary.too_large(error)):
        return Reply("failed", error=error, too_large=True)
    if vocabulary.in_doubt(error, status):
        return Reply("unknown", error=error, retry_after=retry_after)
    if status == 401 or vocabulary.no_account(error) or vocabulary.signed_out(error):
        return Reply("no_connection", error=error)
    wait = vocabulary.rate_limit(error)
    if status == 429 or (status in (None, 400, 403) and wait is not None):
        retry_after = (wait or None) if retry_after is None else retry_after
        passes = retry_after is not None or not vocabulary.long_quota(error)
        return Reply("failed", error=error, transient=passes, retry_after=retry_after, rate_limited=passes)
    too_large = not write and vocabulary.too_large(error)
    return Reply("failed", error=error, not_found=vocabulary.not_found(error, status), too_large=too_large)


def _seconds(retry_after: str | None) -> float | None:
    if not retry_after:
        return None
    try:
        if retry_after[0].isdigit():
            return float(retry_after)
        return max(0.0, (parsedate_to_datetime(retry_after) - datetime.now(UTC)).total_seconds())
    except (TypeError, ValueError):
        return None
