"""An assistant for several companies: one agent with the middleware, behind FastAPI.

A run is streamed as JSON lines. The last is a `question`, the `answer`, an `error`, or `refused` for an answer that
does not fit or has come too late.
"""

import asyncio
import json
import logging
from collections.abc import AsyncIterator, Callable
from typing import Annotated, Any
from weakref import WeakValueDictionary

from fastapi import Body, Depends, FastAPI, HTTPException
from fastapi.responses import StreamingResponse
from langchain.agents import create_agent
from langchain_core.messages import AIMessageChunk
from langgraph.checkpoint.base import BaseCheckpointSaver
from langgraph.errors import is_invalid_resume
from langgraph.store.base import BaseStore
from langgraph.types import Command
from pydantic import ValidationError

from examples.backend import tenants
from examples.backend.tenants import Member
from langchain_composio_skills import SetupError, UserRecord
from langchain_composio_skills.middleware import SkillMiddleware

Json = dict[str, Any]
_STALE = "That question is no longer open, so this answer did nothing."


def create_app(
    model: Any, composio: Any, checkpointer: BaseCheckpointSaver, store: BaseStore, authenticate: Callable[..., Any]
) -> FastAPI:
    """`authenticate` is a FastAPI dependency that gives the caller's `Member`."""
    skills = SkillMiddleware(
        composio=composio, session_options=tenants.session_options, pitfalls=tenants.pitfalls, writes=tenants.writes
    )
    agent = create_agent(model, middleware=[skills], context_schema=Member, checkpointer=checkpointer, store=store)
    app = FastAPI()
    Caller = Annotated[Member, Depends(authenticate)]
    # With several processes, use a lock that they share, such as an advisory lock of PostgreSQL's.
    locks: WeakValueDictionary[tuple[str, str], asyncio.Lock] = WeakValueDictionary()

    async def is_open(question_id: str, member: Member, thread: str) -> bool:
        """A resume that finds no open question gives the thread's last output, which would pass for a success."""
        return question_id in (pause.id for pause in (await agent.aget_state(_config(member, thread))).interrupts)

    async def in_turn(given: Any, member: Member, thread: str, question_id: str = "") -> AsyncIterator[Json]:
        """One run of a thread at a time, or else an approval and a rejection of one question could both count."""
        async with locks.setdefault((member.user_id, thread), asyncio.Lock()):
            try:
                if question_id and not await is_open(question_id, member, thread):
                    yield {"type": "refused", "reasons": [_STALE]}
                    return
                async for event in events(given, member, thread):
                    yield event
            except Exception:
                logging.exception("A run failed")
                yield {"type": "error", "text": "The run failed. /audit lists whatever it sent."}

    async def events(given: Any, member: Member, thread: str) -> AsyncIterator[Json]:
        config = _config(member, thread)
        try:
            async for mode, chunk in agent.astream(given, config, context=member, stream_mode=["custom", "messages"]):
                if mode == "custom":
                    yield chunk
                elif isinstance(chunk[0], AIMessageChunk) and chunk[0].text:
                    yield {"type": "token", "text": chunk[0].text}
        except ValidationError as error:
            if not is_invalid_resume(error):
                raise
            yield {"type": "refused", "reasons": [fault["msg"] for fault in error.errors()]}
            return
        state = await agent.aget_state(config)
        for pause in state.interrupts:
            yield {"type": "question", "id": pause.id, "question": pause.value}
        if not state.interrupts:  # unlike the tokens, this has the caveats
            yield {"type": "answer", "text": state.values["messages"][-1].text, "status": state.values["skill_status"]}

    @app.post("/threads/{thread}/messages")
    async def send(thread: str, text: Annotated[str, Body(embed=True, min_length=1)], member: Caller) -> Any:
        return _as_lines(in_turn({"messages": [("user", text)]}, member, thread))

    @app.post("/threads/{thread}/questions/{question_id}")
    async def answer(thread: str, question_id: str, given: Json, member: Caller) -> Any:
        if not await is_open(question_id, member, thread):
            raise HTTPException(409, _STALE)
        return _as_lines(in_turn(Command(resume={question_id: given}), member, thread, question_id))

    @app.get("/audit")
    async def audit(member: Caller) -> Any:
        """A dropped stream does not stop a running call, so only this says what was sent."""
        record = UserRecord(store, member.user_id)
        return {"writes": await record.awrites(), "grants": await record.agrants()}

    @app.delete("/grants/{grant_id}", status_code=204)
    async def revoke(grant_id: str, member: Caller) -> None:
        try:
            await UserRecord(store, member.user_id).arevoke(grant_id)
        except SetupError:
            raise HTTPException(404, "You have no such standing approval.") from None

    return app


def _config(member: Member, thread: str) -> Any:
    """A caller can name only threads of their own."""
    return {"configurable": {"thread_id": f"{member.user_id}/{thread}"}}


def _as_lines(events: AsyncIterator[Json]) -> StreamingResponse:
    return StreamingResponse((json.dumps(event) + "\n" async for event in events), media_type="application/x-ndjson")
