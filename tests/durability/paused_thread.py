"""Makes `paused_thread_v1.sql`: a thread paused at the approval of its second email, with the first in its journal.

    python -m tests.durability.paused_thread

The file stands for what users have stored. Once a release has written this format, keep the file as it is; a new
format gets a new file beside it.
"""

import sqlite3
from contextlib import closing
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

from langchain_core.messages import HumanMessage
from langgraph.types import Command

from langchain_composio_skills import create_skill_agent
from langchain_composio_skills.state import FORMAT_VERSION
from langchain_composio_skills.testing import FakeComposio, ScriptedModel

from . import jobs
from .storage import opened

REQUEST = {"messages": [HumanMessage("Tell billing and alerts that the invoice is paid", id="m1")]}


def agent(fake, saver, store):
    model = ScriptedModel(partial(jobs.two_emails, wording="Paid in full"))
    return create_skill_agent(model, composio=fake.client(), checkpointer=saver, store=store)


def dump():
    with TemporaryDirectory() as folder:
        database = f"{folder}/threads.sqlite"
        with opened(database) as (saver, store):
            graph = agent(FakeComposio(), saver, store)
            for given in (REQUEST, Command(resume=jobs.APPROVE)):
                # "exit" saves only at the pauses, which keeps the file small.
                graph.invoke(given, jobs.CONFIG, context=jobs.CONTEXT, durability="exit")
        with closing(sqlite3.connect(database)) as connection:
            return "\n".join(connection.iterdump()) + "\n"


if __name__ == "__main__":
    Path(__file__).with_name(f"paused_thread_v{FORMAT_VERSION}.sql").write_text(dump(), encoding="utf-8")
