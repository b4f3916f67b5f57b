"""The least that drives the engine: a model loop and no graph, with the `ask`, `resume` and `told` of the real drivers.

What a real driver adds is refused here or left out: checkpoints, hooks, the program's own tools, owners, and ending
with a status after an error. Those are tested in `tests/drivers` and `tests/graph`.
"""

from collections import defaultdict
from uuid import uuid4

from langchain_core.messages import AIMessage, HumanMessage, messages_from_dict
from langgraph.store.memory import InMemoryStore
from pydantic import TypeAdapter

from langchain_composio_skills.adapter.identity import task_key
from langchain_composio_skills.engine import Engine, Records, Services, Stop, new_task, new_thread
from langchain_composio_skills.engine.ledger import Ledger
from langchain_composio_skills.engine.records import Results
from langchain_composio_skills.model.client import ModelClient
from langchain_composio_skills.options import Settings
from langchain_composio_skills.testing import ScriptedModel
from langchain_composio_skills.turn import briefing
from langchain_composio_skills.turn.chat import new_chat
from langchain_composio_skills.turn.loop import ModelLoop
from langchain_composio_skills.turn.turn import Turn
from langchain_composio_skills.writes.worker import Worker

from ..graph.harness import USER

_NEED_A_DRIVER = {"asynchronous", "checkpointer", "factory", "middleware", "response_format", "user_id", "workbench"}


def _new_thread():
    thread = new_thread(USER)
    return thread, Results({}, thread["results"]), []


class BareDriver(Services):
    """It serves one user. It is also the engine's services, so that it hears the events."""

    def __init__(self, fake, turns, **options):
        super().__init__()
        assert not options.keys() & _NEED_A_DRIVER, "Only a real driver has this option."
        self.config, self.model = {}, ScriptedModel(turns)
        self.store = options.pop("store", InMemoryStore())
        self.settings = Settings(self.model, **{"composio": fake.client(max_retries=0), **options})
        assert not self.settings.tools, "Only a real driver runs the program's own tools."
        self.can_ask, self.zone_name = self.settings.interactive, str(self.settings.zone or "UTC")
        self.threads, self.events, self.question = defaultdict(_new_thread), [], None

    def emit(self, type, **fields):
        self.events.append({"type": type, **fields})

    def ask(self, text="Do it", *, thread="t1", skill_task_id=None):
        given = {"messages": [HumanMessage(text, id=uuid4().hex)], "skill_task_id": skill_task_id}
        return self.run(given, thread=thread)

    def run(self, given, *, thread="t1"):
        assert not self.question, "Only a real driver abandons a question."
        settings, rules = self.settings, self.settings.rules
        kept, results, self.messages = self.threads[thread]
        self.messages += given["messages"]
        key = task_key(USER, self.messages, self.config, task_id=given.get("skill_task_id"))
        records = Records(kept, new_task(key, kept), Ledger(), results)
        self.engine = Engine(records, rules, self, Worker(self.store, key, rules.limits.lease_seconds))
        self.turn = Turn(self.engine, new_chat(), settings.zone, settings.caveats)
        client = ModelClient(self.model, settings.model_hooks, self)
        self.loop = ModelLoop(self.turn, self.messages, client, settings.for_model)
        return self._go_on(self._begin)

    def resume(self, answer):
        question = self.question
        answer = TypeAdapter(question.schema).validate_python(answer)
        return self._go_on(lambda: question.apply(answer))

    @property
    def told(self):
        """The last message that the model was given."""
        return self.model.prompts[-1].messages[-1].text

    def _begin(self):
        self.engine.begin([])
        self.turn.chat["notices"] += briefing.earlier_results(self.engine, self.turn.writer)

    def _go_on(self, first):
        engine, self.question = self.engine, None
        try:
            with engine.worker.working():
                try:
                    first()
                    self.question = self._work()
                except Stop as stop:
                    engine.stop(stop)
                ending = {} if self.question else self._conclude()
        finally:
            engine.worker.release()
        output = {"messages": [*self.messages], "skill_results": engine.results.by_id, **engine.output(), **ending}
        return {"skill_status": None, **output, "question": self.question and self.question.value}

    def _work(self):
        """Go on until the model answers or a person is needed, and give the question for them."""
        engine, plans, question = self.engine, self.engine.plans, None
        while not question:
            if plans.must_search_again():
                self._search("tool_search")
            elif engine.task["to_load"]:
                self.turn.chat["notices"] += [f"{slug} {fault}." for slug, fault in engine.load().items()]
            elif engine.unconnected():
                engine.connections.look_up(engine.unconnected())
                self.loop.review_plans(engine.unconnected())
                question = None if plans.must_search_again() else engine.sign_in()
            elif engine.make_ready():
                question = engine.advance()
            elif plans.wanted("auto"):
                self._search("auto")
            else:
                for query in plans.live:
                    query["started"] = True
                if self.loop.take_turn():
                    return None
        if not self.can_ask:
            raise question.unattended
        return question

    def _search(self, strategy):
        self.engine.clock.check_limits()
        self.engine.plans.search(strategy, self.engine.meta, self.settings.model_name)
        self.engine.plans.branch()

    def _conclude(self):
        said = self.turn.chat["answer"]
        answer = str(messages_from_dict([said])[0].text) if said else ""
        added, output = self.turn.conclude(answer, {})
        self.messages.append(AIMessage("\n\n".join(filter(None, [answer, added])), id=uuid4().hex))
        return output
