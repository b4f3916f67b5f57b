"""The chart: what each agent is sent, and what is left to pay for once a prefix cache has done its best."""

from pathlib import Path

from matplotlib import rc_context
from matplotlib.figure import Figure
from matplotlib.ticker import EngFormatter

from benchmarks.harness import INLINE, OURS, STOCK
from benchmarks.measure import Cost

_STYLES = {OURS: ("#0b6bcb", "o"), STOCK: ("#d9730d", "s"), INLINE: ("#6b7280", "D")}
_PANELS = {"input": "Input tokens sent", "uncached_warm": "Left after a warm prefix cache"}


def draw(costs: dict[str, dict[str, Cost]], path: Path) -> None:
    """Dots, since the axis is logarithmic and a bar's length would mean nothing."""
    figure = Figure(figsize=(10, 5.5), layout="constrained")
    for axes, (field, title) in zip(figure.subplots(1, 2, sharey=True), _PANELS.items(), strict=True):
        for order, (agent, (colour, marker)) in enumerate(_STYLES.items()):
            tokens = [getattr(by_agent[agent].tokens, field) for by_agent in costs.values()]
            axes.scatter(tokens, list(costs), c=colour, marker=marker, s=30 + 12 * (agent == STOCK), zorder=5 - order)
            axes.collections[-1].set_label(agent)
        axes.set(title=title, xscale="log", xlabel="tokens per task (log scale)", ylim=(len(costs) - 0.5, -0.5))
        axes.xaxis.set_major_formatter(EngFormatter(sep=""))
        axes.grid(color="#e5e7eb")
        axes.spines[["top", "right"]].set_visible(False)
    figure.legend(*axes.get_legend_handles_labels(), loc="outside lower center", ncols=3, frameon=False)
    figure.suptitle("Scripted models, fake apps, Composio's schemas")
    with rc_context({"svg.hashsalt": "benchmarks", "svg.fonttype": "none"}):
        figure.savefig(path, metadata={"Date": None})
