"""Tells where a run's values came from, and so which of them a draft may hold as literals.

A value is the user's if the request or the system prompt has it, and the model's if the run used it before a result
showed it. Of the rest, one that identifies or measures something in the run's data will be different next time. A
category, such as a state or a folder, and a field's name will not. Fields' names and values' looks tell them apart,
so these rules can err.
"""

import re
from collections.abc import Iterator
from typing import Any
from zoneinfo import ZoneInfo

from langchain_composio_skills.recipes.recording import Recording
from langchain_composio_skills.recipes.spellings import dates_in, in_figures, names_date, numbers_in, plain_number
from langchain_composio_skills.results import Result, row_count
from langchain_composio_skills.results.sql import parse
from langchain_composio_skills.text import brief, decoded, leaves, words

_A_CATEGORY = re.compile(
    r"\b(state|status|type|kind|role|object|visibility|priority|severity|level|dimension|label|tag|categor(y|ie)"
    r"|folder|list|column|stage)(e?s)?( name)?$"
)
_AN_IDENTITY = re.compile(
    r"\b((?<!label )id|uuid|key|slug|token|sku|symbol|number|login|user|username|owner|author|assignee|sender|by|to"
    r"|title|subject|name)s?$"
)
_A_DATUM = re.compile(r"\d{3}|@|://")
_A_MEASURE = re.compile(r"\b(amount|total|count|sum|price|cost|quantity|balance)\b")
_A_SIZE = re.compile(r"limit|max|size|page|count|top", re.IGNORECASE)
_ASKS_FOR_WORDS = re.compile(
    r"\b(summar|digest|describ|explain|translat|rewrit|rephras|classif|categori[sz]|assess|estimat|rate\b|score\b)"
)
_WORD = re.compile(r"[^\W\d_]{4,}")
_MOST_NEW_WORDS, _MOST_NEW_WORDS_IN_A_TEMPLATE = 3, 8

_FROM_A_RESULT = "{} came from a result, and will be different next time. Select it from an earlier step's table."
_A_COUNT = "the number {} is not in the request. Compute it with SQL from an earlier step's table."
_A_DATE = "{} depends on the day of the run. Compute it from an input, or as in date('now', 'localtime', '-1 day')."
_PROSE = "{} tells of what this run found, and will not be true next time. It must come from the tables."


class Origins:
    def __init__(self, recording: Recording, zone: ZoneInfo) -> None:
        self._zone, self._given = zone, "\n".join([*recording.rules, *recording.requests]).casefold()
        self._figures = in_figures(self._given)
        self._given_numbers = set(map(plain_number, re.findall(r"(?<![\w.])\d+(?:,\d{3})*(?:\.\d+)?", self._figures)))
        self._asks_for_words = bool(_ASKS_FOR_WORDS.search("\n".join(recording.requests).casefold()))
        self._cells: set[str] = set()
        """What results showed that the asker had not already used, in lower case."""
        self._found: set[str] = set()
        """Those of them that identify or measure something, as they were spelt."""
        self._texts: set[str] = set()
        """Those of them that are free text from a read."""
        self._vocabulary = {"now", *_stated_values(recording)}
        """The apps' own words: their fields' names, and the values that their tools' definitions list."""
        self.sent: list[str] = []
        """The values of the calls that came after a result."""
        self._written: list[str] = []
        self._follow(recording)
        self._found = {value for value in self._found if value.casefold() not in self._vocabulary}
        self._prose = {word for text in self._texts for word in _WORD.findall(text) if len(word) > 4}

    def _follow(self, recording: Recording) -> None:
        used: set[str] = set()
        for read in recording.earlier.values():
            self._note([read], row_count(read), used, is_read=True)
        for step in recording.steps:
            calls, writes = [call for call in recording.calls if call.step is step], step.get("write")
            values = [_spelt(value) for call in calls for _, value in _scalars(call.arguments)]
            if self._cells:
                self.sent += values
                self._written += values if writes else []
            used.update(values, parse(step.get("sql", "")).texts)
            if result := recording.results.get(step["id"]):
                count = row_count(result) if "items" in result and not writes else None
                self._note([call.result for call in calls] or [result], count, used, is_read=bool(calls) and not writes)

    def _note(self, results: list[Result], count: int | None, used: set[str], *, is_read: bool) -> None:
        shown = [("count", count)] if count is not None else []
        for result in results:
            shown += _scalars(result.get("items", result["data"]), result["tool"].rpartition("_")[2])
        for field, value in set(shown):
            self._vocabulary.update(() if _A_DATUM.search(field) else [field.casefold()])
            if (text := _spelt(value)) and text not in used:
                self._cells.add(text.casefold())
                if not is_category(field, text):
                    self._found.add(text)
                    self._texts.update([text.casefold()] if is_read and " " in text else ())

    def faults_of(self, constant: Any, field: str = "", *, in_a_read: bool = False) -> Iterator[str]:
        """Those of arguments, or of an input's default."""
        for name, value in _scalars(constant, field):
            if isinstance(value, str):
                yield from self._faults_of_text(value, self.sent)
            elif not (in_a_read and _A_SIZE.search(name)):
                yield from self._faults_of_number(plain_number(value), name, self.sent)

    def faults_of_sql(self, sql: str, outputs: list[str], *, in_a_read: bool = False) -> Iterator[str]:
        """`outputs` are the run's texts in which a literal may have ended up."""
        for text in parse(sql).texts:
            if isinstance(value := decoded(text), str):
                yield from self._faults_of_text(text, outputs)
            else:
                yield from self.faults_of(value)
        for number, field, is_output in _numbers_of(sql):
            if field is None:
                yield from self._counts_in(number, outputs)
            elif not (in_a_read and _A_SIZE.search(field)):
                yield from self._faults_of_number(number, field, outputs if is_output else [])

    def findings_in(self, text: str) -> set[str]:
        """The numbers in a text that the user did not give, and the results' own values in it."""
        return (numbers_in(text) - self._given_numbers) | {
            value for value in self._found if self._is_taken(value, text)
        }

    def took_a_model(self, texts: list[str]) -> bool:
        """Whether the run's texts for one field hold more than SQL can build from the tables and a few fixed words."""
        own = {self._own_part(text) for text in texts}
        if not any(own) or self._asks_for_words or len(own) > 1:
            return any(own)
        new, is_extract = set(_WORD.findall(text := own.pop())), any(_has(each, text) for each in self._texts)
        return is_extract or len(new) > _MOST_NEW_WORDS or not new.isdisjoint(self._prose)

    def is_prose(self, text: str, most_new_words: int = _MOST_NEW_WORDS) -> bool:
        """Whether a text tells of the results in the model's words, unlike a greeting, which would do on any day."""
        new = {word for word in _WORD.findall(text.casefold()) if word not in self._given} - self._vocabulary
        return len(new & self._prose) >= max(2, len(new) / 4) or (self._asks_for_words and len(new) > most_new_words)

    def _own_part(self, text: str) -> str:
        """What is left of a text without the results' values and the request's words."""
        text = text.casefold()
        for cell in sorted((cell for cell in self._cells if cell in text), key=len, reverse=True):
            text = re.sub(_whole(cell), " ", text)
        parts = re.findall(r"\w+(?:[.,]\d+)*", text)
        return " ".join(part for part in parts if not self._is_given(part) and part not in self._vocabulary)

    def _faults_of_number(self, number: str, field: str, outputs: list[str]) -> Iterator[str]:
        """Small numbers occur by chance, so they count only under a name that says what they are."""
        name = words(field)
        if number.lstrip("-") in self._given_numbers or number in self._vocabulary or _A_CATEGORY.search(name):
            return
        if any(dates_in(number, self._zone)):
            yield from self._faults_of_text(number, [])
        elif number in self._found and (_AN_IDENTITY.search(name) or len(number) > 1):
            yield _A_COUNT.format(number)
        elif number not in ("0", "1") and (not name or _A_MEASURE.search(name)):
            yield from self._counts_in(number, outputs)

    def _faults_of_text(self, text: str, outputs: list[str]) -> Iterator[str]:
        if self._is_given(text) or text.casefold() in self._vocabulary:
            return
        rest, dates = text, list(dates_in(text.casefold(), self._zone))
        for date in (date for date in dates if names_date(self._figures, date, self._zone)):
            rest = re.sub(re.escape(date.text), " ", rest, flags=re.IGNORECASE)
        if taken := [value for value in self._found if self._is_taken(value, rest)]:
            yield _FROM_A_RESULT.format(brief(max(taken, key=len)))
        elif frozen := [date.text for date in dates if date.text in rest.casefold() and (date.year or 0) >= 2000]:
            yield _A_DATE.format(frozen[0])
        elif any(text in output for output in outputs):
            yield from self._counts_in(rest, outputs)
            most = _MOST_NEW_WORDS if text in self._written else _MOST_NEW_WORDS_IN_A_TEMPLATE
            if any(text in output for output in self._written) and self.is_prose(text, most):
                yield _PROSE.format(brief(text))

    def _counts_in(self, text: str, outputs: list[str]) -> Iterator[str]:
        if typed := numbers_in(text) - self._given_numbers:
            yield from map(_A_COUNT.format, sorted(typed & numbers_in("\n".join(outputs))))

    def _is_taken(self, value: str, text: str) -> bool:
        """Inside a longer text, short values occur by chance, and so do words in another letter case."""
        if value.casefold() not in (folded := text.casefold()) or self._is_given(value):
            return False
        if value.casefold() == folded.strip("%* "):
            return len(value) > 1 or not value.isdigit()
        if len(value) < (6 if value.replace(".", "").isdigit() else 4):
            return False
        is_word = value.isalpha() and not value.isupper()
        return _has(text, value) if is_word else _has(folded, value.casefold())

    def _is_given(self, text: str) -> bool:
        return _has(self._given, text.strip().casefold()) or text in self._given_numbers


def is_category(field: str, text: str) -> bool:
    """Whether a value is one of an app's few words for a kind of thing, rather than one thing's own."""
    is_plain = len(text.split()) <= _MOST_NEW_WORDS and not _A_DATUM.search(text)
    if _A_CATEGORY.search(name := words(field)):
        return is_plain
    return is_plain and not re.search(r"\d", text) and not _AN_IDENTITY.search(name)


def _numbers_of(sql: str) -> Iterator[tuple[str, str | None, bool]]:
    """Each number that a statement selects or compares, its column, and whether it is selected.

    One that is joined to a text has no column. Others, as in LIMIT, in arithmetic and in `round`, shape the query.
    """
    tree = parse(sql).tree
    for node in (node for node in (tree.walk() if tree else ()) if node.key == "literal" and node.is_number):
        number, user = plain_number(node.name), node.parent
        while user and user.key in ("paren", "neg"):
            user = user.parent
        if not user:
            continue
        if user.key == "dpipe":
            yield number, None, True
        elif user.key in ("alias", "select", "tuple"):
            yield number, user.alias, True
        elif user.key == "anonymous" and re.match("printf|format|concat|cast|json_(array|object)$", user.name.lower()):
            yield number, user.name, True
        elif user.key in ("eq", "neq", "in") or (user.key in ("gt", "gte", "lt", "lte") and len(number) > 4):
            yield number, next((each.name for each in user.iter_expressions() if each.key == "column"), ""), False


def _stated_values(recording: Recording) -> Iterator[str]:
    for tool in recording.tools.values():
        stated = (value for key, value in leaves(tool["schema"]) if key in ("enum", "const", "default"))
        yield from (value.casefold() for value in stated if isinstance(value, str))


def _spelt(value: Any) -> str:
    return value if isinstance(value, str) else plain_number(value)


def _whole(part: str) -> str:
    return rf"(?<![^\W_]){re.escape(part)}(?![^\W_])"


def _has(text: str, part: str) -> bool:
    return part in text and bool(re.search(_whole(part), text))


def _scalars(value: Any, field: str = "") -> Iterator[tuple[str, Any]]:
    """Each text and number, with its field. A label's `name` is a `labels name`, and a key that is an id is a value."""
    if isinstance(value, dict):
        for name, member in value.items():
            yield from [("key", name)] if _A_DATUM.search(name) else ()
            yield from _scalars(member, f"{field} name" if name == "name" else name) if name != "_row" else ()
    elif isinstance(value, list):
        for member in value:
            yield from _scalars(member, field)
    elif value is not None and not isinstance(value, bool):
        yield field, value
