"""The built-in apps. Their data is plain lists and dicts, for tests to seed and to assert on."""

from threading import Lock

from .github import GitHub, github
from .gmail import Gmail, gmail
from .sheets import Sheets, sheets
from .slack import Slack, slack

APP_TOOLS = [*slack.tools, *gmail.tools, *github.tools, *sheets.tools]


class Apps:
    """One user's data."""

    def __init__(self, *, emails: int, issues: int, awkward: bool = False) -> None:
        self.slack = Slack(awkward)
        self.gmail = Gmail(emails)
        self.github = GitHub(issues, awkward)
        self.sheets = Sheets(awkward)
        self.lock = Lock()
