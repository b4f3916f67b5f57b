"""A recipe as a graph. It needs no search and no model; given a model, the agent takes over where the recipe stops."""

import json
import uuid
from os import PathLike
from typing import Annotated, Any, Unpack

from langchain_core.messages import HumanMessage
from typing_extensions import TypedDict

from langchain_composio_skills import compat
from langchain_composio_skills.engine import Stop
from langchain_composio_skills.errors import RecipeError
from langchain_composio_skills.graph import Agent, compile_graph, routes_with, wire
from langchain_composio_skills.nodes import protocol
from langchain_composio_skills.nodes.protocol import begin
from langchain_composio_skills.nodes.run import Run
from langchain_composio_skills.options import AgentOptions, Settings
from langchain_composio_skills.recipes import replay
from langchain_composio_skills.recipes.recipe import Recipe, as_recipe, bind
from langchain_composio_skills.results import fence
from langchain_composio_skills.state import Clearable, SkillOutput, SkillState
from langchain_composio_skills.text import Json

_REQUEST = "Do the task {name}. {description}\nInputs: {inputs}"


class ReplayInput(TypedDict, total=False):
    inputs: Annotated[Json | None, Clearable]
    baseline: Annotated[bool | None, Clearable]
    skill_task_id: Annotated[str | None, Clearable]


class ReplayState(SkillState, total=False):
    inputs: Annotated[Json | None, Clearable]
    baseline: Annotated[bool | None, Clearable]


def create_replay(recipe: Recipe | str | PathLike[str], model: Any = None, **options: Unpack[AgentOptions]) -> Agent:
    """A graph from `{"inputs": {...}}` to the agent's output, with the agent's pauses and journal.

    With `"baseline": True` it marks what its `once` steps find as handled, and writes nothing.

    Args:
        recipe: A `Recipe`, or the path of one.
        model: Runs the judging steps, and takes over the task if the apps have changed. It is not called otherwise.
        **options: As for `create_skill_agent`.

    Raises:
        RecipeError: The recipe cannot be loaded. Wrong inputs are raised by the run, before anything is sent.
    """
    settings = Settings(model, can_search=model is not None, **options)
    loaded = as_recipe(recipe)
    replay.require_means(loaded, settings.rules)

    def read_inputs(run: Run) -> str:
        state: Any = run.state
        replay.require_store(loaded, run.services.store)
        given, baseline = _baseline_apart(state, loaded)
        inputs = bind(loaded.inputs, given)
        run.update |= {"inputs": None, "baseline": None}
        # A task goes by its request's id and words. This step's id stays the same when a killed run is resumed.
        info = run.services.runtime.execution_info
        step = compat.parent_step(run.config) or (info.task_id if info else uuid.uuid4().hex)
        run.messages = [_request(loaded.as_json(), inputs, step.replace("/", ""))]
        if state.get("skill_task_id") not in (None, ""):  # one event may set off several recipes
            run.state = {**run.state, "skill_task_id": f"{loaded.name}:{state['skill_task_id']}"}
        begin(run, is_message=False)
        replay.start(run.engine, loaded, inputs, run.zone, baseline=baseline)
        return "execute_steps"

    routes = {read_inputs: ("execute_steps", "finish"), **routes_with(execute_steps, can_search=model is not None)}
    return compile_graph(wire(settings, routes, (ReplayState, ReplayInput, SkillOutput)), options, loaded.name)


def _baseline_apart(state: Any, recipe: Recipe) -> tuple[Any, bool]:
    """The recipe's own inputs, and `baseline`, which may be given beside them or among them."""
    given, baseline = {} if state.get("inputs") is None else state["inputs"], state.get("baseline") or False
    if isinstance(given, dict) and "baseline" in given and "baseline" not in recipe.inputs:
        baseline = (given := dict(given)).pop("baseline")
    if not isinstance(baseline, bool):
        raise RecipeError(f"baseline takes True or False, not {baseline!r}.")
    if baseline and not any(step.once for step in recipe.steps):
        raise RecipeError(f"{recipe.name} has no step with once, so there is no baseline to take.")
    return given, baseline


def execute_steps(run: Run) -> str:
    if run.chat["turns"]:  # the agent has taken over
        return protocol.execute_steps(run)
    if route := protocol.waiting_work(run):
        return route
    engine = run.engine
    ended = next(iter(engine.ledger.replays.values()))
    if not (why := ended.stopped):
        run.answer(ended.answer or "")
        return "finish"
    if not (run.settings.model and ended.drifted):
        raise Stop(why["kind"], why["text"], why["reason"])
    request = _request(ended.recipe, ended.inputs, engine.task["key"]["origin"].rpartition("/")[2])
    run.messages, run.update["messages"] = [*run.messages, request], [request]
    run.tell_model(run.turn.writer.to_call({"replay": ended.id}, engine.rules.limits.result_tokens).text)
    return protocol.execute_steps(run)


def _request(recipe: Json, inputs: Json, id_: str) -> HumanMessage:
    """The task as a user would ask for it. It joins the conversation only if the agent takes over."""
    words = {"description": "", **recipe, "inputs": fence(json.dumps(inputs, ensure_ascii=False, sort_keys=True))}
    return HumanMessage(_REQUEST.format(**words), id=id_)
