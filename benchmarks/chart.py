"""The chart: billed input tokens, by task and agent."""

from pathlib import Path

from matplotlib import rc_context
from matplotlib.figure import Figure
from matplotlib.ticker import EngFormatter

from benchmarks.harness import PLAYERS
from benchmarks.measure import Costs

_STYLES = (("#0b6bcb", "o"), ("#0f9d76", "^"), ("#d9730d", "s"), ("#6b7280", "D"))


def draw(costs: Costs, path: Path) -> None:
    """Dots, since the axis is logarithmic and a bar's length would mean nothing."""
    figure = Figure(figsize=(8, 5.5), layout="constrained")
    axes = figure.subplots()
    for agent, (colour, marker) in zip(PLAYERS, _STYLES, strict=True):
        tokens = [by_agent[agent].tokens.billed for by_agent in costs.values()]
        axes.scatter(tokens, list(costs), c=colour, marker=marker, s=30, label=agent, zorder=2)
    axes.set(xscale="log", xlabel="billed input tokens per task (log scale)", ylim=(len(costs) - 0.5, -0.5))
    axes.xaxis.set_major_formatter(EngFormatter(sep=""))
    axes.grid(color="#e5e7eb")
    axes.spines[["top", "right"]].set_visible(False)
    figure.legend(loc="outside lower center", ncols=len(PLAYERS), frameon=False)
    figure.suptitle("Scripted models, fake apps, Composio's schemas")
    with rc_context({"svg.hashsalt": "benchmarks", "svg.fonttype": "none"}):
        figure.savefig(path, metadata={"Date": None})
