"""What the middleware adds to its host's state, and how that maps to the state that our nodes work on.

The host runs each tool call as a task of its own, and its subagents hand their output back, so several writes can
reach one key in one step. Every key here can take that.
"""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Annotated, Any, NotRequired

from langchain.agents.middleware.types import AgentState, OmitFromInput, OmitFromOutput, PrivateStateAttr
from langgraph.channels import DeltaChannel
from langgraph.store.base import BaseStore

from langchain_composio_skills.adapter import stash
from langchain_composio_skills.engine import Status
from langchain_composio_skills.engine.ledger import Entries, merge_ledger
from langchain_composio_skills.engine.records import merge_results
from langchain_composio_skills.results import Result
from langchain_composio_skills.state import RECORD, Clearable
from langchain_composio_skills.text import Json

_RECORDS = ("skill_thread", "skill_task", "skill_chat", "skill_handover")
_SHARED = ("messages", "skill_task_id", "skill_status", "skill_reason", *RECORD)
CLEARED = ""
"""What is written to `skill_reason` to make it None."""


def _last(old: Any, new: Any) -> Any:
    return new


def _newest(old: Json, new: Json) -> Json:
    return new if new["revision"] >= old.get("revision", 0) else old


def _together(old: Status | None, new: Status | None) -> Status | None:
    """One subagent's success does not hide another's failure, nor its failure the success. None clears it."""
    if old is None or new is None or old == new:
        return new
    if {old, new} <= {"completed", "partial", "failed"}:
        return "partial"
    return old if new == "completed" else new


def _last_given(old: str | None, new: str | None) -> str | None:
    """A subagent that has nothing to say does not wipe out another's reason."""
    return None if new == CLEARED else new or old


def _by_revision(merge: Callable[[Any, list[Any]], Any]) -> DeltaChannel[Any]:
    """The host applies a step's writes in the order of its calls, which need not be that in which they were made."""

    def merge_in_order(saved: Any, writes: Sequence[Json]) -> Any:
        in_order = sorted(writes, key=lambda write: write.get("revision", 0))  # release 0.2 wrote bare changes
        return merge(saved, [write.get("changes", write) for write in in_order])

    return DeltaChannel(merge_in_order, snapshot_frequency=1_000)


_ENTRIES, _KEPT = _by_revision(merge_ledger), _by_revision(merge_results)


class SkillAgentState(AgentState[Any]):
    skill_task_id: NotRequired[Annotated[str | None, OmitFromOutput, Clearable]]

    skill_status: NotRequired[Annotated[Status | None, OmitFromInput, _together]]
    skill_reason: NotRequired[Annotated[str | None, OmitFromInput, _last_given]]
    skill_searches: NotRequired[Annotated[list[Json], OmitFromInput, _last]]
    skill_plan: NotRequired[Annotated[list[Json], OmitFromInput, _last]]
    skill_pitfalls: NotRequired[Annotated[list[Json], OmitFromInput, _last]]
    skill_steps: NotRequired[Annotated[list[Json], OmitFromInput, _last]]
    skill_calls: NotRequired[Annotated[list[Json], OmitFromInput, _last]]
    skill_usage: NotRequired[Annotated[dict[str, int], OmitFromInput, _last]]

    skill_records: NotRequired[Annotated[Json, PrivateStateAttr, _newest]]
    """The thread, task, chat and handover as one value, with a `revision` that counts up."""
    skill_entries: NotRequired[Annotated[Entries, PrivateStateAttr, _ENTRIES]]
    skill_kept: NotRequired[Annotated[dict[str, Result], PrivateStateAttr, _KEPT]]
    """The results; of a big one, only where it is in the store."""


def for_nodes(state: Any) -> Any:
    """The host's state under the keys of `SkillState`."""
    opened = {key: state[key] for key in _SHARED if key in state}
    if not (records := state.get("skill_records")):
        return opened
    opened |= {key: records[key] for key in _RECORDS}
    return opened | {"skill_ledger": state.get("skill_entries") or {}, "skill_results": state.get("skill_kept") or {}}


def updated(state: Json, writes: list[Json]) -> Json:
    """Our keys of the host's state, after the newest of these updates from `for_host`, which includes the others."""
    update = max([state, *writes], key=lambda each: each.get("skill_records", {}).get("revision", 0))
    new = {
        key: update[key].get("changes", update[key])
        for key in ("skill_entries", "skill_kept")
        if update is not state and key in update
    }
    return {
        "skill_records": update["skill_records"],
        "skill_entries": merge_ledger(state.get("skill_entries") or {}, [new.get("skill_entries", {})]),
        "skill_kept": state.get("skill_kept", {}) | new.get("skill_kept", {}),
    }


def for_host(changes: Json, state: Any, store: BaseStore | None) -> Json:
    """What our nodes changed, as an update of the host's state."""
    old = state.get("skill_records") or {"revision": 0}
    records = {key: changes.get(key) or old[key] for key in _RECORDS} | {"revision": old["revision"] + 1}
    update = {key: changes[key] for key in _SHARED if key in changes}
    update["skill_records"] = records
    if changes.get("skill_ledger"):
        update["skill_entries"] = changes["skill_ledger"]
    if results := changes.get("skill_results"):
        saved, task = state.get("skill_kept") or {}, records["skill_task"]["key"]["journal"]
        put = partial(stash.put, store=store, task=task, user=records["skill_thread"]["owner"])

        def kept(results: Json) -> Json:
            return {id_: result and (saved.get(id_) or put(result)) for id_, result in results.items()}

        update["skill_kept"] = (
            {"__overwrite__": kept(results["__overwrite__"])} if "__overwrite__" in results else kept(results)
        )
    for key in ("skill_entries", "skill_kept"):
        if key in update and "__overwrite__" not in update[key]:
            update[key] = {"revision": records["revision"], "changes": update[key]}
    return update
