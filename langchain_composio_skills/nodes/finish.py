"""`finish`: no model call. Emits the final message, and a status computed from the ledger."""

import logging
from typing import cast

from langchain_core.messages import AIMessage, messages_from_dict
from langgraph.graph import END

from langchain_composio_skills.model.caveats import with_caveats
from langchain_composio_skills.nodes.run import Run

NOTHING_CALLED = "Tools were found, and the model answered without calling any."


def finish(run: Run) -> str:
    engine, chat = run.engine, run.chat
    if stored := engine.finish_as_stored():
        run.update |= {"messages": [AIMessage(stored.pop("answer"), name=run.settings.name)], **stored}
    else:
        _conclude(run)
    chat["transcript"], chat["answer"] = [], None
    return END


def _conclude(run: Run) -> None:
    engine, chat = run.engine, run.chat
    ending, calls = engine.finish(), engine.ledger.calls()
    remarks = run.replies.unseen()
    remarks += [NOTHING_CALLED] if ending.status == "completed" and engine.plans.queries and not calls else []
    output = {"skill_status": ending.status, "skill_reason": " ".join(filter(None, [ending.reason, *remarks])) or None}
    output |= {"structured_response": chat["structured"]} if run.settings.for_model.response_format else {}

    # The answer keeps its id, so that a stream that has had its tokens does not get it again.
    answer = cast("AIMessage", messages_from_dict([chat["answer"]])[0]) if chat["answer"] else AIMessage("")
    if ending.caveats:
        try:
            text = with_caveats(answer.text, ending, calls, run.settings.caveats)
        except Exception:
            if not engine.task["wrote"]:
                raise
            logging.getLogger("langchain_composio_skills").warning("The caveats= function failed", exc_info=True)
            text = with_caveats(answer.text, ending, calls, None)
        answer = AIMessage(text, usage_metadata=answer.usage_metadata)
    run.update |= {**output, "messages": [answer.model_copy(update={"name": run.settings.name})]}
    engine.store_outcome({**output, "answer": str(answer.text)})
