"""Warns the model before a limit ends its task, so that it can still answer."""

from langchain_composio_skills.engine import Engine, Stop
from langchain_composio_skills.engine.shortfalls import limit_reached
from langchain_composio_skills.limits import Limits
from langchain_composio_skills.model import prompts
from langchain_composio_skills.model.replies import Replies
from langchain_composio_skills.model.transcript import Chat

_TURNS_OF_WARNING = 5


def warn_of_limits(chat: Chat, engine: Engine, turns_left: int) -> None:
    """A model that is told to answer now may have work left, so its last turn counts as the limit reached."""
    limits = engine.rules.limits
    if turns_left == 1 and engine.ledger.steps:
        say_once(chat, prompts.LAST_TURN)
        engine.ledger.add_gap(out_of_turns(limits).shortfall)
    elif 1 < turns_left == min(_TURNS_OF_WARNING, limits.model_turns // 2):
        say_once(chat, prompts.FEW_TURNS.format(turns=turns_left))
    if engine.clock.left() < limits.seconds / 10:
        say_once(chat, prompts.LITTLE_TIME)
    if Replies(engine, chat["shown"]).turn_budget() < limits.result_tokens // 4:
        say_once(chat, prompts.LITTLE_ROOM)


def say_once(chat: Chat, warning: str) -> bool:
    """False if the model has had this warning already."""
    if is_new := warning not in chat["warnings"]:
        chat["warnings"].append(warning)
        chat["notices"].append(warning)
    return is_new


def out_of_turns(limits: Limits) -> Stop:
    return limit_reached("model_turns", f"{limits.model_turns} model turns")
