"""What one field of an app's reply says about the request: no, yes, which record, or nothing.

Names and values are compared as `words`, so `numErrors`, `num_errors` and `NUM-ERRORS` are one name.
"""

import re
from collections.abc import Iterator
from enum import Enum, auto
from functools import lru_cache
from typing import Any

from langchain_composio_skills.gateway.wording import words


class Says(Enum):
    ERROR = auto()
    """Why the request was refused: `"error": "channel_not_found"`."""
    NO = auto()
    """That it was refused: `"ok": false`, `"status": "failed"`."""
    HTTP_ERROR = auto()
    """`"status_code": 403`."""
    DOUBT = auto()
    """That something went wrong, though maybe not everything: `"numErrors": 1`, `"status": "partial"`."""
    YES = auto()
    ID = auto()
    ASIDE = auto()
    """What a refusal may hold as well as a success: a message, a request's id, anything empty."""
    CONTENT = auto()


BAD = (Says.ERROR, Says.NO, Says.HTTP_ERROR, Says.DOUBT)

_FLAG = re.compile(r"(is |was )?(ok|okay|success|successful|successfull|succeeded)")
_STATUS = re.compile(
    r"((response|request|operation|result|delivery|send|api) )?(status|state|result|outcome)( code)?|stat|ack"
)
_TYPE = re.compile(r"type|kind|object|typename|code")
_HTTP_STATUS = re.compile(r"(http |response )?status( ?code)?|(http|response) code")
_FAILED = re.compile(
    r"(\w+ )?(error|errored|exception|failed|failure|rejected|denied|refused)|(error|failed|invalid)( \w+){1,3}"
    r"|err|fail|ko|nok|not ?ok|invalid|forbidden|unauthori[sz]ed|unsuccessful|bad request|not found|not sent"
)
_UNSURE = re.compile(
    r"partial.*|.* with (errors|failures)|timeout|timed out|aborted|bounced|undelivered|undeliverable|declined"
)
_SUCCEEDED = re.compile(r"ok|success|successful|succeeded|done|complete|completed|created|updated|sent|accepted|queued")
_NO_ERROR = re.compile(r"0+|ok|none|null|false|success|no errors?|n a")
_TROUBLE = re.compile(
    r"\b(errors?|err|errmsg|errcode|errno|errormessage|errorcode|fault|exception|problems|violations)\b"
)
_LEFT_OUT = re.compile(
    r"\b(failed|failures?|rejected|unprocessed|unsuccessful|undelivered|invalid"
    r"|not (found|sent|created|updated|deleted|destroyed|processed))\b"
)
_EXPLAINS = re.compile(
    r"((api|http|user|validation|field|graph ?ql|response) )?\w+"
    r"( (messages?|msg|code|descriptions?|details?|text|reason|summary|type|info|list|response|string))?"
)
_SETTING_OR_HISTORY = re.compile(
    r"\b(last|previous|recent|on|max|threshold|url|page|policy|allow|allowed|ignore|notify|rate|attempts|at|enabled)\b"
)
_WORK = re.compile(
    r"\b(success|successes|successful|succeeded|created|inserted|updated|modified|deleted|sent|delivered|accepted"
    r"|processed|imported|added|removed|affected|written|saved|merged|applied)\b"
)
_TOTAL = re.compile(r"total( count)?|requested|submitted")
_SUCCESSES = re.compile(r"(num )?(succeeded|successes|success)( count)?")
_DID = re.compile(r"sent|delivered|accepted|acknowledged|deleted|updated|saved|merged|applied")
_ID = re.compile(r"(.* )?(id|ids|uuid|guid|sid|gid)|ts|key|number|sha|permalink|html url|created at")
_REQUEST_ID = re.compile(r"(.* )?(request|req|trace|fbtrace|correlation|log|error|debug|mutation|ray) id")
_MESSAGE = re.compile(r"(status )?(messages?|msg|detail|details|reason|description)")
_ASIDE = re.compile(
    r"(response )?(meta|metadata|headers)|extensions|warnings?|links|request|path|method|timestamp|time|took|version"
    r"|index|hint|help|needed|provided|category|instance|jsonrpc|more info|doc(umentation|s)? url|retry after"
)
_OPENS_AS_ERROR = re.compile(r"\W*(\w*error|\w*exception|fatal)\s*(\d+\s*)?[:!]", re.IGNORECASE)
_SOUNDS_LIKE_NO = re.compile(
    r"(failed to|unable to|could ?n[o ]t|cannot|can t|invalid|forbidden|unauthori[sz]ed|bad (request|credentials)"
    r"|not ?ok$|you do not have|not (authed|authenticated|authori[sz]ed|allowed|permitted|sent)"
    r"|no such|(permission|access) denied|too many requests"
    r"|rate limit exceeded|internal server error|an error (has )?occurred|something went wrong|token revoked)\b"
    r"|(?!.*\b(0|none|no) failed)(\w+ ){0,4}(not found|does not exist|failed|was not sent|could not be \w+)$"
)

name_of = lru_cache(4_096)(words)


def says(key: str, value: Any) -> Says:
    """The meaning of a field, taken alone."""
    name = name_of(key)
    said = words(value[:200]) if isinstance(value, str) else None
    if _FLAG.fullmatch(name) and (value is False or said in ("false", "no")):
        return Says.NO
    if _FLAG.fullmatch(name) and (value == 0 or said == "0"):
        return Says.DOUBT  # a flag, or a count of successes
    if is_empty(value):
        return Says.ASIDE
    if trouble := _trouble(name, value, said):
        return trouble
    if _HTTP_STATUS.fullmatch(name) and (status := http_status(value)):
        return Says.HTTP_ERROR if status >= 400 else Says.DOUBT if status == 207 else Says.ASIDE
    if said is not None and _STATUS.fullmatch(name):
        if _UNSURE.fullmatch(said) and name != "response status":  # an attendee's answer to an invitation
            return Says.DOUBT
        if _FAILED.fullmatch(said) and not said.startswith(("no ", "without ")) and not _WORK.search(said):
            return Says.NO
        if _SUCCEEDED.fullmatch(said):
            return Says.YES
    if said in ("failed", "failure", "error") and name.endswith(" status") and not _SETTING_OR_HISTORY.search(name):
        return Says.DOUBT  # such as `payment_status`, which may be of this write or of something older
    if _FLAG.fullmatch(name) or (_WORK.search(name) and isinstance(value, int | list)):
        return Says.YES
    if _ID.fullmatch(name) and not isinstance(value, dict):
        return Says.ASIDE if _REQUEST_ID.fullmatch(name) else Says.ID
    if is_message(key, value) or _ASIDE.fullmatch(name) or (_TYPE.fullmatch(name) and not isinstance(value, dict)):
        return Says.ASIDE
    return Says.CONTENT


def hints(key: str, value: Any) -> Says | None:
    """A no that counts only outside a record, where `"deleted": false` or `"code": 404` would be plain data."""
    name = name_of(key)
    if value is False and (_DID.fullmatch(name) or _STATUS.fullmatch(name)):
        return Says.DOUBT
    if name == "code" and (http_status(value) or 0) >= 400:
        return Says.HTTP_ERROR
    if not isinstance(value, str):
        return None
    said = words(value[:200])
    if _TYPE.fullmatch(name):
        return Says.NO if _FAILED.fullmatch(said) else None
    if not name or _STATUS.fullmatch(name) or _MESSAGE.fullmatch(name) or name in ("data", "response", "body"):
        return Says.ERROR if _OPENS_AS_ERROR.match(value) else Says.DOUBT if _SOUNDS_LIKE_NO.match(said) else None
    return None


def falls_short(key: str, fields: dict[str, Any]) -> bool:
    """Whether a number says no by its neighbours: fewer successes than the total, or a `code` other than success."""
    name, value = name_of(key), fields[key]
    if type(value) is not int:
        return False
    if name in ("code", "ret") and isinstance(message := fields.get("msg"), str):
        return value != 0 and value not in range(200, 300) and not re.search(r"\bok\b|succe", words(message))
    totals = (fields[other] for other in fields if _TOTAL.fullmatch(name_of(other)))
    return bool(_SUCCESSES.fullmatch(name)) and any(type(total) is int and value < total for total in totals)


def _trouble(name: str, value: Any, said: str | None) -> Says | None:
    """The meaning of a field that is named for errors or for what was left out."""
    error = _TROUBLE.search(name)
    if not (error or _LEFT_OUT.search(name)) or _SETTING_OR_HISTORY.search(name) or name.endswith(" id"):
        return None
    if isinstance(value, dict) and not (value.keys() - {"code", "message"}) and value.get("code") in (0, "0"):
        return Says.ASIDE
    if said is not None and _NO_ERROR.fullmatch(said):
        return Says.ASIDE
    if value is True:
        return Says.NO if name in ("error", "is error", "failed") else Says.DOUBT
    if isinstance(value, int | float) or (said or "").isdigit():
        return Says.ERROR if name.endswith(("code", "errno")) else Says.DOUBT
    explains = _EXPLAINS.fullmatch(name)
    if isinstance(value, str):
        return (Says.ERROR if error else Says.DOUBT) if explains else None
    return Says.ERROR if error and explains else Says.DOUBT


def is_message(key: str, value: Any) -> bool:
    return isinstance(value, str) and bool(_MESSAGE.fullmatch(name_of(key)))


def http_status(value: Any) -> int | None:
    """403, "403" or "403 Forbidden" as a number."""
    found = re.fullmatch(r"([1-5]\d\d)( [A-Za-z ]+)?", str(value)) if isinstance(value, int | str) else None
    return int(found[1]) if found else None


def is_empty(value: Any) -> bool:
    return not any(leaf for _, leaf in leaves(value))


def leaves(value: Any) -> Iterator[tuple[str, Any]]:
    """Each plain value inside `value`, in order, with the nearest key above it."""
    stack = [("", value)]
    while stack:
        key, item = stack.pop()
        if isinstance(item, dict):
            stack += ((str(name), each) for name, each in reversed(item.items()))
        elif isinstance(item, list):
            stack += ((key, each) for each in reversed(item))
        else:
            yield key, item
