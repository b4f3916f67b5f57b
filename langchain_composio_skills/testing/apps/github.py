"""GitHub: numbered pages, a silent clamp at 100, and nothing in a reply to say that more follow."""

from datetime import UTC, datetime, timedelta

from ..catalog import AppError, Json, array, integer, string, takes
from .base import CREATE, READ, Index, Toolkit, page, refuse_filters

github = Toolkit("github", "github")

LOGIN = "acme-dev"
_OLDEST = datetime(2025, 1, 1, tzinfo=UTC)
_AREAS = ("login", "search", "billing", "export", "webhooks", "uploads", "settings")
_LABELS = {"bug": "d73a4a", "enhancement": "a2eeef"}
_REPOSITORY = {"owner": string("The account that owns the repository."), "repo": string("Its name, without the owner.")}


class GitHub:
    """The `issues` of acme/api, oldest first, and those of them that were `created` through the tool.

    Of every six seeded issues, two are open bugs (numbers divisible by 3), one is a closed bug, and three are open
    enhancements. If it starts `awkward`, every fifth is a pull request, and only those have the key `pull_request`.
    """

    def __init__(self, count: int, awkward: bool) -> None:
        self.issues = [_seeded(number) for number in range(1, count + 1)]
        for issue in self.issues[4::5] if awkward else ():
            issue["pull_request"] = {"html_url": issue["html_url"].replace("/issues/", "/pull/"), "merged_at": None}
        self.created: list[Json] = []
        self._index = Index("number")
        self._bookmarks: dict[tuple[object, ...], str] = {}

    @github.tool(
        "GITHUB_LIST_REPOSITORY_ISSUES",
        "List all open or closed issues of a GitHub repository, or those with a label such as bug.",
        takes(
            "owner",
            "repo",
            **_REPOSITORY,
            state=string("Which issues to list.", enum=["open", "closed", "all"], default="open"),
            labels=string("Comma-separated labels that an issue must all have."),
            direction=string("The order, by creation time.", enum=["asc", "desc"], default="desc"),
            page=integer("The page number, from 1.", default=1),
            per_page=integer("Issues per page, up to 100.", default=30),
        ),
        READ,
    )
    def _list(self, arguments: Json) -> Json:
        _check_repository(arguments)
        refuse_filters(arguments, "assignee", "creator", "mentioned", "milestone", "since", "type", sort="created")
        state = arguments.get("state") or "open"
        labels = frozenset(filter(None, map(str.strip, (arguments.get("labels") or "").split(","))))
        backwards = arguments.get("direction") != "asc"
        size = max(min(arguments.get("per_page") or 30, 100), 1)
        offset = (max(arguments.get("page") or 1, 1) - 1) * size

        def keep(issue: Json) -> bool:
            return state in ("all", issue["state"]) and labels <= {label["name"] for label in issue["labels"]}

        # A page leaves a bookmark for the next, which then need not filter all that came before it.
        listing = (state, labels, backwards, len(self.issues))
        cursor = self._bookmarks.pop((*listing, offset), None)
        if offset and cursor is None:
            _, cursor = page(self.issues, None, offset, keep, backwards=backwards)
        if cursor == "":
            return {"issues": []}
        issues, self._bookmarks[*listing, offset + size] = page(self.issues, cursor, size, keep, backwards=backwards)
        return {"issues": issues}

    @github.tool(
        "GITHUB_GET_AN_ISSUE",
        "Get the details of one GitHub issue by its number.",
        takes("owner", "repo", "issue_number", **_REPOSITORY, issue_number=integer("The issue's number.")),
        READ,
    )
    def _get(self, arguments: Json) -> Json:
        _check_repository(arguments)
        return self._index.find(self.issues, arguments["issue_number"])

    @github.tool(
        "GITHUB_CREATE_AN_ISSUE",
        "Create a new issue in a GitHub repository.",
        takes(
            "owner",
            "repo",
            "title",
            **_REPOSITORY,
            title=string("The issue's title."),
            body=string("Its text, in Markdown."),
            labels=array("Names of labels to put on it."),
        ),
        CREATE,
    )
    def _create(self, arguments: Json) -> Json:
        _check_repository(arguments)
        number = self.issues[-1]["number"] + 1 if self.issues else 1
        issue = _issue(number, arguments["title"], arguments.get("body"), arguments.get("labels") or [], "open")
        self.issues.append(issue)
        self.created.append(issue)
        return issue


def _check_repository(arguments: Json) -> None:
    if (arguments["owner"].lower(), arguments["repo"].lower()) != ("acme", "api"):
        raise AppError(f"Not Found: no repository {arguments['repo']!r} is owned by {arguments['owner']!r}", 404)


def _seeded(number: int) -> Json:
    area, closed = _AREAS[number % len(_AREAS)], number % 6 == 1
    if closed or number % 3 == 0:
        body = f"Requests to {area} fail now and then."
        return _issue(number, f"Error {number} in {area}", body, ["bug"], "closed" if closed else "open")
    return _issue(number, f"Idea {number} for {area}", f"Make {area} easier to use.", ["enhancement"], "open")


def _issue(number: int, title: str, body: str | None, labels: list[str], state: str) -> Json:
    return {
        "id": 7_000_000 + number,
        "number": number,
        "title": title,
        "body": body,
        "state": state,
        "labels": [{"name": name, "color": _LABELS.get(name, "ededed")} for name in labels],
        "user": {"login": LOGIN},
        "comments": number % 4,
        "created_at": (_OLDEST + timedelta(minutes=number)).isoformat().replace("+00:00", "Z"),
        "html_url": f"https://github.example.com/acme/api/issues/{number}",
    }
