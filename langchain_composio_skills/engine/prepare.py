"""Turns a call, as it was asked, into valid requests. Every request of a bulk call is checked before any is sent."""

from collections.abc import Callable
from typing import Any, cast

from langchain_composio_skills.engine import transitions
from langchain_composio_skills.engine.catalog import Catalog
from langchain_composio_skills.engine.ledger import Ledger
from langchain_composio_skills.engine.records import Toolkit
from langchain_composio_skills.engine.services import Rules
from langchain_composio_skills.engine.steps import Asked, Bulk, Call, WithSql
from langchain_composio_skills.engine.transitions import Selection
from langchain_composio_skills.paging import begin
from langchain_composio_skills.schemas import ArgumentError, Schema
from langchain_composio_skills.storable import require_storable
from langchain_composio_skills.text import Json, digest

EXTRAS = ("fetch", "account", "replaces", "again")
"""Arguments that we add to an app's tool. They belong to the step, and are not sent."""

Select = Callable[[WithSql], Selection]


def prepare(step: Call, ledger: Ledger, catalog: Catalog, rules: Rules, select: Select) -> None:
    """Add the step's requests to the ledger, or else refuse it as invalid."""
    tool, arguments = step.tool, dict(step.arguments)
    schema = catalog.schema(tool)
    given = {name: arguments.pop(catalog.extra_name(tool, name), None) for name in EXTRAS}
    extras = {name: value for name, value in given.items() if value not in (None, "")}
    transitions.amend(step, cast("Asked", {**extras, "arguments": arguments}))
    transitions.classify(step, write=not catalog.reads(tool), checked=checked_arguments(schema, arguments))
    try:
        transitions.amend(step, _read_extras(step, catalog.connection_of(tool)))
        if isinstance(step, Bulk):
            parts = _expand(step, schema, rules.limits.bulk_calls, select)
        else:
            parts = {step.id: ({}, valid_arguments(schema, arguments))}
    except ValueError as error:
        transitions.refuse(ledger, step, "invalid", str(error))
        return
    pages_by = {} if tool in rules.own_tools else catalog.tools[tool]["schema"]
    marks_items = step.fetch or (isinstance(step, Bulk) and step.tables is not None)
    for number, (id_, (row, valid)) in enumerate(parts.items(), 1):
        if step.write:
            known_by = [digest(row), f"{number} of {len(parts)}"] if row else []
            transitions.add_request(ledger, step, id_, valid, row=known_by)
        else:
            request = transitions.add_request(ledger, step, id_, valid, columns=row if marks_items else None)
            progress = begin(pages_by, valid, step.fetch, rules.paging.get(tool), catalog.tools[tool]["description"])
            transitions.turn_page(request, progress)


def checked_arguments(schema: Schema, arguments: Json) -> dict[str, str | None]:
    """`Call.checked`. An argument that the tool does not have is left out, since a repair must drop it."""
    try:
        valid, faulty = schema.check(arguments), set()
    except ArgumentError as error:
        given = set(map(schema.real_name, arguments))
        valid, faulty = schema.check_partly(arguments), (error.fields - error.unknown) & given
    return {**dict.fromkeys(sorted(faulty)), **{name: digest(value) for name, value in valid.items()}}


def valid_arguments(schema: Schema, arguments: Json) -> Json:
    require_storable(arguments)
    return schema.check(arguments)


def _expand(step: Bulk, schema: Schema, most: int, select: Select) -> dict[str, tuple[Json, Json]]:
    """By request id: the row or batch, and the arguments made from it."""
    transitions.select(step, selection := select(step))
    parts = selection.rows
    if step.collect:
        parts = _collect(parts, schema, step.collect, step.batch_size)
        transitions.amend(step, {"collect": schema.real_name(step.collect)})
    if len(parts) > most:
        raise ArgumentError(
            f"That is {len(parts):,} requests and the limit is {most:,}. "
            "Use `collect` with a tool that takes an array, or select fewer rows."
        )
    expanded = {}
    for number, part in enumerate(parts, 1):
        try:
            columns = {name: value for name, value in part.items() if value is not None}
            expanded[f"{step.id}.{number}"] = part, valid_arguments(schema, {**step.arguments, **columns})
        except ValueError as error:
            raise ArgumentError(f"{'Request' if step.collect else 'Row'} {number}: {error}") from None
    return expanded


def _collect(rows: list[Json], schema: Schema, argument: str, batch_size: int | None) -> list[Json]:
    """The rows gathered into an array argument, in as few batches as its limit and `batch_size` allow."""
    name, array = schema.array(argument)
    kind = array.get("items", {}).get("type")

    def element(row: Json) -> object:
        values = list(row.values())
        if len(values) == 1 and (kind not in ("array", "object") or isinstance(values[0], list | dict)):
            return values[0]
        return values if kind == "array" else row

    elements = [element(row) for row in rows]
    size = min(array.get("maxItems") or len(rows), batch_size or len(rows)) or 1
    return [{name: elements[start : start + size]} for start in range(0, len(rows), size)]


def _read_extras(step: Call, connection: Toolkit) -> Asked:
    """Those of our own arguments that are not yet in their proper types, from however they were typed."""
    replaces: Any = step.replaces or []
    names = replaces if isinstance(replaces, list) else str(replaces).replace(",", " ").split()
    read = {
        "fetch": _read_fetch(step.fetch),
        "account": _choose_account(step.account, connection),
        "replaces": [str(name).strip("[]\"' ") for name in names] or None,
        "again": str(step.again).lower() in ("true", "1") or None,
    }
    return cast("Asked", {name: value for name, value in read.items() if value is not getattr(step, name)})


def _read_fetch(fetch: Any) -> Any:
    text = str(fetch).strip().lower().removesuffix(".0")
    if fetch is None or text == "all":
        return fetch and "all"
    if not text.isdecimal() or not int(text):
        raise ArgumentError('fetch: give "all" or a number above zero, or leave it out for one page')
    return int(text)


def _choose_account(account: Any, connection: Toolkit) -> str | None:
    accounts = connection.get("accounts")
    if account is None and not (accounts and connection.get("account_required")):
        return None
    if account is None and accounts and len(accounts) == 1:
        return accounts[0]
    # With no search the accounts are not known, and Composio is the judge.
    if not isinstance(account, str) or (accounts is not None and account not in accounts):
        raise ArgumentError(f"account: give one of {', '.join(accounts)}" if accounts else "account: leave it out")
    return account
