"""A marker API key, and Composio's `request_state`, are sought in everything that a run leaves behind or gives out."""

import logging
import traceback
from functools import partial
from pathlib import Path
from typing import get_args

import pytest
from langchain_core.tracers.run_collector import RunCollectorCallbackHandler
from langgraph.types import Command, StreamMode

from langchain_composio_skills import SetupError, create_skill_agent
from langchain_composio_skills.testing import FakeComposio, ScriptedModel

from . import jobs
from .jobs import APPROVE, CONFIG, CONTEXT, SEND, USER
from .storage import opened

KEY = "marker-key-7f3a9c"
ECHO = f"The key {KEY} was not accepted"
WORDING = "marker-wording-51be"
"""Not a secret: finding it shows that a place was really searched."""


class Observed:
    """Runs a task, and keeps as text each place where a secret could end up."""

    def __init__(self, fake, database, caplog):
        self.fake, self.database, self.caplog = fake, database, caplog
        self.model, self.tracer = ScriptedModel(partial(jobs.one_email, wording=WORDING)), RunCollectorCallbackHandler()
        self.places = dict.fromkeys(("streams", "errors"), "")

    def run(self, given, writes="allow"):
        with opened(self.database) as (saver, store):
            client = self.fake.client(max_retries=0)
            for logger in (None, "composio", "composio_client"):  # the SDK sets its own levels with each client
                self.caplog.set_level(logging.DEBUG, logger)
            graph = create_skill_agent(self.model, composio=client, writes=writes, checkpointer=saver, store=store)
            config = {**CONFIG, "callbacks": [self.tracer]}
            try:
                for chunk in graph.stream(given, config, context=CONTEXT, stream_mode=list(get_args(StreamMode))):
                    self.places["streams"] += repr(chunk)
            except SetupError as error:
                self.places["errors"] += "".join(traceback.format_exception(error))
            self.places["checkpoints"] = repr(list(saver.list(None)))
            self.places["store"] = repr([item.value for item in store.search((), limit=1_000)])
            self.state = graph.get_state(CONFIG)
        self.places["database"] = repr([file.read_bytes() for file in Path(self.database).parent.iterdir()])
        self.places["logs"] = self.caplog.text
        self.places["traces"] = repr([vars(run) for run in _every_run(self.tracer.traced_runs)])
        self.places["prompts"] = repr(self.model.prompts)

    def ask(self, writes="allow"):
        self.run({"messages": [("user", "Tell them that the invoice is paid")]}, writes)

    def holding(self, text):
        return {place for place, content in self.places.items() if text in content}


def _every_run(runs):
    for run in runs:
        yield run
        yield from _every_run(run.child_runs)


@pytest.fixture
def fake():
    return FakeComposio(api_key=KEY)


@pytest.fixture
def observed(fake, sqlite, caplog):
    return Observed(fake, sqlite, caplog)


def test_the_key_after_a_success(observed):
    observed.ask()

    assert observed.state.values["skill_status"] == "completed"
    assert observed.holding(WORDING) >= {"streams", "checkpoints", "store", "database", "traces", "prompts"}
    assert any(record.levelno == logging.DEBUG and "composio" in record.name for record in observed.caplog.records)
    assert observed.holding(KEY) == set()


def test_the_key_over_a_sign_in_and_an_approval(fake, observed):
    fake.disconnect(USER, "gmail")
    observed.model = ScriptedModel(
        lambda prompt: "OK" if list(prompt.tools) == ["report_mismatch"] else jobs.one_email(prompt, WORDING)
    )
    observed.ask("ask")
    assert observed.state.interrupts[0].value["type"] == "connection_required"
    fake.sign_in()
    observed.run(Command(resume={"action": "accept"}), "ask")
    assert "action_requests" in observed.state.interrupts[0].value
    observed.run(Command(resume=APPROVE), "ask")

    assert observed.state.values["skill_status"] == "completed"
    assert observed.holding(KEY) == set()


@pytest.mark.parametrize(
    ("target", "fault"),
    [
        *((SEND, fault) for fault in (400, 401, 403, 500, "refuse", "blocked")),
        *(("COMPOSIO_SEARCH_TOOLS", fault) for fault in (400, 401, "query_error")),
        ("sessions", 400),
        ("sessions", 401),
    ],
)
def test_the_key_in_an_error_that_echoes_it(fake, observed, target, fault):
    fake.fail(target, fault, times=None, message=ECHO)

    observed.ask()

    assert observed.holding("was not accepted") & {"streams", "errors"}
    assert observed.holding(KEY) == set()


def test_request_state_is_only_in_the_store(fake, observed):
    fake.fail(SEND, "input_required")
    observed.ask()
    assert observed.state.interrupts[0].value["type"] == "input_required"

    observed.run(Command(resume={"responses": {"confirm": {"action": "accept"}}}))

    assert len(fake.apps(USER).gmail.sent) == 1
    assert observed.holding("request-state-") == {"store", "database"}
