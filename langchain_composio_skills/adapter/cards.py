"""`chat_ui=True`: each question as a `HITLRequest` too, which a chat UI draws as a card with buttons.

A card that can be edited shows its `args` as text boxes, and sends back whatever was typed as text. Any other shows
them as Markdown. A UI forgets what was typed if its answer is refused, so a bad answer is not refused: the card comes
again, with that text in it and the fault beside it.
"""

import re
from collections.abc import Callable, Mapping
from dataclasses import replace
from itertools import starmap
from types import MappingProxyType
from typing import Annotated, Any, NamedTuple, get_args
from urllib.parse import quote

from pydantic import BeforeValidator, TypeAdapter, ValidationError

from langchain_composio_skills.engine.answers import Approve, Decisions, Edit, Question, Reject, checked, choices
from langchain_composio_skills.files import with_names
from langchain_composio_skills.schemas import compile_schema
from langchain_composio_skills.text import Json, as_markdown, counted, decoded, in_words, plainly

_QUESTION, _NOTE = "_question", "_note"
"""The boxes for our own words: one first, and one last, beside the button. What comes back in them is ignored."""
_YES_OR_NO, _EDITABLE = ["approve", "reject"], ["approve", "edit", "reject"]
_ROWS_SHOWN = 10
_LONGEST_VALUE = 10_000
_ITEM = re.compile(r'(?:"[^"]*"|[^,;\n])+')
_ARRIVED = "arrived"


class _Action(NamedTuple):
    name: str
    args: Json
    """What is shown in Markdown; or, with a `schema`, what can be edited."""
    schema: Json | None = None
    notes: tuple[str, ...] = ()
    """Plain text."""
    more: Mapping[str, Any] = MappingProxyType({})
    """The keys that the action request has without a card."""
    question: str = ""


class _Card(NamedTuple):
    message: str
    """What the assistant says as it pauses."""
    actions: list[_Action]
    answer: Callable[[list[Json]], Json]
    """From a decision for each action to the question's own kind of answer. Raises ValueError."""


def as_card(question: Question) -> Question:
    """The same question. It takes a decision for each action, and also the answer that it took before."""
    card = _CARDS[question.value.get("type", "approval")](question)
    drafts: list[Json] = question.draft.get("actions") or [{}] * len(card.actions)
    value = {**question.value, "message": card.message, "action_requests": list(map(_request, card.actions, drafts))}
    value["review_configs"] = list(map(_review_config, card.actions))
    validate = TypeAdapter(question.schema).validate_python

    def check(answer: Any) -> None:
        if not isinstance(answer, Decisions):
            validate(answer)
        elif len(answer.decisions) != len(drafts):
            raise ValueError(f"give one decision per action request: {len(drafts)}, not {len(answer.decisions)}")

    def with_fault(position: int, draft: Json) -> Json:
        """Each is tried alone, with the others rejected, so that a fault is shown on its own card."""
        decisions: list[Json] = [{"type": "reject"}] * len(drafts)
        try:
            decisions[position] = _decision(draft, card.actions[position])
            validate(card.answer(decisions))
        except ValueError as error:
            return {**draft, "fault": _fault(error)}
        return draft

    def apply(answer: Any) -> None:
        if isinstance(answer, Decisions):
            new = list(starmap(with_fault, enumerate(map(_drafted, answer.decisions, drafts))))
            if any("fault" in draft for draft in new):
                question.keep_draft({"actions": new})
                return
            answer = validate(card.answer(list(map(_decision, new, card.actions))))
        question.apply(answer)

    kinds = Decisions | next(iter(get_args(question.schema)), question.schema)
    schema: Any = Annotated[checked(kinds, check), BeforeValidator(decoded)]  # some UIs answer in JSON text
    return replace(question, value=value, schema=schema, about=[question.about, question.draft], apply=apply)


def _drafted(given: Approve | Edit | Reject, draft: Json) -> Json:
    """A decision, and what was `typed` for it. A rejection stands, and to approve an edited card approves the edit."""
    if _is_rejected(draft):
        return draft
    typed = given.edited_action.args if isinstance(given, Edit) else draft.get("typed")
    typed = typed and {name: value for name, value in typed.items() if name not in (_QUESTION, _NOTE)}
    return {"decision": given.model_dump(exclude_none=True), "typed": typed}


def _is_rejected(draft: Json) -> bool:
    return bool(draft) and draft["decision"]["type"] == "reject"


def _request(action: _Action, draft: Json) -> Json:
    is_edited = draft.get("typed") is not None and action.schema is not None
    notes = [*action.notes] if not is_edited else ["This is as you edited it.", *action.notes]
    notes += [f"Nothing was sent yet. Please correct this: {draft['fault']}"] if "fault" in draft else []
    notes += ["You rejected this. It will not be sent, whatever you press here."] if _is_rejected(draft) else []
    if action.schema is None:
        notes = list(map(as_markdown, notes))
    lines = (action.name if is_edited else action.more.get("description", action.name)).split("\n")
    description = "  \n".join(as_markdown(line.strip()) for line in lines)
    args = {_QUESTION: action.question} if action.question else {}
    args |= (draft["typed"] if is_edited else action.args) | ({_NOTE: "\n\n".join(notes)} if notes else {})
    return {**action.more, "name": action.name, "args": args, "description": description}


def _review_config(action: _Action) -> Json:
    if action.schema is None:
        return {"action_name": action.name, "allowed_decisions": _YES_OR_NO}
    return {"action_name": action.name, "allowed_decisions": _EDITABLE, "args_schema": action.schema}


def _decision(draft: Json, action: _Action) -> Json:
    """The draft's decision, with what was typed read by the action's schema. Raises ValueError."""
    decision: Json = draft["decision"]
    if _is_rejected(draft) or draft["typed"] is None:
        return decision
    if action.schema is None:
        if decision["type"] == "edit":
            raise ValueError("this cannot be edited, so approve it or reject it")
        return decision
    fields = action.schema.get("properties", {})
    args = {name: _read(name, value, fields.get(name, {})) for name, value in draft["typed"].items()}
    args = {name: value for name, value in args.items() if value is not ...}
    return {**decision, "type": "edit", "edited_action": decision.get("edited_action", {}) | {"args": args}}


def _read(name: str, value: Any, field: Json) -> Any:
    """What a person means by the text in a box. The schema's own check reads numbers. `...` is nothing."""
    if not isinstance(value, str) or field.get("type", "string") == "string":
        return value
    if not (text := value.strip()):
        return ...
    if field["type"] == "boolean":
        return {"true": True, "yes": True, "false": False, "no": False}.get(text.lower(), text)
    if text.startswith(("[", "{")) and isinstance(text := decoded(text), str):
        raise ValueError(f"{name}: a bracket, a quotation mark or a comma is missing or astray")
    if field["type"] != "array" or not isinstance(text, str):
        return text
    items = [item.strip() for item in _ITEM.findall(text) if item.strip()]
    if len(items) > 1 and any(" " in item for item in items) and not all("@" in item for item in items):
        raise ValueError(f'{name}: this could be one item or several. Write it as ["one, with a comma", "another"]')
    return items


def _fault(error: ValueError) -> str:
    faults = [each["msg"] for each in error.errors()] if isinstance(error, ValidationError) else [str(error)]
    return "; ".join(line for fault in faults for line in fault.removeprefix("Value error, ").splitlines())


def _in_a_line(arguments: Json, names: Json | None = None) -> str:
    """Markdown. An id is shown as its name."""
    shown = {**with_names(arguments), **(names or {})}
    return "; ".join(
        as_markdown(f"{name.replace('_', ' ')}: {plainly(value, _LONGEST_VALUE)}") for name, value in shown.items()
    )


def _sign_in(question: Question) -> _Card:
    apps = {each["toolkit"].replace("_", " ").title(): each["url"] for each in question.value["connections"]}
    links = [f"[Sign in to {as_markdown(app)}]({quote(url, safe=':/?#@!&=+,;%~')})" for app, url in apps.items()]
    args = {"first": "\n\n".join(links), "then": "Come back and press **Approve**. To stop instead, reject this."}
    return _Card(
        f"I need you to sign in to {as_markdown(' and '.join(apps))} before I can go on.",
        [_Action(f"Sign in to {' and '.join(apps)}", args)],
        lambda decisions: {"action": "decline" if decisions[0]["type"] == "reject" else "accept"},
    )


def _doubt(question: Question) -> _Card:
    value = question.value
    args = {"what may have been sent": _in_a_line(value["arguments"])}
    args |= {"what would be sent now": _in_a_line(value["next_arguments"])} if "next_arguments" in value else {}
    args["what to do"] = (
        f"Look in the app first. If it is there, reject this with the reason **{_ARRIVED}**. "
        "**Approve** goes ahead, and it may then arrive twice."
    )

    def answer(decisions: list[Json]) -> Json:
        has_arrived = decisions[0].get("message", "").strip(" .!\n").lower() == _ARRIVED
        return {"action": "happened" if has_arrived else "skip" if decisions[0]["type"] == "reject" else "resend"}

    return _Card(
        f'I cannot tell whether an earlier "{in_words(value["tool"])}" went through, so I need you to decide.',
        [_Action("Send this, although it may have gone already?", args)],
        answer,
    )


def _approval(question: Question) -> _Card:
    triples = zip(question.value["action_requests"], question.value["review_configs"], question.details, strict=True)
    actions = [
        _Action(request["name"], request["args"], config["args_schema"], tuple(details.get("notes", ())), request)
        if "args_schema" in config
        else _bulk(request, details)
        for request, config, details in triples
    ]
    tools = dict.fromkeys(f'"{in_words(request["name"])}"' for request in question.value["action_requests"])
    return _Card(f"I need your approval for {' and '.join(tools)}.", actions, lambda given: {"decisions": given})


def _bulk(request: Json, details: Json) -> _Action:
    count, requests, array = request["args"]["count"], request["requests"], request.get("collect")
    names = details.get("names") or [{}] * len(requests)
    same = {
        name: value
        for name, value in requests[0].items()
        if name != array and all(each.get(name) == value for each in requests)
    }
    if array:
        firsts = zip(requests[0][array], names[0].get(array, requests[0][array]), strict=True)
        rows = [as_markdown(plainly(name)) for _, name in list(firsts)[:_ROWS_SHOWN]]
    else:
        pairs = zip(requests[:_ROWS_SHOWN], names, strict=False)
        rows = [_in_a_line(_without(each, same), _without(own, same)) or "The same" for each, own in pairs]
    args = {"for all of them": _in_a_line(same, {k: v for k, v in names[0].items() if k in same})} if same else {}
    more = [f"and {count - len(rows):,} more"] if count > len(rows) else []
    args["for each"] = "\n".join(f"- {row}" for row in [*rows, *more])
    name = f"{in_words(request['name'])}, for {counted(count, 'item')}"
    return _Action(name, args, notes=tuple(details.get("notes", ())), more=request)


def _without(arguments: Json, names: Json) -> Json:
    return {name: value for name, value in arguments.items() if name not in names}


def _forms(question: Question) -> _Card:
    forms: dict[str, Json] = question.value["requests"]
    tool = in_words(question.value["tool"])
    titles = [f"A question about {tool}{f' ({number})' * (len(forms) > 1)}" for number in range(1, len(forms) + 1)]
    actions = list(map(_form, titles, forms.values()))
    return _Card(
        f'Composio has a question before "{tool}" can run.',
        actions,
        lambda decisions: {"responses": dict(zip(forms, map(_response, decisions, forms.values()), strict=True))},
    )


def _fields(form: Json) -> Json:
    """Those to fill in. The `decision` of Composio's approval form is made with the buttons."""
    fields: Json = (form.get("requested_schema") or {}).get("properties") or {}
    return {name: field for name, field in fields.items() if name != "decision" or "approve" not in choices(field)}


def _form(title: str, form: Json) -> _Action:
    lines = [plainly(line, 2_000) for line in str(form.get("message", "")).splitlines() if line.strip()]
    if not (fields := _fields(form)):
        return _Action(title, {"question": "\n\n".join(map(as_markdown, lines))})
    for name, field in fields.items():
        takes = " or ".join(map(plainly, choices(field))) or ("yes or no" if field.get("type") == "boolean" else "")
        need = "needed" if name in form["requested_schema"].get("required", ()) else "optional"
        hints = filter(None, [field.get("title"), field.get("description"), takes, need])
        lines.append(f"{name}: {'; '.join(map(plainly, hints))}")
    defaults = {name: field.get("default", "") for name, field in fields.items()}
    return _Action(title, defaults, {"type": "object", "properties": fields}, question="\n".join(lines))


def _response(decision: Json, form: Json) -> Json:
    if decision["type"] == "reject":
        return {"action": "decline"}
    schema, fields = form.get("requested_schema") or {}, _fields(form)
    defaults = {name: field["default"] for name, field in fields.items() if "default" in field}
    filled = {
        name: value for name, value in decision.get("edited_action", {"args": defaults})["args"].items() if value != ""
    }
    content = dict.fromkeys(_without(schema.get("properties") or {}, fields), "approve") | filled
    return {"action": "accept", "content": compile_schema(schema).check(content) if fields else content}


_CARDS: dict[str, Callable[[Question], _Card]] = {
    "approval": _approval,
    "connection_required": _sign_in,
    "input_required": _forms,
    "outcome_unknown": _doubt,
}
