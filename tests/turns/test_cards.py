"""`chat_ui=True`, apart from what `tests/integrations/test_chat_ui.py` drives on a server."""

import json

import pytest
from markdown_it import MarkdownIt

from langchain_composio_skills.testing import call
from langchain_composio_skills.text import as_markdown

from ..graph.harness import ACCEPT, ALL_MAIL, APPROVE, FIND, REJECT, USER, Driver, email, post
from .hosts import SEND, A, B, C, sent_to

HOSTILE = [
    "![x](http://example.com/a.png) [Sign in](https://example.com)",
    "`code` **bold** _it_ <img src=x> $x$ ~~no~~ a|b &amp; \\",
    "# Heading",
    "1. www.example.com`[a](b)`me@example.com",
]


def shown(markdown):
    """The text that a renderer shows, which must have made no markup of it but lists, lines and code."""
    tokens = [inner for token in MarkdownIt("js-default").parse(markdown) for inner in token.children or [token]]
    assert not {token.type for token in tokens} & {
        "link_open",
        "image",
        "strong_open",
        "em_open",
        "heading_open",
        "s_open",
    }
    return "".join(token.content for token in tokens)


@pytest.mark.parametrize("text", HOSTILE)
def test_an_apps_text_stays_text(fake, text):
    assert shown(as_markdown(text)) == text
    sql = f"select '{A}' as recipient_email, '{text}' as body union all select '{B}', 'Other'"
    question = Driver(fake, [call("for_each", sql=sql, tool=SEND)], tools=[SEND], chat_ui=True).ask()["question"]
    (card,) = question["action_requests"]
    assert text in shown(card["args"]["for each"])
    assert "Sample of request 1" in shown(card["description"])


def test_the_graph_speaks_before_each_pause_and_no_model_sees_that(fake):
    fake.disconnect(USER, "gmail")
    agent = Driver(fake, [email(), "Sent.", "Hello."], tools=[SEND], chat_ui=True)
    agent.ask()
    agent.resume(APPROVE)  # too early
    fake.sign_in()
    agent.resume(ACCEPT)  # the answers of a program without cards still do
    assert [message.text for message in agent.resume(json.dumps(APPROVE))["messages"][1:]] == [
        "I need you to sign in to Gmail before I can go on.",
        'I need your approval for "Gmail: send email".',
        "Sent.",
    ]
    agent.ask("Hi")
    assert not any("I need" in prompt.text for prompt in agent.model.prompts)


def test_rejecting_a_sign_in_declines_it(either, fake):
    fake.disconnect(USER, "gmail")
    agent = either([email(), "Sent."], tools=[SEND], chat_ui=True)
    agent.ask()
    assert "was declined" in agent.resume(REJECT)["skill_reason"]


def test_an_id_is_explained_on_the_card_and_the_note_is_not_sent(either, apps):
    agent = either([FIND, post(channel="C00000002"), "Posted."], tools=[FIND.name, post().name], chat_ui=True)
    (card,) = agent.ask()["question"]["action_requests"]
    assert card["args"]["_note"] == "C00000002 is eng."
    agent.resume({"decisions": [{"type": "edit", "edited_action": {"args": card["args"] | {"markdown_text": "Hi"}}}]})
    assert [each["text"] for each in apps.slack.posted] == ["Hi"]


@pytest.mark.parametrize(
    ("typed", "cc"),
    [
        (A, [A]),
        (f" {A};\n{B},", [A, B]),
        (f'["{A}"]', [A]),
        ("", None),
        (f'"Doe, J" <{A}>, {B}', [f'"Doe, J" <{A}>', B]),
        ('["a', "asked again"),
        (f"Doe, Jane <{A}>", "asked again"),
    ],
)
def test_a_list_as_people_type_it(fake, apps, typed, cc):
    agent = Driver(fake, [email(cc=[B]), "Sent."], tools=[SEND], chat_ui=True)
    agent.ask()
    out = agent.resume({"decisions": [{"type": "edit", "edited_action": {"args": email(cc=typed).args}}]})
    assert ("asked again" if out["question"] else apps.gmail.sent[0].get("cc")) == cc


def test_an_edit_that_the_policy_forbids_is_asked_again_and_can_be_rejected(either, apps):
    def policy(write):
        return "ask" if write["arguments"]["recipient_email"] == A else "deny"

    agent = either([email(A), "Fine."], tools=[SEND], chat_ui=True, writes=policy)
    agent.ask()
    out = agent.resume({"decisions": [{"type": "edit", "edited_action": {"args": email(B).args}}]})
    assert "policy forbids" in out["question"]["action_requests"][0]["args"]["_note"]
    assert (agent.resume(REJECT)["skill_status"], sent_to(apps)) == ("failed", [])


@pytest.mark.parametrize("fake", [600], indirect=True)
def test_a_big_result_leaves_the_state_and_follow_ups_still_have_it(fake):
    count = call("query_results", sql="select count(*) from r1")
    agent = Driver(fake, [ALL_MAIL, "Read.", *[count, "Counted."] * 2], tools=[ALL_MAIL.name], chat_ui=True)
    for text in ("Read", "Count", "Count"):
        assert len(json.dumps(agent.ask(text)["skill_results"])) < 1_000
        assert "600" in agent.told


def test_one_bad_edit_is_shown_on_its_own_card_and_the_other_decisions_stand(fake, apps):
    def edit(to, **typed):
        return {"type": "edit", "edited_action": {"args": email(to).args | typed}}

    agent = Driver(fake, [[email(A), email(B), email(C)], "Sent."], tools=[SEND], chat_ui=True)
    agent.ask()
    out = agent.resume({"decisions": [{"type": "reject"}, edit(B, is_html="maybe"), edit("z@example.com")]})
    cards = out["question"]["action_requests"]
    assert ["Please correct" in card["args"]["_note"] for card in cards] == [False, True, False]
    assert C not in cards[2]["description"]
    agent.resume({"decisions": [{"type": "approve"}, edit(B), {"type": "approve"}]})
    assert sent_to(apps) == [B, "z@example.com"]


def test_a_doubt_shows_both_writes_whole_and_can_be_said_to_have_arrived(fake, apps):
    fake.fail(SEND, "drop")
    turns = [email(A, "word " * 99 + "pay 10"), email(A, "word " * 99 + "pay 9999"), "Sent."]
    agent = Driver(fake, turns, tools=[SEND], chat_ui=True, writes="allow")
    assert agent.ask()["question"]["action_requests"][0]["args"]["what would be sent now"].endswith("pay 9999")
    out = agent.resume({"decisions": [{"type": "reject", "message": "Arrived."}]})
    assert ([each["outcome"] for each in out["skill_calls"]], sent_to(apps)) == (["ok", "blocked"], [A])
