"""What a new task is told of earlier ones: their results, and what became of one that was abandoned."""

from langchain_composio_skills import prompts
from langchain_composio_skills.calls import record
from langchain_composio_skills.model.transcript import brief, view
from langchain_composio_skills.runtime.run import Run
from langchain_composio_skills.task import identity
from langchain_composio_skills.writes.journal import JournalEntry

WAITING = "waiting"
"""The journal's note of the calls that a person was last asked about."""

_LEAST_TOKENS = 300
_CALLS_TOLD = 10


def earlier_results(run: Run) -> list[str]:
    """The newest are shown whole; once the budget of one result is spent, the rest are only named."""
    lines, budget = [], run.limits.result_tokens
    for id_, kept in reversed(run.thread["results"].items()):
        heading = f"{id_} = {run.results[id_]['tool']} {brief(kept['call']) if kept['call'] else ''}"
        kept["cut"] = True
        lines.append(f"{heading}\n{view(run, id_, budget)}" if budget >= _LEAST_TOKENS else heading)
        budget -= len(lines[-1]) // 3
    return [prompts.EARLIER_RESULTS, *reversed(lines)] if lines else []


def abandoned(run: Run) -> list[str]:
    """What was and was not sent for a request that a new message cut short."""
    if hasattr(run, "task"):
        if run.task["finished"]:
            return []
        entries = run.journal.entries()
        return [*_made(entries), *unsent(run, entries)]
    # A mounted agent starts each turn with no state, so only the journal remembers.
    earlier = run.messages[:-1]
    if not run.parent_step or not earlier or earlier[-1].type != "human":
        return []
    journal = run.journal_of(identity.journal_key(run, earlier), identity.origin(run, earlier))
    entries = journal.entries()
    return [*_made(entries), *(line for keys, line in journal.note(WAITING) or () if entries.keys().isdisjoint(keys))]


def unsent(run: Run, entries: dict[str, JournalEntry]) -> list[str]:
    return [line for keys, line in waiting(run) if not keys or not entries.keys() >= set(keys)]


def waiting(run: Run) -> list[tuple[list[str], str]]:
    """For each queued call, the keys of its unsent requests, and what to say of it if it is abandoned."""
    return [
        (
            [record.key_of(call, arguments) for arguments in call["requests"].values()],
            prompts.ABANDONED.format(call=f"{call['tool']} {brief(call.get('bulk', {}).get('sql', call['arguments']))}")
            + record.sent_so_far(run, call),
        )
        for call in run.task["pending"]
        if call["stage"] != "paging"
    ]


def _made(entries: dict[str, JournalEntry]) -> list[str]:
    # Doubtful ones come last, so that they are never among those left out.
    lines = [
        prompts.MADE_EARLIER.format(
            fate="was made" if entry["state"] == "done" else "may have been made",
            call=f"{entry['tool']} {brief(entry['arguments'])}",
        )
        for entry in sorted(entries.values(), key=lambda entry: entry["state"] != "done")
    ]
    more = [f"{len(lines) - _CALLS_TOLD} more were made before those."] if len(lines) > _CALLS_TOLD else []
    return [*lines[-_CALLS_TOLD:], *more]
