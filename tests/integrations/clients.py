"""Each provider's real LangChain client, talking to its stand-in on loopback."""

from contextlib import contextmanager
from functools import partial
from unittest.mock import patch

from langchain_anthropic import ChatAnthropic
from langchain_google_genai import ChatGoogleGenerativeAI
from langchain_openai import ChatOpenAI

from .loopback import listen
from .providers import Anthropic, Gemini, OpenAI, Responses

_CLAUDE = partial(ChatAnthropic, model="claude-sonnet-4-5", max_tokens=2048)
_CLIENTS = {
    "openai": (OpenAI, partial(ChatOpenAI, model="gpt-4.1", use_responses_api=False)),
    "responses": (Responses, partial(ChatOpenAI, model="gpt-5", use_responses_api=True)),
    "anthropic": (Anthropic, _CLAUDE),
    "thinking": (Anthropic, partial(_CLAUDE, thinking={"type": "enabled", "budget_tokens": 1024})),
    # Vertex has the same converter, but its client would look for Google credentials. The server keeps Vertex's rules.
    "gemini": (Gemini, partial(ChatGoogleGenerativeAI, model="gemini-3-pro", vertexai=False)),
}
PROVIDERS = list(_CLIENTS)


@contextmanager
def serve(provider, turns, *, streaming=False, **options):
    """Gives the model, and the server that plays `turns` to it."""
    server_class, model_class = _CLIENTS[provider]
    server = server_class(turns)
    options |= {"streaming": True} if streaming else {}  # An explicit False would forbid it.
    # The server speaks plain HTTP, and loading certificates for each new client is slow.
    with listen(server.respond) as url, patch("ssl.SSLContext.load_verify_locations"):
        yield model_class(base_url=url, api_key="unused", max_retries=0, **options), server
