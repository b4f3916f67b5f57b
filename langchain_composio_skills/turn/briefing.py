"""What the model is told apart from its calls' results: plans, the time, and what earlier tasks and attempts did."""

from collections.abc import Iterable
from datetime import UTC, datetime
from zoneinfo import ZoneInfo

from langchain_composio_skills.engine import Engine
from langchain_composio_skills.engine.ledger import Ledger
from langchain_composio_skills.engine.steps import Call
from langchain_composio_skills.results import fence
from langchain_composio_skills.skills.plan import Query, main_tools
from langchain_composio_skills.text import brief
from langchain_composio_skills.turn import prompts
from langchain_composio_skills.turn.replies import Replies, tokens
from langchain_composio_skills.writes.journal import JournalEntry

_CALLS_TOLD = 10
_FILES_TOLD = 50
_LEAST_TOKENS_OF_A_RESULT = 300

Unsent = list[tuple[list[str], str]]
"""For each open step, the journal keys of its unsent requests, and what to say of it if it is abandoned."""


def today(zone: ZoneInfo | None) -> str:
    """For the system message. It has no time of day, which would end the provider's cache every minute."""
    return (prompts.TODAY if zone else prompts.TODAY_IN_UTC).format(
        day=f"{datetime.now(zone or UTC):%a %Y-%m-%d}", zone=zone
    )


def circumstances(engine: Engine, zone: ZoneInfo | None) -> list[str]:
    catalog, now = engine.catalog, datetime.now(zone or UTC)
    listed = catalog.permitted(slug for slug in catalog.tools if slug not in catalog.bound)
    me = [f"{name}: {toolkit['me']}" for name, toolkit in catalog.toolkits.items() if toolkit.get("me")]
    return [
        *([prompts.OTHER_TOOLS.format(tools=", ".join(listed))] if listed else []),
        *(["The user is " + fence("; ".join(me))] if me else []),
        *folder(engine),
        prompts.NOW.format(now=f"{now:%a %Y-%m-%d %H:%M} {f'local ({now:%z})' if zone else 'UTC'}"),
    ]


def folder(engine: Engine) -> list[str]:
    if not engine.folder:
        return []
    sizes = engine.folder.sizes()
    named = ", ".join(f"{brief(name)} {size}" for name, size in list(sizes.items())[:_FILES_TOLD])
    more = f" and {len(sizes) - _FILES_TOLD:,} older ones" if len(sizes) > _FILES_TOLD else ""
    return [prompts.FOLDER.format(files=fence(named) + more if sizes else "none")]


def after_plans(engine: Engine, positions: Iterable[int], text: str, snippets: bool) -> str:
    """A reply's text, with those of the task's plans before it, as they now stand."""
    return "\n".join(filter(None, [*(_plan(engine.plans.queries[at], snippets) for at in positions), text]))


def _plan(query: Query, snippets: bool) -> str:
    if query["stage"] != "live":
        return (prompts.QUERY_DEAD if query["stage"] == "dead" else prompts.PLAN_WITHDRAWN).format(**query)
    lines = [f"Query {query['number']}: {query['use_case']}"]
    lines += [f"{n}. {step['text']}" for n, step in enumerate(query["steps"], 1)]
    lines += [] if query["steps"] else [f"Tools: {', '.join(main_tools(query))}"]
    lines += [f"Note: {query['error']}"] if query["error"] else []
    # The others are in their tools' descriptions.
    lines += [f"Pitfall: {pitfall['text']}" for pitfall in query["pitfalls"] if not pitfall["tools"]]
    lines += [f"The user prefers: {text}" for text in query["memory"]]
    lines += [f"Workbench snippet: {s['description']}\n{s['code']}" for s in query["snippets"] if snippets]
    return "\n".join(lines)


def earlier_results(engine: Engine, replies: Replies) -> list[str]:
    """The newest are shown whole; once the budget of one result is spent, the rest are only named."""
    lines, budget = [], engine.rules.limits.result_tokens
    for id_, facts in reversed(engine.results.facts.items()):
        heading = f"{id_} = {engine.results.by_id[id_]['tool']} {brief(facts['call']) if facts['call'] else ''}"
        lines.append(f"{heading}\n{replies.view(id_, budget)}" if budget >= _LEAST_TOKENS_OF_A_RESULT else heading)
        budget -= tokens(lines[-1])
    return [prompts.EARLIER_RESULTS, *reversed(lines)] if lines else []


def recovered(engine: Engine, steps: list[Call]) -> list[str]:
    """Writes that an earlier attempt made, with their replies where those were kept."""
    lines = []
    for position, step in enumerate(steps):
        done, result = engine.ledger.requests[step.id].outcome == "ok", engine.results.by_id.get(step.id)
        if position < _CALLS_TOLD or not done:
            fate = "succeeded" if done else "may or may not have taken effect"
            reply = fence(brief(result["data"])) if result else ""
            lines.append(f"{step.id} {step.tool} {brief(step.arguments)} {fate}. {reply}")
    more = [f"{len(steps) - len(lines)} more succeeded."] if len(steps) > len(lines) else []
    return [prompts.RECOVERED, *lines, *more] if steps else []


def unsent(ledger: Ledger) -> Unsent:
    found = []
    for step in ledger.unclosed():
        left = ledger.unsent(step)
        sent = sum(request.outcome in ("ok", "unknown") for request in ledger.requests_of(step))
        asked: object = next(filter(None, map(vars(step).get, ("sql", "arguments", "name"))), {})
        line = prompts.ABANDONED.format(call=f"{step.label} {brief(asked)}")
        line += prompts.SENT_SO_FAR.format(sent=sent, id=step.id, left=len(left)) if sent else ""
        if left or not sent:
            found.append(([request.key or request.identity for request in left], line))
    return found


def abandoned(entries: dict[str, JournalEntry], waiting: Unsent) -> list[str]:
    """What was and was not sent for a request that a new message cut short."""
    left = (line for keys, line in waiting if not keys or not entries.keys() >= set(keys))
    return [*made(entries, prompts.MADE_EARLIER), *left]


def made(entries: dict[str, JournalEntry], wording: str) -> list[str]:
    # Doubtful ones come last, so that they are never among those left out.
    lines = [
        wording.format(
            fate="was made" if entry["state"] == "done" else "may have been made",
            call=f"{entry['tool']} {brief(entry['arguments'])}",
        )
        for entry in sorted(entries.values(), key=lambda entry: entry["state"] != "done")
    ]
    more = [f"{len(lines) - _CALLS_TOLD} more were made before those."] if len(lines) > _CALLS_TOLD else []
    return [*lines[-_CALLS_TOLD:], *more]
