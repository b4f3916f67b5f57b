import time

from composio.core.models.base import allow_tracking

from langchain_composio_skills.gateway import Gateway, MetaTools, UserClient

SEND, EMAIL = "GMAIL_SEND_EMAIL", {"recipient_email": "ada@example.com", "subject": "Hi", "body": "Hello"}
READ = "GMAIL_FETCH_EMAILS"


def client_of(source, user="u1", *, attempts=4, seconds_left=lambda: 600, sleep=time.sleep, **options):
    """`source` is a gateway, or a Composio client to make a new gateway from, as a restart does."""
    gateway = source if isinstance(source, Gateway) else Gateway(source, None)
    return UserClient(gateway, user, attempts, seconds_left, sleep, **options)


def new_session(composio, user):
    allow_tracking.set(False)  # a pool's threads lose the client's own setting
    return composio.sessions.create(user_id=user)


def meta_of(client):
    return MetaTools(client, None, lambda name, arguments, send: send())
