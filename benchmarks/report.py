"""The side-by-side tables. On each task, our agents are judged against the stock route that does better on it."""

from collections.abc import Iterator
from statistics import geometric_mean

from benchmarks.harness import INLINE, OUR_AGENTS, PLAYERS, STOCK
from benchmarks.measure import CONCURRENT_TASK, USERS, Cost, Costs, Timings
from benchmarks.page import machine, table, verdict
from benchmarks.tasks import TASKS

MEAN_SAVING = 2.5
LEAST_SAVING = 1.7
MOST_SLOWDOWN = 1.05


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
    return {"time": f"{_by_agent(_time_targets(timings))}\n\n{imports}\n\n{machine()}"}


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

    def own(agent: str, *, big: bool) -> str:
        times = [seconds[agent] * 1000 for task, seconds in timings.own_seconds.items() if TASKS[task].big == big]
        return f"{min(times):.0f} to {max(times):.0f} ms: {verdict(max(times) < 50)}"

    def crowding(agent: str) -> float:
        return timings.concurrent_seconds[agent] / timings.seconds[CONCURRENT_TASK][agent]

    yield ["Time, against the better stock route", f"at most {MOST_SLOWDOWN}x", *map(against_stock, OUR_AGENTS)]
    for task in ("count_1000", "tally_1000", "count_1000_rows"):
        yield [f"`{task}`, against paging inline", "2x faster", *(against_inline(agent, task) for agent in OUR_AGENTS)]
    for kind, big in (("small tasks", False), ("big lists", True)):
        yield [f"Time with no latency, {kind}", "under 50 ms", *(own(agent, big=big) for agent in OUR_AGENTS)]
    yield [
        f"{USERS} runs of `{CONCURRENT_TASK}` at once, against one (stock: {crowding(STOCK):.2f}x)",
        "within 2x",
        *(f"{crowding(agent):.2f}x: {verdict(crowding(agent) <= 2)}" for agent in OUR_AGENTS),
    ]
