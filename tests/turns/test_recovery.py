"""What a run knows of an earlier one's writes. The journal has a reply as the app gave it, before any hook."""

import pytest
from langchain.agents.middleware import AgentMiddleware
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.store.memory import InMemoryStore

from langchain_composio_skills.testing import call

from ..graph.harness import APPROVE, HostDriver, email
from .hosts import DRAFT, SEND

SECRET = "pin-4711"


class Redact(AgentMiddleware):
    def wrap_tool_call(self, request, handler):
        return self.redacted(handler(request))

    async def awrap_tool_call(self, request, handler):
        return self.redacted(await handler(request))

    def redacted(self, reply):
        return reply.model_copy(update={"content": reply.text.replace(SECRET, "[redacted]")})


def retry_after_a_write(build, fake, **options):
    """All that the model reads in the second attempt at a task whose first sent an email and then broke."""
    fake.add_tool(SEND, lambda arguments: {"id": "1", "code": SECRET})
    options |= {"tools": [SEND], "writes": "allow", "store": InMemoryStore()}
    first = build([email(), KeyboardInterrupt()], **options)
    first.asynchronous = False
    with pytest.raises(KeyboardInterrupt):
        first.ask(skill_task_id="job")
    second = build([email(), "Sent."], **options)
    assert (second.ask(skill_task_id="job")["skill_status"], len(fake.calls(SEND))) == ("completed", 1)
    return second.model.prompts[-1].text


def test_a_retry_is_shown_the_reply_to_an_earlier_write(either, fake):
    assert SECRET in retry_after_a_write(either, fake)


def test_a_retry_is_not_shown_what_a_hook_redacted(either, kind, fake):
    told = retry_after_a_write(either, fake, **{"before" if kind is HostDriver else "middleware": [Redact()]})
    assert ("succeeded" in told, SECRET in told) == (True, False)


def test_a_doubt_outlasts_a_journal_that_was_only_in_memory(either, fake):
    fake.fail(SEND, "drop")
    options = {"tools": [SEND, DRAFT], "store": None, "checkpointer": InMemorySaver()}
    options["writes"] = lambda write: "ask" if write["tool"] == DRAFT else "allow"
    either([email(), call(DRAFT, body="Later")], **options).ask()
    out = either([email(), "Sent."], **options).resume(APPROVE)
    assert (out["question"]["type"], len(fake.calls(SEND))) == ("outcome_unknown", 1)
