"""Where `collect` writes its items."""

import shutil
import tempfile
from itertools import chain, count
from pathlib import Path
from typing import Any

from langchain_composio_skills.files.formats import encode


def write(path: Path, items: list[Any]) -> None:
    """The file is replaced whole or not at all."""
    target = path.resolve()
    with tempfile.TemporaryDirectory(dir=target.parent, prefix=".composio-skills-") as folder:
        draft = Path(folder, "export")
        draft.write_bytes(encode(items, path.suffix))
        if target.exists():
            shutil.copymode(target, draft)
        draft.replace(target)


def unused(path: Path) -> Path:
    """Where an incomplete export goes, so that it takes no file's place."""
    marks = chain(["", ".partial"], (f".partial{number}" for number in count(2)))
    return next(name for mark in marks if not (name := path.with_stem(path.stem + mark)).exists())
