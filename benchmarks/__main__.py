"""`python -m benchmarks`: this package and the stock agent, side by side."""

import os
from pathlib import Path

import click
from langchain.chat_models import init_chat_model

from benchmarks import captures, measure, meter, models, report
from benchmarks.page import page_option, publish
from benchmarks.tasks import TASKS


@click.command()
@click.option("--timings", is_flag=True, help="Measure time in place of tokens. It needs a quiet machine.")
@click.option("--model", metavar="PROVIDER:NAME", help="Try a real model on the graph and the stock agent.")
@click.option("--tasks", metavar="A,B", help=f"With --model: some of {', '.join(TASKS)}.")
@click.option("-k", type=click.IntRange(min=1), help="With --model: tries per task.  [default: 3]")
@click.option(
    "--log", type=click.Path(dir_okay=False, path_type=Path), help="With --model: a JSON Lines file for transcripts."
)
@page_option
def main(timings: bool, model: str | None, tasks: str | None, k: int | None, log: Path | None, page: Path) -> None:
    """Measure this package against create_agent(model, session.tools()), on the same fake apps."""
    if not model and (tasks or k or log):
        raise click.UsageError("--tasks, -k and --log go with --model. The scripts always run every task.")
    if model and timings:
        raise click.UsageError("--timings runs the scripts, so it does not go with --model.")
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
        click.echo(models.summary(tries, k, count))
    elif timings:
        publish(page, report.time_sections(measure.timings(schemas)))
    else:
        from benchmarks.chart import draw

        costs = measure.costs(schemas, meter.load_tokenizer())
        publish(page, report.cost_sections(costs))
        draw(costs, page.with_suffix(".svg"))


if __name__ == "__main__":
    os.environ["LANGSMITH_TRACING_V2"] = "false"
    main()
