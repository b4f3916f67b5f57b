"""The words that are added to the model's answer, so that it never claims more than the ledger."""

from collections import Counter
from collections.abc import Callable

from typing_extensions import TypedDict

from langchain_composio_skills.engine.ending import Ending
from langchain_composio_skills.errors import SetupError
from langchain_composio_skills.text import Json, in_words


class Caveat(TypedDict):
    """What a `caveats=` function is given, for each shortfall."""

    kind: str
    tool: str | None
    text: str


WriteCaveats = Callable[[list[Caveat]], str]


def caveat_text(ending: Ending, calls: list[Json], write: WriteCaveats | None, *, answered: bool) -> str:
    """Empty if there is nothing to add. With no answer before them, the words also say what was done."""
    if not ending.caveats:
        return ""
    if write:
        added = write([Caveat(kind=each["kind"], tool=each["tool"], text=each["text"]) for each in ending.caveats])
        if not isinstance(added, str):
            raise SetupError(f'The caveats= function must return text, or "" for none, not {added!r}.')
        return added
    texts = [each["text"] for each in ending.caveats]
    counts = Counter(in_words(call["tool"]) for call in calls if call["outcome"] == "ok")
    done = [f'"{tool}"' if count == 1 else f'"{tool}" ({count:,} requests)' for tool, count in counts.items()]
    texts += [f"Done before that: {', '.join(done)}."] if done and not answered else []
    label = {"completed": "Note", "partial": "Only partly done"}.get(ending.status, "Not done")
    return f"{label}: " + "\n".join(texts)
