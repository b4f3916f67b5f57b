"""Turns a step, as it was asked, into valid requests. Every request of a bulk call is checked before any is sent."""

from collections.abc import Callable
from typing import Any

from langchain_composio_skills.engine import rows
from langchain_composio_skills.engine.catalog import Catalog
from langchain_composio_skills.engine.ledger import Ledger, Step, is_bulk
from langchain_composio_skills.engine.records import Toolkit
from langchain_composio_skills.engine.services import Rules
from langchain_composio_skills.paging import begin
from langchain_composio_skills.schemas import ArgumentError, Schema
from langchain_composio_skills.storable import require_storable
from langchain_composio_skills.text import Json, digest

EXTRAS = ("fetch", "account", "replaces", "again")
"""Arguments that we add to an app's tool. They belong to the step, and are not sent."""

Select = Callable[[Step], tuple[list[Json], Step]]


def prepare(step: Step, ledger: Ledger, catalog: Catalog, rules: Rules, select: Select) -> None:
    """Add the step's requests to the ledger, or else refuse it as invalid."""
    tool, arguments = step["tool"], dict(step["arguments"])
    schema = catalog.schema(tool)
    given = {name: arguments.pop(catalog.extra_name(tool, name), None) for name in EXTRAS}
    extras = {name: value for name, value in given.items() if value not in (None, "")}
    checked = checked_arguments(schema, arguments)
    ledger.update_step(step, arguments=arguments, write=not catalog.reads(tool), checked=checked, **extras)
    try:
        ledger.update_step(step, **_read_extras(step, catalog.connection_of(tool)))
        if is_bulk(step):
            parts = _expand(step, ledger, schema, rules.limits.bulk_calls, select)
        else:
            parts = {step["id"]: ({}, _check(schema, arguments))}
    except ValueError as error:
        ledger.refuse(step, "invalid", str(error))
        return
    for number, (id_, (row, valid)) in enumerate(parts.items(), 1):
        request = ledger.add_request(step, id_, valid)
        if step["write"] and row:
            ledger.update_request(request, row=[digest(row), f"{number} of {len(parts)}"])
        elif not step["write"]:
            pages_by = {} if tool in rules.own_tools else catalog.tools[tool]["schema"]
            ledger.update_request(request, progress=begin(pages_by, valid, step.get("fetch"), rules.paging.get(tool)))
            if row and (step.get("fetch") or "tables" in step):
                ledger.update_request(request, columns=row)


def checked_arguments(schema: Schema, arguments: Json) -> dict[str, str | None]:
    """`Step.checked`. An argument that the tool does not have is left out, since a repair must drop it."""
    try:
        valid, faulty = schema.check(arguments), set()
    except ArgumentError as error:
        given = set(map(schema.real_name, arguments))
        valid, faulty = schema.check_partly(arguments), (error.fields - error.unknown) & given
    return {**dict.fromkeys(sorted(faulty)), **{name: digest(value) for name, value in valid.items()}}


def _check(schema: Schema, arguments: Json) -> Json:
    require_storable(arguments)
    return schema.check(arguments)


def _expand(step: Step, ledger: Ledger, schema: Schema, most: int, select: Select) -> dict[str, tuple[Json, Json]]:
    """By request id: the row or batch, and the arguments made from it."""
    parts, source = select(step)
    ledger.update_step(step, **source)
    if step.get("collect"):
        parts = rows.collect(parts, schema, step["collect"], step.get("batch_size"))
        ledger.update_step(step, collect=schema.real_name(step["collect"]))
    if len(parts) > most:
        raise ArgumentError(
            f"That is {len(parts):,} requests and the limit is {most:,}. "
            "Use `collect` with a tool that takes an array, or select fewer rows."
        )
    expanded = {}
    for number, part in enumerate(parts, 1):
        try:
            columns = {name: value for name, value in part.items() if value is not None}
            expanded[f"{step['id']}.{number}"] = part, _check(schema, {**step["arguments"], **columns})
        except ValueError as error:
            raise ArgumentError(f"{'Request' if step.get('collect') else 'Row'} {number}: {error}") from None
    return expanded


def _read_extras(step: Step, connection: Toolkit) -> Json:
    """Our own arguments in their proper types, from however they were typed."""
    replaces: Any = step.get("replaces") or []
    names = replaces if isinstance(replaces, list) else str(replaces).replace(",", " ").split()
    read = {
        "fetch": _read_fetch(step.get("fetch")),
        "account": _choose_account(step.get("account"), connection),
        "replaces": [str(name).strip("[]\"' ") for name in names] or None,
        "again": str(step.get("again")).lower() in ("true", "1") or None,
    }
    return {name: value for name, value in read.items() if value is not None or name in step}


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
