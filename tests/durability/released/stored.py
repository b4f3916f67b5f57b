"""Puts back what the `generate` scripts kept, and reads what comes of it."""

import json
import lzma
import sqlite3
from contextlib import closing
from pathlib import Path

from langgraph.types import Command

from ..jobs import CONFIG, CONTEXT, SEND, USER

ACCEPT = {"action": "accept"}
CONFIRM = {"responses": {"confirm": {"action": "accept", "content": {}}}}


def read(file_name):
    return json.loads(lzma.decompress(Path(__file__).with_name(file_name).read_bytes()))


THREADS = read("threads.json.xz")


def load(sql, database):
    with closing(sqlite3.connect(database)) as connection:
        connection.executescript(sql)


def restore(name, database, fake, threads=THREADS):
    """Fill the database, and give the fake the emails that had gone and the questions that it had asked."""
    thread = threads[name]
    load(thread["sql"], database)
    fake.apps(USER).gmail.sent += thread["sent"]
    # 0.1's fake kept no id with a question.
    fake._world.questions |= {state: (*asked, "confirm")[:4] for state, asked in thread["questions"].items()}


class Thread:
    def __init__(self, graph):
        self.graph = graph

    @property
    def question(self):
        (pause,) = self.graph.get_state(CONFIG).interrupts
        return pause.value

    def run(self, given):
        return self.graph.invoke(given, CONFIG, context=CONTEXT)

    def resume(self, answer):
        return self.run(Command(resume=answer))

    def ask(self, request, **more):
        return self.run({"messages": [("user", request)], **more})


def recipients(apps):
    return [email["to"] for email in apps.gmail.sent]


def emails(output, *outcomes):
    """The recipient and outcome of each email in the record, or of those with one of these outcomes."""
    found = [(c["arguments"].get("recipient_email"), c["outcome"]) for c in output["skill_calls"] if c["tool"] == SEND]
    return [(to, outcome) for to, outcome in found if not outcomes or outcome in outcomes]


def all_ok(addresses):
    return [(to, "ok") for to in addresses]
