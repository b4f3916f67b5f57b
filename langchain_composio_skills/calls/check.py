"""Turns a call as the model made it into valid requests."""

from typing import Any

from langchain_composio_skills.calls import bulk, gate, record
from langchain_composio_skills.model.toolbox import extra_name
from langchain_composio_skills.paging import begin
from langchain_composio_skills.results import ResultError
from langchain_composio_skills.runtime.run import Run
from langchain_composio_skills.schemas import ArgumentError, compile_schema
from langchain_composio_skills.state import Call
from langchain_composio_skills.task import catalog


def check(run: Run, call: Call) -> None:
    """Leaves the call ready, waiting for a person, or closed."""
    slug, tool = call["tool"], run.thread["tools"][call["tool"]]
    schema, arguments = compile_schema(tool["schema"]), dict(call["arguments"])
    parameters = schema.parameters
    call["write"] = not catalog.reads(run, slug)
    try:
        _choose_account(run, call, arguments.pop(extra_name("account", parameters), None))
        if "bulk" in call:
            if extra_name("fetch", parameters) in arguments:
                raise ArgumentError("fetch: for_each reads one page per row. Call the tool itself for whole lists.")
            call["requests"] = bulk.expand(run, call, schema, arguments)
        else:
            fetch = _read_fetch(arguments.pop(extra_name("fetch", parameters), None))
            call["arguments"] = first = schema.check(arguments)
            if not call["write"]:
                own = slug in run.settings.tools
                call["progress"] = begin({} if own else tool["schema"], first, fetch, run.settings.paging.get(slug))
                first = call["progress"]["arguments"]
            call["requests"] = {call["id"]: first}
    except (ArgumentError, ResultError) as error:
        record.refuse(run, call, "invalid", str(error))
        return
    if not call["requests"]:
        record.finished(run, call)
        record.close(run, call, "There were no rows to send.")
    elif call["write"]:
        gate.admit(run, call)
    else:
        call["stage"] = "ready"


def _choose_account(run: Run, call: Call, account: Any) -> None:
    toolkit = run.thread["toolkits"].get(catalog.toolkit_of(run, call["tool"]), {})
    accounts = toolkit.get("accounts", [])
    if account is None and toolkit.get("account_required") and len(accounts) == 1:
        account = accounts[0]
    if account is None and not (toolkit.get("account_required") and accounts):
        return
    # With no search, as in the collector, the accounts are not known, and Composio is the judge.
    if not isinstance(account, str) or (account not in accounts and (accounts or run.settings.can_search)):
        raise ArgumentError(f"account: give one of {', '.join(accounts)}" if accounts else "account: leave it out")
    call["account"] = account


def _read_fetch(fetch: Any) -> Any:
    text = str(fetch).strip().lower().removesuffix(".0")
    if fetch is None or text == "all":
        return fetch and "all"
    if not text.isdecimal() or not int(text):
        raise ArgumentError('fetch: give "all" or a number above zero, or leave it out for one page')
    return int(text)
