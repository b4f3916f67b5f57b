"""Takes the side-by-side measurements. A script that fails stops the benchmark, since its cost would mean nothing."""

import gc
import re
import subprocess
import sys
from dataclasses import dataclass, replace
from statistics import median

import click

from benchmarks.captures import Json
from benchmarks.harness import INSTANT, OURS, PLAYERS, REALISTIC, STOCK, Latency, Trial
from benchmarks.meter import Count, Tokens
from benchmarks.tasks import TASKS, Task

USERS = 100
LONG_LIST = 10_000
_PACKAGE = "langchain_composio_skills"


@dataclass(frozen=True)
class Cost:
    model_calls: int
    requests: int
    tokens: Tokens
    seconds: float
    """At the given latencies."""
    instant_seconds: float
    """With none: the agent, LangGraph, the SDK and the fake."""


@dataclass(frozen=True)
class Measurements:
    costs: dict[str, dict[str, Cost]]
    """By task and agent."""
    long_list: dict[str, Cost]
    """`count_1000` on a longer list, by agent."""
    concurrency: dict[str, tuple[float, float]]
    """Seconds for one run and for `USERS` at once, by agent."""
    import_seconds: tuple[float, float]
    """In this package's own modules, and in all that they import."""


def measure(captures: dict[str, Json], count: Count, latency: Latency = REALISTIC, repeats: int = 5) -> Measurements:
    def costs(task: Task, repeats: int) -> dict[str, Cost]:
        click.echo(f"{task.name} {task.world or ''}", err=True)
        return {agent: cost(task, agent, captures, count, latency, repeats) for agent in PLAYERS}

    return Measurements(
        costs={name: costs(task, repeats) for name, task in TASKS.items()},
        long_list=costs(replace(TASKS["count_1000"], world={"emails": LONG_LIST}), 1),
        concurrency={
            agent: (together(agent, captures, latency, 1), together(agent, captures, latency, USERS))
            for agent in (OURS, STOCK)
        },
        import_seconds=min((import_seconds() for _ in range(min(repeats, 3))), key=sum),
    )


def cost(task: Task, agent: str, captures: dict[str, Json], count: Count, latency: Latency, repeats: int) -> Cost:
    """The instant runs are further users of one agent, since a fake's first use of a tool is slow."""
    trial = _settled(Trial(task, agent, captures, INSTANT, users=repeats + 1))
    first, *further = map(trial.run, trial.graphs)
    outcome = _settled(Trial(task, agent, captures, latency)).run()
    _require_success(task, agent, [each.fault for each in (first, *further, outcome) if each.fault])
    instant = median(each.seconds for each in further)
    return Cost(len(outcome.meter.prompts), outcome.requests, outcome.meter.tokens(count), outcome.seconds, instant)


def together(agent: str, captures: dict[str, Json], latency: Latency, users: int) -> float:
    task = TASKS["look_up_then_post"]
    seconds, faults = _settled(Trial(task, agent, captures, latency, users=users)).run_together()
    _require_success(task, agent, faults)
    return seconds


def import_seconds() -> tuple[float, float]:
    """From Python's own account of a fresh process, less the modules that it loads in order to start."""
    # The root package loads its exports on first use, so importing it alone would measure nothing.
    command = [sys.executable, "-X", "importtime", "-c", f"import {_PACKAGE}.graph, {_PACKAGE}.tool"]
    log = subprocess.run(command, capture_output=True, text=True, check=True).stderr
    rows = re.findall(r"(\d+) \| +(\d+) \| (.+)", log)
    whole = sum(int(cumulative) for _, cumulative, module in rows if module.startswith(_PACKAGE))
    own = sum(int(self_time) for self_time, _, module in rows if module.strip().startswith(_PACKAGE))
    return own / 1e6, (whole - own) / 1e6


def _settled(trial: Trial) -> Trial:
    """Keeps the garbage of earlier runs, and of set-up, off this one's clock."""
    gc.collect()
    return trial


def _require_success(task: Task, agent: str, faults: list[str]) -> None:
    if faults:
        raise click.ClickException(f"The script of {task.name} failed for {agent}: {faults[0]}")
