"""What a script can do, whichever agent it plays.

A script is a generator: it yields the model's turns and is sent each next prompt. It has no other view of the apps, so
every id, cursor and count that it uses was in a prompt, and paid for.
"""

from abc import ABC, abstractmethod
from collections.abc import Generator
from itertools import takewhile
from typing import Any, TypeVar

from langchain_composio_skills.testing.model import Prompt, ScriptedCall, Turn

T = TypeVar("T")
Json = dict[str, Any]
Play = Generator[Turn, Prompt, T]

BUGS = {"owner": "acme", "repo": "api", "labels": "bug"}
INBOX = {"label_ids": ["INBOX"]}
ARCHIVE = {"removeLabelIds": ["INBOX"]}
APPEND = {"range": "Sheet1", "valueInputOption": "RAW"}

FETCH_EMAILS = "GMAIL_FETCH_EMAILS"
MODIFY_EMAILS = "GMAIL_BATCH_MODIFY_MESSAGES"
LIST_ISSUES = "GITHUB_LIST_REPOSITORY_ISSUES"
APPEND_ROWS = "GOOGLESHEETS_SPREADSHEETS_VALUES_APPEND"


class Player(ABC):
    @abstractmethod
    def search(self, *use_cases: str) -> Play[None]:
        """Find tools, and see any sign-in through."""

    @abstractmethod
    def search_again(self, use_case: str, *meanwhile: ScriptedCall) -> Play[list[list[Json]]]:
        """Get past a wrong plan, making other calls in the same turn. Gives their items."""

    @abstractmethod
    def use(self, *calls: ScriptedCall) -> Play[list[list[Json]]]:
        """Call app tools in one turn. Gives the items of each reply."""

    @abstractmethod
    def few_bugs(self) -> Play[list[Json]]:
        """The open bugs, where they fit on a page."""

    @abstractmethod
    def count_inbox(self) -> Play[int]: ...

    @abstractmethod
    def count_rows(self, database: str) -> Play[int]: ...

    @abstractmethod
    def tally_inbox(self) -> Play[dict[str, int]]: ...

    @abstractmethod
    def archive_inbox(self) -> Play[None]: ...

    @abstractmethod
    def export_bugs(self, spreadsheet: str) -> Play[None]: ...


def replies(prompt: Prompt) -> list[str]:
    """The tool results of the last turn."""
    since = takewhile(lambda message: message.type != "ai", reversed(prompt.messages))
    return [str(message.text) for message in since if message.type == "tool"][::-1]


def require(condition: object, problem: str) -> None:
    if not condition:
        raise AssertionError(f"The script cannot go on: {problem}")
