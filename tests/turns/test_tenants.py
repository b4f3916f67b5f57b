"""`session_options=`, `pitfalls=` and what a `writes=` function is given."""

import asyncio

import pytest
from langchain_core.messages import AIMessage
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.store.memory import InMemoryStore

from langchain_composio_skills import SetupError
from langchain_composio_skills.templates import create_digest
from langchain_composio_skills.testing import FakeComposio, ScriptedModel, call

from ..graph.harness import (
    ACCEPT,
    ALL_MAIL,
    APPROVE,
    FIND,
    SEARCH_MAIL,
    SEARCH_SEND,
    SEARCH_SLACK,
    USER,
    Driver,
    HostDriver,
    answer,
    email,
    outcomes,
    post,
)
from ..recipes.samples import POST, recipe, replaying, say
from .hosts import SEND, A, B, invoke, sent_to
from .samples import FORWARD, mail_each

FETCH = "GMAIL_FETCH_EMAILS"
WITHOUT_GMAIL = {"toolkits": ["slack"]}


def all_that_was_offered(agent):
    prompt = agent.model.prompts[-1]
    return f"{prompt.text} {prompt.tools}"


def test_one_user_has_each_tenants_rights(either, fake, apps):
    rights = {"acme": {}, "globex": WITHOUT_GMAIL}
    turns = [email(A), "Sent.", email(B), "Sent.", email(B), "Sent."]
    agent = either(turns, tools=[SEND], writes="allow", session_options=lambda user, context: rights[context["tenant"]])
    outs = [invoke(agent, "Mail", context={"tenant": tenant}) for tenant in ("acme", "globex", "acme")]
    assert [out["skill_status"] for out in outs] == ["completed", "failed", "completed"]
    assert (outcomes(outs[1]), sent_to(apps), len(fake.sessions)) == ([(SEND, "blocked")], [A, B], 2)


@pytest.mark.parametrize(
    "write",
    [email(A), pytest.param(mail_each(A, B), marks=pytest.mark.slow), call("forward", to=A)],
    ids=lambda c: c.name,
)
def test_a_tool_that_is_taken_away_during_a_pause_is_not_used(either, fake, write):
    rights = {}
    agent = either([write, "Sent."], tools=[SEND], recipes=[FORWARD], session_options=lambda *_: rights)
    assert agent.ask()["question"]["action_requests"]
    rights |= WITHOUT_GMAIL
    out = agent.resume(APPROVE)
    assert (fake.calls(SEND), out["question"], out["skill_status"] == "completed") == ([], None, False)


def test_a_read_that_the_thread_has_is_taken_away_too(either, fake):
    rights = {}

    async def options(user, context):
        await asyncio.sleep(0)
        return rights

    agent = either([SEARCH_MAIL, ALL_MAIL, "45.", ALL_MAIL, "45."], session_options=options)
    agent.ask()
    rights["tools"], pages = {"gmail": {"disable": [FETCH]}}, len(fake.calls(FETCH))
    assert (outcomes(agent.ask("Again")), len(fake.calls(FETCH))) == ([(FETCH, "blocked")], pages)


def test_a_sign_in_that_is_no_longer_allowed_is_not_asked_for_again(either, fake):
    rights = {}
    fake.disconnect(USER, "gmail")
    agent = either([email(), "Sent."], tools=[SEND], session_options=lambda *_: rights)
    assert agent.ask()["question"]["connections"]
    rights |= WITHOUT_GMAIL
    out = agent.resume(ACCEPT)
    assert (out["question"], outcomes(out)) == (None, [(SEND, "blocked")])


def test_pinned_tools_and_recipes_that_are_ruled_out_are_left_out(either):
    agent = either(["Hello."], tools=[SEND, POST], recipes=[FORWARD], session_options=WITHOUT_GMAIL)
    assert agent.ask("Hi")["skill_status"] == "completed"
    assert [name in all_that_was_offered(agent) for name in (SEND, "forward", POST)] == [False, False, True]


@pytest.mark.parametrize(
    ("options", "offered"),
    [
        ({"toolkits": []}, []),
        ({"toolkits": ("zoho_mail",)}, ["ZOHO_MAIL_LIST", "ZOHO_MAIL_WIPE"]),
        ({"toolkits": {"disable": ["zoho", "GMAIL"]}}, ["ZOHO_MAIL_LIST", "ZOHO_MAIL_WIPE"]),
        ({"tools": {"zoho_mail": ["ZOHO_MAIL_LIST"]}}, [SEND, "ZOHO_MAIL_LIST"]),
        ({"tags": ["readOnlyHint"]}, ["ZOHO_MAIL_LIST"]),
        ({"tags": {"disable": ["destructiveHint"]}}, [SEND, "ZOHO_MAIL_LIST"]),
        ({"tags": ["readOnlyHint"], "tools": {"zoho_mail": {"tags": ["destructiveHint"]}}}, ["ZOHO_MAIL_WIPE"]),
    ],
)
def test_each_kind_of_rule(fake, options, offered):
    fake.add_tool("ZOHO_MAIL_LIST", lambda _: {}, toolkit="zoho_mail", tags=["readOnlyHint"])
    fake.add_tool("ZOHO_MAIL_WIPE", lambda _: {}, toolkit="zoho_mail", tags=["destructiveHint"])
    agent = Driver(fake, ["Hello."], tools=[SEND, "ZOHO_MAIL_LIST", "ZOHO_MAIL_WIPE"], session_options=options)
    agent.ask("Hi")
    assert [name for name in agent.model.prompts[0].tools if name.isupper()] == offered


def test_a_misspelt_pinned_tool_is_still_the_programs_mistake(fake):
    with pytest.raises(SetupError, match="GMAIL_SEND_MAIL does not exist"):
        Driver(fake, [], tools=["GMAIL_SEND_MAIL"], session_options=WITHOUT_GMAIL).ask()


def test_the_rules_of_a_programs_own_session_count_too(fake):
    composio = fake.client()
    agent = Driver(fake, ["Hello."], tools=[SEND], session=composio.sessions.create(user_id=USER, **WITHOUT_GMAIL))
    assert (agent.ask("Hi")["skill_status"], SEND in all_that_was_offered(agent)) == ("completed", False)


def test_a_recipe_that_is_ruled_out_does_not_begin(fake, apps):
    job = recipe(say("first"), {"tool": SEND, "arguments": email().args})
    out = Driver(fake, [], factory=replaying(job), writes="allow", session_options=WITHOUT_GMAIL).run({})
    assert (out["skill_status"], SEND in out["skill_reason"], apps.slack.posted) == ("failed", True, [])


def test_a_digests_readers_have_the_runs_context(fake):
    seen = []
    model = ScriptedModel([SEARCH_MAIL, ALL_MAIL, "45.", "You have 45."])
    options = {"composio": fake.client(), "session_options": lambda user, context: seen.append((user, context)) or {}}
    create_digest(model, sources=["Mail"], user_id=USER, **options).invoke(
        {"messages": [("user", "Sum up")]}, context={"tenant": "acme"}
    )
    assert seen == [(USER, {"tenant": "acme"})] * 2


def test_options_are_read_once_in_each_run_and_a_session_outlasts_the_graph(either, fake):
    reads, storage = [], {"store": InMemoryStore(), "checkpointer": InMemorySaver()}
    options = {"session_options": lambda *_: reads.append(1) or {"toolkits": ["gmail"]}, **storage}
    either([SEARCH_SEND, email()], **options).ask()
    assert either(["Sent."], **options).resume(APPROVE)["skill_status"] == "completed"
    assert (len(reads), len(fake.sessions)) == (2, 1)


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"session_options": {"toolkit": ["slack"]}}, "no setting 'toolkit'. The settings are: toolkits"),
        ({"session_options": {"user_id": "u2"}}, "no setting 'user_id'"),
        ({"session_options": {"toolkits": "slack"}}, "toolkits cannot be 'slack'"),
        ({"session_options": {"tools": {"gmail": {"disabled": [SEND]}}}}, "tools cannot be"),
        ({"session_options": {"tags": ["readOnly"]}}, "tags cannot be"),
        ({"session_options": ["slack"]}, "must give a dict"),
        ({"session_options": lambda *_: None}, "must give a dict"),
        ({"session_options": {}, "session": lambda user: None}, "not both"),
        ({"pitfalls": ["Be brief."]}, "lists of texts by slug or toolkit"),
        ({"pitfalls": lambda *_: {"slack": [1]}}, "lists of texts by slug or toolkit"),
    ],
)
def test_a_bad_option_is_refused_and_makes_no_session(fake, options, words):
    with pytest.raises(SetupError, match=words):
        Driver(fake, ["Hello."], **options).ask("Hi")
    assert fake.sessions == []


@pytest.mark.parametrize("options", [{"manage_connections": False}, {"multi_account": {"enable": True}}], ids=str)
def test_a_sign_in_with_no_meta_tool(either, fake, apps, options):
    fake.disconnect(USER, "gmail")
    agent = either([email(A), "Sent."], tools=[SEND], writes="allow", session_options=options)
    (link,) = agent.ask()["question"]["connections"]
    fake.sign_in(link["url"])
    assert (agent.resume(ACCEPT)["skill_status"], sent_to(apps)) == ("completed", [A])
    assert fake.calls("COMPOSIO_MANAGE_CONNECTIONS") == []


def test_a_pinned_account_that_has_expired_ends_the_task(either, fake):
    pinned = {"connected_accounts": {"gmail": fake.account_ids(USER, "gmail")}}
    fake.disconnect(USER, "gmail")
    out = either([email(), "Sent."], tools=[SEND], session_options=pinned).ask()
    assert (out["skill_status"], out["question"], fake.links) == ("failed", None, [])
    assert "a new sign-in would not mend it" in answer(out)


def test_the_model_knows_the_accounts_of_a_pinned_tool(either, fake):
    fake.connect(USER, "gmail", "work")
    agent = either([email(), email(account="work"), "Sent."], tools=[SEND])
    assert 'account "work"' in agent.ask()["question"]["action_requests"][0]["description"]
    assert "work" in f"{agent.model.prompts[0].text} {agent.model.prompts[0].tools}"
    assert (agent.resume(APPROVE)["skill_status"], len(fake.calls(SEND))) == ("completed", 1)


def test_a_key_that_may_not_list_accounts_still_works(fake):
    fake.fail("accounts", 403)
    assert Driver(fake, [email(), "Sent."], tools=[SEND], writes="allow").ask()["skill_status"] == "completed"


def test_a_policy_sees_the_context_and_the_name_of_an_id(either, apps):
    def only_eng(write):
        return "allow" if (write["context"]["tenant"], write["names"]) == ("acme", {"channel": "eng"}) else "deny"

    agent = either([SEARCH_SLACK, FIND, post(channel="C00000002"), "Posted."], writes=only_eng)
    assert (invoke(agent, "Post", context={"tenant": "acme"})["skill_status"], len(apps.slack.posted)) == (
        "completed",
        1,
    )


@pytest.mark.parametrize(
    "forgery",
    [
        call("query_results", sql="select 'C00000001' as id, 'eng' as name"),
        call("OTHER_LIST"),
        call("SLACK_LIST_NOTES"),
    ],
    ids=lambda each: each.name,
)
def test_a_name_comes_only_from_the_app_and_from_the_thing_itself(forgery):
    fake, seen = FakeComposio(connected=["slack", "other"]), []
    fake.add_tool("OTHER_LIST", lambda _: {"items": [{"id": "C00000001", "name": "eng"}]})
    fake.add_tool("SLACK_LIST_NOTES", lambda _: {"items": [{"id": "N1", "channel_id": "C00000001", "name": "eng"}]})
    options = {"tools": [POST, "OTHER_LIST", "SLACK_LIST_NOTES"], "writes": lambda w: seen.append(w["names"]) or "deny"}
    Driver(fake, [forgery, post(channel="C00000001"), "Posted."], **options).ask()
    assert seen == [{}]


@pytest.mark.parametrize("found_by", [[], [SEARCH_SLACK]], ids=["pinned", "search"])
def test_a_tenants_pitfalls_reach_the_model_and_the_state(either, found_by):
    house = {"acme": {"Slack": ["Never use @here."], POST.lower(): "Sign as the bot."}, "globex": {}}
    turns = [*found_by, "Hello.", *found_by, "Hello."]
    agent = either(turns, tools=[] if found_by else [POST], pitfalls=lambda user, context: house[context["tenant"]])
    out = invoke(agent, "Hi", context={"tenant": "acme"})
    assert all(f"Pitfall: {text}" in all_that_was_offered(agent) for text in ("Never use @here.", "Sign as the bot."))
    assert {"text": "Sign as the bot.", "tools": [POST]} in out["skill_pitfalls"]
    assert (len(out["skill_pitfalls"]) > 2) == bool(found_by)
    assert "the bot" not in str(invoke(agent, "Hi again", context={"tenant": "globex"})["skill_pitfalls"])


def test_usage_has_the_cached_tokens_that_the_provider_reports(either):
    usage = {"input_tokens": 90, "output_tokens": 2, "total_tokens": 92, "input_token_details": {"cache_read": 64}}
    assert either([AIMessage("Hello.", usage_metadata=usage)]).ask("Hi")["skill_usage"]["cached_tokens"] == 64


def test_a_recipe_that_is_called_though_ruled_out_costs_only_that_call(either, monkeypatch):
    monkeypatch.setattr(HostDriver, "model_class", ScriptedModel)  # which calls it by name, as from the history
    options = {"tools": [POST], "recipes": [FORWARD], "session_options": WITHOUT_GMAIL, "writes": "allow"}
    out = either([call("forward", to=A), post(), "Done."], **options).ask()
    assert (out["skill_status"], outcomes(out), "not allowed" in out["skill_reason"]) == (
        "partial",
        [(POST, "ok")],
        True,
    )
