"""The side-by-side tables. On each task, our agents are judged against the stock route that does better on it."""

from collections.abc import Iterator
from statistics import geometric_mean

from benchmarks.harness import INLINE, OUR_AGENTS, PLAYERS, STOCK
from benchmarks.measure import CONCURRENT_TASK, USERS, Cost, Costs, Overhead, Timings
from benchmarks.page import machine, table, verdict

MEAN_SAVING = 2.5
LEAST_SAVING = 1.7
MOST_SLOWDOWN = 1.05
MOST_CPU = 1.5
MOST_CHECKPOINTS = 15


def cost_sections(costs: Costs) -> dict[str, str]:
    with_tools = {task: by_agent for task, by_agent in costs.items() if by_agent[STOCK].model_calls > 1}
    rows = [
        (
            f"`{task}`",
            *(by_agent[agent].tokens.billed for agent in PLAYERS),
            " / ".join(f"{_saving(by_agent, agent):.2f}x" for agent in OUR_AGENTS),
            " / ".join(str(by_agent[agent].model_calls) for agent in PLAYERS),
        )
        for task, by_agent in costs.items()
    ]
    heading = ("Task", *map(str.capitalize, PLAYERS), f"Fewer: {' / '.join(OUR_AGENTS)}", "Model calls, in that order")
    return {"headline": _by_agent(_cost_targets(with_tools)), "tasks": table(heading, rows)}


def time_sections(timings: Timings) -> dict[str, str]:
    own, dependencies = timings.import_seconds
    imports = (
        f"Importing the graph takes {own * 1000:.0f} ms, on top of {dependencies * 1000:,.0f} ms for its dependencies "
        f"(target: under 10%; {verdict(own < dependencies / 10)})."
    )
    rows = [
        (
            f"`{task}`",
            f"{by_agent[STOCK].cpu_seconds * 1000:.0f} ms",
            " / ".join(f"{_cpu(by_agent, agent):.2f}x" for agent in OUR_AGENTS),
            " / ".join(str(by_agent[agent].checkpoints) for agent in (*OUR_AGENTS, STOCK)),
        )
        for task, by_agent in timings.overheads.items()
    ]
    heading = ("Task", "Stock agent's CPU", f"Against that: {' / '.join(OUR_AGENTS)}", "Checkpoints, and the stock's")
    return {"time": f"{_by_agent(_time_targets(timings))}\n\n{imports}\n\n{machine()}", "cpu": table(heading, rows)}


def _cpu(by_agent: dict[str, Overhead], agent: str) -> float:
    return by_agent[agent].cpu_seconds / by_agent[STOCK].cpu_seconds


def _by_agent(rows: Iterator[list[str]]) -> str:
    return table(("Measure", "Target", *map(str.capitalize, OUR_AGENTS)), rows)


def _saving(by_agent: dict[str, Cost], agent: str) -> float:
    return min(by_agent[route].tokens.billed for route in (STOCK, INLINE)) / by_agent[agent].tokens.billed


def _cost_targets(costs: Costs) -> Iterator[list[str]]:
    def savings(agent: str) -> dict[str, float]:
        return {task: _saving(by_agent, agent) for task, by_agent in costs.items()}

    def mean(agent: str) -> str:
        saving = geometric_mean(savings(agent).values())
        return f"{saving:.2f}x fewer: {verdict(saving >= MEAN_SAVING)}"

    def least(agent: str) -> str:
        task, saving = min(savings(agent).items(), key=lambda pair: pair[1])
        return f"{saving:.2f}x fewer (`{task}`): {verdict(saving >= LEAST_SAVING)}"

    def calls(agent: str) -> str:
        extra = [c[agent].model_calls - min(c[STOCK].model_calls, c[INLINE].model_calls) for c in costs.values()]
        fewer, more = sum(each < 0 for each in extra), sum(each > 0 for each in extra)
        return f"fewer on {fewer}, more on {more}: {verdict(not more)}"

    overall = f"Billed input tokens, geometric mean of {len(costs)} tasks with tools"
    yield [overall, f"{MEAN_SAVING}x fewer", *map(mean, OUR_AGENTS)]
    yield ["Billed input tokens, on the worst of them", f"{LEAST_SAVING}x fewer", *map(least, OUR_AGENTS)]
    yield ["Model calls", "no more on any task", *map(calls, OUR_AGENTS)]


def _time_targets(timings: Timings) -> Iterator[list[str]]:
    def against_stock(agent: str) -> str:
        ratios = {
            task: seconds[agent] / min(seconds[STOCK], seconds.get(INLINE, seconds[STOCK]))
            for task, seconds in timings.seconds.items()
        }
        over = ", ".join(f"`{task}` {ratio:.2f}x" for task, ratio in ratios.items() if ratio > MOST_SLOWDOWN)
        return f"{min(ratios.values()):.2f}x to {max(ratios.values()):.2f}x: {verdict(not over)} {over}".strip()

    def against_inline(agent: str, task: str) -> str:
        gain = timings.seconds[task][INLINE] / timings.seconds[task][agent]
        return f"{gain:.2f}x: {verdict(gain >= 2)}"

    def cpu(agent: str) -> str:
        ratio = _cpu(timings.overheads[CONCURRENT_TASK], agent)
        return f"{ratio:.2f}x: {verdict(ratio <= MOST_CPU)}"

    def checkpoints(agent: str) -> str:
        count = timings.overheads[CONCURRENT_TASK][agent].checkpoints
        return f"{count}: {verdict(count <= MOST_CHECKPOINTS)}"

    def crowded(agent: str) -> str:
        ratio = timings.concurrent_seconds[agent] / timings.concurrent_seconds[STOCK]
        return f"{ratio:.2f}x: {verdict(ratio <= MOST_CPU)}"

    yield ["Time, against the better stock route", f"at most {MOST_SLOWDOWN}x", *map(against_stock, OUR_AGENTS)]
    for task in ("count_1000", "tally_1000", "count_1000_rows"):
        yield [f"`{task}`, against paging inline", "2x faster", *(against_inline(agent, task) for agent in OUR_AGENTS)]
    yield [f"CPU of `{CONCURRENT_TASK}`, against the stock agent's", f"at most {MOST_CPU}x", *map(cpu, OUR_AGENTS)]
    yield ["Its checkpoints", f"at most {MOST_CHECKPOINTS}", *map(checkpoints, OUR_AGENTS)]
    together = f"{USERS} runs of it at once, against the stock agent's ({timings.concurrent_seconds[STOCK]:.1f} s)"
    yield [together, f"at most {MOST_CPU}x", *map(crowded, OUR_AGENTS)]
