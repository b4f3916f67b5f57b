import json
from datetime import date

import pytest

from langchain_composio_skills import create_skill_agent
from langchain_composio_skills.storable import MAX_DEPTH, require_storable, storable
from langchain_composio_skills.testing import FakeComposio, ScriptedModel, call
from tests.durability.conftest import database, postgres, sqlite  # noqa: F401
from tests.durability.storage import opened


def nested(depth, value="core"):
    for _ in range(depth):
        value = {"in": value}
    return value


@pytest.mark.parametrize(
    ("value", "stored"),
    [
        ({"a\0": ["b\0", 1.5, None, True]}, {"a\ufffd": ["b\ufffd", 1.5, None, True]}),
        (r"a written \u0000", r"a written \u0000"),
        ([2**70, 7, "\ud83d", date(2026, 1, 2)], [str(2**70), 7, "\ufffd", "2026-01-02"]),
        (nested(MAX_DEPTH), nested(MAX_DEPTH)),
        (nested(MAX_DEPTH + 1), nested(MAX_DEPTH, json.dumps(nested(1)))),
        (nested(400), nested(MAX_DEPTH, json.dumps(nested(400 - MAX_DEPTH)))),
    ],
)
def test_what_is_stored(value, stored):
    assert storable(value) == stored


def test_a_value_that_holds_itself_is_cut():
    loop = []
    loop.append(loop)
    assert "too deep" in json.dumps(storable(loop))


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"rows": [{"text": "a\0"}]}, "'rows' holds a NUL"),
        ({"fields": {"a\0": 1}}, "'fields' holds a NUL"),
        (nested(MAX_DEPTH + 1), "'in' is nested more than 100"),
        (nested(5_000), "'in' is nested more than 100"),
    ],
)
def test_arguments_that_would_change_are_refused(arguments, message):
    require_storable(nested(MAX_DEPTH, r"\u0000"))
    with pytest.raises(ValueError, match=message):
        require_storable(arguments)


@pytest.mark.parametrize(
    ("data", "error", "status"),
    [
        ({"id": 1, "text": "a\0b"}, None, "completed"),
        ({"id": 1, "tree": nested(400)}, None, "completed"),
        ({"message": "a\0b", "status_code": 400}, "a\0b", "failed"),
        ({"message": "a\0b"}, "a\0b", "partial"),
    ],
    ids=["NUL", "deep", "NUL in a refusal", "NUL in an error"],
)
def test_an_odd_reply_to_a_write_is_kept_by_each_database(database, data, error, status):  # noqa: F811
    fake = FakeComposio()
    fake.fail("GMAIL_SEND_EMAIL", "reply", data=data, error=error)
    model = ScriptedModel([call("GMAIL_SEND_EMAIL", recipient_email="a@example.com", body="Hi"), "Done."])
    with opened(database) as (saver, store):
        options = {"user_id": "u1", "writes": "allow", "checkpointer": saver, "store": store}
        agent, config = (
            create_skill_agent(model, composio=fake.client(), **options),
            {"configurable": {"thread_id": "1"}},
        )
        agent.invoke({"skill_queries": [{"use_case": "send an email with Gmail"}]}, config)
        assert agent.get_state(config).values["skill_status"] == status
    assert len(fake.calls("GMAIL_SEND_EMAIL")) == 1
