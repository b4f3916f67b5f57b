"""The side-by-side tables. Each target is judged on the task, and against the stock route, that is worst for us."""

from collections.abc import Callable, Iterator

from benchmarks.captures import Json, sources
from benchmarks.harness import INLINE, OURS, REALISTIC, STOCK
from benchmarks.measure import LONG_LIST, USERS, Cost, Measurements
from benchmarks.meter import TOKENIZER
from benchmarks.page import machine, table, verdict
from benchmarks.tasks import TASKS

Row = tuple[str, str, str, str]

_LISTS = ("count_1000", "tally_1000", "count_1000_rows")


def sections(measured: Measurements, captures: dict[str, Json]) -> dict[str, str]:
    targets = [*_token_targets(measured), *_call_targets(measured), *_time_targets(measured), *_own_targets(measured)]
    runs = {**measured.costs, f"count_1000, on {LONG_LIST:,}": measured.long_list}
    return {
        "targets": f"{table(('Measure', 'Target', 'Scripted result', ''), targets)}\n\n{machine()}",
        "tokens": _per_run(
            runs,
            {
                "Input": lambda cost: cost.tokens.input,
                "Of which tool definitions": lambda cost: cost.tokens.definitions,
                "After a cold cache": lambda cost: cost.tokens.uncached,
                "After a warm cache": lambda cost: cost.tokens.uncached_warm,
                "Output": lambda cost: cost.tokens.output,
            },
        ),
        "time": _per_run(
            runs,
            {
                "Model calls": lambda cost: cost.model_calls,
                "Composio requests": lambda cost: cost.requests,
                "Seconds": lambda cost: f"{cost.seconds:.2f}",
                "Of which Composio": lambda cost: f"{_waiting(cost):.2f}",
                "With instant fakes, ms": lambda cost: round(cost.instant_seconds * 1000),
            },
        ),
        "schemas": schemas_used(captures),
    }


def schemas_used(captures: dict[str, Json]) -> str:
    rows = [(f"`{file}`", ", ".join(slugs)) for file, slugs in sources(captures).items()]
    return f"{table(('Capture', 'Schemas used'), rows)}\n\nTokenizer: `{TOKENIZER}`."


def _per_run(runs: dict[str, dict[str, Cost]], columns: dict[str, Callable[[Cost], object]]) -> str:
    rows = [
        (f"`{task}`" if agent == OURS else "", agent, *(read(cost) for read in columns.values()))
        for task, costs in runs.items()
        for agent, cost in costs.items()
    ]
    return table(("Task", "Agent", *columns), rows)


def _waiting(cost: Cost) -> float:
    return max(0, cost.seconds - cost.model_calls * REALISTIC.model - cost.instant_seconds)


def _token_targets(measured: Measurements) -> Iterator[Row]:
    def row(task: str, agent: str, route: str, target: int | None) -> Row:
        ours, theirs = (measured.costs[task][name].tokens.input for name in (OURS, agent))
        return (
            f"Input tokens, `{task}`, against {route}",
            f"{target}x fewer" if target else "",
            f"{theirs / ours:.1f}x fewer ({ours:,} against {theirs:,})",
            verdict(theirs >= target * ours) if target else "",
        )

    yield row("look_up_then_post", STOCK, "stock", 4)
    yield row("look_up_then_post", INLINE, "stock with no workbench", None)
    for task in _LISTS:
        yield row(task, INLINE, "paging inline", 30)
        yield row(task, STOCK, "the workbench", 3)
    for cache, field in (("cold", "uncached"), ("warm", "uncached_warm")):
        ratios = {
            task: getattr(costs[STOCK].tokens, field) / getattr(costs[OURS].tokens, field)
            for task, costs in measured.costs.items()
            if costs[OURS].requests
        }
        worse = sum(ratio < 1 for ratio in ratios.values())
        result = (
            f"stock's are {min(ratios.values()):.1f}x to {max(ratios.values()):.1f}x ours; ours are more on {worse}"
        )
        yield f"Input tokens after a {cache} prefix cache, {len(ratios)} tasks with tools", "", result, ""


def _call_targets(measured: Measurements) -> Iterator[Row]:
    extra = {
        task: costs[OURS].model_calls - min(costs[STOCK].model_calls, costs[INLINE].model_calls)
        for task, costs in measured.costs.items()
    }
    fewer, more = (sum(sign * calls > 0 for calls in extra.values()) for sign in (-1, 1))
    result = f"fewer on {fewer} tasks, the same on {len(extra) - fewer - more}, more on {more}"
    yield "Model calls, against the better stock route", "no more on any task", result, verdict(not more)
    short, long = measured.costs["count_1000"], measured.long_list
    result = (
        f"{short[OURS].model_calls} and {long[OURS].model_calls} "
        f"(inline: {short[INLINE].model_calls} and {long[INLINE].model_calls})"
    )
    flat = short[OURS].model_calls == long[OURS].model_calls
    yield f"Model calls, counting 1,000 and {LONG_LIST:,}", "flat", result, verdict(flat)


def _time_targets(measured: Measurements) -> Iterator[Row]:
    ratios = {
        task: costs[OURS].seconds / min(costs[STOCK].seconds, costs[INLINE].seconds)
        for task, costs in measured.costs.items()
    }
    over = [f"`{task}` {ratio:.2f}x" for task, ratio in ratios.items() if ratio > 1.05]
    result = f"{min(ratios.values()):.2f}x to {max(ratios.values()):.2f}x" + (f"; {', '.join(over)}" if over else "")
    yield "Time, against the better stock route", "at most 1.05x on any task", result, verdict(not over)
    for task in _LISTS:
        gain = measured.costs[task][INLINE].seconds / measured.costs[task][OURS].seconds
        yield f"Time, `{task}`, against paging inline", "2x faster", f"{gain:.2f}x", verdict(gain >= 2)
    gain = measured.long_list[INLINE].seconds / measured.long_list[OURS].seconds
    yield f"Time, counting {LONG_LIST:,}, against paging inline", "", f"{gain:.2f}x", ""
    (one, many), (stock_one, stock_many) = measured.concurrency[OURS], measured.concurrency[STOCK]
    result = f"{many / one:.2f}x ({many:.2f} s against {one:.2f} s; stock: {stock_many / stock_one:.2f}x)"
    yield f"{USERS} concurrent runs of `look_up_then_post`", "within 2x of one", result, verdict(many <= 2 * one)


def _own_targets(measured: Measurements) -> Iterator[Row]:
    for kind, big in (("small tasks", False), ("big lists", True)):
        times = {t: c[OURS].instant_seconds * 1000 for t, c in measured.costs.items() if TASKS[t].big == big}
        over = [f"`{task}` {ms:.0f} ms" for task, ms in times.items() if ms >= 50]
        result = "; ".join([f"{min(times.values()):.0f} to {max(times.values()):.0f} ms", *over])
        yield f"Time per task with instant fakes, {kind}", "under 50 ms", result, verdict(not over)
    own, dependencies = measured.import_seconds
    result = f"{own / dependencies:.1%} ({own * 1000:.0f} ms over {dependencies * 1000:,.0f} ms)"
    yield "Import time over that of the dependencies", "under 10%", result, verdict(own < dependencies / 10)
