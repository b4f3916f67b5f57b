import pytest
from langchain.agents import create_agent

from langchain_composio_skills import create_skill_agent
from langchain_composio_skills.middleware import SkillMiddleware
from langchain_composio_skills.testing import FakeComposio, ScriptedModel, call

CURSOR = "The cursor of the next page."


@pytest.mark.parametrize(("cursor", "description"), [("page_token", None), ("after", CURSOR)])
def test_a_tool_is_offered_without_advice_on_what_is_done_for_the_model(cursor, description):
    fake, slug, use_case = FakeComposio(), "NOTES_LIST_NOTES", "list my notes"
    schema = {"properties": {cursor: {"type": "string", "description": CURSOR}, "limit": {"type": "integer"}}}
    about = "Lists notes. On a 429, apply exponential backoff. Archived ones are left out."
    fake.add_tool(slug, lambda arguments: {"notes": []}, input_schema=schema, description=about, no_auth=True)
    fake.add_skill(use_case, tools=[slug], pitfalls=[f"[{slug}] The oldest come first."])
    model = ScriptedModel(
        [call("search_tools", queries=[{"use_case": use_case}]), call(slug, **{cursor: "x"}), "None."]
    )

    create_skill_agent(model, composio=fake.client(), user_id="u", writes="deny").invoke({"messages": [("user", "Go")]})

    tool = model.prompts[1].tools[slug]
    assert tool["description"] == "Lists notes. Archived ones are left out.\nPitfall: The oldest come first."
    assert "fetch" in tool["parameters"]["properties"]
    assert tool["parameters"]["properties"][cursor].get("description") == description
    assert fake.calls(slug) == [{cursor: "x"}]


def test_tools_that_came_without_a_plan_keep_their_place_when_a_plan_is_withdrawn():
    queries = [
        {"use_case": "list open issues in a GitHub repository"},
        {"use_case": "find a Google Sheets spreadsheet by name"},
    ]
    mismatch = call("report_mismatch", reason="It creates an issue.", query=1)
    model = ScriptedModel([call("search_tools", queries=queries), mismatch, "Nothing to do."])
    client = FakeComposio(connected=["github", "googlesheets"]).client()

    create_skill_agent(model, composio=client, user_id="u", writes="deny").invoke({"messages": [("user", "Go")]})

    before, after = (list(prompt.tools) for prompt in model.prompts[1:])
    assert before[-2:] == ["GOOGLESHEETS_SEARCH_SPREADSHEETS", "GITHUB_CREATE_AN_ISSUE"]
    assert after == [*before[:-1], "GITHUB_LIST_REPOSITORY_ISSUES"]


def test_the_middleware_is_told_each_argument_on_a_line():
    text = {"type": "string"}
    properties = {
        "text": text | {"description": "The note.\nPlain text.", "maxLength": 80},
        "colour": text | {"enum": ["red", "blue"]},
        "tags": {"type": "array", "items": text},
        "place": {
            "type": "object",
            "properties": {"city": text | {"description": "In English."}},
            "required": ["city"],
        },
    }
    schema = {"properties": properties, "required": ["text"], "description": "Give a colour or tags."}
    fake, slug = FakeComposio(), "NOTES_ADD_NOTE"
    fake.add_tool(slug, lambda arguments: {}, input_schema=schema, description="Adds a note.", no_auth=True)
    fake.add_skill("add a note", tools=[slug], pitfalls=[f"[{slug}] Notes are public."])
    model = ScriptedModel([call("search_tools", queries=[{"use_case": "add a note"}]), "Which?"])
    middleware = SkillMiddleware(composio=fake.client(), user_id="u", writes="deny")

    create_agent(model, middleware=[middleware]).invoke({"messages": [("user", "Go")]})

    lines = [
        f"Tool {slug}: Adds a note.",
        "Pitfall: Notes are public.",
        "Arguments: Give a colour or tags.",
        "- text (string, required) The note.\n  Plain text. Max 80 characters.",
        '- colour ("red"|"blue")',
        "- tags (string[])",
        '- place ({"type":"object","required":["city"],"properties":{"city":'
        '{"type":"string","description":"In English."}}})',
    ]
    assert "\n".join(lines) in model.prompts[1].text
