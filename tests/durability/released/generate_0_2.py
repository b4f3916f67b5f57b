"""Makes `threads_0_2.json.xz` and `recipe_0_2.yaml`: what release 0.2.0 (commit c7e46d5) stores.

From the project's root:

    old=$(mktemp -d) && git archive c7e46d5 langchain_composio_skills | tar -x -C "$old"
    PYTHONPATH=$old:. python -P -m tests.durability.released.generate_0_2

Each thread's name begins with its driver, as in "middleware: approval of one write".
"""

import time
from datetime import datetime
from unittest.mock import patch

from langchain_composio_skills import Limits, Recipe
from langchain_composio_skills.testing import ScriptedModel

from ...integrations.clients import serve
from ..jobs import APPROVE, FETCH, SEARCH, SEND, USER
from .recording import THREADS, generate, recording
from .scenarios import BILLING, email, lengthen_inbox
from .scenarios_0_2 import DRIVERS, RECIPE_FILE, hosts_approval, middleware, play, recipe, through_call_tool

_MODEL_DRIVERS = [(name, DRIVERS[name]) for name in ("middleware", "graph")]
_SECONDS_BETWEEN_SAVES = 5
_INPUTS = {"inputs": {"subject": "Receipt"}}


def recipe_file():
    saved = {
        "name": "answer_senders",
        "description": "Answer the senders of the latest five emails",
        "inputs": {"subject": {"type": "string", "default": "Invoice"}},
        "steps": [
            {"id": "mail", "tool": FETCH, "fetch": 5},
            {
                "id": "sent",
                "tool": SEND,
                "arguments": {"body": "Paid in full"},
                "sql": "select sender as recipient_email, :subject as subject\nfrom mail",
                "rows": 5,
            },
        ],
        "answer": "select 'Answered ' || count(*) from sent",
    }
    Recipe.model_validate(saved).save(RECIPE_FILE)


def approvals():
    for driver, build in _MODEL_DRIVERS:
        for name, request in [
            ("one write", "Email billing"),
            ("two writes", "Email both at once"),
            ("a bulk call", "Email five senders"),
            ("a recipe", "Run the recipe"),
        ]:
            with recording(build) as thread:
                thread.ask(request)
                thread.keep(f"{driver}: approval of {name}")

    with recording(recipe) as thread:
        thread.run(_INPUTS)
        thread.keep("recipe: approval of a recipe")

    with recording(middleware) as thread:
        thread.graph = thread.graph.with_config(max_concurrency=6)
        (first,) = thread.ask("Email twelve customers")["__interrupt__"]
        thread.resume({"decisions": [{"type": "approve"}] * len(first.value["action_requests"])})
        thread.keep("middleware: approval of a second part")

    for side in ("before", "after"):
        with recording(middleware, **hosts_approval(side)) as thread:
            thread.ask("Email billing")
            thread.keep(f"middleware: the host's approval, listed {side}")


def a_write_after_a_recipe():
    with recording(middleware) as thread:
        thread.ask("Run the recipe and email one more")
        thread.keep("middleware: approval of a write that follows a recipe")


def sign_ins():
    for driver, build in _MODEL_DRIVERS:
        with recording(build, writes="allow") as thread:
            thread.fake.disconnect(USER, "gmail")
            thread.ask("Email billing")
            thread.keep(f"{driver}: sign-in")

        with recording(build) as thread:
            thread.fake.fail(SEND, "disconnect", after=2)
            thread.ask("Email five senders")
            thread.resume(APPROVE)
            thread.keep(f"{driver}: sign-in in an approved bulk")


def questions_and_doubts():
    for driver, build in _MODEL_DRIVERS:
        for name, request, tool, fault, after in [
            ("question on a write", "Email billing", SEND, "input_required", 0),
            ("question in a bulk", "Email five senders", SEND, "input_required", 2),
            ("unknown write", "Keep trying billing", SEND, "drop", 0),
            ("unknown row", "Keep trying five senders", SEND, "drop", 2),
            ("question in mid-paging", "Count the inbox", FETCH, "input_required", 3),
            ("sign-in in mid-paging", "Count the inbox", FETCH, "disconnect", 3),
        ]:
            with recording(build, writes="allow") as thread:
                if tool == FETCH:
                    lengthen_inbox(thread.fake)
                thread.fake.fail(tool, fault, after=after)
                thread.ask(request)
                thread.keep(f"{driver}: {name}")


def kills_in_a_bulk():
    for driver, build in DRIVERS.items():
        with recording(build) as thread:

            def keep(point, driver=driver, thread=thread):
                if point == "after record 2":
                    time.sleep(_SECONDS_BETWEEN_SAVES)  # so that a checkpoint holds the first two rows
                if point in ("after record 1", "after record 3", "before record 4"):
                    thread.keep(f"{driver}: approved bulk, killed {point}")

            thread.run(_INPUTS if driver == "recipe" else {"messages": [("user", "Email five senders")]})
            thread.watch(keep)
            thread.resume(APPROVE)


def kills_in_long_reads():
    for driver, build in _MODEL_DRIVERS:
        with recording(build, writes="allow") as thread:
            lengthen_inbox(thread.fake)
            thread.keep_at({"after paginate 2": f"{driver}: killed in mid-paging"})
            thread.ask("Count the inbox")

        judging = {"judge_model": ScriptedModel(play), "limits": Limits(judges_at_once=1)}
        with recording(build, writes="allow", **judging) as thread:
            first_batch = 2 if driver == "middleware" else 1  # the middleware's first note is the inbox
            thread.keep_at({f"after notes {first_batch}": f"{driver}: killed in mid-judging"})
            thread.ask("Count the urgent")


def kills_at_every_point():
    with recording(middleware, writes="allow") as thread:
        kept = []

        def keep_if_new(point):
            thread.keep(name := f"middleware: one write, killed {point}")
            if THREADS[name] in kept or point == "before edge 1":  # nothing new is stored
                del THREADS[name]
            else:
                kept.append(THREADS[name])

        thread.watch(keep_if_new)
        thread.ask("Email billing")


def finished():
    for driver, build in _MODEL_DRIVERS:
        with recording(build) as thread:
            thread.ask("Keep the inbox")
            thread.keep(f"{driver}: finished with a big result")

    for driver, build in DRIVERS.items():
        with recording(build, writes="allow") as thread:
            given = _INPUTS if driver == "recipe" else {"messages": [("user", "Email five senders")]}
            thread.graph.checkpointer = None
            thread.graph.invoke({**given, "skill_task_id": "job-1"}, context={"user_id": USER})
            thread.keep(f"{driver}: stored outcome")


class _AnEarlierDay(datetime):
    @classmethod
    def now(cls, tz=None):
        return datetime(2025, 6, 2, 12, tzinfo=tz)


def thinking():
    turns = [SEARCH, through_call_tool(email(BILLING)), "Done."]
    with (
        patch("langchain_composio_skills.model.briefing.datetime", _AnEarlierDay),
        serve("thinking", turns) as (model, _),
        recording(middleware, model=model, writes="allow") as thread,
    ):
        thread.ask("Email billing")
        thread.keep("middleware: thinking of an earlier day")


if __name__ == "__main__":
    pauses = [approvals, a_write_after_a_recipe, sign_ins, questions_and_doubts]
    kills = [kills_in_a_bulk, kills_in_long_reads, kills_at_every_point]
    generate("threads_0_2.json.xz", [recipe_file, *pauses, *kills, finished, thinking])
