"""The faults that befall a reply on its way back, after the work is done."""

from typing import Any

import httpx

from .faults import Fault, HttpError


def deliver(request: httpx.Request, response: httpx.Response, fault: Fault | None) -> httpx.Response:
    match fault:
        case Fault(kind="drop"):
            raise httpx.RemoteProtocolError("Server disconnected without sending a response.")
        case Fault(kind="timeout"):
            raise httpx.ReadTimeout("The read operation timed out")
        case Fault(kind="crash"):
            raise HttpError(500, "HTTP_InternalServerError", "Internal Server Error")
        case Fault(kind="malformed"):
            return httpx.Response(200, content=b'{"data": {"', headers={"content-type": "application/json"})
        case Fault(kind="stall"):
            _stall(request, fault)
        case Fault(kind="too_large") if _most_items(response.json()) > fault.details.get("over", -1):
            raise HttpError(413, "ToolRouterV2_PayloadTooLarge", "The tool's response is too large.")
    return response


def _stall(request: httpx.Request, fault: Fault) -> None:
    """Hold the reply. In process there is no socket to time out, so the request's read timeout is applied here."""
    seconds, timeout = fault.details.get("seconds"), request.extensions.get("timeout", {}).get("read")
    if timeout is None or (seconds is not None and seconds <= timeout):
        fault.released.wait(seconds)
    elif not fault.released.wait(timeout):
        raise httpx.ReadTimeout("The read operation timed out")


def _most_items(value: Any) -> int:
    """The length of the longest list inside."""
    if isinstance(value, dict):
        return max(map(_most_items, value.values()), default=0)
    return max([len(value), *map(_most_items, value)]) if isinstance(value, list) else 0
