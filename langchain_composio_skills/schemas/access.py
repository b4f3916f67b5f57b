"""Whether a tool only reads.

A write taken for a read skips approval and may be retried, while a read taken for a write costs one question. So a
name counts as a read only on positive evidence. No rule sees through a tool named `get_x` that deletes.
"""

import re
from collections.abc import Iterable
from functools import lru_cache

_WRITE_HINTS = {"createHint", "updateHint", "deleteHint", "destructiveHint", "writeHint", "writeOnlyHint"}


def _set(words: str) -> frozenset[str]:
    return frozenset(words.split())


# Never nouns, so they are the verb wherever they stand: VALUES_BATCH_GET.
_READ_VERBS = _set("get fetch retrieve describe")
# May be nouns, so they are the verb only where no other word can be: LIST_USERS, but not PURGE_LIST.
_LEADING_READ_VERBS = _set(
    "list search find check view read lookup query count download show inspect compare autocomplete geocode is has"
)
# A write wherever they stand: FIND_REPLACE, LIST_CREATE_LIST.
_WRITE_VERBS = _set(
    """accept acknowledge activate add append apply approve archive assign attach cancel clear configure create
    deactivate decline delete destroy detach disable dismiss drop duplicate edit enable erase execute generate insert
    modify move mutate mutation overwrite publish purge put refresh regenerate reject remove rename reopen reorder
    replace reset restore revoke rotate save send submit subscribe toggle truncate unarchive unassign unpublish
    unsubscribe update upsert wipe write"""
)
# May be nouns, so they are harmless after a sure read verb: GET_POST, but not LIST_SHARE.
_LEADING_WRITE_VERBS = _set(
    """block book charge claim clone close copy deploy empty export follow forward import increment invite join leave
    lock mark merge patch pay pin pop post push refund reply reserve retry run schedule set share sort star start stop
    sync transfer trash trigger upload watch"""
)
_CONJUNCTIONS = re.compile(r" (?:and|or|then|n) ")
_QUALIFIER = re.compile(r"batch|bulk|admin|api|v\d+")
_PLURAL = re.compile(r"\w+[^sui]s")
_STATEMENTS = re.compile(r"sql|graph ?ql|gql|cypher|db\b|database|warehouse|postgres|snowflake|bigquery|\braw\b")


def is_read(slug: str, tags: Iterable[str] = (), toolkit: str = "") -> bool:
    """Hint tags decide; without them the name does, and doubt is a write.

    Give `toolkit` where it is known, so that a verb in its name is not taken for the tool's. Without it, the first
    word of an upper-case slug is taken as the toolkit, unless it is a write verb.
    """
    hints = set(tags)
    if hints & _WRITE_HINTS:
        return False
    if "readOnlyHint" in hints:
        return True
    app, action = _split(slug, toolkit)
    if _WRITE_VERBS.intersection(action):
        return False
    if [*app, *action][:2] == ["composio", "search"]:  # Its tools are named for what they search: _WEB, _NEWS.
        return True
    # A query in SQL or GraphQL can write. Notion's "databases" take filters, not statements.
    if "query" in action and app != ["notion"] and (action == ["query"] or _STATEMENTS.search(" ".join(app + action))):
        return False
    return all(_reads(clause.split()) for clause in _CONJUNCTIONS.split(" ".join(action)))


def _words(name: str) -> list[str]:
    return re.findall(r"[^\W_]+", re.sub(r"(?<=[a-z])(?=[A-Z])|(?<=[A-Z])(?=[A-Z][a-z]{2})", "_", name).lower())


@lru_cache(maxsize=1024)
def _split(slug: str, toolkit: str) -> tuple[list[str], list[str]]:
    """The words of the toolkit's name, which some slugs repeat, and the words after it."""
    words, name = _words(slug), "".join(_words(toolkit))
    fallback = int(slug.isupper() and (_WRITE_VERBS | _LEADING_WRITE_VERBS).isdisjoint(words[:1]))
    size = next((n for n in range(1, len(words) + 1) if "".join(words[:n]) == name), fallback)
    app, action = words[:size], words[size:]
    while app and action[:size] == app:
        action = action[size:]
    return app, action


def _reads(words: list[str]) -> bool:
    words = [word for word in words if not _QUALIFIER.fullmatch(word)]
    for index, word in enumerate(words):
        # A first word may be a verb in the third person: CREATES_A_LIST.
        stem = word if index else word.removesuffix("s")
        if stem in _WRITE_VERBS or stem in _LEADING_WRITE_VERBS:
            return False
        if word in _READ_VERBS:
            return True
        if word in _LEADING_READ_VERBS and all(map(_PLURAL.fullmatch, words[:index])):
            return not _acts_on(word, words[index + 1 :])
    return False


def _acts_on(word: str, rest: list[str]) -> bool:
    """Whether `word` is after all the thing acted on (LIST_SHARE), or half of another verb (CHECK_IN)."""
    if word == "check" and rest[:1] in (["in"], ["out"], ["off"]):
        return True
    if word not in ("list", "view", "check", "search", "query") or not rest:
        return False
    names_a_collection = any(map(_PLURAL.fullmatch, rest))
    return not names_a_collection and not _LEADING_WRITE_VERBS.isdisjoint((rest[0], rest[-1]))
