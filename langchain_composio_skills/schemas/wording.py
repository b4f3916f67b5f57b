"""Takes out of an app's descriptions the sentences that a model cannot act on. They are paid for on every turn.

Only whole sentences of a known kind go. Nothing is cut for its length: the last sentence of a description is often
the one that says why a call will go wrong.
"""

import re
from collections.abc import Callable

_BETWEEN_SENTENCES = re.compile(r"(?<=[.!?])(?<!e\.g\.)(?<!i\.e\.)(?<!vs\.)(?=\s+[A-Z*])")
_LONGEST = 200
"""A longer sentence is likely to be a list that lacks its full stops, and to say several things."""
_SPACES = re.compile(r"(?<=\S ) +| +(?=\n)|(?<=\n)\n+")
_LINK = re.compile(r"\[([^\]]{12,})\]\(https?://(?:docs|developers?|learn|help|support)\.[^)\s]*\)")
_NEEDLESS = re.compile(
    r"""
    # What the schema says, or goes without saying.
    ^(optional|defaults?\ (to|is)\ `?false`?|((this|the)\ (field|name)\ is\ )?not\ case[- ]sensitive)\.$
    # Pages that the model cannot open. One that names a syntax or a list of values stays, as the model may know it.
    | ^for\ more\ (information|details),\ see\ "?\[[^\]]*\]\(http[^)\s]*\)\.?"?\.?$
    | ^(?=.*paginat)(for\ \w+\ \w+,\ )?(see|refer\ to)\ [^:]*(https?://\S*)?[^:]*\.$
    # Retries, which the gateway makes.
    | \b(apply|use|requires?|implement)\ exponential\ backoff | \bhonor\ (the\ )?`?Retry-After
    # Other names for an argument, which the check of arguments refuses.
    | ^(you\ can\ )?(also\ )?(accepts|use)\ '.*\ as\ (an\ alias|aliases|the\ parameter\ name)(\ for\ this\ \w+)?\.$
    """,
    re.VERBOSE | re.IGNORECASE,
)
_RULE_OF_SEVERAL = re.compile(r"((At least|Exactly|Only) one of|Either)(?!.*\bthis\b).*\bmust be\b")
_REPLACED = re.compile(r"\W*deprecated\b.*\b(use|instead|in favou?r)\b", re.IGNORECASE)


def trimmed(description: str) -> str:
    return _LINK.sub(r"\1", _without(_SPACES.sub("", description), _NEEDLESS.search))


def of_argument(description: str, said: set[str]) -> str:
    """Of an argument that the app has replaced with another, only that is said.

    Apps copy a rule such as "either a or b must be given" to each argument that it names. It is kept the first time,
    and `said` collects the rules of one object.
    """

    def is_repeat(sentence: str) -> bool:
        known = sentence in said
        if _RULE_OF_SEVERAL.match(sentence):
            said.add(sentence)
        return known

    first = _BETWEEN_SENTENCES.split(description, maxsplit=1)[0]
    return first if _REPLACED.match(first) else _without(description, is_repeat)


def _without(description: str, is_needless: Callable[[str], object]) -> str:
    sentences = _BETWEEN_SENTENCES.split(description)
    return "".join(s for s in sentences if len(s) > _LONGEST or "\n" in s.strip() or not is_needless(s.strip())).strip()
