"""What the words of an error mean, and what one field of an app's reply says: no, yes, which record, or nothing.

Apps spell one thing in many ways (`token_revoked`, `TokenRevoked`, "token revoked"), so the patterns here are matched
against `words(text)`: lower case, with one space between words.
"""

import re
from enum import Enum, auto
from functools import lru_cache
from typing import Any

from langchain_composio_skills.text import leaves, words

_QUOTED_STATUS = re.compile(
    r"\b(?:status|http|http error|status code|error code) ([45]\d\d)\b"
    r"|(?:^|\berror |\bcode )(5\d\d|429)\b"
    r"|\b([45]\d\d) (?:client error|server error|unauthori[sz]ed)"
)
_BAD_REQUEST = re.compile(r"^(invalid request data|input validation failed)")
_ABOUT_AN_ARGUMENT = re.compile(
    r"\b(invalid|missing|unknown|unsupported) (\w+ ){0,3}(time ?out|rate ?limit)"
    r"|\b(time ?out|rate ?limit) (\w+ ){0,2}(must|should|cannot|has to|is required|is invalid|is not a)\b"
)
_MAY_HAVE_RUN = re.compile(
    r"\b(fatal|internal( server)?) error\b|\btimed ?out\b|\bdeadline exceeded\b"
    r"|\bpartial(ly)? (succe|fail|complet|appl|sent|creat|updat|delet|process)|\bsome (\w+ ){1,3}failed\b"
    r"|\b(sent|created|updated|deleted|saved|posted|succeeded|charged) (\w+ ){0,3}but\b"
    r"|\b(\d+) (out )?of (?!\8\b)\d+ (\w+ ){0,2}(failed|succeeded|sent|created|updated|deleted)\b"
)
_BROKE = re.compile(
    r"\btime ?out|\bdeadline (was |has been )?(exceeded|expired)|\bconnection (was )?(reset|aborted|closed|error|lost)"
    r"|\bsocket hang|\b(econnreset|econnaborted|etimedout|epipe)\b|\bbroken pipe|\bdisconnected|\bbad gateway"
    r"|\b(server|backend|upstream|unknown|unexpected|network|system) (error|exception|failure)|^internal$"
    r"|\b(service|temporarily) unavailable|\bsomething went wrong|\bunexpected (eof|end of)|\bincomplete read"
    r"|\b(parse|parsing|decode|decoding|read|invalid|malformed|empty|no) (\w+ ){0,2}response\b|\bjson decode error"
)
_CRASHED = re.compile(
    r"\b(attribute|type|key|index|name|runtime|assertion|reference|syntax|unicode \w+|os|io|ssl|protocol) error\b"
    r"|\bnone type\b|\bhas no attribute|\bobject is not\b|\bindex out of range|\bpositional argument|\btraceback\b"
    r"|\bcannot read propert|\bis not (a function|defined|iterable)\b|\bnull pointer|\binvalid literal|\bunhandled\b"
    r"|\bexpecting value|\bunexpected token|\b(invalid|not valid) json|\bparse error|\b(de)?seriali[sz]|\bcodec\b"
    r"|\b(in|for|from|validate|validating|invalid) (\w+ ){0,4}(response|output)\b"
    r"|\b(response|output) (validation|schema)|\berrno\b"
)
_REFUSED = re.compile(
    r"\b(invalid|missing|unknown|unsupported|unrecogni[sz]ed) (\w+ ){0,2}"
    r"(arguments?|param(eter)?s?|fields?|inputs?|requests?|values?|recipients?|address|email|token|scopes?|id|user|channel)\b"
    r"|\bbad request|\bunprocessable|\bvalidation failed|\b(is|are) required\b|\bmust (be|have|not|provide|contain)\b"
    r"|\bpermissions?\b|\bforbidden|\baccess denied|\bunauthori[sz]ed|\bnot (allowed|permitted|authori[sz]ed)\b"
    r"|\binsufficient\b|\bquota\b|\balready exists|\bno longer valid|\btoken (has )?expired|\bmailbox (is )?full"
    r"|\b(request|call) (was )?(refused|rejected|denied)|\berror (400|40[2-69]|422)\b"
    r"|\bfailed to download file with s 3 key"
)
_NO_ACCOUNT = re.compile(
    r"\bno active connection|\bno connected account"
    r"|\bconnected account (\w+ ){0,8}(expired|revoked|inactive|disabled|not active|not found)"
)
_DEAD = r"(has |have |is |was |been )*(expired|revoked|invalid|no longer valid)"
_SIGNED_OUT = re.compile(
    r"\binvalid (auth|grant|credentials|authentication|session id)\b|\bnot authed\b|\baccount inactive\b"
    r"|\bbad credentials|\bunauthenticated\b|\bnot authenticated|\bauthentication (failed|required|error)"
    r"|\bre ?auth(enticat|ori[sz])|^(error )?unauthori[sz]ed$"
    rf"|\b(access|refresh|auth|oauth|bearer|authentication) token {_DEAD}|\b(credentials|authori[sz]ation) {_DEAD}"
    r"|\b(invalid|expired|revoked) (access|refresh|auth|oauth|o auth|bearer) (\w+ )?token"
    r"|\btoken (has |was |been )*(revoked|expired or revoked)"
    rf"|(^|\berror |\bthe )(token {_DEAD}|(invalid|expired|revoked) token\b)"
)
_RATE_LIMIT = re.compile(
    r"\brate ?limit|\btoo many (\w+ )?(requests|calls)|\bthrottl|\bresource exhausted|\brequest limit exceeded"
    r"|\b(quota|limit|exceeded)\b.*\bper (\d+ )?(second|minute|min)s?\b|\bper (second|minute) (\w+ )?(quota|limit)"
)
_LONG_QUOTA = re.compile(r"\b(daily|monthly|per day|per month)\b")
_TOO_LARGE = re.compile(r"\b(payload|response|reply|entity|content|result) (\w+ ){0,2}too (large|big)")
_NOT_FOUND = re.compile(
    r"\bnot ?found|\bno such\b|(\bnot|n t|\bno longer) exists?\b|\bnon ?existent|\benoent\b"
    r"|(not|n t|unable to|failed to) (be )?(find|found|locate)"
    r"|\bno (\w+ ){0,3}(match(es|ed|ing)?|found|exists?|named|with (the|that|this|id))\b"
    r"|\bcould not resolve to\b"
)
_UNKNOWN_THING = re.compile(
    r"\b(unknown|unrecogni[sz]ed) (?!error|exception|failure|reason|argument|param|field|propert|option|method|oper)\w"
)
_AFTERWARDS = re.compile(
    r"\bresponse\b|\bafter \w+ing\b"
    r"|(?<!not )(?<!n t )(?<!\bbe )(?<!already )\b(sent|delivered|posted|created|saved|updated|charged)\b(?! (at|by)\b)"
)
_COMPOSIOS_OWN = re.compile(r"\btool router\b|^(http \d+ )?(the |no such |unknown )?(tool|toolkit|session|route)\b")
_TRY_AGAIN = re.compile(
    r"(?:try again in|retry in|retry.?after\W*)\s*(\d+(?:\.\d+)?)\s*(?:(ms|milli)|(min|m\b))?", re.IGNORECASE
)


def status_in(error: str) -> int | None:
    """The HTTP status that an error quotes."""
    found = _QUOTED_STATUS.search(words(error))
    return int(found[found.lastindex or 0]) if found and not _BAD_REQUEST.match(found.string) else None


def in_doubt(error: str, status: int | None) -> bool:
    """Whether the request may have had an effect. A 4xx status says that it had none, unless the words deny that."""
    if status and (status >= 500 or status in (408, 499)):
        return True
    said = _complaint(error)
    return bool(_MAY_HAVE_RUN.search(said) or (not status and _BROKE.search(said)))


def crashed(error: str) -> bool:
    """Whether these are the words of broken code, which may have run after the app had acted."""
    return bool(_CRASHED.search(_complaint(error)))


def refused(error: str) -> bool:
    """Whether the words say plainly that the request was turned down, and not some later part of the work."""
    said = words(error)
    named = any(pattern.search(said) for pattern in (_BAD_REQUEST, _ABOUT_AN_ARGUMENT, _REFUSED, _NOT_FOUND))
    is_refusal = named or no_account(error) or signed_out(error) or rate_limit(error) is not None
    return is_refusal and not _AFTERWARDS.search(_complaint(error))


def no_account(error: str) -> bool:
    """Whether Composio says that it holds no working account for the app."""
    return bool(_NO_ACCOUNT.search(words(error)))


def signed_out(error: str) -> bool:
    """Whether the app says that the user's sign-in no longer works."""
    return any(_SIGNED_OUT.search(words(part)) for part in re.split(r"[:;]\s", error)) and bool(_complaint(error))


def rate_limit(error: str | None) -> float | None:
    """The seconds that a rate limit inside a reply asks for: 0 if it does not say, None if it is no rate limit."""
    if not error or not (_RATE_LIMIT.search(_complaint(error)) or status_in(error) == 429):
        return None
    wait = _TRY_AGAIN.search(error)
    return float(wait[1]) * (0.001 if wait[2] else 60 if wait[3] else 1) if wait else 0


def long_quota(error: str) -> bool:
    """Whether a quota is by the day or the month, which no run can wait out."""
    return bool(_LONG_QUOTA.search(words(error)))


def too_large(error: str) -> bool:
    return bool(_TOO_LARGE.search(_complaint(error)))


def not_found(error: str, status: int | None) -> bool:
    """Whether the app has no such thing. A tool or a session that Composio lacks is no answer from the app."""
    if _COMPOSIOS_OWN.search(words(error)):
        return False
    return status == 404 or any(pattern.search(_complaint(error)) for pattern in (_NOT_FOUND, _UNKNOWN_THING))


def _complaint(error: str) -> str:
    """The error's words, less those that only name a bad argument, as in "timeout must be a number"."""
    said = words(error)
    return "" if _BAD_REQUEST.match(said) else _ABOUT_AN_ARGUMENT.sub("", said)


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
