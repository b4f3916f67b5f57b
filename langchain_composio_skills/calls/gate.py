"""Decides whether a write may be sent, must wait for a person, or is refused."""

from langchain_composio_skills import prompts
from langchain_composio_skills.calls import record
from langchain_composio_skills.calls.describe import action_request
from langchain_composio_skills.calls.recovery import pending_keys, recover
from langchain_composio_skills.calls.repeats import LOOKS_DONE, made_under_another_name, reworded
from langchain_composio_skills.runtime.run import Run
from langchain_composio_skills.skills.plan import jumped_steps
from langchain_composio_skills.state import Call, Json
from langchain_composio_skills.task import catalog
from langchain_composio_skills.writes.identity import Targets, target
from langchain_composio_skills.writes.journal import JournalEntry
from langchain_composio_skills.writes.policy import Verdict, WriteCall, judge

DENIED = "Not sent: the program's policy forbids this write. Look for no way round; tell the user."
JUMPED = "It jumped a required step of the plan."
IN_DOUBT = "Not sent: an earlier call of this tool may have gone through, and nobody is here to say."


def admit(run: Run, call: Call) -> None:
    """Take a checked write as far as it can go without a person."""
    if _ruled_on(run, call) or _already_queued(run, call):
        return
    entries = recover(run)
    if not screen(run, call, entries):
        return
    done = {key for key, entry in entries.items() if entry["state"] == "done"}
    new = [arguments for arguments in call["requests"].values() if record.key_of(call, arguments) not in done]
    ruling = verdict(run, call, new) if new else "allow"
    if ruling == "deny":
        record.refuse(run, call, "blocked", DENIED)
    elif new and _sent_back(run, call):
        return
    elif ruling == "ask" and not call.get("approved"):
        call["stage"], call["question"] = "ask", action_request(run, call, new)
    else:
        call["stage"] = "ready"


def verdict(run: Run, call: Call, requests: list[Json]) -> Verdict:
    who = run.thread["owner"]
    calls = [
        WriteCall(tool=call["tool"], arguments=each, account=call.get("account"), user_id=who) for each in requests
    ]
    return judge(run.settings.writes, calls)


def screen(run: Run, call: Call, entries: dict[str, JournalEntry]) -> bool:
    """Whether anything of a write may go on, given what this task has sent or may have.

    Runs before a person is asked and again before sending, since the journal may have moved in between.
    """
    recorded = {mark["key"] for mark in run.task["marks"].values()}
    keys = {record.key_of(call, arguments) for arguments in call["requests"].values()}
    own = {key: entry for key, entry in entries.items() if entry["tool"] == call["tool"]}
    # A claim of this very call, left by a crash, is not yet in the record: sending finds and reports it.
    doubts = [key for key, e in own.items() if e["state"] == "unknown" and (key in recorded or key not in keys)]
    is_repeat = all(key in own and own[key]["state"] == "done" for key in keys)
    if doubts and not is_repeat and not call.get("cleared"):
        if run.can_pause:
            call["stage"], call["question"] = "doubt", {"key": doubts[0], "arguments": own[doubts[0]]["arguments"]}
        else:
            record.refuse(run, call, "blocked", IN_DOUBT)
        return False

    if made := made_under_another_name(run, call, own):
        ids = (id_ for id_, mark in run.task["marks"].items() if mark["key"] == made)
        record.finished(run, call, repeat_of=next(ids, "another run"))
        record.close(run, call, prompts.ALREADY_DONE)
        return False
    held = reworded(run, call, own)
    if len(held) == len(call["requests"]):
        record.refuse(run, call, "blocked", LOOKS_DONE)
        return False
    for id_ in held:
        record.note(run, call, id_, "blocked", LOOKS_DONE)
    return True


def _already_queued(run: Run, call: Call) -> bool:
    """Drop a twin of another call of this turn. Asked about both, a person could edit one and approve the other."""
    others = [other for other in run.task["pending"] if other["id"] != call["id"]]
    if pending_keys([call]) <= pending_keys(others):
        record.close(run, call, prompts.TWIN)
        return True
    return False


def _ruled_on(run: Run, call: Call) -> bool:
    """Answer for the person, if they have already said no to this."""
    rulings = [] if call.get("cleared") else [r for r in run.task["rulings"] if r["tool"] == call["tool"]]
    for ruling in rulings:
        keys, targets, requests = set(ruling["keys"]), Targets(ruling["targets"]), call["requests"].values()
        if all(record.key_of(call, arguments) in keys for arguments in requests):
            record.close(run, call, ruling["text"], error=True)
            return True
        if all(target(arguments) in targets for arguments in requests):
            record.refuse(run, call, "blocked", ruling["text"] if ruling["text"] == prompts.SKIPPED else prompts.HELD)
            return True
    return False


def _sent_back(run: Run, call: Call) -> bool:
    """Send a write back, once, if it jumps a required read. Repeated, it goes on and the step counts as skipped."""
    coming = {pending["tool"] for pending in run.task["pending"]}
    steps = [
        step
        for query in run.live
        for step in jumped_steps(query["steps"], call["tool"], lambda slug: catalog.reads(run, slug))
        if coming.isdisjoint(step["tools"])
    ]
    # Several such writes in one turn are all sent back; only a later turn counts as insisting.
    if steps and run.task["sent_back"].setdefault(call["tool"], run.task["turns"]) == run.task["turns"]:
        for id_ in list(call["requests"]):
            record.note(run, call, id_, "invalid", JUMPED)
            run.task["marks"][id_]["jumped"] = True
        record.close(run, call, prompts.STEP_JUMPED.format(steps="\n".join(s["text"] for s in steps)), error=True)
        return True
    for step in steps:
        step["status"] = "skipped"
    return False
