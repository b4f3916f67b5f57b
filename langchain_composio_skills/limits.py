"""The bounds on one task."""

from dataclasses import dataclass, fields

from langchain_composio_skills.errors import SetupError


@dataclass(frozen=True, kw_only=True)
class Limits:
    """Bounds on one task. A run that reaches one ends with a status and all that it gathered."""

    model_turns: int = 100
    """Model calls. The model is warned as they run out, and is asked to answer in the last."""
    searches: int = 4
    """Searches, each of one or more queries. A `tool_search` retry is not counted."""
    repairs: int = 3
    """Model turns in a row in which nothing could be run, such as calls with invalid arguments."""
    pages: int = 5_000
    """Pages of one list."""
    items: int = 250_000
    """Items of one list, and rows of one query."""
    bytes: int = 200_000_000
    """Bytes of JSON read from apps. The results kept for follow-ups are bounded by the same number."""
    bulk_calls: int = 2_000
    """Requests that one `for_each` may make. A larger one is refused before any is sent."""
    judged_rows: int = 10_000
    """Rows that one `judge_rows` may have. A larger one is refused before any is judged."""
    judges_at_once: int = 16
    """Judging calls in flight at one time."""
    file_bytes: int = 100_000_000
    """Bytes of one file that is attached or saved."""
    seconds: float = 1_800
    """Running time, not counting pauses. A request that is in flight when it runs out is given up."""
    request_seconds: float = 200
    """Waiting time for one reply from Composio, whose sandbox may take 180."""
    lease_seconds: float = 10
    """How long a dead worker keeps others from its task. Workers' clocks may differ by three tenths of it."""
    result_tokens: int = 8_000
    """Tokens of one result that the model is shown at once."""
    turn_tokens: int = 16_000
    """Tokens of all the results of one turn. It is never less than `result_tokens`."""
    task_tokens: int = 60_000
    """Tokens of all the results of a task. As it runs out, results are shown ever more briefly."""
    kept_results: int = 20
    """Results of a thread's earlier tasks that follow-ups can use."""
    attempts: int = 4
    """Tries of a request that is safe to repeat, the first included."""

    def __post_init__(self) -> None:
        for field in fields(self):
            value = getattr(self, field.name)
            whole = field.type is int
            if isinstance(value, bool) or not isinstance(value, int if whole else int | float) or not value > 0:
                kind = "whole number" if whole else "number"
                raise SetupError(f"Limits.{field.name} must be a {kind} above zero, not {value!r}.")
