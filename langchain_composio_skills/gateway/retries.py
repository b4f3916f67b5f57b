"""When a request is tried again, and after how long."""

import random
from collections.abc import Callable
from itertools import count

from langchain_composio_skills.gateway.replies import Reply

# Apps often count their quota by the minute, and do not say when it ends.
QUOTA_SECONDS = 65.0


def with_retries(
    attempt: Callable[[], Reply],
    *,
    write: bool,
    attempts: int,
    seconds_left: Callable[[], float],
    wait: Callable[[Reply, float], None],
) -> Reply:
    """Try until a reply is final. A write is repeated only after a refusal that is certain to have changed nothing.

    The waits for a quota that names no time start short, in case it is counted by the second. By the last attempt
    they add up to `QUOTA_SECONDS`, or to most of the time that is left.
    """
    waited_for_quota = 0.0
    for number in count(1):
        reply = attempt()
        unanswered = reply.kind == "unknown" and not write
        if number >= attempts or not (reply.transient or unanswered):
            break
        seconds = 0.25 * 2 ** min(number - 1, 5) + random.uniform(0, 0.25)
        if reply.retry_after is not None:
            seconds = reply.retry_after
        elif reply.rate_limited:
            in_all = QUOTA_SECONDS * 0.2 ** (attempts - 1 - number)
            seconds = max(seconds, min(in_all - waited_for_quota, seconds_left() * 0.8))
            waited_for_quota += seconds
        if seconds > seconds_left():
            break
        wait(reply, seconds)
    return Reply("failed", error=reply.error, log_id=reply.log_id, transient=True) if unanswered else reply
