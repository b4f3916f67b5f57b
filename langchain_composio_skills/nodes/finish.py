"""`finish`: no model call. Emits the final message, and a status computed from the ledger."""

import logging
from typing import cast

from langchain_core.messages import AIMessage, messages_from_dict
from langgraph.graph import END

from langchain_composio_skills.engine.ending import Ending
from langchain_composio_skills.model.caveats import caveat_text
from langchain_composio_skills.nodes.run import Run

NOTHING_CALLED = "Tools were found, and the model answered without calling any."


def finish(run: Run) -> str:
    engine, chat = run.engine, run.chat
    if stored := engine.finish_as_stored():
        answer = AIMessage(stored.pop("answer"))
        run.update |= stored
    else:
        ending = engine.finish()
        # The answer keeps its id, so that a stream that has had its tokens does not get it again.
        answer = cast("AIMessage", messages_from_dict([chat["answer"]])[0]) if chat["answer"] else AIMessage("")
        if ending.caveats:
            text = "\n\n".join(filter(None, [answer.text, caveats_for(run, ending, answered=bool(answer.text))]))
            answer = AIMessage(text, usage_metadata=answer.usage_metadata)
        report(run, ending, str(answer.text))
    run.update["messages"] = [answer.model_copy(update={"name": run.settings.name})]
    chat["transcript"], chat["answer"] = [], None
    return END


def caveats_for(run: Run, ending: Ending, *, answered: bool) -> str:
    calls = run.engine.ledger.calls()
    try:
        return caveat_text(ending, calls, run.settings.caveats, answered=answered)
    except Exception:
        if not run.engine.task["wrote"]:
            raise
        logging.getLogger("langchain_composio_skills").warning("The caveats= function failed", exc_info=True)
        return caveat_text(ending, calls, None, answered=answered)


def report(run: Run, ending: Ending, answer: str) -> None:
    """Put the status in the output, and store it with the answer for other workers."""
    engine, remarks = run.engine, run.replies.unseen()
    if ending.status == "completed" and engine.plans.queries and not engine.ledger.steps:
        remarks.append(NOTHING_CALLED)
    output = {"skill_status": ending.status, "skill_reason": " ".join(filter(None, [ending.reason, *remarks])) or None}
    output |= {"structured_response": run.chat["structured"]} if run.settings.for_model.response_format else {}
    run.update |= output
    engine.store_outcome({**output, "answer": answer})
