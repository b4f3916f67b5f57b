"""Gmail: page tokens, a default page of one, a silent clamp at 500, and a count that is only an estimate.

Only part of its search language is implemented. The rest is refused.
"""

import mimetypes
import re
from collections.abc import Callable
from datetime import UTC, datetime, timedelta

from ..catalog import AppError, File, Json, array, boolean, integer, string, takes
from .base import Index, Toolkit, page, unimplemented

gmail = Toolkit("gmail", "gmail")

ME = "me@example.com"
_NEWEST = datetime(2026, 1, 1, tzinfo=UTC)
_TOPICS = (
    ("billing", "Invoice {}", "Invoice {} is ready and is due in 30 days."),
    ("alerts", "Disk alert {}", "Disk use on host {} passed 90%."),
    ("support", "Ticket {}", "Ticket {} is waiting for your reply."),
    ("newsletter", "Newsletter {}", "Edition {} covers this week's releases."),
    ("security", "Access review {}", "Please confirm access review {} by Friday."),
)
_EMAIL = takes(
    recipient_email=string("The address to send to."),
    cc=array("Addresses to copy."),
    subject=string("The subject line."),
    body=string("The text of the email."),
    is_html=boolean("Whether the body is HTML.", default=False),
    attachment=string("A file to attach.", file_uploadable=True),
)
_SYSTEM_LABELS = ("INBOX", "SENT", "DRAFT", "UNREAD", "STARRED", "IMPORTANT", "SPAM", "TRASH")
_DRAFT = takes("draft_id", draft_id=string("The draft's id."))


class Gmail:
    """`messages`, newest first; `sent` and `drafts`, each with the arguments that made it, `to` and an `id`.

    All messages start in the inbox, every third is unread, and they come in turn from billing@, alerts@, support@,
    newsletter@ and security@example.com. `labels` has each label's name by its id.
    """

    def __init__(self, count: int) -> None:
        self.messages = [_message(number) for number in range(1, count + 1)]
        self.sent: list[Json] = []
        self.drafts: list[Json] = []
        self._drafted = 0
        self._messages = Index("messageId")
        self._drafts = Index("id")
        self.labels = {name: name for name in _SYSTEM_LABELS}
        self._attachments: dict[tuple[str, str], bytes] = {}

    def attach(self, message: Json, name: str, content: bytes) -> str:
        """Give one of `messages` an attachment, and return the attachment's id."""
        id_ = f"att-{len(self._attachments) + 1}"
        self._attachments[message["messageId"], id_] = content
        listed = {"attachmentId": id_, "filename": name, "mimeType": mimetypes.guess_type(name)[0]}
        message["attachmentList"].append(listed)
        return id_

    @gmail.tool(
        "GMAIL_FETCH_EMAILS",
        "List or search the emails in a Gmail inbox, latest first: all, unread, or by sender.",
        takes(
            query=string("Words to look for, and operators such as from:, subject:, is:unread and in:inbox."),
            label_ids=array("Only messages with all of these labels."),
            max_results=integer("Messages per page, up to 500.", default=1, minimum=1),
            page_token=string("The previous page's nextPageToken."),
            ids_only=boolean("Return ids without content.", default=False),
        ),
    )
    def _fetch(self, arguments: Json) -> Json:
        ids = {name.lower(): id_ for id_, name in self.labels.items()}
        query = re.sub(r"(?<=label:)\S+", lambda name: ids.get(name[0].lower(), name[0]), arguments.get("query") or "")
        tests = [*parse(query), *map(has_label, arguments.get("label_ids") or ())]
        size = min(arguments.get("max_results") or 1, 500)
        found, token = page(self.messages, arguments.get("page_token"), size, lambda m: all(t(m) for t in tests))
        if arguments.get("ids_only"):
            found = [{"messageId": message["messageId"], "threadId": message["threadId"]} for message in found]
        return {"messages": found, "nextPageToken": token or None, "resultSizeEstimate": 201 if token else len(found)}

    @gmail.tool(
        "GMAIL_FETCH_MESSAGE_BY_MESSAGE_ID",
        "Get the full content of one Gmail email by its id.",
        takes("message_id", message_id=string("The messageId from a list of emails.")),
    )
    def _get(self, arguments: Json) -> Json:
        return self._messages.find(self.messages, arguments["message_id"])

    @gmail.tool(
        "GMAIL_GET_ATTACHMENT",
        "Download a file that is attached to a Gmail message.",
        takes(
            "message_id",
            "attachment_id",
            "file_name",
            message_id=string("The message's messageId."),
            attachment_id=string("An attachmentId from its attachmentList."),
            file_name=string("The name to give the file."),
        ),
    )
    def _get_attachment(self, arguments: Json) -> Json:
        if (content := self._attachments.get((arguments["message_id"], arguments["attachment_id"]))) is None:
            raise AppError(f"Not found: the message has no attachment {arguments['attachment_id']!r}", 404)
        return {"file": File(arguments["file_name"], content)}

    @gmail.tool("GMAIL_LIST_LABELS", "Get the ids and names of Gmail labels.", takes())
    def _list_labels(self, arguments: Json) -> Json:
        return {"labels": [{"id": id_, "name": name} for id_, name in self.labels.items()]}

    @gmail.tool("GMAIL_CREATE_LABEL", "Create a Gmail label.", takes("label_name", label_name=string("Its name.")))
    def _create_label(self, arguments: Json) -> Json:
        name, id_ = arguments["label_name"], f"Label_{len(self.labels) - len(_SYSTEM_LABELS) + 1}"
        if name.lower() in map(str.lower, self.labels.values()):
            raise AppError("A label with that name exists", 409)
        self.labels[id_] = name
        return {"id": id_, "name": name}

    @gmail.tool("GMAIL_SEND_EMAIL", "Send an email from Gmail, with or without an attachment.", _EMAIL)
    def _send(self, arguments: Json) -> Json:
        if not any(arguments.get(name) for name in ("recipient_email", "cc", "bcc")):
            raise AppError("An email needs a recipient: give recipient_email")
        sent_id = f"5e{len(self.sent) + 1:014x}"
        self.sent.append({**arguments, "to": arguments.get("recipient_email"), "id": sent_id})
        return {"id": sent_id, "threadId": sent_id, "labelIds": ["SENT"]}

    @gmail.tool("GMAIL_CREATE_EMAIL_DRAFT", "Create a draft email in Gmail.", _EMAIL)
    def _draft(self, arguments: Json) -> Json:
        self._drafted += 1
        draft_id = f"r-{self._drafted}"
        self.drafts.append({**arguments, "to": arguments.get("recipient_email"), "id": draft_id})
        return {"id": draft_id, "message": {"id": f"d{self._drafted:015x}", "labelIds": ["DRAFT"]}}

    @gmail.tool("GMAIL_GET_DRAFT", "Get the recipient, subject and text of a Gmail draft.", _DRAFT)
    def _get_draft(self, arguments: Json) -> Json:
        draft = self._drafts.find(self.drafts, arguments["draft_id"])
        message = {"sender": ME, "to": draft.get("to"), "subject": draft.get("subject")}
        return {"id": draft["id"], "message": {**message, "messageText": draft.get("body"), "labelIds": ["DRAFT"]}}

    @gmail.tool("GMAIL_SEND_DRAFT", "Send an existing Gmail draft as it stands.", _DRAFT)
    def _send_draft(self, arguments: Json) -> Json:
        draft = self._drafts.find(self.drafts, arguments["draft_id"])
        reply = self._send({"recipient_email": draft.get("to"), **draft})
        self.drafts.remove(draft)
        return reply

    @gmail.tool(
        "GMAIL_BATCH_MODIFY_MESSAGES",
        "Archive, label or mark many Gmail emails at once.",
        takes(
            "messageIds",
            messageIds=array("The messages to change.", maxItems=1000),
            addLabelIds=array("Labels to add, such as STARRED."),
            removeLabelIds=array("Labels to remove: INBOX to archive, UNREAD to mark as read."),
        ),
    )
    def _modify(self, arguments: Json) -> Json:
        add, remove = arguments.get("addLabelIds") or [], arguments.get("removeLabelIds") or []
        if not add and not remove:
            raise AppError("Nothing to change: give addLabelIds or removeLabelIds")
        messages = [self._messages.find(self.messages, message_id) for message_id in arguments["messageIds"]]
        for message in messages:
            message["labelIds"] = [label for label in dict.fromkeys(message["labelIds"] + add) if label not in remove]
        return {"success": True, "modified_count": len(messages)}


def _message(number: int) -> Json:
    sender, subject, text = _TOPICS[(number - 1) % len(_TOPICS)]
    return {
        "messageId": f"19{number:014x}",
        "threadId": f"19{number:014x}",
        "sender": f"{sender}@example.com",
        "to": ME,
        "subject": subject.format(number),
        "messageText": text.format(number),
        "messageTimestamp": (_NEWEST - timedelta(hours=number)).isoformat().replace("+00:00", "Z"),
        "labelIds": ["INBOX", "UNREAD"] if number % 3 == 0 else ["INBOX"],
        "attachmentList": [],
    }


Test = Callable[[Json], bool]

_TERM = re.compile(r'(-?)(?:([A-Za-z_]\w*):(?=\S))?(?:"([^"]*)"|(\S+))')
_FIELDS = {"from": "sender", "to": "to", "subject": "subject"}


def parse(query: str) -> list[Test]:
    """The tests that a message must all pass."""
    tests = []
    for term in _TERM.finditer(query):
        negated, operator, phrase, word = term.groups("")
        if word in ("OR", "|", "AROUND") or re.search(r"[(){}*]", word):
            raise unimplemented(f"{term[0]!r} in a Gmail query")
        if term[0] != "AND":
            test = _test(operator.lower(), (phrase or word).lower())
            tests.append(_negation(test) if negated else test)
    return tests


def has_label(label: str) -> Test:
    return lambda message: label.upper() in map(str.upper, message["labelIds"])


def _negation(test: Test) -> Test:
    return lambda message: not test(message)


def _test(operator: str, value: str) -> Test:
    match operator, value:
        case "", _:
            return lambda message: any(value in message[name].lower() for name in ("sender", "subject", "messageText"))
        case "from" | "to", "me":
            return _test(operator, ME)
        case "from" | "to" | "subject", _:
            return lambda message: value in message[_FIELDS[operator]].lower()
        case "is", "read":
            return _negation(has_label("UNREAD"))
        case "in", "anywhere":
            return lambda message: True
        case ("is", "unread" | "starred" | "important") | ("in" | "label", _):
            return has_label(value)
        case "has", "attachment":
            return lambda message: bool(message["attachmentList"])
        case "after", _:
            moment = _moment(value)
            return lambda message: datetime.fromisoformat(message["messageTimestamp"]) >= moment
        case "before", _:
            return _negation(_test("after", value))
    raise unimplemented(f"'{operator}:{value}' in a Gmail query")


def _moment(value: str) -> datetime:
    """A date such as 2025/12/31, taken in UTC, or Unix seconds."""
    try:
        if value.isdigit():
            return datetime.fromtimestamp(int(value), UTC)
        return datetime.strptime(value.replace("-", "/"), "%Y/%m/%d").replace(tzinfo=UTC)
    except (ValueError, OverflowError, OSError):
        raise unimplemented(f"the date {value!r} in a Gmail query") from None
