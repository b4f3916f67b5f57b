"""Finds an app's "no" inside a reply, and any sign that it acted all the same.

The burden of proof differs. A write's reply speaks of the write, so a no counts at any depth, and it is certain only
if nothing beside it looks like work done. A read may well be about a failure, so it is refused only when the reply is
an error and nothing else.
"""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

from langchain_composio_skills.gateway import vocabulary
from langchain_composio_skills.gateway.vocabulary import BAD, Says, hints, http_status, is_message, name_of
from langchain_composio_skills.text import Json, decoded, leaves, words

_MAX_HALF = 650
_ENVELOPES = ("response data", "data", "response", "body", "result")
_OWN_DATA = re.compile(
    r"(custom )?(fields|properties|attributes)|blocks|attachments|labels|tags|config|settings|variables|inputs?"
    r"|(last|previous) .*|(.* )?history"
)
_DETAIL = re.compile(r"(^|\.)(details?|context|meta)\b")
_PLAIN_NO = frozenset({Says.ERROR, Says.NO, Says.HTTP_ERROR})
_POSITION = re.compile(r"(.* )?(index|row|position)( number)?")
_CODE = re.compile(r"(error |http )?(code|status|status code)")


@dataclass(frozen=True)
class Refusal:
    """One place in a reply that says no."""

    path: str
    reason: str
    status: int | None
    certain: bool


@dataclass
class Findings:
    refusals: list[Refusal] = field(default_factory=list)
    done: dict[str, str] = field(default_factory=dict)
    """By path, what looks like work done, each with a few words that identify it."""

    @property
    def certain(self) -> bool:
        """Whether nothing in the reply leaves room for a change in the app."""
        return not self.done and all(refusal.certain for refusal in self.refusals)

    @property
    def status(self) -> int | None:
        return max((refusal.status for refusal in self.refusals if refusal.status), default=None)

    @property
    def reason(self) -> str:
        return "; ".join(dict.fromkeys(refusal.reason for refusal in self.refusals))

    def halves(self) -> str | None:
        """Which parts were refused and which were not, if the reply has both. Long lists are cut, and counted."""
        refused = {refusal.path: refusal.reason for refusal in self.refusals}
        around = {parent for path in refused for parent in (*_parents(path), path)}
        done: dict[str, str] = {}
        for path, label in self.done.items():
            if path not in around and not any(parent in done or parent in refused for parent in _parents(path)):
                done[path] = label
        if not (refused and done):
            return None
        return f"It may be only partly done. Refused: {_listed(refused)}. Not refused: {_listed(done)}."


class _Sent:
    """The request's arguments, to tell what a reply merely repeats."""

    def __init__(self, arguments: Json) -> None:
        self._names: dict[str, set[str]] = {}
        for key, value in leaves(arguments):
            self._names.setdefault(str(value).lower(), set()).add(name_of(key))
        lists = (value for value in arguments.values() if isinstance(value, list) and len(value) > 1)
        self._batched = {value for items in lists for _, value in leaves(items) if isinstance(value, str)}

    def has_value(self, value: Any) -> bool:
        return isinstance(value, str) and value.lower() in self._names

    def has_field(self, key: str, value: Any) -> bool:
        """Whether this value was sent under this name, or under a longer one such as `new_status`."""
        return all(
            any(sent.endswith(name_of(inner or key)) for sent in self._names.get(str(leaf).lower(), ()))
            for inner, leaf in leaves(value)
        )

    def singles_out(self, errors: Any) -> bool:
        """Whether errors point at items of a batch, which leaves open what became of the other items."""
        return isinstance(errors, list | dict) and any(
            _POSITION.fullmatch(name_of(key)) or key in self._batched or value in self._batched
            for key, value in leaves(errors)
        )


def inspect_write(data: Any, arguments: Json, *, refused: bool = False) -> Findings:
    """Every no in a write's reply, and every sign of work done. `refused` says that Composio called it a failure."""
    findings, sent = Findings(), _Sent(arguments)
    stack = [(data, "", False, refused)]
    while stack:
        value, path, in_record, refused = stack.pop()
        if not in_record and not sent.has_value(value):
            value = decoded(value)
        if isinstance(value, list):
            stack += reversed([(item, f"{path}[{at}]", in_record, refused) for at, item in enumerate(value)])
            continue
        fields = value if isinstance(value, dict) else {"": value}
        meanings = _meanings(fields)
        in_record |= Says.ID in meanings.values()  # in or under an object with an id, fields are mostly its own data
        _discount_echoes(fields, meanings, sent, in_record)
        refused |= not _PLAIN_NO.isdisjoint(meanings.values())  # in or under a plain no, messages only explain it
        _add_hints(fields, meanings, sent, in_record, refused)
        inner = [name for name in fields if name and _may_hold_more(name, fields[name], meanings[name])]
        own = {name: meaning for name, meaning in meanings.items() if name not in inner or meaning is Says.YES}
        _note(findings, path, fields, own, sent)
        for name in reversed(inner):
            if not (in_record and _OWN_DATA.fullmatch(name_of(name))):
                stack.append((fields[name], f"{path}.{name}".lstrip("."), in_record, refused))
    return findings


def _meanings(fields: Json) -> dict[str, Says]:
    meanings = {name: vocabulary.says(name, value) for name, value in fields.items()}
    if "jsonrpc" in fields and "id" in fields:  # the request's id, not a record's
        meanings["id"] = Says.ASIDE
    if "title" in fields and Says.HTTP_ERROR in meanings.values():  # RFC 9457's problem details
        meanings["title"] = Says.ASIDE
    return meanings


def _may_hold_more(name: str, value: Any, meaning: Says) -> bool:
    if not isinstance(decoded(value), dict | list):
        return False
    # `{"ok": false}` is empty, having no true value, and yet it says no.
    return meaning in (Says.CONTENT, Says.YES) or (
        meaning is Says.ASIDE and (vocabulary.is_empty(value) or name == "meta")
    )


def _discount_echoes(fields: Json, meanings: dict[str, Says], sent: _Sent, in_record: bool) -> None:
    """A no that the request itself holds is the new record's data, or, with no sign of a record, is in doubt."""
    others = [name for name in fields if meanings[name] not in BAD]
    record = in_record or any(meanings[name] is Says.YES or sent.has_value(fields[name]) for name in others)
    for name, value in fields.items():
        if meanings[name] in BAD and sent.has_field(name, value):
            meanings[name] = Says.CONTENT if record else Says.DOUBT


def _add_hints(fields: Json, meanings: dict[str, Says], sent: _Sent, in_record: bool, refused: bool) -> None:
    """Count the weaker signs of a no, most of which mean nothing in a record or beside a yes."""
    for name, value in fields.items():
        if meanings[name] not in BAD and vocabulary.falls_short(name, fields) and not sent.has_field(name, value):
            meanings[name] = Says.DOUBT
    if in_record or Says.YES in meanings.values():
        return
    for name, value in fields.items():
        hint = None if meanings[name] in BAD else hints(name, value)
        if hint and not sent.has_value(value) and not sent.has_field(name, value):
            explains = Says.ERROR if isinstance(value, str) else Says.NO
            meanings[name] = explains if refused and hint is Says.DOUBT else hint


def _note(findings: Findings, path: str, fields: Json, meanings: dict[str, Says], sent: _Sent) -> None:
    """Add what one object says in its own fields."""
    kinds = set(meanings.values())
    if kinds.isdisjoint(BAD):
        only_detail = not path or bool(_DETAIL.search(path))
    else:
        batch = any(sent.singles_out(fields[name]) for name in meanings if meanings[name] is Says.ERROR)
        findings.refusals.append(_refusal(path, fields, meanings, certain=not batch and Says.DOUBT not in kinds))
        only_detail = Says.ERROR in kinds or any(is_message(*pair) for pair in fields.items())
        for name in meanings:  # a batch may list or count its successes beside its failures
            if meanings[name] is Says.YES and not isinstance(fields[name], bool | str):
                findings.done[f"{path}.{name}".lstrip(".")] = _shown("", fields[name])[:_MAX_HALF]
    # Other data beside a refusal that gives its reason is detail. Anywhere else it may be the record that was made.
    signs = (Says.ID, Says.YES) if only_detail else (Says.ID, Says.YES, Says.CONTENT)
    if names := [name for sign in signs for name in meanings if meanings[name] is sign]:
        findings.done[path] = _shown(names[0], fields[names[0]])[:80]


def inspect_read(data: Any) -> Findings:
    """The refusal that a read's reply consists of, if it does."""
    while isinstance(data := decoded(data), dict):
        meanings = _meanings(data)
        if "code" in data and (hint := hints("code", data["code"])):
            meanings["code"] = hint
        content = [name for name in data if meanings[name] in (Says.CONTENT, Says.ID)]
        if set(meanings.values()).intersection(BAD):
            refusal = _refusal("", data, meanings, certain=True)
            slack = data.get("ok") is False and meanings.get("error") is Says.ERROR
            return Findings([refusal] if slack or (not content and _is_refusal(data, meanings, refusal)) else [])
        if len(content) != 1 or name_of(content[0]) not in _ENVELOPES or isinstance(data[content[0]], str):
            break
        data = data[content[0]]
    return Findings()


def _is_refusal(fields: Json, meanings: dict[str, Says], refusal: Refusal) -> bool:
    """Tell a bare error from the status of a job that failed, and from a list of errors that was asked for."""
    states = [words(fields[name]) for name in fields if meanings[name] is Says.NO and isinstance(fields[name], str)]
    if "failed" in states or Says.DOUBT in meanings.values():
        return False
    errors = [fields[name] for name in fields if meanings[name] is Says.ERROR]
    listed = any(isinstance(error, list) and len(error) > 1 for error in errors) and "data" not in fields
    if Says.HTTP_ERROR in meanings.values() or (errors and "data" in fields):
        return True
    reason = refusal.reason
    known = (
        vocabulary.signed_out(reason) or vocabulary.rate_limit(reason) is not None or vocabulary.not_found(reason, None)
    )
    if states or (Says.NO not in meanings.values() and any(isinstance(error, list) for error in errors)):
        return known and not listed
    return bool(errors) or any(is_message(*pair) for pair in fields.items())


def _refusal(path: str, fields: Json, meanings: dict[str, Says], *, certain: bool) -> Refusal:
    bad = {name: fields[name] for name in meanings if meanings[name] in BAD}
    told = [_shown("", bad[name]) for name in bad if meanings[name] is Says.ERROR]
    told += [value for name, value in fields.items() if value and is_message(name, value)]
    told += [_shown(name, bad[name]) for name in bad if meanings[name] is Says.DOUBT and bad[name] not in told]
    told = told or [_shown(name, value) for name, value in bad.items()]
    if isinstance(code := fields.get("code"), str) and code:
        told.append(code)
    statuses = (http_status(value) or 0 for name, value in leaves(bad) if _CODE.fullmatch(name_of(name)))
    status = max([0, *statuses, *(http_status(bad[name]) or 0 for name in bad if meanings[name] is Says.HTTP_ERROR)])
    return Refusal(path, "; ".join(dict.fromkeys(told)), status if status >= 400 else None, certain)


def _shown(name: str, value: Any) -> str:
    pairs = ((key or name, leaf) for key, leaf in leaves(value) if leaf is not None)
    return ", ".join(f"{key}: {leaf}" if key else str(leaf) for key, leaf in pairs)


def _parents(path: str) -> Iterator[str]:
    """`a`, then `a[0]`, for `a[0].b`."""
    return (path[: step.start()] for step in re.finditer(r"(?<=.)[.\[]", path))


def _listed(parts: dict[str, str]) -> str:
    text = "; ".join(f"{path} ({said})" if path else said for path, said in parts.items())
    return text if len(text) <= _MAX_HALF else f"{text[:_MAX_HALF]}... ({len(parts)} in all)"
