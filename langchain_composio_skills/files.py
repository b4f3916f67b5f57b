"""Local files: as attachments in a call, in the task's folder, and as saved items.

The SDK is imported where it is used, since `--help` and the schemas need this module and not the SDK.
"""

import csv
import difflib
import hashlib
import io
import json
import os
import re
import tempfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from itertools import chain, islice
from pathlib import Path, PurePosixPath, PureWindowsPath
from typing import Any, TextIO, cast

from typing_extensions import TypedDict

from langchain_composio_skills.text import brief


class Attachment(TypedDict):
    """How a local file stands in a call's arguments until it is uploaded.

    Each upload gets a new key, so the key cannot identify a write. The content's hash does, in the approval, the
    journal and `skill_calls`.
    """

    name: str
    mimetype: str
    size: int
    sha256: str


def map_attachments(value: Any, change: Callable[[Attachment], Any]) -> Any:
    """A copy of the value, with each attachment in it changed."""
    if isinstance(value, list):
        return [map_attachments(each, change) for each in value]
    if not isinstance(value, dict):
        return value
    if value.keys() == Attachment.__required_keys__ and isinstance(value["name"], str):
        return change(cast("Attachment", value))
    return {name: map_attachments(each, change) for name, each in value.items()}


def attachments_in(value: Any) -> list[Attachment]:
    found: list[Attachment] = []
    map_attachments(value, found.append)
    return found


def with_names(value: Any) -> Any:
    """The value as an asker writes it, with a name for each attachment."""
    return map_attachments(value, lambda file: file["name"])


Location = str | os.PathLike[str]
Folders = Location | Callable[[str], Location]

_MOST_LISTED = 10_000


class FileError(ValueError):
    """A file cannot be read or saved. The message is for the model, and holds no path outside the folder."""


class Folder:
    """The one folder that a task may read and write. Names come from a model, so each is checked before it is used."""

    def __init__(self, root: Location, most_bytes: int) -> None:
        self._root, self.most_bytes = Path(root).expanduser().resolve(), most_bytes
        self._described: dict[tuple[str, int, int], Attachment] = {}

    def sizes(self) -> dict[str, int]:
        """The size of each file that may be used, by name, newest first."""
        found = {}
        for name in islice(self._walk(), _MOST_LISTED):
            with suppress(FileError), _explained(name):
                if (path := self._path(name)).is_file():
                    found[name] = path.stat()
        return {name: found[name].st_size for name in sorted(found, key=lambda name: -found[name].st_mtime)}

    def describe(self, name: str) -> Attachment:
        """What identifies a file as it is now. A file that many rows name is read once."""
        from composio.utils import mimetypes

        with _explained(name):
            status = self._existing(name).stat()
        version = (name, status.st_size, status.st_mtime_ns)
        if version not in self._described:
            content = self._read(name)
            self._described[version] = Attachment(
                name=PurePosixPath(name).as_posix(),
                mimetype=mimetypes.guess(name.lower()),
                size=len(content),
                sha256=hashlib.sha256(content).hexdigest(),
            )
        return self._described[version]

    def content(self, file: Attachment) -> bytes:
        """The very bytes that were described."""
        content = self._read(file["name"])
        if hashlib.sha256(content).hexdigest() != file["sha256"]:
            raise FileError(f"{brief(file['name'])} has changed since the call was made, so nothing was sent.")
        return content

    def save(self, name: str, get_content: Callable[[], bytes]) -> int:
        """Make a new file, whole or not at all, and give its size. To find the same bytes there is no fault."""
        with _explained(name):
            path = self._path(name)
        content = get_content()
        self._check_size(name, len(content))
        with _explained(name):
            path.parent.mkdir(parents=True, exist_ok=True)
            with tempfile.TemporaryDirectory(dir=path.parent, prefix=".composio-skills-") as scratch:
                draft = Path(scratch, "draft")
                draft.write_bytes(content)
                try:
                    os.link(draft, path)  # unlike a rename, it never replaces a file
                except FileExistsError:
                    if not path.is_file() or path.stat().st_size != len(content) or self._read(name) != content:
                        raise FileError(f"{brief(name)} exists, and is not overwritten. Use another name.") from None
        return len(content)

    def _read(self, name: str) -> bytes:
        with _explained(name), self._existing(name).open("rb") as file:
            self._check_size(name, os.fstat(file.fileno()).st_size)
            return file.read(self.most_bytes)

    def _check_size(self, name: str, size: int) -> None:
        if size > self.most_bytes:
            raise FileError(f"{brief(name)} is over the limit of {self.most_bytes:,} bytes (Limits.file_bytes).")

    def _existing(self, name: str) -> Path:
        if (path := self._path(name)).is_file():
            return path
        alike = difflib.get_close_matches(name, self.sizes(), cutoff=0.4)
        raise FileError(f"The folder has no file {brief(name)}." + (f" The nearest: {brief(alike)}." if alike else ""))

    def _path(self, name: str) -> Path:
        from composio.utils.sensitive_file_upload_paths import is_blocked_sensitive_file_upload_path

        written = PureWindowsPath(name)  # it knows both separators, and drives
        if not written.parts or written.anchor or ".." in written.parts or "\0" in name:
            raise FileError(f"{brief(name)} is not a name inside the folder.")
        path = Path(os.path.realpath(self._root / name))
        if not path.is_relative_to(self._root):
            raise FileError(f"{brief(name)} is a link that leads out of the folder.")
        for parts in (written.parts, path.relative_to(self._root).parts):
            if any(part.startswith(".") for part in parts) or is_blocked_sensitive_file_upload_path(Path("/", *parts)):
                raise FileError(f"{brief(name)} is hidden, or is named like a key, so it is not used.")
        return path

    def _walk(self) -> Iterator[str]:
        for parent, folders, names in os.walk(self._root):
            folders[:] = sorted(folder for folder in folders if not folder.startswith("."))
            yield from (Path(parent, name).relative_to(self._root).as_posix() for name in sorted(names))


@contextmanager
def _explained(name: str) -> Iterator[None]:
    try:
        yield
    except (OSError, UnicodeError) as error:
        why = getattr(error, "strerror", "its name is not text")
        raise FileError(f"{brief(name)} cannot be used: {why}.") from None


# Spreadsheets also take the full-width forms of = + - @.
_FORMULA = re.compile(r"[\t\r\n]|[\s\x00\ufeff]*[=+\-@\uff1d\uff0b\uff0d\uff20]")
# Read as numbers, these lose a leading zero, an "e", or their digits past the fifteenth.
_FRAGILE_NUMBER = re.compile(r"0\d+|\d+[eE]\d+|-?[\d.]{16,}")
_NEGATIVE_NUMBER = re.compile(r"-[$£€]?(0|[1-9][0-9]*)([.,][0-9]+)*%?")


def _json_lines(file: TextIO, items: list[Any]) -> None:
    file.writelines(f"{json.dumps(item)}\n" for item in items)


def _csv(file: TextIO, items: list[Any]) -> None:
    records = [item if isinstance(item, dict) else {"value": item} for item in items]
    if not (columns := list(dict.fromkeys(chain.from_iterable(records)))):
        return
    rows = [list(map(_cell, columns)), *([_cell(record.get(column)) for column in columns] for record in records)]
    if not all(cell.isascii() for row in rows for cell in row):
        file.write("\ufeff")  # without it Excel does not read UTF-8
    csv.writer(file, quoting=csv.QUOTE_ALL).writerows(rows)


def _cell(value: Any) -> str:
    if value is None:
        return ""
    if isinstance(value, str):
        is_formula = _FORMULA.match(value) and not _NEGATIVE_NUMBER.fullmatch(value)
        return f"'{value}" if is_formula or _FRAGILE_NUMBER.fullmatch(value) else value
    text = json.dumps(value, ensure_ascii=False)
    return f"'{text}" if isinstance(value, int) and abs(value) >= 10**15 else text


FORMATS: dict[str, Callable[[TextIO, list[Any]], None]] = {".jsonl": _json_lines, ".ndjson": _json_lines, ".csv": _csv}


def encode(items: list[Any], suffix: str) -> bytes:
    """The bytes of a file of these items, by its extension: JSON Lines is exact, and CSV is safe in a spreadsheet."""
    text = io.StringIO(newline="")
    FORMATS[suffix.lower()](text, items)
    return text.getvalue().encode(errors="backslashreplace")
