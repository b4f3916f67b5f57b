"""Puts back what `generate.py` kept."""

import json
import lzma
import sqlite3
from contextlib import closing
from pathlib import Path

from ..jobs import USER

THREADS = json.loads(lzma.decompress(Path(__file__).with_name("threads.json.xz").read_bytes()))


def load(sql, database):
    with closing(sqlite3.connect(database)) as connection:
        connection.executescript(sql)


def restore(name, database, fake):
    """Fill the database, and give the fake the emails that had gone and the questions that it had asked."""
    thread = THREADS[name]
    load(thread["sql"], database)
    fake.apps(USER).gmail.sent += thread["sent"]
    fake._world.questions |= {state: (*asked, "confirm") for state, asked in thread["questions"].items()}
