"""Draws a compiled graph from its own nodes and edges.

LangGraph's `draw_mermaid_png` calls a web service. A PNG made here needs no network, and shows on GitHub too.
"""

from io import BytesIO

from IPython.display import Image
from matplotlib.figure import Figure
from matplotlib.patches import FancyArrowPatch, FancyBboxPatch
from matplotlib.path import Path

ONWARD, BACK = "#33415c", "#c2571a"
HALF_WIDTH, HALF_HEIGHT = 1.9, 0.27


def draw(compiled):
    """The nodes in a column, with routes that skip ahead on the right and routes that go back on the left."""
    graph = compiled.get_graph()
    rows = {name: row for row, name in enumerate(graph.nodes)}
    figure = Figure(figsize=(7, 0.52 * len(rows)), dpi=110)
    axes = figure.add_axes((0, 0, 1, 1), xlim=(-6.5, 7.5), ylim=(len(rows) - 0.4, -0.6))
    axes.set_axis_off()
    for name, row in rows.items():
        corner, fill = (-HALF_WIDTH, row - HALF_HEIGHT), "white" if name.startswith("__") else "#e9edfb"
        axes.add_patch(
            FancyBboxPatch(corner, 2 * HALF_WIDTH, 2 * HALF_HEIGHT, "round,pad=0,rounding_size=0.1", fc=fill, ec=ONWARD)
        )
        axes.text(0, row, name.strip("_"), ha="center", va="center", family="monospace", size=10)
    for edge in graph.edges:
        start, end = rows[edge.source], rows[edge.target]
        colour = BACK if end < start else ONWARD
        axes.add_patch(FancyArrowPatch(path=_route(start, end), arrowstyle="-|>", mutation_scale=11, color=colour))
    axes.text(-4.3, 0, "back", ha="center", va="center", color=BACK)
    axes.text(4.3, 0, "ahead", ha="center", va="center", color=ONWARD)
    figure.savefig(png := BytesIO(), format="png", metadata={"Software": None})
    return Image(png.getvalue(), alt="The graph's nodes, from search to finish, and the routes between them")


def _route(start, end):
    if end == start + 1:
        return Path([(0, start + HALF_HEIGHT), (0, end - HALF_HEIGHT)])
    side = -1 if end < start else 1
    edge, reach = side * HALF_WIDTH, side * (HALF_WIDTH + 0.9 + 0.55 * abs(end - start))
    leaves, lands = start + side * 0.14, end - side * 0.14
    return Path([(edge, leaves), (reach, leaves), (reach, lands), (edge, lands)], [Path.MOVETO, *[Path.CURVE4] * 3])
