"""Steps that call no app: judging rows, and saving a file.

One that goes wrong keeps its `error`, and stays open in the status until a later step makes it good.
"""

from dataclasses import dataclass

from langchain_composio_skills.engine import tables, transitions
from langchain_composio_skills.engine.judging import Judging
from langchain_composio_skills.engine.prepare import Select
from langchain_composio_skills.engine.records import Records
from langchain_composio_skills.engine.services import Clock, Rules, Services
from langchain_composio_skills.engine.steps import Judge, Local, Save
from langchain_composio_skills.engine.transport import Files
from langchain_composio_skills.errors import SetupError
from langchain_composio_skills.text import Json, brief


@dataclass
class LocalSteps:
    records: Records
    rules: Rules
    services: Services
    clock: Clock
    files: Files
    select: Select

    def work(self, step: Local) -> None:
        """Take a step to its end, or as far as it gets before it is time to save."""
        try:
            if isinstance(step, Save):
                self._save(step)
            elif isinstance(step, Judge) and not self._judge(step):
                return
        except SetupError:
            raise
        except ValueError as error:
            self.close(step, str(error))
        else:
            self.close(step)

    def close(self, step: Local, error: str | None = None) -> None:
        """End a step with what it has. The `error` says why it could not go on."""
        if error:
            transitions.fail(step, error)
        transitions.close(step)
        event: Json = {}
        if isinstance(step, Judge) and step.id in self.records.results.by_id:
            self._judging(step).close()
            event = tables.list_facts(self.records.results.by_id[step.id])
        event |= {"outcome": "failed" if step.error else "ok", "error": step.error}
        self.services.emit("call_finished", id=step.id, tool=step.label, **event)

    def _judge(self, step: Judge) -> bool:
        if is_new := step.id not in self.records.results.by_id:
            self._announce(step, sql=step.sql, instruction=step.instruction, fields=step.fields)
        if not self.rules.judge:
            raise ValueError("No rows can be judged, as the program gave no judge_model.")
        if is_new:
            transitions.select(step, selection := self.select(step))
            self._judging(step).begin(selection.rows)
        return self._judging(step).work(self.rules.judge)

    def _judging(self, step: Judge) -> Judging:
        return Judging(step, self.records, self.services, self.clock, self.rules.limits)

    def _save(self, step: Save) -> None:
        self._announce(step, source=step.source, name=step.name)
        results, id_ = self.records.results.by_id, step.source
        if id_ not in results:
            raise ValueError(f"There is no result {brief(id_)}. The results are: {', '.join(results) or 'none yet'}.")
        transitions.rest_on(step, [id_], None)
        transitions.record_save(step, self.files.save(results[id_], step.name))
        # The file stands for the whole of its list, as a count of it would.
        transitions.rest_on(step, [id_], tables.rely_on([id_], self.records))

    def _announce(self, step: Local, **arguments: object) -> None:
        self.services.emit("call_started", id=step.id, tool=step.label, arguments=arguments)
