"""What each company's assistant may use, should know, and may do unasked."""

from dataclasses import dataclass
from typing import Literal

from langchain_composio_skills import WriteCall


@dataclass(frozen=True)
class Tenant:
    toolkits: list[str]
    pitfalls: dict[str, list[str]]
    open_channels: list[str]
    """The Slack channels in which a post needs no approval."""


TENANTS = {
    "acme": Tenant(["slack", "gmail"], {"slack": ["Releases are announced in #eng."]}, open_channels=["eng"]),
    "globex": Tenant(["slack"], {"SLACK_SEND_MESSAGE": ["Never name a customer."]}, open_channels=[]),
}


@dataclass(frozen=True)
class Member:
    """Who is calling, and the context of their runs."""

    tenant: str
    login: str

    @property
    def user_id(self) -> str:
        """Connections, standing approvals and the record go by this, so it keeps one person's tenants apart."""
        return f"{self.tenant}:{self.login}"


def session_options(user_id: str, member: Member) -> dict[str, list[str]]:
    return {"toolkits": TENANTS[member.tenant].toolkits}


def pitfalls(user_id: str, member: Member) -> dict[str, list[str]]:
    return TENANTS[member.tenant].pitfalls


def writes(write: WriteCall) -> Literal["allow", "ask"]:
    is_open = write["names"].get("channel") in TENANTS[write["context"].tenant].open_channels
    return "allow" if write["tool"] == "SLACK_SEND_MESSAGE" and is_open else "ask"
