"""Takes the side-by-side measurements. A script that fails stops the benchmark, since its cost would mean nothing.

Costs are counted, so any machine gives the same. Timings need a quiet one.
"""

import gc
import re
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from statistics import median

import click

from benchmarks.captures import Json
from benchmarks.harness import INLINE, INSTANT, OUR_AGENTS, PLAYERS, REALISTIC, STOCK, Latency, Outcome, Trial
from benchmarks.meter import Count, Tokens
from benchmarks.tasks import TASKS, Task

USERS = 100
CONCURRENT_TASK = "look_up_then_post"
_PACKAGE = "langchain_composio_skills"


@dataclass(frozen=True)
class Cost:
    model_calls: int
    tokens: Tokens


Costs = dict[str, dict[str, Cost]]
"""By task and agent."""


@dataclass(frozen=True)
class Overhead:
    cpu_seconds: float
    checkpoints: int


@dataclass(frozen=True)
class Timings:
    seconds: dict[str, dict[str, float]]
    """By task and agent, at realistic latencies."""
    overheads: dict[str, dict[str, Overhead]]
    """By task and agent, with no latency."""
    concurrent_seconds: dict[str, float]
    """By agent, for `USERS` runs of `CONCURRENT_TASK` at once."""
    import_seconds: tuple[float, float]
    """In this package's own modules, and in all that they import."""


def costs(captures: dict[str, Json], count: Count) -> Costs:
    def cost(task: Task, agent: str) -> Cost:
        meter = _run(Trial(task, agent, captures)).meter
        return Cost(len(meter.prompts), meter.tokens(count))

    return {name: {agent: cost(task, agent) for agent in PLAYERS} for name, task in TASKS.items()}


def timings(captures: dict[str, Json], latency: Latency = REALISTIC) -> Timings:
    seconds, own = {}, {}
    for name, task in TASKS.items():
        click.echo(name, err=True)
        own[name] = overheads(task, captures, repeats=3 if task.big else 20)
        # Without a big list, the stock agent's two routes make the same calls.
        agents = (*OUR_AGENTS, STOCK, *[INLINE] * task.big)
        seconds[name] = {agent: _run(_settled(Trial(task, agent, captures, latency))).seconds for agent in agents}
    # One try says little, since it may or may not meet a full garbage collection.
    tries = [{agent: together(agent, captures, latency) for agent in (*OUR_AGENTS, STOCK)} for _ in range(5)]
    concurrent = {agent: median(each[agent] for each in tries) for agent in tries[0]}
    return Timings(seconds, own, concurrent, import_seconds())


def overheads(task: Task, captures: dict[str, Json], repeats: int) -> dict[str, Overhead]:
    """The runs are further users of each agent, since a fake's first use of a tool is slow. The agents take turns."""
    trials = {agent: Trial(task, agent, captures, INSTANT, users=repeats + 1) for agent in (*OUR_AGENTS, STOCK)}
    seconds: dict[str, list[float]] = {agent: [] for agent in trials}
    for trial in trials.values():
        _settled(trial)
    for user in trials[STOCK].graphs:
        for agent, trial in trials.items():
            seconds[agent].append(_run(trial, user).cpu_seconds)
    return {agent: Overhead(median(seconds[agent][1:]), trial.checkpoints()) for agent, trial in trials.items()}


def together(agent: str, captures: dict[str, Json], latency: Latency) -> float:
    trial = _settled(Trial(TASKS[CONCURRENT_TASK], agent, captures, latency, users=USERS))
    seconds, faults = trial.run_together()
    _require_success(trial, *faults)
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
    """Keeps a graph's first run, and the garbage of set-up, off this one's clock."""
    with ThreadPoolExecutor(len(trial.graphs)) as pool:  # each waits for the model
        list(pool.map(trial.warm_up, trial.graphs))
    gc.collect()
    return trial


def _run(trial: Trial, user: str = "u0") -> Outcome:
    outcome = trial.run(user)
    _require_success(trial, outcome.fault)
    return outcome


def _require_success(trial: Trial, *faults: str | None) -> None:
    if fault := next(filter(None, faults), None):
        raise click.ClickException(f"The script of {trial.task.name} failed for {trial.agent}: {fault}")
