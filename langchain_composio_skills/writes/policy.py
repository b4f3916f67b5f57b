"""The `writes=` option."""

from collections.abc import Awaitable, Callable
from inspect import isawaitable
from typing import Any, Literal, TypedDict, get_args

from langchain_composio_skills.errors import SetupError
from langchain_composio_skills.threads import Caller

Verdict = Literal["allow", "ask", "preview", "deny"]
VERDICTS: tuple[Verdict, ...] = get_args(Verdict)


class WriteCall(TypedDict):
    """What a `writes=` function is given: one request, with its arguments as they would be sent."""

    tool: str
    arguments: dict[str, Any]
    account: str | None
    user_id: str


Policy = Verdict | Callable[[WriteCall], Verdict | Awaitable[Verdict]]


def verdict_on(policy: Policy, calls: list[WriteCall], caller: Caller) -> Verdict:
    """The strictest verdict on any of the calls."""
    answers = map(policy, calls) if callable(policy) else [policy]
    verdicts: list[Any] = [caller.wait_for(answer) if isawaitable(answer) else answer for answer in answers]
    for verdict in verdicts:
        if verdict not in VERDICTS:
            raise SetupError(f'The writes= function must return "allow", "ask", "preview" or "deny", not {verdict!r}.')
    return VERDICTS[max(map(VERDICTS.index, verdicts), default=0)]
