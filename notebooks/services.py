"""What the notebooks run on: the real services where keys are set, else the fake apps and a scripted model.

Every question to a person goes through `Services.agrees`, which on real apps takes nothing but a typed yes.
"""

import os
from uuid import uuid4

from composio import Composio
from langchain.chat_models import init_chat_model
from langgraph.types import Command

from langchain_composio_skills import SetupError
from langchain_composio_skills.testing import FakeComposio, ScriptedModel


class Services:
    """A `composio` client, a `user` and a `model()`. The options are `FakeComposio`'s, and real apps ignore them."""

    def __init__(self, **fake_options):
        self._model = os.environ.get("COMPOSIO_SKILLS_MODEL")
        self._fake = None if os.environ.get("COMPOSIO_API_KEY") else FakeComposio(**fake_options)
        if not self._fake and not self._model:
            raise SetupError(
                "COMPOSIO_API_KEY is set, and a script cannot drive real apps. "
                'Set COMPOSIO_SKILLS_MODEL to "provider:name", or unset the key to use the fakes.'
            )
        self.composio = self._fake.client() if self._fake else Composio(allow_tracking=False)
        self.user = self.setting("USER", "demo", "Your user id in Composio")
        print("Apps: ", "FakeComposio, since COMPOSIO_API_KEY is not set" if self._fake else f"{self.user}'s real ones")
        print("Model:", self._model or "ScriptedModel, since COMPOSIO_SKILLS_MODEL is not set")

    def model(self, *script):
        """The real model, or else one that plays these turns."""
        return init_chat_model(self._model) if self._model else ScriptedModel(script)

    def setting(self, name, on_fakes, question):
        """Something of yours, such as a channel. On real apps it is COMPOSIO_SKILLS_<name>, or else asked for."""
        value = on_fakes if self._fake else os.environ.get(f"COMPOSIO_SKILLS_{name}")
        while not value:
            value = input(f"{question}: ").strip()
        return value

    def agrees(self, question, *, on_fakes=True):
        if self._fake:
            print(f"{question} {'yes' if on_fakes else 'no'} (answered for you on the fakes)")
            return on_fakes
        return input(f"{question} [y/N] ").strip().lower() in ("y", "yes")

    def answer(self, question, *, on_fakes=True):
        """Put an interrupt's value to the person, and give the value to resume with."""
        match question:
            case {"action_requests": writes}:
                verdicts = [self.agrees(f"{write['description']}\nSend it?", on_fakes=on_fakes) for write in writes]
                return {"decisions": [{"type": "approve" if yes else "reject"} for yes in verdicts]}
            case {"type": "connection_required", "connections": links}:
                for link in links:
                    print(f"Sign in to {link['toolkit']}: {link['url']}")
                if self._fake:
                    self._fake.sign_in()
                return {"action": "accept" if self.agrees("Signed in?") else "decline"}
            case {"type": "outcome_unknown", "tool": tool}:
                print(f"{tool} may have taken effect, so it is not sent again. Check in the app.")
                return {"action": "skip"}
            case {"type": "input_required", "tool": tool, "requests": requests}:
                print(f"Declined Composio's form for {tool}. `composio-skills run` can fill one in.")
                return {"responses": {id_: {"action": "decline"} for id_ in requests}}
        raise ValueError(f"This is not one of the agent's interrupts: {question!r}")

    def run(self, graph, given, *, on_fakes=True, **config):
        """Invoke a graph as the user, in a new thread, answering each pause until it ends."""
        config["configurable"] = {"thread_id": str(uuid4())}
        while True:
            out = graph.invoke(given, config, context={"user_id": self.user})
            if not (pauses := out.get("__interrupt__")):
                return out
            given = Command(resume={pause.id: self.answer(pause.value, on_fakes=on_fakes) for pause in pauses})
