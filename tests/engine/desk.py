"""A small help desk behind the fake Composio. It holds what was written to it, in order."""

from langchain_composio_skills.testing import AppError, call

from ..graph.harness import search

PDF = b"%PDF-1.7\r\n\x00\xff"
TEXT = {"type": "string"}
NOTE, NOTES, UPDATE, GET = "DESK_ADD_NOTE", "DESK_ADD_NOTES", "DESK_UPDATE_TICKET", "DESK_GET_TICKET"
SEARCH_DESK = search("work at the help desk")


def add_tool(fake, slug, handler, *required, **properties):
    schema = {"type": "object", "properties": properties, "required": list(required)}
    fake.add_tool(slug, handler, input_schema=schema, no_auth=True)


class Desk:
    def __init__(self, fake):
        self.tickets = {id_: {"id": id_, "state": "open", "milestone": 4} for id_ in ("1", "aB3x", "ab3X")}
        self.notes = []
        milestone = {"type": ["integer", "null"], "description": "Use null to clear the milestone."}
        add_tool(fake, GET, self._get, "id", id=TEXT)
        add_tool(fake, UPDATE, self._update, "id", id=TEXT, state=TEXT, milestone=milestone, rank={"type": "integer"})
        add_tool(fake, "DESK_CREATE_TICKET", self._create, "title", title=TEXT)
        add_tool(fake, "DESK_DELETE_TICKET", lambda given: self.tickets.pop(self._get(given)["id"]), "id", id=TEXT)
        add_tool(fake, NOTE, lambda given: self.add([given["text"]]), "text", text=TEXT, pin={"type": "boolean"})
        add_tool(fake, NOTES, lambda given: self.add(given["texts"]), "texts", texts={"type": "array", "items": TEXT})
        fake.add_skill(
            "work at the help desk", tools=[GET, UPDATE, "DESK_CREATE_TICKET", "DESK_DELETE_TICKET", NOTE, NOTES]
        )

    def add(self, texts):
        self.notes += texts
        return {"count": len(self.notes)}

    def _get(self, given):
        if given["id"] not in self.tickets:
            raise AppError("Ticket not found", 404)
        return dict(self.tickets[given["id"]])

    def _update(self, given):
        self.tickets[given["id"]] = self._get(given) | given
        return self._get(given)

    def _create(self, given):
        id_ = f"t{len(self.tickets)}"
        self.tickets[id_] = {"id": id_, "state": "open", **given}
        return self._get({"id": id_})


def note(text, **more):
    return call(NOTE, text=text, **more)


def get(id_="1", **more):
    return call(GET, id=id_, **more)


def set_state(state, id_="1", **more):
    return call(UPDATE, id=id_, state=state, **more)


def rows(*texts):
    return " union all ".join(f"select '{text}' as text" for text in texts) or "select 'none' as text where 0"


def note_each(*texts, **more):
    return call("for_each", sql=rows(*texts), tool=NOTE, **more)


def note_batches(*texts, size=2, **more):
    return call("for_each", sql=rows(*texts), tool=NOTES, collect="texts", batch_size=size, **more)
