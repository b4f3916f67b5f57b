"""What the words of an error mean.

Apps spell one thing in many ways (`token_revoked`, `TokenRevoked`, "token revoked"), so the patterns here are matched
against `words(error)`: lower case, with one space between words.
"""

import re

_WORD = re.compile(r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+|\d+")
_STATUS = re.compile(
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
    r"|\b(unknown|unrecogni[sz]ed) (?!error|exception|failure|reason|argument|param|field|propert|option|method|oper)"
    r"\w+|\bcould not resolve to\b"
)
_COMPOSIOS_OWN = re.compile(r"\btool router\b|^(http \d+ )?(the |no such |unknown )?(tool|toolkit|session|route)\b")
_TRY_AGAIN = re.compile(
    r"(?:try again in|retry in|retry.?after\W*)\s*(\d+(?:\.\d+)?)\s*(?:(ms|milli)|(min|m\b))?", re.IGNORECASE
)


def words(text: str) -> str:
    """`HTTPStatus_code` as "http status code"."""
    return " ".join(_WORD.findall(text)).lower()


def status_in(error: str) -> int | None:
    """The HTTP status that an error quotes."""
    found = _STATUS.search(words(error))
    return int(found[found.lastindex or 0]) if found and not _BAD_REQUEST.match(found.string) else None


def in_doubt(error: str, status: int | None) -> bool:
    """Whether the request may have had an effect. A 4xx status says that it had none, unless the words deny that."""
    if status and (status >= 500 or status in (408, 499)):
        return True
    said = _complaint(error)
    return bool(_MAY_HAVE_RUN.search(said) or (not status and _BROKE.search(said)))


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
    return status == 404 or bool(_NOT_FOUND.search(_complaint(error)))


def _complaint(error: str) -> str:
    """The error's words, less those that only name a bad argument, as in "timeout must be a number"."""
    said = words(error)
    return "" if _BAD_REQUEST.match(said) else _ABOUT_AN_ARGUMENT.sub("", said)
