"""`collect`: every item of one list, into a file."""

from pathlib import Path

from langgraph.checkpoint.memory import InMemorySaver

from langchain_composio_skills.cli import export, source
from langchain_composio_skills.cli.driver import Driver
from langchain_composio_skills.cli.progress import Display, count
from langchain_composio_skills.cli.report import Report
from langchain_composio_skills.cli.terminal import one_line
from langchain_composio_skills.paging import STOP_REASONS
from langchain_composio_skills.templates import create_collector
from langchain_composio_skills.text import Json


def collect_list(report: Report, tool: str, arguments: Json, out: Path, user: str | None, fake: bool) -> None:
    terminal = report.terminal
    collector = create_collector(
        composio=source.composio(terminal, fake),
        user_id=source.user_id(user, fake),
        checkpointer=InMemorySaver() if terminal.attended else None,
    )
    halt = Driver(collector, Display(terminal)).run({"tool": tool, "arguments": arguments})
    result: Json = next(iter(halt.state.get("skill_results", {}).values()), {})
    items = result.get("items", [result["data"]] if result else [])
    stop_reason = result.get("stop_reason") or ""

    if halt.status == "completed" and stop_reason in ("", "enough"):
        export.write(out, items)
        terminal.line((f"Wrote {count(len(items), 'item')} to {out}.", "green"))
        report.exit("completed")

    reason = one_line(halt.state.get("skill_reason") or STOP_REASONS.get(stop_reason, "A question was left open."))
    if not items:
        terminal.line(("Nothing was written. ", "bold red"), reason)
        report.exit(halt.status if halt.status.startswith("needs_") else "failed")
    target = export.unused(out)
    export.write(target, items)
    kept = "" if target == out else f", and left {out} as it was"
    terminal.line(("INCOMPLETE. ", "bold red"), f"Wrote {count(len(items), 'item')} to {target}{kept}. {reason}")
    report.exit("partial")
