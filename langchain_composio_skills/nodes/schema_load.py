"""`schema_load`: fetch the schemas that are needed and missing, in one batch, and bind their tools."""

from langchain_composio_skills.calls import record
from langchain_composio_skills.nodes.branch_on_skill import after_review
from langchain_composio_skills.runtime.run import Run
from langchain_composio_skills.schemas import SchemaError, compile_schema
from langchain_composio_skills.skills.plan import main_tools, required_tools
from langchain_composio_skills.task import catalog

_MISSING = "does not exist"


def schema_load(run: Run) -> str:
    load(run)
    return after_review(run) or "execute_steps"


def load(run: Run) -> None:
    """Bind what is waiting to be loaded. A plan that needs a tool which does not exist is rejected."""
    tools = run.thread["tools"]
    slugs = [slug for slug in dict.fromkeys(run.task["to_load"]) if slug in tools]
    run.task["to_load"] = []
    run.settings.gateway.prefetch_tags(slug for slug in slugs if tools[slug]["toolkit"])
    error = None
    if missing := [slug for slug in slugs if tools[slug]["schema"] is None]:
        found, error = run.meta.schemas(missing)
        for slug in found.keys() & missing:
            catalog.add(run, found[slug])
    faults = {slug: fault for slug in slugs if (fault := _fault(tools[slug]["schema"], error))}
    run.thread["bound"] += [slug for slug in slugs if slug not in faults and slug not in run.thread["bound"]]

    for slug, fault in faults.items():
        run.task["news"].append(f"{slug} {fault}.")
        for call in [call for call in run.task["pending"] if call["tool"] == slug]:
            record.refuse(run, call, "invalid", f"{slug} {fault}.")
        if not error:  # otherwise it stays listed, and may be tried again
            catalog.remove(run, slug)
    for query in run.live:
        needed = [*required_tools(query), *query["expected_tools"]]
        gone = [slug for slug in needed if faults.get(slug) == _MISSING]
        if not gone and faults.keys() >= set(main_tools(query)):
            gone = main_tools(query)
        if gone:
            catalog.reject(run, query, ", ".join(f"{slug} {faults[slug]}" for slug in gone), retry=not error)


def _fault(schema: object, error: str | None) -> str | None:
    if schema is None:
        return f"could not be loaded ({error})" if error else _MISSING
    try:
        compile_schema(schema)
    except SchemaError as problem:
        return f"has a malformed schema and cannot be used ({problem})"
    return None
