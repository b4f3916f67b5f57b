"""Slack: cursors under `response_metadata`, and a channel list that gives one item unless asked for more."""

from functools import partial

from ..catalog import AppError, Json, boolean, integer, string, takes
from .base import Toolkit, page, refuse_filters

slack = Toolkit("slack", "slack")

_NAMES = ("general", "eng", "eng-alerts", "design", "support", "sales", "releases", "random")
_CHANNEL = string("The channel's id or name.")
_CURSOR = string("The previous page's response_metadata.next_cursor.")
_CONTENT = {"markdown_text": string("The message, in Markdown."), "text": string("The message, as plain text.")}


class Slack:
    """`channels`, and the messages `posted` and `scheduled`, each with its `channel` (a name, no "#") and `text`.

    If it is `awkward`, a search covers only the first `limit` channels, and gives a cursor that it does not take.
    """

    def __init__(self, awkward: bool) -> None:
        self.awkward = awkward
        self.channels: list[Json] = [
            {"id": f"C{number:08}", "name": name, "is_private": False, "is_archived": False, "is_member": True}
            for number, name in enumerate(_NAMES, 1)
        ]
        self.posted: list[Json] = []
        self.scheduled: list[Json] = []

    @slack.tool(
        "SLACK_FIND_CHANNELS",
        "Find a Slack channel and its id by name.",
        takes(
            "query",
            query=string("All or part of the name."),
            exact_match=boolean("Match the whole name.", default=False),
            limit=integer("The most channels to return.", default=50),
        ),
    )
    def _find(self, arguments: Json) -> Json:
        refuse_filters(arguments, "team_id", types="public_channel,private_channel")
        query = arguments["query"].lstrip("#").lower()
        matches = str.__eq__ if arguments.get("exact_match") else str.__contains__
        channels, limit, more = self.channels, arguments.get("limit") or 50, {}
        if self.awkward:
            channels, cursor = page(channels, None, limit)
            more = {"response_metadata": {"next_cursor": cursor}}
        found = [channel for channel in channels if matches(channel["name"], query) and _is_wanted(arguments, channel)]
        return {"ok": True, "channels": found[:limit], **more}

    @slack.tool(
        "SLACK_LIST_ALL_CHANNELS",
        "List all channels of the Slack workspace.",
        takes(cursor=_CURSOR, limit=integer("Channels per page, up to 1000.", default=1)),
    )
    def _list(self, arguments: Json) -> Json:
        refuse_filters(arguments, "team_id", types="public_channel,private_channel")
        size = min(arguments.get("limit") or 1, 1000)
        channels, cursor = page(self.channels, arguments.get("cursor"), size, partial(_is_wanted, arguments))
        return {"ok": True, "channels": channels, "response_metadata": {"next_cursor": cursor}}

    @slack.tool(
        "SLACK_FETCH_CONVERSATION_HISTORY",
        "Read the recent messages of a Slack channel, latest first.",
        takes("channel", channel=_CHANNEL, cursor=_CURSOR, limit=integer("Messages per page, up to 1000.")),
    )
    def _history(self, arguments: Json) -> Json:
        refuse_filters(arguments, "oldest", "latest")
        name = self._channel(arguments)["name"]
        size = min(arguments.get("limit") or 100, 1000)
        posts, cursor = page(
            self.posted, arguments.get("cursor"), size, lambda post: post["channel"] == name, backwards=True
        )
        messages = [{"type": "message", "user": "U00000001", "text": p["text"], "ts": p.get("ts")} for p in posts]
        return {
            "ok": True,
            "messages": messages,
            "has_more": bool(cursor),
            "response_metadata": {"next_cursor": cursor},
        }

    @slack.tool(
        "SLACK_SEND_MESSAGE",
        "Post a message to a Slack channel.",
        takes("channel", channel=_CHANNEL, **_CONTENT, thread_ts=string("The ts of the message to reply to.")),
    )
    def _send(self, arguments: Json) -> Json:
        channel, text = self._channel(arguments), _text(arguments)
        ts = f"{1767225600 + len(self.posted)}.000100"
        self.posted.append(
            {"channel": channel["name"], "text": text, "ts": ts, "thread_ts": arguments.get("thread_ts")}
        )
        return {"ok": True, "channel": channel["id"], "ts": ts, "message": {"type": "message", "text": text, "ts": ts}}

    @slack.tool(
        "SLACK_SCHEDULE_MESSAGE",
        "Schedule a message in a Slack channel for a later time.",
        takes("channel", "post_at", channel=_CHANNEL, post_at=string("When, in Unix seconds."), **_CONTENT),
    )
    def _schedule(self, arguments: Json) -> Json:
        channel, post_at = self._channel(arguments), arguments.get("post_at")
        if not str(post_at).isdigit():
            raise AppError("invalid_time: post_at must be in Unix seconds")
        self.scheduled.append({"channel": channel["name"], "text": _text(arguments), "post_at": post_at})
        message_id = f"Q{len(self.scheduled):08}"
        return {"ok": True, "channel": channel["id"], "scheduled_message_id": message_id, "post_at": post_at}

    def _channel(self, arguments: Json) -> Json:
        wanted = (arguments.get("channel") or "").lstrip("#")
        for channel in self.channels:
            if wanted in (channel["id"], channel["name"]):
                return channel
        raise AppError("channel_not_found", 404)


def _is_wanted(arguments: Json, channel: Json) -> bool:
    archived = arguments.get("exclude_archived") and channel.get("is_archived")
    return not archived and (not arguments.get("member_only") or channel.get("is_member", True))


def _text(arguments: Json) -> str:
    if text := arguments.get("markdown_text") or arguments.get("text"):
        return str(text)
    raise AppError("no_text: give markdown_text or text")
