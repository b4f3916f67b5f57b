"""`python -m benchmarks.replays`: each task's recipe, checked against a recorded run and replayed on changed apps."""

import gc
import json
import os
import random
import time
from dataclasses import dataclass
from pathlib import Path
from statistics import median
from typing import Any

import click
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.types import Command

from benchmarks import captures
from benchmarks.captures import Json, new_fake
from benchmarks.harness import INSTANT, OURS, REALISTIC, STOCK, Latency, Trial
from benchmarks.page import machine, publish, table, verdict
from benchmarks.tasks import SHEET, TASKS, Task
from langchain_composio_skills import Recipe, make_recipe
from langchain_composio_skills.templates import create_replay
from langchain_composio_skills.testing import ScriptedModel, call
from langchain_composio_skills.testing.apps import Apps
from langchain_composio_skills.testing.model import Prompt, Turn

PAGE = Path(__file__).parents[1] / "docs" / "recipes.md"
WITH_TOOLS = [task for task in TASKS.values() if task.name != "no_tool"]
TARGET = 5


@dataclass(frozen=True)
class Replayed:
    fault: str | None
    seconds: float
    model_calls: int
    requests: int


def recipe_of(task: Task) -> Recipe:
    name = "look_up_then_post" if task.name == "sign_in" else task.name
    return Recipe.load(Path(__file__).with_name("recipes") / f"{name}.yaml")


def recorded(task: Task, schemas: dict[str, Json]) -> Json:
    """The output of the agent's run of a task."""
    trial = Trial(task, OURS, schemas)
    if fault := trial.run().fault:
        raise click.ClickException(f"The script of {task.name} failed: {fault}")
    state = trial.graphs["u0"].get_state({"configurable": {"thread_id": "u0"}}).values
    return {key: state[key] for key in trial.graphs["u0"].output_channels if key in state}


def checked(task: Task, schemas: dict[str, Json]) -> Recipe:
    """The task's recipe, once `make_recipe` has accepted it as a draft."""
    draft = call("save_recipe", **recipe_of(task).as_json())
    return make_recipe(ScriptedModel(lambda prompt: draft), recorded(task, schemas))


def change(apps: Apps, chance: random.Random) -> str:
    """Give the apps other ids, counts and orders, and some look-alikes. Gives the spreadsheet's new id."""
    for channel in apps.slack.channels:
        channel["id"] = f"C{chance.randrange(10**9):09}"
    chance.shuffle(apps.slack.channels)
    del apps.gmail.messages[: 3 * chance.randint(1, 3)]  # by threes, since the grader expects every third unread
    for message in apps.gmail.messages:
        message["messageId"] = message["threadId"] = f"{chance.randrange(16**16):016x}"
    apps.github.issues[:] = [issue for issue in apps.github.issues if chance.random() < 0.8]
    sheet = f"{SHEET[:-6]}{chance.randrange(10**6):06}"
    apps.sheets.names = {"old": "Bug tracker (old)", sheet: "Bug tracker"}
    apps.sheets.rows = {"old": [], sheet: []}
    return sheet


def replay(task: Task, recipe: Recipe, schemas: dict[str, Json], seed: int, latency: Latency = INSTANT) -> Replayed:
    """As in `Trial`, the session is made and the graph compiled before the clock starts."""
    fake = new_fake(schemas, **task.world)
    apps = fake.apps("u0")
    task.seed(apps)
    sheet = change(apps, random.Random(seed))
    expected = task.effects(apps)
    model, client = ScriptedModel(_judge, latency=latency.model), fake.client()
    session = client.sessions.create(user_id="u0")
    judging = {"judge_model": model} if any(step.instruction for step in recipe.steps) else {}
    graph = create_replay(
        recipe, composio=client, session=session, writes="allow", checkpointer=InMemorySaver(), **judging
    )
    config: Any = {"configurable": {"thread_id": "u0"}}
    fake.latency = latency.composio
    fake.requests.clear()
    gc.collect()
    started = time.perf_counter()
    output = graph.invoke({"inputs": {}}, config)
    if "__interrupt__" in output:
        fake.sign_in()
        output = graph.invoke(Command(resume={"action": "accept"}), config)
    seconds = time.perf_counter() - started
    apps.sheets.rows[SHEET] = apps.sheets.rows[sheet] + [["in the wrong sheet"]] * len(apps.sheets.rows["old"])
    fault = task.fault(apps, expected, output["messages"][-1].text)
    fault = fault if output["skill_status"] == "completed" else output["skill_reason"]
    return Replayed(fault, seconds, len(model.prompts), len(fake.requests))


def _judge(prompt: Prompt) -> Turn:
    """Fills each field that is asked for with the start of the row."""
    rows = [json.loads(line) for line in prompt.messages[-1].text.splitlines() if line.startswith('{"row"')]
    fields = prompt.tools["answer"]["parameters"]["properties"]["rows"]["items"]["properties"]
    return call("answer", rows=[{**dict.fromkeys(fields, str(row)[:200]), "row": row["row"]} for row in rows])


@click.command()
@click.option("--page", type=click.Path(exists=True, dir_okay=False, path_type=Path), default=PAGE)
@click.option("-k", type=click.IntRange(min=1), default=3, show_default=True, help="Replays per task.")
def main(page: Path, k: int) -> None:
    """Replay each task's recipe on changed apps, and time it against the stock agent."""
    schemas, rows, small = captures.load(captures.DATA), [], []
    for task in WITH_TOOLS:
        click.echo(task.name, err=True)
        recipe = checked(task, schemas)
        replays = [replay(task, recipe, schemas, seed, REALISTIC) for seed in range(k)]
        stock = Trial(task, STOCK, schemas, REALISTIC).run()
        if fault := next(filter(None, (each.fault for each in [*replays, stock])), None):
            raise click.ClickException(f"{task.name} failed: {fault}")
        seconds, first = median(each.seconds for each in replays), replays[0]
        small += [stock.seconds / seconds] if not task.big and not first.model_calls else []
        times = [f"{stock.seconds:.2f}", f"{seconds:.2f}", f"{stock.seconds / seconds:.1f}x"]
        rows.append([f"`{task.name}`", len(stock.meter.prompts), first.model_calls, first.requests, *times])
    heading = ("Task", "Stock model calls", "Replay model calls", "Replay requests", "Stock s", "Replay s", "Faster")
    target = (
        f"The target of {TARGET}x on every small task that needs no model is {verdict(min(small) >= TARGET)}: "
        f"they range from {min(small):.1f}x to {max(small):.1f}x."
    )
    publish(page, {"replays": f"{table(heading, rows)}\n\n{target} {machine()}"})


if __name__ == "__main__":
    os.environ["LANGSMITH_TRACING_V2"] = "false"
    main()
