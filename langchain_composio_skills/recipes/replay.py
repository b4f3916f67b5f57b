"""Runs a recipe on the engine. `start` puts it in the ledger, and the engine calls `go_on` whenever no step is open.

Sign-in, approvals, paging and the journal are the engine's. All that is decided here is which step comes next, what its
tables hold, and whether the apps still look as the recipe expects.
"""

from contextlib import suppress
from typing import Any, cast
from zoneinfo import ZoneInfo

from langchain_composio_skills.engine import Engine, Rules, transitions
from langchain_composio_skills.engine.ledger import Ledger
from langchain_composio_skills.engine.prepare import EXTRAS, prepare
from langchain_composio_skills.engine.records import new_id
from langchain_composio_skills.engine.shortfalls import shortfall
from langchain_composio_skills.engine.steps import Asked, Bulk, Call, Local, OnResults, Replay, Request, Step
from langchain_composio_skills.engine.tables import marked, state_columns
from langchain_composio_skills.engine.transitions import Selection
from langchain_composio_skills.errors import RecipeError, SetupError
from langchain_composio_skills.gateway.transfers import downloads_in
from langchain_composio_skills.paging import STOP_REASONS
from langchain_composio_skills.recipes import polls, retries
from langchain_composio_skills.recipes.recipe import Recipe, bind, label, needs, selected_by
from langchain_composio_skills.results import Result, is_table
from langchain_composio_skills.results.columns import misfit
from langchain_composio_skills.results.result import listed
from langchain_composio_skills.results.sql import get_ready, parse
from langchain_composio_skills.schemas import ArgumentError
from langchain_composio_skills.text import Json, brief, counted
from langchain_composio_skills.threads import submit

NO_ROWS = "There is nothing to report."
_NOT_RUN = "A recipe was not run."


def expect(engine: Engine, recipe: Recipe, inputs: Any, reference: str) -> None:
    """Put a call of a recipe on record as not run, which it stays unless `start` is given the same `reference`."""
    replay = transitions.start_replay(engine.ledger, recipe.as_json(), "UTC", engine.task["turn"], reference)
    with suppress(RecipeError):  # it is then not known which run was meant, and any will make it good
        transitions.bind_inputs(replay, bind(recipe.inputs, inputs))
    why = shortfall("not_done", _NOT_RUN, f"The recipe {recipe.name} was called, and did not run.")
    transitions.stop_replay(replay, why, replay.turn, drifted=False, pending="step")


def start(
    engine: Engine, recipe: Recipe, inputs: Any, zone: ZoneInfo | None, reference: str = "", *, baseline: bool = False
) -> str:
    """Begin a run, and give its id in `ledger.replays`. With wrong inputs or a missing tool, it has stopped at once."""
    retries.keep_clock(engine)
    plain = recipe.as_json()
    calls = {position: step for position, step in enumerate(plain["steps"]) if "tool" in step}
    for step in calls.values():
        step["tool"] = step["tool"] if step["tool"] in engine.rules.own_tools else step["tool"].strip().upper()
    slugs = list(dict.fromkeys(step["tool"] for step in calls.values()))
    replay = transitions.start_replay(engine.ledger, plain, str(zone or "UTC"), engine.task["turn"], reference)
    run = _Run(engine, replay)
    if ruled_out := [position for position, step in calls.items() if not engine.catalog.permits(step["tool"])]:
        run.stop(ruled_out[0], "this tool is not allowed for this user", drifted=False)
        return replay.id
    try:
        transitions.bind_inputs(replay, bind(recipe.inputs, inputs), baseline=baseline)
        get_ready(run.statements_left())
        _load(engine, slugs)
    except RecipeError as error:
        why = shortfall("not_done", _NOT_RUN, f"The recipe {recipe.name} was not run. {error}")
        transitions.stop_replay(replay, why, engine.task["turn"], drifted=True, pending="step")
    except SetupError as error:
        if not (gone := [position for position, step in calls.items() if step["tool"] not in engine.catalog.tools]):
            raise
        run.stop(gone[0], str(error), drifted=True)
    else:
        if faults := [(at, fault) for at, step in calls.items() if (fault := _unknown_argument(engine, step))]:
            run.stop(*faults[0], drifted=True)
        else:
            engine.connect_first(slugs)  # so that a missing connection cannot leave the job half done
    return replay.id


def _unknown_argument(engine: Engine, step: Json) -> str | None:
    """Found before any step runs, since a step that has no rows today would not show it."""
    selected = [] if "sql" not in step else [step["collect"]] if "collect" in step else selected_by(step["sql"])
    ours = {step.get("once"), *(engine.catalog.extra_name(step["tool"], name) for name in EXTRAS)}
    schema, names = engine.catalog.schema(step["tool"]), [*step.get("arguments", ()), *selected]
    try:
        schema.check({name: "x" for name in names if name not in ours and not schema.has_argument(name)})
    except ArgumentError as error:
        return "; ".join(line for line in str(error).splitlines() if line.partition(":")[0] in error.unknown) or None
    return None


def abandon(engine: Engine, why: str) -> None:
    """Stop every run that has not ended."""
    for replay in (each for each in engine.ledger.replays.values() if each.answer is None):
        _Run(engine, replay).stop(len(replay.steps), why, drifted=False)


def require_means(recipe: Recipe, rules: Rules) -> None:
    """Raises `RecipeError` if the options lack what a step needs, which is better known before any write than after."""
    for position, step in enumerate(recipe.as_json()["steps"]):
        if "instruction" in step and not rules.judge:
            raise RecipeError(
                f"{recipe.name}: {label(position, step)} needs a model. Pass one, judge_model= or --model."
            )
        if "source" in step and not rules.folder_of:
            raise RecipeError(f"{recipe.name}: {label(position, step)} saves a file. Pass files= with a folder.")


def require_store(recipe: Recipe, store: Any) -> None:
    """Only a run knows whether there is one."""
    if store is None and any(step.once for step in recipe.steps):
        raise RecipeError(f"{recipe.name} uses once, which remembers items in the store. Pass store=.")


def go_on(engine: Engine) -> bool:
    """Take the first unfinished run a step further. False if there is none."""
    replay = next((each for each in engine.ledger.replays.values() if each.answer is None), None)
    if replay:
        run = _Run(engine, replay)
        run.advance()
        if replay.answer is not None:
            polls.name_doubts(engine, replay)
            engine.worker.share(None)
        get_ready(run.statements_left())
    return replay is not None


def _load(engine: Engine, slugs: list[str]) -> None:
    """Fetch the schemas, and meanwhile look up the connections that the slugs suggest, which saves a round trip."""
    likely = [slug.lower().partition("_")[0] for slug in slugs if slug not in engine.catalog.tools]
    lookup = submit(engine.connections.look_up, list(dict.fromkeys(likely)))
    try:
        engine.load_named(slugs)
    finally:
        lookup.result()


class _Run:
    def __init__(self, engine: Engine, replay: Replay) -> None:
        self.engine, self.ledger, self.replay = engine, engine.ledger, replay
        self.steps: list[Json] = replay.recipe["steps"]

    def advance(self) -> None:
        """With no step open: stop if one went wrong, or else queue all that can go next, or else answer."""
        for position, step in self._made():
            if isinstance(step, Local) and step.error:
                self.stop(position, step.error, drifted=False)
                return
            for request in self.ledger.requests_of(step):
                outcome = self._outcome(request)
                if outcome not in ("ok", "previewed") and not (outcome == "repeat" and request.items):
                    why = f"a call has the outcome {outcome}"
                    self.stop(position, why, drifted=request.outcome in ("failed", "invalid"))
                    return
        try:
            self._check_columns()
            while (position := len(self.replay.steps)) < len(self.steps):
                if not self._is_ready(self.steps[position]):
                    return
                transitions.extend_replay(self.replay, self._queue(position))
                self._check_columns()
            if not self.ledger.open_steps():
                self._end()
        except SetupError:
            raise
        except ValueError as error:
            if not self.ledger.open_steps():  # otherwise it comes up again, once they have been seen through
                at_fault = error.position if isinstance(error, Misfit) else len(self.replay.steps)
                self.stop(at_fault, str(error), drifted=True, changed=isinstance(error, retries.Changed))

    def statements_left(self) -> int:
        coming = sum("sql" in step for step in self.steps[len(self.replay.steps) :])
        return 0 if self.replay.answer is not None else coming + ("answer" in self.replay.recipe)

    def stop(self, position: int, why: str, *, drifted: bool, changed: bool = False) -> None:
        """A model knows neither what `once` has handled nor what a `changed` write stands for, so it may not go on."""
        name, catalog = self.replay.recipe["name"], self.engine.catalog
        made = self.replay.steps
        left = [step for at, step in enumerate(self.steps) if at == position or at >= len(made)]
        place = label(position, self.steps[position]) if position < len(self.steps) else "The answer"
        text = f"The recipe stopped at step {position + 1} of {len(self.steps)}." if self.steps[position:] else ""
        why = why.replace("<app_data>", "").replace("</app_data>", "").replace("\n", "; ")  # a person reads this
        reason = f"The recipe {name} stopped. {place}: {' '.join(why.split()).rstrip('.')}."
        writes = [step["tool"] for step in left if "tool" in step and not catalog.reads(step["tool"])]
        if is_reserved := changed or polls.has_once(self.replay):
            transitions.reserve(self.replay, writes)
        acts = any(step.keys() & {"tool", "source"} for step in left)
        transitions.stop_replay(
            self.replay,
            shortfall("not_done", text or "The recipe could not work out its answer.", reason),
            self.engine.task["turn"],
            drifted=drifted and not is_reserved,
            pending="write" if writes else "step" if acts else None,
        )

    def _is_ready(self, step: Json) -> bool:
        """Reads that do not need each other's tables go together. Any other step goes alone."""
        waiting = [self.steps[position] for position, each in self._made() if not each.closed]
        if not waiting:
            return True
        reads = all(self._reads(each) for each in (step, *waiting))
        return reads and not any(each.get("id") in self._needs(step) for each in waiting)

    def _queue(self, position: int) -> str | None:
        engine, step = self.engine, self.steps[position]
        writes = "source" in step or ("tool" in step and not self._reads(step))
        if self.replay.baseline and self._is_left_out_of_baseline(position, writes=writes):
            return None
        if unknown := self._previewed().intersection(self._needs(step)):
            text = f"Step {position + 1} needs the reply to a write, so a preview cannot show it."
            reason = f"{label(position, step)} is not shown, since {min(unknown)} rests on a write that was not sent."
            engine.add_gap(shortfall("previewed", text, reason))
            return None
        if (writes or (self.replay.baseline and "once" in step)) and not step.get("accept_incomplete"):
            self._require_whole_lists()
        asked = self._asked(step)
        if "source" in step:
            self._require_one_file(step["source"])
            name = step.get("name") or self._file_name(step["sql"])
            return engine.submit({"source": self._table(step["source"]), "name": name}).id
        selection = self._select(step, asked) if "sql" in step else Selection([], [], None)
        made_by: dict[str, str] = {}
        if "once" in step:
            asked["items"], selection, made_by = polls.only_new(engine, self.replay, position, selection, writes=writes)
        if "tool" in step:
            queued: Step = self._queue_call(position, asked, selection)
        else:
            queued = (engine.submit if "instruction" in step else engine.query)(asked)
        if "once" in step:
            polls.remember_items(self.ledger, queued, polls.memory_of(self.replay, step), made_by)
        return queued.id

    def _queue_call(self, position: int, asked: Asked, selection: Selection) -> Step:
        engine, step = self.engine, self.steps[position]
        if "collect" not in step:
            selection = _account_apart(asked, selection, engine.catalog.extra_name(step["tool"], "account"))
        # It is tried on a spare ledger, so that a step which no longer fits leaves no call on the record.
        spare = Ledger()
        trial = self._prepared(transitions.new_step(asked, "r0", 0), spare, selection)
        if invalid := next((request for request in spare.requests.values() if request.outcome), None):
            raise Drift(invalid.error)
        lost = retries.compare(engine, self.replay, position, trial, spare.requests_of(trial)) if trial.write else None
        queued = self._prepared(engine.submit(asked), self.ledger, selection)
        if queued.write:
            transitions.name_in_recipe(queued, retries.name_of(self.replay, position), lost)
        return queued

    def _file_name(self, sql: str) -> str:
        rows = self._select({"rows": 1}, self._asked({"sql": sql})).rows
        if not (isinstance(name := rows[0].get("name"), str) and name.strip()):
            raise Drift(f"its sql must select the file's name, as name, and gave {brief(rows[0])}")
        return name

    def _is_left_out_of_baseline(self, position: int, *, writes: bool) -> bool:
        """A baseline runs only as far as the last step with `once`, and neither writes nor uses a write's reply."""
        step, lacking = self.steps[position], self._previewed().intersection(self._needs(self.steps[position]))
        if "once" in step and lacking:
            raise Drift(f"a baseline cannot find its items, since {min(lacking)} rests on a write")
        return "once" not in step and (writes or bool(lacking) or all("once" not in s for s in self.steps[position:]))

    def _end(self) -> None:
        answer = self._answer()
        if self.replay.baseline or not self._previewed():
            polls.mark_handled(self.engine, self.replay)
        transitions.end_replay(self.replay, answer)

    def _prepared(self, step: Step, ledger: Ledger, selection: Selection) -> Call:
        assert isinstance(step, Call)
        prepare(step, ledger, self.engine.catalog, self.engine.rules, lambda _: selection)
        return step

    def _answer(self) -> str:
        if self.replay.baseline:
            return polls.baseline_answer(self.engine, self.replay)
        if self._previewed():  # the recipe's answer would tell of writes that were not sent
            return ""
        if sql := self.replay.recipe.get("answer"):
            return _answer_of(self._select({"sql": sql}, self._asked({"sql": sql})).rows) or NO_ROWS
        calls = sum(len(self.ledger.requests_of(step)) for _, step in self._made())
        return f"Ran {self.replay.recipe['name']}: {counted(calls, 'call')}."

    def _asked(self, step: Json) -> Asked:
        asked = {key: value for key, value in step.items() if key not in ("id", "rows", "columns")}
        tables = {name: self._table(name) for name in self._needs(step)}
        if "sql" in step:
            parameters = {name: self.replay.inputs[name] for name in sorted(parse(step["sql"]).parameters)}
            asked |= {"tables": tables, "parameters": parameters}
            asked["timezone"] = self.replay.timezone
        return cast("Asked", asked)

    def _select(self, step: Json, asked: Asked) -> Selection:
        selection = self.engine.select_for(asked)
        _check_rows(step, selection)
        return selection

    def _table(self, name: str) -> str:
        if name not in self.replay.tables:
            position, step = self._named(name)
            id_, results = table_of(step, self.engine), self.engine.results
            if columns := self.steps[position].get("columns"):
                if fault := misfit({**results.by_id[id_], "columns": columns}):
                    raise Misfit(fault, position)
                state_columns(id_, columns, results)
            transitions.name_table(self.replay, name, id_)
        return self.replay.tables[name]

    def _named(self, name: str) -> tuple[int, Step]:
        return next((position, step) for position, step in self._made() if self.steps[position].get("id") == name)

    def _check_columns(self) -> None:
        """Make each table that has `columns` as soon as it can be, so that a misfit stops every later step."""
        for position, step in self._made():
            if step.closed and "columns" in (stated := self.steps[position]) and stated["id"] not in self._previewed():
                self._table(stated["id"])

    def _require_one_file(self, name: str) -> None:
        """A step that was to bring a file must not be saved as a list of files, or as a list of nothing."""
        step, results = self._named(name)[1], self.engine.results.by_id
        table = results[self._table(name)]
        files = {file["s3url"] for file in downloads_in(table.get("items"))}
        is_list = any(read.step == step.id for read in self.ledger.lists.values())
        if isinstance(step, Bulk) and not is_list and len(files) > 1:
            raise Drift(f"{name} has {len(files)} files, and one is to be saved")
        if table.get("items") == [] and self._could_bring_files(step):
            raise Drift(f"{name} has no file to save")

    def _could_bring_files(self, step: Step) -> bool:
        """Whether a step is, or selects from, calls for each row that brought files, or of which none was made."""
        if isinstance(step, Bulk):
            result = self.engine.results.by_id.get(step.id)
            return not step.write and (not result or any(downloads_in(result["items"])))
        names = {id_: name for name, id_ in self.replay.tables.items()}
        sources = step.sources if isinstance(step, OnResults) else ()
        return any(self._could_bring_files(self._named(names[id_])[1]) for id_ in sources)

    def _require_whole_lists(self) -> None:
        positions = {step.id: position for position, step in self._made()}
        for read in self.ledger.lists.values():
            if read.step in positions and (reason := read.stop_reason) not in (None, "enough"):
                can_page = reason in ("one_page", "unconfirmed") and self.engine.catalog.paging(read.tool)
                advice = "; give that step fetch: all" if can_page else ""
                why = STOP_REASONS[str(reason)] + advice
                raise Drift(f"the list of step {positions[read.step] + 1} is incomplete: {why}")

    def _needs(self, step: Json) -> list[str]:
        return needs(self.steps, step)

    def _reads(self, step: Json) -> bool:
        return "tool" in step and self.engine.catalog.reads(step["tool"])

    def _made(self) -> list[tuple[int, Step]]:
        return [(position, self.ledger.steps[id_]) for position, id_ in enumerate(self.replay.steps) if id_]

    def _previewed(self) -> set[str]:
        """The names of the tables that a preview cannot know; "" for a step with no id."""
        known = {
            position
            for position, step in self._made()
            if all(self._outcome(each) != "previewed" for each in self.ledger.requests_of(step))
        }
        return {self.steps[at].get("id", "") for at in range(len(self.replay.steps)) if at not in known}

    def _outcome(self, request: Request) -> str | None:
        """For a repeat that was held, the outcome of the write that it repeats."""
        return (self.ledger.original_of(request) or request).outcome


def table_of(step: Step, engine: Engine) -> str:
    """The id of the result that is a closed step's table. Where the step's own is not that, a new one is kept.

    A table holds a read's items or else its reply, and a write's replies. With `sql`, each of them also shows the row
    that it came from: its number as `_row`, and its columns as `_name`.
    """
    result, requests = engine.results.by_id.get(step.id), engine.ledger.requests_of(step)
    if result and not isinstance(step, Bulk):
        return step.id
    if step.write:
        requests = [request for request in requests if not polls.was_overtaken(step, request)]
        own = {f"{step.id}.{row['row']}": row["data"] for row in (result["items"] if result else ())}
        replies = [own[each.id] if each.id in own else _earlier_reply(step, each, engine) for each in requests]
        items = [
            marked(reply, number, _row_of(step, request))
            for number, (request, reply) in enumerate(zip(requests, replies, strict=True), 1)
        ]
        table = listed(step.label, items)
    elif not result:
        table = listed(step.label, [])
    elif (table := _as_sheet_if_one(result)) is result:
        return step.id
    engine.results.keep(id_ := new_id(engine.records.thread), table)
    return id_


def _row_of(step: Step, request: Request) -> Json:
    if not isinstance(step, Bulk) or step.collect:
        return {}
    return ({step.once: request.items[0]} if step.once else {}) | request.arguments


def _as_sheet_if_one(result: Result) -> Result:
    """Marking hides a sheet, by wrapping its reply or making objects of its rows. It is more use as a sheet."""
    if len(result["items"]) == 1 and not result["stop_reason"]:
        reply = Result(tool=result["tool"], data=result["items"][0])
        if is_table(reply):
            return reply
    rows = [item.get("value") for item in result["items"] if all(k == "value" or k[:1] == "_" for k in item)]
    is_grid = rows and len(rows) == len(result["items"]) and all(isinstance(row, list) for row in rows)
    return {**result, "data": {"values": rows}, "items": rows} if is_grid else result


def _earlier_reply(step: Step, request: Request, engine: Engine) -> Any:
    """The reply to a write that was not sent again. The journal has it as it was before any hook's redaction."""
    key = request.key or ""
    entry = (engine.worker.carried() | engine.worker.journal_of(step.made_by.get(key)).entries()).get(key)
    if not entry or engine.services.has_hooks:
        raise Drift(f"it needs the reply to an earlier {request.tool}, which was not kept")
    return entry["data"]


class Drift(ValueError):
    """The apps are no longer as the recipe expects, which SQL by itself would pass over. The run must stop."""


def _account_apart(asked: Asked, selection: Selection, column: str) -> Selection:
    """The rows without a column that names the account, which becomes the step's."""
    if not (accounts := {brief(row[column]) for row in selection.rows if column in row}):
        return selection
    if len(accounts) > 1:
        raise Drift(f"one step uses one account, and its rows name {', '.join(sorted(accounts))}")
    if (account := selection.rows[0][column]) is not None:
        asked["account"] = account
    return selection.without(column)


class Misfit(Drift):
    """A table that does not fit the `columns` of the step at `position`."""

    def __init__(self, fault: str, position: int) -> None:
        super().__init__(fault)
        self.position = position


def _check_rows(step: Json, selection: Selection) -> None:
    """Raises `Drift` unless a step can go on with these rows."""
    rows = selection.rows
    if step.get("rows", len(rows)) != len(rows):
        raise Drift(f"it expects {counted(step['rows'], 'row')} and found {len(rows):,}")
    # A null argument is left out of the call, which would then send a blank email or read a wider list.
    for number, row in enumerate(rows if "tool" in step else (), 1):
        if empty := [name for name, value in row.items() if value is None and name not in selection.optional]:
            raise Drift(f"row {number} has no value for {empty[0]}; if it may be missing, use coalesce")


def _answer_of(rows: list[Json]) -> str:
    """A line for each row."""
    if rows and all(value is None for row in rows for value in row.values()):
        raise Drift("it is null; if a value may be missing, use coalesce")
    return "\n".join(", ".join(str(value) for value in row.values() if value is not None) for row in rows)
