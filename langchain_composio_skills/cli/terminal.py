"""The one way to the terminal, so that an app's text cannot drive it or hide in it.

What cannot be seen is spelled out rather than dropped, since a person may be about to approve it.
"""

import json
import os
import re
import sys
from typing import IO, Any

from rich.console import Console, Group
from rich.padding import Padding
from rich.panel import Panel
from rich.table import Table
from rich.text import Text

# Printable to Python and blank on screen: fillers and variation selectors.
_BLANK = re.compile("[\u034f\u115f\u1160\u17b4\u17b5\u180b-\u180f\u2800\u3164\ufe00-\ufe0f\uffa0\U000e0100-\U000e01ef]")
# Layout, and the joiners and spaces that emoji and many languages need.
_PROSE = "\n\t\u00a0\u200c\u200d\u202f\u3000\ufe0f"


def visible(text: object, keep: str = "") -> str:
    """The text with every character that would not show as itself, bar those to `keep`, written as its JSON escape."""
    return "".join(
        char if char in keep or (char.isprintable() and not _BLANK.match(char)) else json.dumps(char)[1:-1]
        for char in str(text)
    )


def prose(text: str) -> str:
    return visible(text.replace("\r\n", "\n"), _PROSE)


def one_line(text: object) -> str:
    return " ".join(str(text).split())


def as_json(value: Any) -> str:
    return json.dumps(value, ensure_ascii=False, default=str)


def styled(*parts: str | tuple[str, str]) -> Text:
    """One line, from texts and (text, style) pairs."""
    pairs = [(part, "") if isinstance(part, str) else part for part in parts]
    return Text.assemble(*((visible(text), style) for text, style in pairs), overflow="fold")


def discard(stream: IO[str]) -> None:
    """Send nowhere what is left to write to a closed pipe, so that neither a later write nor Python's exit fails."""
    with open(os.devnull, "w") as nowhere:
        os.dup2(nowhere.fileno(), stream.fileno())


def _with_shortcut(choice: str, earlier: tuple[str, ...]) -> str:
    length = next(n for n in range(1, len(choice) + 1) if not any(other.startswith(choice[:n]) for other in earlier))
    return f"[{choice[:length]}]{choice[length:]}"


class _Console(Console):
    def on_broken_pipe(self) -> None:
        """Rich would exit with 1, perhaps between two writes of a task."""
        self.quiet = True
        discard(self.file)


class Terminal:
    """Standard error, where progress and questions go. Standard output is kept for the result."""

    def __init__(self, *, stderr: bool = True) -> None:
        self.console = _Console(stderr=stderr, markup=False, emoji=False, highlight=False)

    @property
    def attended(self) -> bool:
        """Whether someone can both see a question and answer it."""
        return all(stream is not None and stream.isatty() for stream in (sys.stdin, sys.stderr))

    def line(self, *parts: str | tuple[str, str]) -> None:
        """Never broken, so that a link or a command can be copied."""
        self.console.print(styled(*parts), soft_wrap=True)

    def item(self, mark: tuple[str, str], *parts: str | tuple[str, str], indent: int = 0) -> None:
        """A mark, and text that wraps beside it."""
        grid = Table.grid(padding=(0, 1))
        grid.add_row(styled(mark), styled(*parts))
        self.console.print(Padding(grid, (0, 0, 0, indent), expand=False))

    def panel(self, title: str, colour: str, heading: str, lines: list[str], style: str = "") -> None:
        body = Group(styled((heading, "bold")), *(styled((line, style)) for line in lines))
        self.console.print(Panel(body, title=styled(title), title_align="left", border_style=colour, expand=False))

    def read(self, prompt: str) -> str:
        """Raises EOFError or KeyboardInterrupt if the person leaves."""
        return self.console.input(styled((f"{prompt}: ", "bold")))

    def choose(self, *choices: str) -> str:
        """The first choice that starts with what is typed. There is no default: Enter alone decides nothing."""
        prompt = " / ".join(_with_shortcut(choice, choices[:position]) for position, choice in enumerate(choices))
        while True:
            typed = self.read(prompt).strip().lower()
            if typed and (matches := [choice for choice in choices if choice.startswith(typed)]):
                return matches[0]

    def read_value(self, prompt: str, *, text: bool) -> Any:
        """Text as it is typed, or else JSON. None if left empty."""
        while typed := self.read(prompt):
            try:
                return typed if text else json.loads(typed)
            except ValueError:
                self.line(('That is not JSON. Type it as in 5, true, "text" or ["a", "b"].', "red"))
        return None
