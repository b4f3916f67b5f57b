"""`plan`: what would be done, without doing it."""

from langchain_composio_skills.cli import source
from langchain_composio_skills.cli.driver import Driver
from langchain_composio_skills.cli.progress import Display
from langchain_composio_skills.cli.report import Report
from langchain_composio_skills.templates import create_planner


def show_plan(report: Report, task: str, model: str | None, user: str | None, fake: bool) -> None:
    planner = create_planner(model, composio=source.composio(report.terminal, fake), user_id=source.user_id(user, fake))
    halt = Driver(planner, Display(report.terminal, plans=False)).run({"messages": [("user", task)]})
    report.fields["skill_missing_connections"] = halt.state.get("skill_missing_connections", [])
    report.result(halt)
