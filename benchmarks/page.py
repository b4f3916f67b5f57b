"""Writes figures into the docs page, between markers, so that none is copied by hand."""

import os
import platform
import re
from collections.abc import Iterable, Sequence
from importlib.metadata import version
from pathlib import Path

import click
import psutil

PAGE = Path(__file__).parents[1] / "docs" / "benchmarks.md"

page_option = click.option(
    "--page",
    type=click.Path(exists=True, dir_okay=False, path_type=Path),
    default=PAGE,
    help="The page to write the figures into.  [default: docs/benchmarks.md]",
)


def table(heading: Sequence[str], rows: Iterable[Sequence[object]]) -> str:
    cells = [[f"{cell:,}" if isinstance(cell, int) else str(cell) for cell in row] for row in rows]
    return "\n".join(f"| {' | '.join(row)} |" for row in [heading, ["---"] * len(heading), *cells])


def verdict(met: bool) -> str:
    return "met" if met else "**missed**"


def machine() -> str:
    cpuinfo = Path("/proc/cpuinfo")
    named = re.search(r"model name\s*: (.+)", cpuinfo.read_text()) if cpuinfo.exists() else None
    libraries = ", ".join(f"{name} {version(name)}" for name in ("composio", "langchain", "langgraph"))
    return (
        f"Measured on {os.cpu_count()} cores of {named[1] if named else platform.machine()}, {platform.system()}, "
        f"Python {platform.python_version()}, {libraries}. "
        f"Load average: {psutil.getloadavg()[1]:.1f}; above the number of cores, other work has inflated the times."
    )


def publish(page: Path, sections: dict[str, str]) -> None:
    """Print each section, and put it between `<!-- name -->` and `<!-- /name -->`."""
    click.echo("\n\n".join(sections.values()))
    text = page.read_text(encoding="utf-8")
    for name, body in sections.items():
        before, opening, rest = text.partition(f"<!-- {name} -->")
        _, closing, after = rest.partition(f"<!-- /{name} -->")
        if not closing:
            raise click.ClickException(f"{page} has no place for {name}. Add <!-- {name} --> and <!-- /{name} -->.")
        text = f"{before}{opening}\n{body}\n{closing}{after}"
    page.write_text(text, encoding="utf-8")
