"""`replay`: a recipe's run, or the rest of one that paused or was killed."""

from functools import partial
from pathlib import Path

from langchain_composio_skills.cli.report import Report
from langchain_composio_skills.cli.run import Request, go_on, on_thread
from langchain_composio_skills.errors import SetupError
from langchain_composio_skills.recipes.inputs import bind
from langchain_composio_skills.recipes.recipe import Recipe
from langchain_composio_skills.templates import create_replay


def replay_recipe(report: Report, request: Request, file: Path, inputs: dict[str, str]) -> None:
    recipe = Recipe.load(file)
    values = bind(recipe.inputs, inputs)
    command = ["replay", str(file.resolve()), *(f"--set={name}={value}" for name, value in inputs.items())]
    build = partial(create_replay, recipe, request.model)
    with on_thread(report, request, build, command, may_begin=True) as (driver, snapshot):
        if "skill_ledger" not in snapshot.values:
            halt = driver.run({"inputs": values})
        else:
            begun = next(iter(snapshot.values["skill_ledger"].get("replays", {}).values()), None)
            if not begun or (begun["recipe"]["name"], begun["inputs"]) != (recipe.name, values):
                del report.fields["resume"]
                raise SetupError(f'The thread "{request.thread}" has another task or inputs. Choose another --thread.')
            halt = go_on(driver, snapshot, request.answer, "Another --thread runs it anew, and makes its writes again.")
    report.result(halt)
