"""Steps that call no app: judging rows, and saving a file. They take their turn among the calls, and have no requests.

One that goes wrong keeps its `error`, and stays open in the status until a later step makes it good.
"""

from collections.abc import Iterator
from dataclasses import dataclass

from langchain_composio_skills.engine.files import Files
from langchain_composio_skills.engine.judging import Judging
from langchain_composio_skills.engine.ledger import Ledger, Step, is_local, name_of
from langchain_composio_skills.engine.prepare import Select
from langchain_composio_skills.engine.records import Records
from langchain_composio_skills.engine.services import Clock, Rules, Services
from langchain_composio_skills.engine.shortfalls import Shortfall, shortfall
from langchain_composio_skills.errors import SetupError
from langchain_composio_skills.text import Json, brief, counted

_SHOWN = ("sql", "instruction", "fields", "source", "name")


@dataclass
class LocalSteps:
    records: Records
    rules: Rules
    services: Services
    clock: Clock
    files: Files
    select: Select

    def work(self, step: Step) -> None:
        """Take a step to its end, or as far as it gets before it is time to save."""
        if "rows" not in step:
            asked = {name: value for name, value in step.items() if name in _SHOWN}
            self.services.emit("call_started", id=step["id"], tool=name_of(step), arguments=asked)
        try:
            if "source" in step:
                self._save(step)
            elif not self._judge(step):
                return
        except SetupError:
            raise
        except ValueError as error:
            self.close(step, str(error))
        else:
            self.close(step)

    def close(self, step: Step, error: str | None = None) -> None:
        """End a step with what it has. The `error` says why it could not go on."""
        ledger, results = self.records.ledger, self.records.results
        ledger.update_step(step, closed=True, **({"error": error} if error else {}))
        event: Json = {}
        if step["id"] in results.by_id:
            self._judging(step).close()
            result = results.by_id[step["id"]]
            event = {"items": step["rows"], **{key: result.get(key) for key in ("pages", "complete", "stop_reason")}}
        event |= {"outcome": "failed" if step.get("error") else "ok", "error": step.get("error")}
        self.services.emit("call_finished", id=step["id"], tool=name_of(step), **event)

    def _judge(self, step: Step) -> bool:
        if not self.rules.judge:
            raise ValueError("No rows can be judged, as the program gave no judge_model.")
        if step["id"] not in self.records.results.by_id:
            rows, source = self.select(step)
            self.records.ledger.update_step(step, **source)
            self._judging(step).begin(rows)
        return self._judging(step).work(self.rules.judge)

    def _judging(self, step: Step) -> Judging:
        return Judging(step, self.records, self.services, self.clock, self.rules.limits)

    def _save(self, step: Step) -> None:
        results, id_ = self.records.results.by_id, step.get("tables", {}).get(step["source"], step["source"])
        if id_ not in results:
            raise ValueError(f"There is no result {brief(id_)}. The results are: {', '.join(results) or 'none yet'}.")
        self.records.ledger.update_step(step, sources=[id_])
        saved = self.files.save(results[id_], step["name"])
        # The file stands for the whole of its list, as a count of it would.
        source = self.select(Step(sql=f"select count(*) from {id_}"))[1] if results[id_].get("stop_reason") else {}
        self.records.ledger.update_step(step, saved_bytes=saved, source_stop=source.get("source_stop"))


def local_shortfalls(ledger: Ledger) -> Iterator[Shortfall]:
    steps = list(ledger.steps.values())
    for position, step in enumerate(steps):
        if not (is_local(step) and step.get("closed") and step.get("error")):
            continue
        if any(_makes_good(later, step, ledger) for later in steps[position + 1 :]):
            continue
        reason = f"{name_of(step)} ({step['id']}): {' '.join(str(step['error']).split())[:300]}"
        if "source" in step:
            yield shortfall("not_saved", "A file could not be saved.", reason)
        else:
            rows = counted(step["unjudged"], "row") if "unjudged" in step else "The rows"
            yield shortfall("unjudged", f"{rows} could not be judged.", reason)


def _makes_good(later: Step, step: Step, ledger: Ledger) -> bool:
    """Whether a later step succeeded, and replaces this one, repeats it, or is the next try of one that never began."""
    replaces = not {step["id"], step.get("reference")}.isdisjoint(later.get("replaces") or ())
    if "tool" in later:
        return replaces and any(request.get("outcome") == "ok" for request in ledger.requests_of(later))
    if not is_local(later) or not later.get("closed") or later.get("error"):
        return False
    if replaces or name_of(later) != name_of(step):
        return replaces
    if "source" in step:
        return later["sources"] == step["sources"] if "sources" in step else later["turn"] > step["turn"]
    if "unjudged" in step:
        return all(later.get(key) == step.get(key) for key in ("sql", "instruction", "fields"))
    return later["turn"] > step["turn"]
