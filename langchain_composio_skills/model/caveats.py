"""The words that are added to the model's answer, so that it never claims more than the ledger."""

from collections import Counter
from collections.abc import Callable

from typing_extensions import TypedDict

from langchain_composio_skills.engine.engine import Ending
from langchain_composio_skills.errors import SetupError
from langchain_composio_skills.text import Json, in_words


class Caveat(TypedDict):
    """What a `caveats=` function is given, for each shortfall."""

    kind: str
    tool: str | None
    text: str


WriteCaveats = Callable[[list[Caveat]], str]


def with_caveats(answer: str, ending: Ending, calls: list[Json], write: WriteCaveats | None) -> str:
    if not ending.caveats:
        return answer
    if write:
        added = write([Caveat(kind=each["kind"], tool=each["tool"], text=each["text"]) for each in ending.caveats])
        if not isinstance(added, str):
            raise SetupError(f'The caveats= function must return text, or "" for none, not {added!r}.')
    else:
        texts = [each["text"] for each in ending.caveats]
        counts = Counter(in_words(call["tool"]) for call in calls if call["outcome"] == "ok")
        done = [f'"{tool}"' if count == 1 else f'"{tool}" ({count:,} requests)' for tool, count in counts.items()]
        texts += [f"Done before that: {', '.join(done)}."] if done and not answer else []
        label = {"completed": "Note", "partial": "Only partly done"}.get(ending.status, "Not done")
        added = f"{label}: " + "\n".join(texts)
    return "\n\n".join(filter(None, [answer, added]))
