"""Standing approvals, `history` and `forget`."""

import json
import re
import sqlite3
from contextlib import closing
from pathlib import Path

import pytest

from langchain_composio_skills.cli.database import open_database
from langchain_composio_skills.testing import call
from tests.durability.released.stored import THREADS, load
from tests.graph.harness import APPROVE, FIND, SEARCH_MAIL, SEARCH_SEND, SEARCH_SLACK, post

from .test_run import HOSTILE, posted

ALWAYS = ["always", "markdown_text", "7"]
slow = pytest.mark.slow


@pytest.fixture
def posting(cli, fake, provider):
    """`posting(text, *words)` runs a task that posts the text."""

    def run(text, *words, channel="eng", typed=None):
        provider.turns = [SEARCH_SLACK, FIND, post(text, channel), "Posted."]
        return cli("run", f"Post {text}", *words, typed=typed)

    return run


@pytest.fixture
def history(cli):
    return lambda *words: json.loads(cli("history", "--json", *words).stdout)


def texts(listing):
    return [(write["arguments"]["markdown_text"], write["allowed_by"]) for write in listing["writes"]]


def stored_bytes(folder):
    return b"".join(path.read_bytes() for path in folder.rglob("*") if path.is_file())


def test_always_holds_until_it_is_revoked(posting, cli, fake, history):
    assert "[a]pprove / [al]ways" in posting("one", typed=ALWAYS).stderr
    assert (posting("two").exit_code, posting("three", channel="general").exit_code) == (0, 6)
    assert texts(history()) == [("two", "grant"), ("one", "approval")]

    [shown_id] = re.findall(r"^(\w{8}) .* may vary: markdown_text$", cli("history").stdout, re.MULTILINE)
    assert history("--revoke", shown_id)["grants"] == []
    assert (posting("four").exit_code, posted(fake)) == (6, [("eng", "one"), ("eng", "two")])


@pytest.mark.parametrize("typed", [["a"], ["al", "", "", "a"]])
def test_a_plain_approval_grants_nothing(posting, fake, history, typed):
    posting("one", typed=typed)
    assert (posted(fake), history()["grants"]) == ([("eng", "one")], [])


def test_a_slip_is_explained_and_costs_no_edit(posting, fake, history):
    typed = ["e", "channel", "general", "al", "colour", "markdown_text", "soon", "0", "nan", "99999", "2"]
    result = posting("one", typed=typed)
    for told in ("no argument colour", "Give a number", "greater than 0", "less than or equal to 3650"):
        assert told in result.stderr
    [grant] = history()["grants"]
    assert (posted(fake), grant["arguments"]) == ([("general", "one")], {"channel": "general"})


@slow
def test_an_answer_that_the_graph_refuses_is_asked_for_again(posting, cli, fake, monkeypatch):
    answers = iter([["colour"], []])
    monkeypatch.setattr("langchain_composio_skills.cli.questions._varying", lambda *_: next(answers))
    result = posting("one", typed=["al", "7", "al", "7"])
    assert "has no argument colour" in result.stderr
    assert (result.exit_code, posted(fake)) == (0, [("eng", "one")])


@slow
def test_always_on_a_bulk_call(cli, fake, provider, history):
    bulk = call(
        "for_each", sql="SELECT sender AS recipient_email FROM r1", tool="GMAIL_SEND_EMAIL", arguments={"body": "Hi"}
    )
    provider.turns = [SEARCH_SEND, SEARCH_MAIL, call("GMAIL_FETCH_EMAILS", fetch=3), bulk, "Sent."]
    result = cli("run", "Greet", typed=["l", "1", "al", "l", "", "al", "", "recipient_email", "1"])
    assert ("Not with rows left out" in result.stderr, "differ in recipient_email" in result.stderr) == (True, True)
    assert (len(fake.apps("u1").gmail.sent), history()["grants"][0]["arguments"]) == (3, {"body": "Hi"})


@slow
def test_rehearsals_and_live_runs_share_no_grant_and_no_history(posting, fake, history):
    posting("rehearsed", "--fake", typed=ALWAYS)
    assert (posting("again", "--fake").exit_code, posting("live").exit_code, posted(fake)) == (0, 6, [])
    assert (history()["writes"], history()["grants"]) == ([], [])

    posting("live", channel="general", typed=ALWAYS)
    assert posting("rehearsed", "--fake", channel="general").exit_code == 6
    assert texts(history("--fake")) == [("again", "grant"), ("rehearsed", "approval")]


@slow
def test_always_in_a_rehearsal_of_an_earlier_release_is_no_live_grant(cli, fake, provider, history):
    load(THREADS["command line with --fake"]["sql"], "old.db")
    provider.turns = ["Done."]
    answer = json.dumps({"decisions": [{**APPROVE["decisions"][0], "always": {}}]})
    [owner] = set(owners("old.db", fake=True).values())
    where = ["--db", "old.db", "--user", owner]

    assert cli("run", "--thread", "t1", "--fake", "--answer", answer, *where).exit_code == 0
    assert (len(history(*where, "--fake")["grants"]), history(*where)["grants"]) == (1, [])


def owners(name, fake):
    with open_database(Path(name), fake) as database:
        return database.owners(fake)


@pytest.mark.parametrize(
    ("option", "outcome"), [("--happened", "ok"), pytest.param("--did-not-happen", "failed", marks=slow)]
)
def test_a_doubtful_write_is_settled(posting, cli, fake, history, option, outcome):
    fake.fail("SLACK_SEND_MESSAGE", "crash")
    posting("one", "--writes", "allow", "--thread", "t")
    [write] = history()["writes"]
    assert (write["outcome"], write["allowed_by"], write["thread"]) == ("unknown", "policy", "t")
    assert "--happened ID" in cli("history").stdout

    assert "no write" in history(option, write["id"], "--user", "u2")["skill_reason"]
    assert "no standing approval 'x'" in history(option, write["id"], "--revoke", "x")["skill_reason"]
    assert "Choose one" in history("--happened", write["id"], "--did-not-happen", write["id"])["skill_reason"]
    assert history()["writes"] == [write]
    assert history(option, write["id"][-8:])["writes"][0]["outcome"] == outcome
    assert [len(history("--since", since)["writes"]) for since in ("2020-01-01", "2999-01-01T09:00Z")] == [1, 0]


def test_app_text_in_the_history_cannot_drive_the_terminal(posting, cli):
    posting(HOSTILE, "--thread", HOSTILE, typed=["al", "", "1"])
    shown = cli("history").stdout
    assert shown.replace("\n", "").isprintable()
    assert shown.count(r"\u202e\u200b\udb40\udc41[red]x[/oops]") == 3


@pytest.mark.parametrize(
    ("words", "code", "told"),
    [
        (["history"], 1, "Pass --user"),
        (["forget", "--yes"], 1, "Pass --user"),
        (["history", "--fake", "--since", "yesterday"], 2, "as in 2026-03-01"),
        (["forget", "--fake", "--yes", "--db", "mistyped.db"], 1, "There is no file"),
    ],
)
def test_bad_input(cli, words, code, told):
    result = cli(*words)
    assert (result.exit_code, told in result.stderr) == (code, True)


@slow
def test_forget_takes_the_users_text_out_of_the_file_and_leaves_the_others(posting, cli, fake, history, tmp_path):
    posting("my-secret sent", typed=["al", "", "7"])
    posting("my-secret paused", "--thread", "mine")
    posting("a rehearsal", "--fake")
    posting("theirs sent", "--user", "u2", typed=["al", "", "7"])
    posting("theirs paused", "--user", "u2", "--thread", "theirs")
    theirs = history("--user", "u2")

    with open_database(None, False):  # another process's connection keeps the write-ahead log in being
        assert b"my-secret" in stored_bytes(tmp_path)
        result = cli("forget", typed=["y"])
        assert b"my-secret" not in stored_bytes(tmp_path)

    assert "Deleted 2 threads, 1 recorded write, 1 standing approval" in result.stderr
    assert "Left: 1 rehearsal" in result.stderr
    assert (history()["writes"], history()["grants"], history("--user", "u2")) == ([], [], theirs)
    assert 'no thread "mine"' in cli("run", "--thread", "mine").stderr
    assert cli("run", "--thread", "theirs", "--user", "u2", typed=["a"]).exit_code == 0
    assert cli("forget", "--fake", "--yes").exit_code == 0
    assert b"a rehearsal" not in stored_bytes(tmp_path)


def test_forget_needs_a_yes_and_no_running_thread(posting, cli, history):
    posting("one", "--thread", "t", "--writes", "allow")
    assert [cli("forget", typed=typed).exit_code for typed in (["n"], [""], None)] == [6, 6, 6]
    assert cli("forget", stdin="y\n").exit_code == 6
    with open_database(None, False) as database, database.holding("live:t"):
        assert 'running this thread, "t"' in cli("forget", "--yes").stderr
    assert texts(history()) == [("one", "policy")]


def test_forget_finds_an_earlier_releases_journal_through_its_thread(cli):
    def namespaces():
        with closing(sqlite3.connect("old.db")) as db:
            return {prefix.split(".")[1] for (prefix,) in db.execute("SELECT prefix FROM store")}

    load(THREADS["command line"]["sql"], "old.db")
    assert "notes" in namespaces()
    assert cli("forget", "--user", "u1", "--db", "old.db", "--yes").exit_code == 0
    assert (namespaces() - {"sessions"}, owners("old.db", fake=False)) == (set(), {})


def test_forget_says_when_it_leaves_a_thread_that_names_no_user(posting, cli):
    assert posting("one", "--thread", "t", "--writes", "allow").exit_code == 0
    with closing(sqlite3.connect(next(Path().rglob("threads.sqlite")))) as db, db:  # as if killed once it had the task
        db.execute("DELETE FROM checkpoints WHERE parent_checkpoint_id IS NOT NULL")
    assert "Left: 1 thread that stopped before naming any user" in cli("forget", "--yes").stderr
