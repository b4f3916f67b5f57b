"""Conversations on LangGraph's server, driven as Agent Chat UI drives it: the shipped example, and scripted graphs."""

import json
import re
import shutil
import time
from pathlib import Path
from uuid import uuid4

import pytest
from langgraph_sdk import get_sync_client

from .chat_ui import Chat
from .dev_server import dev_server
from .test_server import open_link

pytestmark = [pytest.mark.slow, pytest.mark.timeout(240), pytest.mark.xdist_group("chat_ui")]
SEND = "GMAIL_SEND_EMAIL"
only_in_a_host = pytest.mark.parametrize("graph", ["chat"])


@pytest.fixture(scope="module")
def client(tmp_path_factory):
    directory = tmp_path_factory.mktemp("chats")
    shutil.copy(Path(__file__).with_name("server_chats.py"), directory)
    graphs = {name: f"./examples/server/graphs.py:{name}" for name in ("agent", "chat")}
    graphs |= {f"scripted_{name}": f"./server_chats.py:{name}" for name in ("agent", "chat")}
    with dev_server(directory, graphs=graphs) as url, get_sync_client(url=url, api_key=None) as client:
        yield client


@pytest.fixture(params=["agent", "chat"])
def graph(request):
    return request.param


@pytest.fixture
def example(client, graph):
    """The shipped example, with no context, after a first request."""
    return Chat(client, graph).say("Sign me out of Slack")


@pytest.fixture
def chat(client, graph):
    return Chat(client, f"scripted_{graph}")


@pytest.fixture
def to():
    """An address of this test's own. Emails to it need approval, and those to `free` and it do not."""
    return f"{uuid4().hex}@example.com"


@pytest.fixture
def sent(client, graph, to):
    return lambda: [e for e in json.loads(Chat(client, f"scripted_{graph}").say('["sent"]').answer) if to in e["to"]]


def script(*turns):
    return json.dumps(turns)


def mail(to, body="Hello", **more):
    return [SEND, {"recipient_email": to, "body": body, **more}]


def fail(fault, target=SEND, **details):
    return {"fail": {"target": target, "fault": fault, **details}}


def test_a_sign_in_is_a_link_and_the_thread_keeps_its_name(example, client):
    (card,) = example.say("Post 'deploy done' in #eng").cards
    assert client.threads.get(example.thread)["values"]["messages"][0]["content"] == "Sign me out of Slack"
    open_link(re.fullmatch(r"\[Sign in to Slack\]\((.+)\)", card["args"]["first"])[1])
    assert example.approve().cards[0]["args"] == {"channel": "eng", "markdown_text": "deploy done"}
    assert (example.approve().answer, example.status) == ("Posted 'deploy done' in #eng.", "completed")


def test_a_form_is_filled_in_and_asked_again_until_it_is_right(example):
    (form,) = example.say("File a bug").approve().cards
    assert "How urgent is this bug?" in form["args"]["_question"]
    (again,) = example.edit(priority="soon", notify="yes").cards
    assert ("priority: must be one of" in again["args"]["_note"], again["args"]["notify"]) == (True, "yes")
    assert example.edit(priority="high").answer == "I filed the bug."


def test_a_bulk_call_is_a_summary_in_words(example):
    (card,) = example.say("Thank the last 5 senders").cards
    assert (card["name"], card["allowed_decisions"]) == ("Gmail: send email, for 5 items", ["approve", "reject"])
    assert (card["args"]["for all of them"], card["args"]["for each"].count("- recipient email: ")) == (
        "body: Thank you for writing.",
        5,
    )
    assert example.approve().status == "completed"


def test_a_plain_message_after_a_long_list_streams_little(example):
    assert example.say("Count my emails").answer == "You have 3000 emails."
    print(f"{example.say('thanks').streamed:,} bytes streamed")
    assert (example.answer, example.streamed < 200_000) == ("You are welcome.", True)


def test_composios_approval_has_buttons(chat, to, sent):
    (card,) = chat.say(script(fail("approval"), [mail(f"free{to}")], "Sent.")).cards
    assert (card["allowed_decisions"], chat.approve().status, len(sent())) == (["approve", "reject"], "completed", 1)


def test_typing_during_a_pause_does_not_pass_for_a_send(chat, to, sent):
    told = chat.say(script([mail(to)], "Sent.")).say(script("told")).answer
    assert ("Successfully" in told, "NOT sent" in told, sent()) == (False, True, [])


@pytest.mark.parametrize(("decide", "emails", "status"), [(Chat.reject, 1, "partial"), (Chat.approve, 2, "completed")])
def test_try_again_after_a_lost_reply_asks_first(chat, to, sent, decide, emails, status):
    assert "even if a read finds nothing" in chat.say(script(fail("drop"), [mail(f"free{to}")], "told")).answer
    (card,) = chat.say(script([mail(f"free{to}")], "Done.")).cards
    assert to in card["args"]["what may have been sent"]
    assert (decide(chat).status, len(sent())) == (status, emails)


def test_try_again_after_three_of_five(chat, to, sent):
    five = [mail(f"free{number}{to}") for number in range(5)]
    assert chat.say(script(fail("refuse", after=3, times=2), five, "Done.")).status == "partial"
    assert (chat.say(script(five, "Done.")).status, len(sent())) == ("completed", 5)


@pytest.mark.parametrize("history", [3, 1_000], ids=["from mid-task", "from before it"])
@pytest.mark.parametrize("earlier", [0, 1], ids=["first", "second"])
def test_an_edited_message_sends_only_what_is_new(chat, to, sent, history, earlier):
    for _ in range(earlier):
        chat.say(script("Hello."))
    chat.say(script([mail(f"free{to}")], "Sent."))
    chat.edit_last_message(script([mail(f"free{to}"), mail(f"free{to}", "More")], "Sent both."), history)
    assert (chat.status, [email["body"] for email in sent()]) == ("completed", ["Hello", "More"])


def test_a_repeat_of_what_completed_is_asked_about_with_a_warning(chat, to, sent):
    chat.say(script([mail(to)], "Sent.")).approve()
    (card,) = chat.say(script([mail(to)], "Sent.")).cards
    assert "The same was already sent in this conversation, at " in card["args"]["_note"]
    assert (chat.approve().status, len(sent())) == ("completed", 2)


def test_an_edit_is_read_by_the_schema_and_a_bad_one_is_kept(chat, to, sent):
    chat.say(script([mail(to, cc=["old@example.com"], is_html=False)], "Sent."))
    chat.edit(cc="a@example.com, b@example.com", is_html="maybe").approve()
    (card,) = chat.cards
    assert (card["args"]["cc"], "is_html" in card["args"]["_note"]) == ("a@example.com, b@example.com", True)
    chat.edit(is_html="Yes")
    assert [(email["cc"], email["is_html"]) for email in sent()] == [(["a@example.com", "b@example.com"], True)]


def test_after_a_cancel_in_mid_write_nothing_says_that_it_was_not_sent(chat, client, to, sent):
    chat.say(script(fail("stall", seconds=3), [mail(to)], "Sent."))
    approve = {"resume": {"decisions": [{"type": "approve"}]}}
    run = client.runs.create(chat.thread, chat.assistant, command=approve, stream_mode="custom", stream_resumable=True)
    events = client.runs.join_stream(chat.thread, run["run_id"], last_event_id="-1")
    next(part for part in events if part.event == "custom")  # call_started
    time.sleep(0.5)
    client.runs.cancel(chat.thread, run["run_id"], wait=True)
    assert chat.cards == []
    told = chat.say(script("told")).answer
    assert (bool(re.search("(was|may have been) made", told)), "NOT sent" in told, len(sent())) == (True, False, 1)


def test_a_look_up_is_no_part_of_a_rejected_write(chat, to):
    chat.say(script([["SLACK_FIND_CHANNELS", {"query": "eng"}]], [mail(to)], "Fine.")).reject()
    assert chat.answer.startswith("Fine.\n\nNot done: ")


@only_in_a_host
def test_a_search_that_finds_nothing_leaves_the_host_its_run_and_its_answer(chat):
    search = ["search_tools", {"queries": [{"use_case": "forecast tomorrow's rainfall"}]}]
    chat.say(script([search], [["weather", {"city": "Oslo"}]], "It is sunny."))
    assert (chat.answer, chat.status) == ("It is sunny.", "completed")
    assert (chat.say(script([search], "Done!")).status, "No tool was found" in chat.answer) == ("failed", True)


@only_in_a_host
def test_a_call_that_a_hook_refuses_can_be_replaced(chat, to):
    chat.say(script([mail(f"free{to}", "PAY")], [mail(f"free{to}", "Pay", replaces=["r1"])], "told"))
    assert ('Do not shout.\n\nIf you retry with other arguments or another tool, add replaces=["r1"]') in chat.answer
    assert chat.status == "completed"


@pytest.mark.parametrize("up_front", [True, False])
def test_three_times_the_same(chat, to, sent, up_front):
    once, again = mail(f"free{to}"), mail(f"free{to}", again=True)
    chat.say(script(*([[once, again, again]] if up_front else [[once] * 3, [again] * 2]), "Done."))
    assert (len(sent()), chat.status, chat.state["values"]["skill_reason"]) == (3, "completed", None)


def test_no_pitfall_passes_for_a_diagnosis(chat, to):
    search = ["search_tools", {"queries": [{"use_case": "send an email with an attachment"}]}]
    chat.say(script(fail("refuse", message="550 no such user"), [search], [mail(f"free{to}")], "told"))
    assert "Big files" not in chat.answer.partition("550 no such user")[2]
    assert "550 no such user" in chat.answer


def test_the_model_is_told_that_a_page_was_tried_again(chat):
    lost = fail(503, "GMAIL_FETCH_EMAILS", after=1, times=4, retry_after=0)
    chat.say(script(lost, [["GMAIL_FETCH_EMAILS", {"fetch": "all"}]], "told"))
    assert "We tried it 4 times" in chat.answer


def test_the_programs_own_context_reaches_its_policy(client, graph, to):
    given = {"messages": [{"type": "human", "content": script([mail(f"free{to}")], "Sent.")}]}
    output = client.runs.wait(None, f"scripted_{graph}", input=given, context={"tenant": "closed"})
    assert [call["outcome"] for call in output["skill_calls"]] == ["blocked"]
