"""The replies to the model's calls, written from the ledger and kept within a budget for each turn and each task."""

from collections import Counter
from itertools import zip_longest
from typing import NamedTuple

from langchain_composio_skills.engine import Engine
from langchain_composio_skills.engine.local import OPEN_KINDS
from langchain_composio_skills.engine.questions import REJECTED
from langchain_composio_skills.engine.steps import Bulk, Call, Judge, Local, OnResults, Replay, Request, Save, Step
from langchain_composio_skills.results import ResultError, fence, read, row_count, show
from langchain_composio_skills.results.text import room_for
from langchain_composio_skills.text import Json, brief, counted
from langchain_composio_skills.turn import prompts
from langchain_composio_skills.turn.chat import Awaited, Shown
from langchain_composio_skills.turn.tools import fetch_argument

_LEAST_TOKENS = 150
"""Enough for a result's id, its count, and how to get at the rest."""
_FAILURES_REPORTED = 10


class Reply(NamedTuple):
    text: str
    is_error: bool = False
    plans: tuple[int, ...] = ()
    """Positions in `Task.queries` of the plans that go before the text."""


class Replies:
    def __init__(self, engine: Engine, shown: Shown) -> None:
        self._engine, self._shown, self._limits = engine, shown, engine.rules.limits

    def turn_budget(self) -> int:
        """A turn gets at most a third of what the task has left, so that there is always room for another."""
        turn = max(self._limits.turn_tokens, self._limits.result_tokens)
        return min(turn, (max(self._limits.task_tokens, 3 * turn) - self._shown["tokens"]) // 3)

    def to_turn(self, calls: list[Awaited], share: float) -> list[Reply]:
        """A reply to each call. They share the budget evenly, and what the small ones leave goes to the big ones."""
        facts, left, replies = self._engine.results.facts, int(self.turn_budget() * share), {}
        ids = [call["read"]["id"] if "read" in call else call.get("step") for call in calls]
        sizes = [facts[id_]["bytes"] if id_ in facts else 0 for id_ in ids]
        for done, position in enumerate(sorted(range(len(calls)), key=sizes.__getitem__)):
            replies[position] = self.to_call(calls[position], left // (len(calls) - done))
            left -= tokens(replies[position].text)
        return [replies[position] for position in range(len(calls))]

    def to_call(self, call: Awaited, budget: int) -> Reply:
        budget = max(_LEAST_TOKENS, min(budget, self._limits.result_tokens))
        if "refused" in call:
            return Reply(call["refused"], True)
        if "replay" in call:
            return self._of_replay(self._engine.ledger.replays[call["replay"]], budget)
        if "step" in call:
            reply = self._of_step(self._engine.ledger.steps[call["step"]], budget)
        else:
            reply = self._read(call["read"], budget)
        self._shown["tokens"] += tokens(reply.text)
        return reply

    def view(self, id_: str, budget: int) -> str:
        result = self._engine.results.by_id[id_]
        view = show(id_, result, budget, fetch=fetch_argument(self._engine.catalog, result["tool"]))
        self._shown["rows"].setdefault(id_, []).append((0, view.shown))
        return view.text

    def unseen(self) -> list[str]:
        """For `skill_reason`: lists of which the model read only a part, and whose rest no query covered."""
        steps, results, found = self._engine.ledger.steps, self._engine.results.by_id, []
        queried = {id_ for step in steps.values() if isinstance(step, OnResults) for id_ in step.sources}
        for id_, ranges in self._shown["rows"].items():
            if id_ in results and id_ not in queried and (id_ in steps or len(ranges) > 1):
                seen, total = len({row for each in ranges for row in range(*each)}), row_count(results[id_])
                if seen < total > 1:
                    found.append(
                        f"The model was shown {seen:,} of the {total:,} items fetched by {results[id_]['tool']}."
                    )
        return found

    def _read(self, asked: Json, budget: int) -> Reply:
        id_ = asked["id"]
        result = self._engine.results.by_id[id_]
        fetch = fetch_argument(self._engine.catalog, result["tool"])
        try:
            part = read(id_, result, budget, asked.get("fields"), asked.get("offset", 0), fetch=fetch)
        except ResultError as error:
            return Reply(str(error), True)
        self._shown["rows"].setdefault(id_, []).append((part.rows.start, part.rows.stop))
        return Reply(part.text)

    def _of_replay(self, replay: Replay, budget: int) -> Reply:
        """A recipe's answer; or else what it did and what is left, for the model to take over."""
        recipe, ids = replay.recipe, replay.steps
        if replay.answer is None:
            return Reply(prompts.STOPPED, True)
        if not replay.stopped:
            ledger, kept = self._engine.ledger, [id_ for id_ in ids if id_ in self._engine.results.by_id]
            lines = [prompts.RECIPE_DONE.format(ids=", ".join(kept)), fence(replay.answer[: room_for(budget)])]
            held = any(request.repeat_of for request in ledger.requests.values() if request.step in ids)
            text = "\n".join([*lines, *[prompts.RECIPE_REPEATED] * held]) if replay.answer else prompts.PREVIEWED
            self._shown["tokens"] += tokens(text)
            return Reply(text)
        lines = [prompts.RECIPE_STOPPED.format(reason=fence(replay.stopped["reason"]))]
        for step, id_ in zip_longest(recipe["steps"], ids):
            lines.append(f"{f'Made, as {id_}' if id_ else 'NOT made'}: {brief(step, 1_000)}")
            lines += [self.to_call({"step": id_}, budget // len(ids)).text] if id_ else []
        return Reply("\n".join([*lines, prompts.TAKE_OVER if replay.drifted else prompts.LEAVE_IT]))

    def _of_step(self, step: Step, budget: int) -> Reply:
        requests = self._engine.ledger.requests_of(step)
        if isinstance(step, Local):
            return self._of_local(step, budget)
        if isinstance(step, Bulk) and (not requests or requests[0].id != step.id):
            return self._of_bulk(step, requests, budget)
        if not isinstance(step, Call):  # a query
            return Reply(self.view(step.id, budget))
        request, lines = requests[0], []
        if request.edited_from:
            lines.append(prompts.EDITED.format(arguments=brief(request.arguments, 2_000)))
        if earlier := request.repeat_of:
            original = self._engine.ledger.original_of(request)
            if original and (original.outcome != "ok" or original.edited_from == request.identity):
                outcome = "edited by the user" if original.outcome == "ok" else original.outcome
                return Reply(prompts.REPEAT_OF_UNMADE.format(earlier=earlier, outcome=outcome), True)
            lines.append(self._named(step, prompts.REPEAT.format(earlier=earlier)))
        if request.outcome == "previewed":
            return Reply(prompts.PREVIEWED)
        if request.outcome not in ("ok", "repeat"):
            return Reply("\n".join([*lines, self._of_failure(step, request, budget)]), True)
        lines += [fence(request.error[: room_for(budget) // 4])] if request.error else []  # a later page's
        lines += _tried(request) if request.error else []
        lines += [self.view(step.id, budget)] if step.id in self._engine.results.by_id else []
        return Reply("\n".join(lines))

    def _of_local(self, step: Local, budget: int) -> Reply:
        error, replace = step.error, prompts.REPLACE.format(id=step.id)
        if isinstance(step, Judge) and step.id in self._engine.results.by_id:
            lines = [fence(error), prompts.UNJUDGED, replace] if error else []
            lines += [prompts.ROWS_CUT.format(rows=counted(step.rows_cut, "row"))] if step.rows_cut else []
            lines += _tallies(step, self._engine.results.by_id[step.id]["items"])
            all_failed = bool(step.unjudged) and step.unjudged == step.rows
            return Reply("\n".join([*lines, self.view(step.id, budget)]), all_failed)
        if error or not isinstance(step, Save):
            return Reply(f"{error}\n{replace}", True)
        saved = prompts.SAVED.format(name=brief(step.name), size=counted(step.saved_bytes, "byte"))
        return Reply(f"{saved} {prompts.SAVED_PART}" if step.source_stop else saved)

    def _of_bulk(self, step: Bulk, requests: list[Request], budget: int) -> Reply:
        made = [request for request in requests if request.outcome != "repeat"]
        wrong = [request for request in made if request.outcome not in ("ok", "previewed")]
        wrong = [request for request in wrong if request.cause != "left_out"]
        counts = ", ".join(f"{n} {outcome}" for outcome, n in Counter(request.outcome for request in made).items())
        lines = [f"{step.id}: {step.rows or 0} rows; requests: {counts or 'none new'}."]
        lines += [prompts.PREVIEWED] if any(request.outcome == "previewed" for request in made) else []
        lines += [prompts.LEFT_OUT] if any(request.cause == "left_out" for request in made) else []
        if left_out := step.rows_left_out or len(requests) - len(made):
            what = "request" if step.collect and not step.rows_left_out else "row"
            lines.append(prompts.REPEATED_ROWS.format(rows=counted(left_out, what)))
        lines += [self._of_failure(step, request, budget // 2) for request in wrong[:1]]
        others = [request for request in wrong[1:] if request.error != wrong[0].error][:_FAILURES_REPORTED]
        room = min(300, room_for(budget) // 4 // _FAILURES_REPORTED)
        lines += [f"{each.id} {each.outcome}: {fence((each.error or '')[:room])}" for each in others]
        if short := sum(
            read.step == step.id and read.stop_reason == "one_page" for read in self._engine.ledger.lists.values()
        ):
            lines.append(f'Only one page was read per row, and {short} of those lists go on: add fetch="all".')
        if step.id in self._engine.results.by_id:
            table = f"Table {step.id} has each request's row, outcome, error and data."
            advice = prompts.RETRY_ROWS.format(id=step.id) if wrong else ""
            lines.append(table + advice if step.write else self.view(step.id, budget))
            if step.write and len(requests) == 1 and requests[0].outcome == "ok":
                reply = self._engine.results.by_id[step.id]["items"][0].get("data")
                lines.append(fence(brief(reply, room_for(budget) // 4)))
        # Marked as an error, a call that mostly worked would invite the model to make all of it again.
        return Reply("\n".join(lines), 0 < len(wrong) == len(made))

    def _of_failure(self, step: Call, request: Request, budget: int) -> str:
        error, catalog = (request.error or "")[: room_for(budget)], self._engine.catalog
        pitfalls = [f"Pitfall: {text}" for text in catalog.pitfalls(step.tool)]
        # Where some rows of a bulk call worked, its own id would close all the others along with this one.
        some_worked = any(each.outcome == "ok" for each in self._engine.ledger.requests_of(step))
        replace = self._named(step, prompts.REPLACE.format(id=request.id if some_worked else step.id))
        match request.cause, request.outcome:
            case "jumped", _:
                lines = [prompts.STEP_JUMPED.format(steps="\n".join(step.jumped))]
            case "no_such_tool", _:
                lines = [
                    f"{error} {prompts.USE_ONE_OF.format(tools=', '.join(catalog.tools) or 'search_tools')}",
                    replace,
                ]
            case "reworded", _:
                lines = [self._named(step, prompts.REWORDED.format(error=error))]
            case "out_of_order", _:
                lines = [prompts.CALL_AGAIN.format(error=error)]
            case "denied" | "in_doubt", _:
                lines = [prompts.HELD.format(error=error)]
            case _, "invalid":
                lines = [
                    prompts.INVALID.format(error=error),
                    *pitfalls,
                    self._named(step, prompts.REPAIR.format(id=step.id)),
                ]
            case _, "rejected":
                lines = [error, prompts.REJECTED if error == REJECTED else replace]
            case _, "unknown":
                lines = [f"{request.id} unknown: {fence(error)}", prompts.UNKNOWN]
            case cause, outcome:
                answered = cause == "not_found" and not step.write
                lines = [f"{request.id} {outcome}: {fence(error)}", *_tried(request), *([] if answered else [replace])]
        return "\n".join(lines)

    def _named(self, step: Call, advice: str) -> str:
        """Advice with our arguments under the names that they have on this tool."""
        catalog = self._engine.catalog
        for name in ("replaces", "again") if step.tool in catalog.bound and not isinstance(step, Bulk) else ():
            advice = advice.replace(f" {name}=", f" {catalog.extra_name(step.tool, name)}=")
        return advice


def _tried(request: Request) -> list[str]:
    return [prompts.TRIED.format(tries=request.tries)] if request.tries > 1 else []


def _tallies(step: Judge, rows: list[Json]) -> list[str]:
    """For each judged column with a fixed set of values, how many rows have each."""
    names = [name for name, kind in step.fields.items() if kind not in OPEN_KINDS]
    counts = {name: Counter(row[name] for row in rows).most_common() for name in names}
    return [f"{name}: {', '.join(f'{n:,} {brief(value)}' for value, n in counts[name])}" for name in names if rows]


def tokens(text: str) -> int:
    return len(text.encode(errors="replace")) * 100 // room_for(100)
