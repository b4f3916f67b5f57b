import pytest

from langchain_composio_skills import read_search_reply


def result(**fields):
    return read_search_reply({"results": [{"use_case": "do it", "toolkits": ["acme"], **fields}]}).results[0]


@pytest.mark.parametrize(
    ("text", "required", "conditional"),
    [
        ("[Required] [Prerequisite]: Go", True, False),
        ("[Required (if sending now)] [Step]: Go", True, True),
        ("[Optional (if the id is unknown)] [Fallback]: Go", False, True),
        ("Required Step 1: Go", True, False),
        ("Required Prerequisite: When unsure, go", True, True),
        ("Optional Next Step (if wet) Step: Go", False, True),
        ("[Required Step]: Go, even if late", True, False),
        ("2. REQUIRED: Go", True, False),
        ("[Step 1] Go", False, False),
        ("Go, as required", False, False),
    ],
)
def test_every_spelling_of_a_step(text, required, conditional):
    (step,) = result(recommended_plan_steps=[text]).skill.steps
    assert (step.text, step.required, step.conditional) == (text, required, conditional)


@pytest.mark.parametrize(
    ("text", "tools"),
    [
        ("Try ACME_GET or ACME_LIST_ALL, then ACME_GET.", ("ACME_GET", "ACME_LIST_ALL")),
        ("Look it up using OTHER_FIND_THING", ("OTHER_FIND_THING",)),
        ("Call ACME_PUT with USER_ENTERED and mode=INSERT_NEW_ROWS; mind RATE_LIMIT_EXCEEDED", ("ACME_PUT",)),
        ("[_2CHAT_LIST_CONTACTS] is slow", ("_2CHAT_LIST_CONTACTS",)),
        ("Quota: go slowly", ()),
    ],
)
def test_the_tools_that_steps_and_pitfalls_name(text, tools):
    skill = result(recommended_plan_steps=[text], known_pitfalls=[text]).skill
    assert skill.steps[0].tools == skill.pitfalls[0].tools == tools


@pytest.mark.parametrize(
    ("fields", "has_skill"),
    [
        ({"recommended_plan_steps": ["Go"]}, True),
        ({"known_pitfalls": "One string"}, True),
        ({"reference_workbench_snippets": [{"code": "pass"}]}, True),
        ({"recommended_plan_steps": [], "known_pitfalls": None, "difficulty": "hard", "plan_id": "p"}, False),
    ],
)
def test_any_one_part_is_a_skill(fields, has_skill):
    assert (result(**fields).skill is not None) is has_skill


def test_both_names_for_difficulty():
    assert result(task_difficulty="easy", difficulty="hard").difficulty == "easy"
    assert result(task_difficulty="", difficulty="hard").difficulty == "hard"
    assert result(difficulty="").difficulty is None


def test_mistyped_and_unknown_fields_read_as_empty():
    data = {
        "results": [None, {"primary_tool_slugs": 3, "novel": 1}],
        "tool_schemas": [],
        "session": "x",
        "toolkit_connection_statuses": [1, {}],
    }
    reply = read_search_reply({"data": data})
    assert [(r.index, r.primary_tools, r.skill) for r in reply.results] == [(1, (), None), (2, (), None)]
    assert (reply.tools, reply.connections, reply.workflow_id) == ({}, {}, None)


def test_only_who_the_user_is_is_kept_of_a_profile():
    status = {"toolkit": "ACME", "current_user_info": [{"email": "me@example.com", "phone": "555", "token": "t"}]}
    reply = read_search_reply({"results": [], "toolkit_connection_statuses": [status]})
    assert reply.connections["acme"].me == "email=me@example.com"


def test_it_takes_the_sdks_response_and_refuses_anything_else(fake):
    arguments = {"queries": [{"use_case": "post a message to a Slack channel"}], "session": {"generate_id": True}}
    response = fake.client().sessions.create(user_id="u1").execute("COMPOSIO_SEARCH_TOOLS", arguments=arguments)
    assert read_search_reply(response).results[0].skill.steps[0].tools == ("SLACK_FIND_CHANNELS",)
    with pytest.raises(ValueError, match="results"):
        read_search_reply({"data": {}})
