"""`plan` and `collect`, which change nothing in an app and keep no thread."""

import itertools
import shutil
import tempfile
from pathlib import Path
from typing import Any

from langgraph.checkpoint.memory import InMemorySaver

from langchain_composio_skills.cli.driver import Display, Driver, composio_for, user_for
from langchain_composio_skills.cli.report import Report
from langchain_composio_skills.cli.terminal import count, one_line
from langchain_composio_skills.files import encode
from langchain_composio_skills.paging import STOP_REASONS
from langchain_composio_skills.templates import create_collector, create_planner
from langchain_composio_skills.text import Json


def show_plan(report: Report, task: str, model: str | None, user: str | None, fake: bool) -> None:
    planner = create_planner(model, composio=composio_for(report.terminal, fake), user_id=user_for(user, fake))
    halt = Driver(planner, Display(report.terminal, plans=False)).run({"messages": [("user", task)]})
    report.fields["skill_missing_connections"] = halt.state.get("skill_missing_connections", [])
    report.result(halt)


def collect_list(report: Report, tool: str, arguments: Json, out: Path, user: str | None, fake: bool) -> None:
    terminal = report.terminal
    collector = create_collector(
        composio=composio_for(terminal, fake),
        user_id=user_for(user, fake),
        checkpointer=InMemorySaver() if terminal.attended else None,
    )
    halt = Driver(collector, Display(terminal)).run({"tool": tool, "arguments": arguments})
    result: Json = next(iter(halt.state.get("skill_results", {}).values()), {})
    items = result.get("items", [result["data"]] if result else [])
    stop_reason = result.get("stop_reason") or ""

    if halt.status == "completed" and stop_reason in ("", "enough"):
        write_items(out, items)
        terminal.line((f"Wrote {count(len(items), 'item')} to {out}.", "green"))
        report.exit("completed")

    reason = one_line(halt.state.get("skill_reason") or STOP_REASONS.get(stop_reason, "A question was left open."))
    if not items:
        terminal.line(("Nothing was written. ", "bold red"), reason)
        report.exit(halt.status if halt.status.startswith("needs_") else "failed")
    target = _unused(out)
    write_items(target, items)
    kept = "" if target == out else f", and left {out} as it was"
    terminal.line(("INCOMPLETE. ", "bold red"), f"Wrote {count(len(items), 'item')} to {target}{kept}. {reason}")
    report.exit("partial")


def write_items(path: Path, items: list[Any]) -> None:
    """The file is replaced whole or not at all."""
    target = path.resolve()
    with tempfile.TemporaryDirectory(dir=target.parent, prefix=".composio-skills-") as folder:
        draft = Path(folder, "export")
        draft.write_bytes(encode(items, path.suffix))
        if target.exists():
            shutil.copymode(target, draft)
        draft.replace(target)


def _unused(path: Path) -> Path:
    """Where an incomplete export goes, so that it takes no file's place."""
    marks = itertools.chain(["", ".partial"], (f".partial{number}" for number in itertools.count(2)))
    return next(name for mark in marks if not (name := path.with_stem(path.stem + mark)).exists())
