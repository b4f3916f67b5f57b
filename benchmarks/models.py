"""A real model on both agents: how often it finishes, and what a finished task costs.

The fake runs no workbench code, so a real model's stock session has the workbench off and pages inline.
"""

import json
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import click
from langchain_core.messages import messages_to_dict

from benchmarks.captures import Json
from benchmarks.harness import INLINE, OURS, Outcome, Trial
from benchmarks.meter import Count
from benchmarks.page import table
from benchmarks.tasks import Task

AGENTS = (OURS, INLINE)

Tries = dict[str, dict[str, list[Outcome]]]
"""By agent and task."""


def try_tasks(
    model_for: Callable[[Task, str], Any], tasks: Sequence[Task], k: int, captures: dict[str, Json], log: Path | None
) -> Tries:
    """Each task `k` times on each agent. The `log` gets a line as each try ends, so a slow model can be watched."""

    def attempt(task: Task, agent: str) -> Outcome:
        outcome = Trial(task, agent, captures, model=model_for(task, agent)).run()
        click.echo(f"{task.name}, {agent}: {outcome.fault or 'passed'}", err=True)
        if log:
            meter = outcome.meter
            record = {
                "task": task.name,
                "agent": agent,
                "fault": outcome.fault,
                "prompts": [{"tools": tools, "messages": messages_to_dict(sent)} for tools, sent in meter.prompts],
                "replies": messages_to_dict(meter.replies),
            }
            with log.open("a", encoding="utf-8") as file:
                file.write(json.dumps(record, default=str) + "\n")
        return outcome

    return {agent: {task.name: [attempt(task, agent) for _ in range(k)] for task in tasks} for agent in AGENTS}


def summary(tries: Tries, k: int, count: Count) -> str:
    """Tokens per finished task include those spent on the tries that failed."""

    def passes(outcomes: list[Outcome]) -> int:
        return sum(outcome.fault is None for outcome in outcomes)

    def row(agent: str) -> list[object]:
        outcomes = [outcome for each in tries[agent].values() for outcome in each]
        tokens, finished = [outcome.meter.tokens(count) for outcome in outcomes], passes(outcomes)
        always = sum(passes(each) == k for each in tries[agent].values())
        spent = (sum(each.input for each in tokens), sum(each.output for each in tokens))
        per_task = [round(total / finished) if finished else "none finished" for total in spent]
        return [agent, f"{finished} of {len(outcomes)}", f"{always} of {len(tries[agent])}", *per_task]

    heading = ("Agent", "Success", f"pass^{k}", "Input tokens per finished task", "Output tokens per finished task")
    by_task = [[f"`{task}`", *(f"{passes(tries[agent][task])} of {k}" for agent in AGENTS)] for task in tries[OURS]]
    return f"{table(heading, map(row, AGENTS))}\n\n{table(('Task', *AGENTS), by_task)}"
