"""The one folder that a task may read and write. Names come from a model, so each is checked before it is used."""

import difflib
import hashlib
import os
import tempfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from itertools import islice
from pathlib import Path, PurePosixPath, PureWindowsPath

from composio.utils import mimetypes
from composio.utils.sensitive_file_upload_paths import is_blocked_sensitive_file_upload_path

from langchain_composio_skills.files.attachments import Attachment
from langchain_composio_skills.text import brief

Location = str | os.PathLike[str]
Folders = Location | Callable[[str], Location]

_MOST_LISTED = 10_000


class FileError(ValueError):
    """A file cannot be read or saved. The message is for the model, and holds no path outside the folder."""


class Folder:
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
