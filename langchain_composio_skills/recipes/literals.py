"""Finds values of the recorded run that a draft has frozen: ids, counts, dates and the model's own prose.

A literal is the user's if the request has it, and the model's if the run used it before any result could have shown it.
Any other literal is held against the results. The rules lean towards refusing, since a refused draft is only redrafted.
"""

import json
import re
from collections.abc import Iterator
from typing import Any

from langchain_composio_skills.recipes.recipe import Recipe, label
from langchain_composio_skills.recipes.recording import Recording
from langchain_composio_skills.results import row_count
from langchain_composio_skills.results.sql import split_texts
from langchain_composio_skills.text import Json, brief

_NUMBER = re.compile(r"(?<![\w.,:])\d+(?:[.,]\d+)*(?![\w:])")
_DATE = re.compile(r"\b20\d\d[-/]\d\d?[-/](\d\d?)(?!\d)|(?<=[:=])[12]\d{9}\b|^[12]\d{9}$")
_WORD = re.compile(r"[^\W\d_]{4,}")
_SHAPES_THE_QUERY = re.compile(
    r"\b(limit|offset|by)\s+[\d\s,]+|[-+*/%<>]=?\s*[\d.]+|\b(char|substr|substring|round)\s*\([^()]*\)|\d+\s+from\b"
    r"|(\b(then|else)|[,=])\s*[01]\b(?!\s*(\|\||as\b))",
    re.IGNORECASE,
)
_OF_AN_ENUM = re.compile(r"(state|status|type|kind|role|object|visibility|priority|dimension)$|^label", re.IGNORECASE)
_A_SIZE = re.compile(r"limit|max|size|page|count|top", re.IGNORECASE)
_MOST_NEW_WORDS, _MOST_NEW_WORDS_IN_A_TEMPLATE = 3, 8

_FROM_A_RESULT = "{} came from a result, and will be different next time. Select it from an earlier step's table."
_A_COUNT = "the number {} is not in the request. Compute it with SQL from an earlier step's table."
_A_DATE = "{} depends on the day of the run. Compute it, as in date('now', 'localtime', '-1 day')."
_PROSE = "{} was composed from what the run found. Have a judging step write it."


def frozen(recipe: Recipe, recording: Recording) -> Iterator[str]:
    """A message for each literal that must not be one."""
    origins, plain = _Origins(recording), recipe.as_json()
    writes = {call.tool.upper() for call in recording.writes}
    for name, schema in recipe.inputs.items():
        yield from (f"Input {name}: {fault}" for fault in origins.faults_of(schema.get("default")))
    for position, step in enumerate(plain["steps"]):
        reads = "tool" in step and step["tool"].upper() not in writes
        arguments = {k: v for k, v in step.get("arguments", {}).items() if not (reads and _A_SIZE.search(k))}
        faults = [*origins.faults_of(arguments), *origins.faults_of_sql(step.get("sql", ""), origins.sent)]
        yield from (f"{label(position, step)}: {fault}" for fault in faults)
    yield from (f"The answer: {fault}" for fault in origins.faults_of_sql(recipe.answer or "", [recording.answer]))


def numbers(text: str) -> set[str]:
    return {number.replace(",", "") for number in _NUMBER.findall(text)}


class _Origins:
    """Where the run's values came from."""

    def __init__(self, recording: Recording) -> None:
        self._request = "\n".join(recording.requests).casefold()
        self._found: set[str] = set()
        """What results showed that the asker had not already used."""
        self.sent: list[str] = []
        """The values of the calls that came after a result."""
        self._written: list[str] = []
        used: set[str] = set()
        for result in recording.earlier.values():
            self._found |= {*_data(result.get("items", result["data"])), str(row_count(result))}
        for step in recording.steps:
            calls = [call for call in recording.calls if call.step is step]
            values = [str(value) for call in calls for _, value in _scalars(call.arguments)]
            if self._found:
                self.sent += values
                self._written += values if step.get("write") else []
            used.update(values)
            if result := recording.results.get(step["id"]):
                shown = [call.result for call in calls] or [result]
                self._found |= {value for each in shown for value in _data(each.get("items", each["data"]))} - used
                self._found |= {str(row_count(result))} - used if "items" in result and not step.get("write") else set()
        self._prose = {word for value in self._found if " " in value for word in _WORD.findall(value.casefold())}

    def faults_of(self, constant: Any) -> Iterator[str]:
        for _, value in _scalars(constant):
            yield from self._faults_of_text(str(value), self.sent if isinstance(value, str) else [])

    def faults_of_sql(self, sql: str, outputs: list[str]) -> Iterator[str]:
        """`outputs` are the run's texts in which a literal may have ended up."""
        texts, rest = split_texts(sql)
        for text in texts:
            if text.startswith(("[", "{")) and (parsed := _parsed(text)):
                yield from self.faults_of(parsed)
            elif not text.startswith("$"):
                yield from self._faults_of_text(text, outputs)
        if typed := {number for number in numbers(_SHAPES_THE_QUERY.sub(" ", rest)) if not self._is_asked(number)}:
            yield from map(_A_COUNT.format, sorted(typed & (self._found | numbers("\n".join(outputs)))))

    def _faults_of_text(self, text: str, outputs: list[str]) -> Iterator[str]:
        if self._is_asked(text):
            return
        if (date := _DATE.search(text)) and not (
            date[1] and re.search(rf"(?<!\d)0?{int(date[1])}(?!\d)", self._request)
        ):
            yield _A_DATE.format(date[0])
        elif value := next((value for value in self._found if self._is_taken(value, text)), None):
            yield _FROM_A_RESULT.format(brief(value))
        elif any(text in output for output in outputs):
            yield from (_A_COUNT.format(number) for number in sorted(numbers(text)) if not self._is_asked(number))
            if any(text in output for output in self._written) and self._is_prose(text):
                yield _PROSE.format(brief(text))

    def _is_taken(self, value: str, text: str) -> bool:
        """Short values and numbers occur by chance, so inside a longer text they do not count here."""
        if value not in text or (
            value != text.strip("% ") and (len(value) < 4 or (value.isdigit() and len(value) < 6))
        ):
            return False
        return _has(text, value) and not self._is_asked(value)

    def _is_prose(self, text: str) -> bool:
        new = {word for word in _WORD.findall(text.casefold()) if word not in self._request}
        most = _MOST_NEW_WORDS if text in self._written else _MOST_NEW_WORDS_IN_A_TEMPLATE
        return len(new) > most or sum(len(word) > 4 and word in self._prose for word in new) > (
            text not in self._written
        )

    def _is_asked(self, text: str) -> bool:
        return _has(self._request, text.strip().casefold()) or text in numbers(self._request)


def _has(text: str, part: str) -> bool:
    return bool(re.search(rf"(?<!\w){re.escape(part)}(?!\w)", text))


def _parsed(text: str) -> Json | None:
    try:
        return {"": json.loads(text)}
    except ValueError:
        return None


def _data(value: Any) -> set[str]:
    """A reply's values, without the words of the app's own vocabulary, such as a state or a label."""
    return {str(each) for key, each in _scalars(value) if not (_OF_AN_ENUM.search(key) and _is_a_word(each))} - {""}


def _is_a_word(value: Any) -> bool:
    return isinstance(value, str) and value.replace("_", "").isalpha()


def _scalars(value: Any, key: str = "") -> Iterator[tuple[str, Any]]:
    """Each text and number, with the name of the field that holds it. A label's `name` goes by `labels`."""
    if isinstance(value, dict):
        for name, member in value.items():
            yield from _scalars(member, key if name == "name" and key else name) if name != "_row" else ()
    elif isinstance(value, list):
        for member in value:
            yield from _scalars(member, key)
    elif value is not None and not isinstance(value, bool):
        yield key, value
