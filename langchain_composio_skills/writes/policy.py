"""The `writes=` option."""

from collections.abc import Callable
from typing import Any, Literal, TypedDict, get_args

from langchain_composio_skills.errors import SetupError

Verdict = Literal["allow", "ask", "deny"]
VERDICTS: tuple[Verdict, ...] = get_args(Verdict)


class WriteCall(TypedDict):
    """What a `writes=` function judges: one request, with its arguments as they would be sent."""

    tool: str
    arguments: dict[str, Any]
    account: str | None
    user_id: str


Policy = Verdict | Callable[[WriteCall], Verdict]


def judge(policy: Policy, calls: list[WriteCall]) -> Verdict:
    """The strictest verdict on any of the calls."""
    verdicts = [policy(call) for call in calls] if callable(policy) else [policy]
    for verdict in verdicts:
        if verdict not in VERDICTS:
            raise SetupError(f'The writes= function must return "allow", "ask" or "deny", not {verdict!r}.')
    return max(verdicts, key=VERDICTS.index, default="allow")
