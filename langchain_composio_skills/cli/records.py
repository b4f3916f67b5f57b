"""`history` and `forget`: a user's record in the command line's file. Neither reaches Composio."""

from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from datetime import datetime
from pathlib import Path

from langchain_composio_skills.cli.database import Database, open_database
from langchain_composio_skills.cli.report import Report
from langchain_composio_skills.cli.terminal import Terminal, as_json
from langchain_composio_skills.cli.work import user_for
from langchain_composio_skills.errors import SetupError
from langchain_composio_skills.text import counted
from langchain_composio_skills.user_record import UserRecord, Write
from langchain_composio_skills.writes.grants import Grant
from langchain_composio_skills.writes.journal import Journal

_ID_SHOWN = 8
"""An id is shown by its end, since the writes of one task begin alike."""
_ALLOWED_BY = {
    "policy": "allowed by --writes",
    "approval": "approved",
    "grant": "allowed by a standing approval",
    None: "what allowed it was not recorded",
}


def show_history(
    report: Report,
    user: str | None,
    db: Path | None,
    fake: bool,
    since: datetime | None,
    happened: Sequence[str],
    did_not_happen: Sequence[str],
    revoke: Sequence[str],
) -> None:
    with _opened(db, fake) as database:
        record = UserRecord(database.store, user_for(user, fake))
        _amend(report.terminal, record, happened, did_not_happen, revoke)
        writes, grants = record.writes(since), record.grants()
    if report.as_json:
        report.fields["writes"] = [{**w, "at": w["at"].isoformat(), "thread": _thread_name(w)} for w in writes]
        report.fields["grants"] = [
            {**g, "at": g["at"].isoformat(), "expires": g["expires"].isoformat()} for g in grants
        ]
    else:
        out = Terminal(stderr=False)
        _list_writes(out, writes)
        _list_grants(out, grants)
    report.exit("completed")


def _amend(
    terminal: Terminal,
    record: UserRecord,
    happened: Sequence[str],
    did_not_happen: Sequence[str],
    revoke: Sequence[str],
) -> None:
    """Every id is looked up first, so that a mistyped one changes nothing."""
    grants = {_whole_id(id_, record.grants(), "standing approval") for id_ in revoke}
    writes = record.writes() if happened or did_not_happen else []
    made, not_made = ({_whole_id(id_, writes, "write") for id_ in ids} for ids in (happened, did_not_happen))
    if made & not_made:
        raise SetupError("One write was given to both --happened and --did-not-happen. Choose one.")
    for id_ in grants:
        record.revoke(id_)
        terminal.line((f"Revoked {id_[-_ID_SHOWN:]}.", "green"))
    for id_ in made | not_made:
        record.settle(id_, happened=id_ in made)
        terminal.line((f"Settled {id_[-_ID_SHOWN:]}.", "green"))


def _whole_id(given: str, among: Sequence[Write | Grant], kind: str) -> str:
    found = [each["id"] for each in among if given in (each["id"], each["id"][-_ID_SHOWN:])]
    if not found:
        raise SetupError(f"This user has no {kind} {given!r}. Take an id from history, with the same --db and --fake.")
    if len(found) > 1:
        raise SetupError(f"More than one id ends in {given!r}. Take the whole id from history --json.")
    return found[0]


def _list_writes(out: Terminal, writes: list[Write]) -> None:
    out.line((counted(len(writes), "write"), "bold"))
    for write in writes:
        outcome = write["outcome"], {"ok": "green", "failed": "red", "unknown": "yellow"}[write["outcome"]]
        thread = f"; thread {name}" if (name := _thread_name(write)) else ""
        out.line(*_heading(write), outcome, f"; {_ALLOWED_BY[write['allowed_by']]}{thread}")
        out.line(f"  {as_json(write['arguments'])}")
    if any(write["outcome"] == "unknown" for write in writes):
        out.line(("Check an unknown write in its app, then add --happened ID or --did-not-happen ID.", "yellow"))


def _list_grants(out: Terminal, grants: list[Grant]) -> None:
    out.line((counted(len(grants), "standing approval"), "bold"))
    for grant in grants:
        out.line(
            *_heading(grant), f"until {_local(grant['expires'])}; may vary: {', '.join(grant['vary']) or 'nothing'}"
        )
        out.line(f"  {as_json(grant['arguments'])}")
    if grants:
        out.line(("To end one, add --revoke ID.", "dim"))


def _heading(entry: Write | Grant) -> tuple[str | tuple[str, str], ...]:
    account = f" as {entry['account']}" if entry["account"] else ""
    return (entry["id"][-_ID_SHOWN:], "cyan"), f"  {_local(entry['at'])}  ", (entry["tool"], "bold"), f"{account}  "


def _local(time: datetime) -> str:
    return f"{time.astimezone():%Y-%m-%d %H:%M %Z}"


def _thread_name(write: Write) -> str | None:
    return (write["thread_id"] or "").partition(":")[2] or None


def forget_user(report: Report, user: str | None, db: Path | None, fake: bool, yes: bool) -> None:
    terminal, user = report.terminal, user_for(user, fake)
    with _opened(db, fake) as database, ExitStack() as held:
        record, owners = UserRecord(database.store, user), database.owners(fake)
        threads = [thread_id for thread_id, owner in owners.items() if owner == user]
        for thread_id in threads:
            held.enter_context(database.holding(thread_id))
        counts = {
            "thread": len(threads),
            "recorded write": len(record.writes()),
            "standing approval": len(record.grants()),
        }
        what = f'{", ".join(counted(count, noun) for noun, count in counts.items())} of "{user}" in {database.path}'
        if not yes and not _confirmed(terminal, what):
            terminal.line(("Nothing was deleted.", "yellow"))
            report.exit("needs_approval")
        # The threads go first, since one that outlived its journal could repeat its writes.
        for thread_id in threads:
            for task in database.journals(thread_id):  # a journal from before 0.4 is in no index
                Journal(database.store, task, "", user=user).add_to_index()
            database.saver.delete_thread(thread_id)
        record.forget()
        database.erase_deleted()
        terminal.line((f"Deleted {what}.", "green"), " Composio still has the user's sessions and connections.")
        if others := list(database.owners(not fake).values()).count(user):
            kind, fix = ("live thread", "without") if fake else ("rehearsal", "with")
            terminal.line((f"Left: {counted(others, kind)} of this user. Run this again {fix} --fake.", "yellow"))
        if unowned := list(owners.values()).count(None):
            terminal.line((f"Left: {counted(unowned, 'thread')} that stopped before naming any user.", "yellow"))
    report.exit("completed")


def _confirmed(terminal: Terminal, what: str) -> bool:
    terminal.line(f"This deletes {what}, and cannot be undone.")
    if not terminal.attended:
        terminal.line("With no terminal to ask at, add --yes.")
        return False
    try:
        return terminal.choose("yes", "no") == "yes"
    except EOFError:
        return False


@contextmanager
def _opened(path: Path | None, fake: bool) -> Iterator[Database]:
    """A mistyped `--db` must not pass for a file that holds nothing of the user."""
    if path and not path.expanduser().exists():
        raise SetupError(f"There is no file {path}. Give the --db that the runs were given.")
    with open_database(path, fake) as database:
        yield database
