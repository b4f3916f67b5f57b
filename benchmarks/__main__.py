"""`python -m benchmarks`: this package and the stock agent, side by side."""

import os
from pathlib import Path

import click
from langchain.chat_models import init_chat_model

from benchmarks import captures, meter, models, report
from benchmarks.measure import measure
from benchmarks.page import page_option, publish
from benchmarks.tasks import TASKS


@click.command()
@click.option("--model", metavar="PROVIDER:NAME", help="Try a real model on both agents, in place of the scripts.")
@click.option("--tasks", metavar="A,B", help=f"With --model: some of {', '.join(TASKS)}.")
@click.option("-k", type=click.IntRange(min=1), help="With --model: tries per task.  [default: 3]")
@click.option(
    "--log", type=click.Path(dir_okay=False, path_type=Path), help="With --model: a JSON Lines file for transcripts."
)
@page_option
def main(model: str | None, tasks: str | None, k: int | None, log: Path | None, page: Path) -> None:
    """Measure this package against create_agent(model, session.tools()), on the same fake apps."""
    if not model and (tasks or k or log):
        raise click.UsageError("--tasks, -k and --log go with --model. The scripts always run every task.")
    names = [name.strip() for name in tasks.split(",")] if tasks else list(TASKS)
    if unknown := [name for name in names if name not in TASKS]:
        raise click.UsageError(f"There is no task {unknown[0]!r}. Choose from {', '.join(TASKS)}.")
    schemas = captures.load(captures.DATA)
    if model:
        try:
            chat = init_chat_model(model)
        except Exception as error:  # Each provider has its own for a missing key.
            raise click.ClickException(f"The model {model!r} could not be set up: {error}") from error
        count, k = meter.load_tokenizer(), k or 3
        tries = models.try_tasks(lambda task, agent: chat, [TASKS[name] for name in names], k, schemas, log)
        click.echo(f"{models.summary(tries, k, count)}\n\n{report.schemas_used(schemas)}")
    else:
        from benchmarks.chart import draw

        measured = measure(schemas, meter.load_tokenizer())
        publish(page, report.sections(measured, schemas))
        draw(measured.costs, page.with_suffix(".svg"))


if __name__ == "__main__":
    os.environ["LANGSMITH_TRACING_V2"] = "false"
    main()
