"""Makes `threads.json.xz`: what release 0.1.0 (commit 657cc2d) leaves in SQLite when a run pauses, dies or ends.

From the project's root:

    old=$(mktemp -d) && git archive 657cc2d langchain_composio_skills | tar -x -C "$old"
    PYTHONPATH=$old:. python -P -m tests.durability.released.generate
"""

import time
from tempfile import TemporaryDirectory

from click.testing import CliRunner
from langchain_composio_skills.runtime.run import _STEP_SECONDS

from langchain_composio_skills.cli import main
from langchain_composio_skills.testing import FakeComposio

from ...cli.provider import Provider
from ..jobs import APPROVE, CONTEXT, FETCH, SEND, USER
from . import scenarios
from .recording import Recording, generate, recording

_REJECT = {"decisions": [{"type": "reject"}]}


def approvals():
    for name, build, request in [
        ("approval of one write", scenarios.agent, "Email billing"),
        ("approval of two writes", scenarios.agent, "Email both at once"),
        ("approval of a for_each", scenarios.agent, "Email five senders"),
        ("approval of a collect", scenarios.agent, "Archive the inbox"),
        ("approval in a subgraph", scenarios.mounted, "Email billing"),
        ("approval in a tool", scenarios.as_tool, "Delegate the email"),
        ("approval in a digest", scenarios.digest, "Post the digest"),
    ]:
        with recording(build) as thread:
            thread.ask(request)
            thread.keep(name)

    for name, request in [
        ("retry after a failure", "Keep trying billing"),
        ("post after a failure", "Email, then post"),
    ]:
        with recording() as thread:
            thread.fake.fail(SEND, "refuse", message="Mailbox full")
            thread.ask(request)
            thread.resume(APPROVE)
            thread.keep(name)

    with recording() as thread:
        thread.ask("Email, post and insist")
        thread.resume(_REJECT)
        thread.keep("post after a rejection")


def sign_ins():
    with recording() as thread:
        thread.fake.disconnect(USER, "gmail")
        thread.ask("Read the inbox")
        thread.keep("sign-in for a plan")

    with recording() as thread:
        thread.fake.fail(SEND, "disconnect")
        thread.ask("Email billing")
        thread.resume(APPROVE)
        thread.keep("sign-in for an approved write")

    with recording(scenarios.collector) as thread:
        thread.fake.disconnect(USER, "gmail")
        thread.run({"tool": FETCH, "arguments": {"query": "is:unread"}})
        thread.keep("sign-in for the collector")


def questions_and_doubts():
    for name, request, fault, after in [
        ("question on a write", "Email billing", "input_required", 0),
        ("question in a bulk", "Email five senders", "input_required", 2),
        ("unknown write", "Keep trying billing", "drop", 0),
        ("unknown row", "Keep trying five senders", "drop", 2),
    ]:
        with recording(writes="allow") as thread:
            thread.fake.fail(SEND, fault, after=after)
            thread.ask(request)
            thread.keep(name)

    for name, fault in [("question in mid-paging", "input_required"), ("sign-in in mid-paging", "disconnect")]:
        with recording() as thread:
            scenarios.lengthen_inbox(thread.fake)
            thread.fake.fail(FETCH, fault, after=3)
            thread.ask("Read the inbox")
            thread.keep(name)


def kills():
    with recording(writes="allow") as thread:

        def keep_every_point(point):
            if point == "after record 2":
                time.sleep(_STEP_SECONDS)  # ends the step, so that a checkpoint holds the first two rows
            if not point.startswith(("before edge 1", "before search", "before claim")):  # nothing new is stored
                thread.keep(f"killed {point}")

        thread.watch(keep_every_point)
        thread.ask("Email five senders")

    with recording() as thread:
        thread.ask("Email five senders")
        thread.keep_at({"after record 2": "approved bulk, killed"})
        thread.resume(APPROVE)

    with recording() as thread:
        scenarios.lengthen_inbox(thread.fake)
        thread.keep_at(
            {"after paginate 1": "paging, killed at page 2", "after paginate 2": "paging, killed at page 27"}
        )
        thread.ask("Read the inbox")


def finished():
    with recording() as thread:
        thread.ask("Look at five emails")
        thread.keep("finished")

    with recording(writes="allow") as thread:
        thread.keep_at({"after record 3": "journal of three rows"})
        thread.graph.checkpointer = None
        thread.graph.invoke({"messages": [("user", "Email five senders")], "skill_task_id": "job-1"}, context=CONTEXT)


def command_line():
    fake, provider = FakeComposio(), Provider()
    with fake.serve() as composio_url, provider.serve() as model_url:
        environment = {"COMPOSIO_BASE_URL": composio_url, "COMPOSIO_API_KEY": fake.api_key}
        environment |= {"OPENAI_BASE_URL": model_url, "OPENAI_API_KEY": "unused"}
        for name, flags in [("command line", ["--user", USER]), ("command line with --fake", ["--fake"])]:
            with TemporaryDirectory() as folder:
                database = f"{folder}/threads.sqlite"
                provider.turns = list(scenarios.SCRIPTS["Email billing"])
                words = ["run", "Email billing", "--model", "openai:scripted", "--thread", "t1", "--db", database]
                result = CliRunner().invoke(main, [*words, *flags], env=environment)
                assert result.exit_code == 6, result.output
                Recording(fake, database, None).keep(name)


if __name__ == "__main__":
    generate("threads.json.xz", [approvals, sign_ins, questions_and_doubts, kills, finished, command_line])
