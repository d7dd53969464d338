import itertools
import os
from contextlib import ExitStack
from importlib import import_module

import pytest
from anyio.from_thread import start_blocking_portal

from dsh_acp.agent import models
from dsh_acp.agent.models import MODELS
from dsh_acp.home import HOME
from dsh_acp.kernel import kernel
from dsh_acp.seams.llm import LlmError, Request
from dsh_acp.session.messages import Message
from dsh_providers.llm import presets
from support.model_server import KEY, ModelServer

TOOLS = [{"name": "read", "description": "Read a file.", "parameters": {"type": "object", "properties": {}}}]
SETTINGS = ("SSL_CERT_", "AWS_", "AZURE_", "GOOGLE_", "GCE_", "CLOUD_ML_", "ANTHROPIC_")


class Talk:
    """A conversation with one provider, kept as the loop would keep it."""

    def __init__(self, portal, provider, model, messages=()):
        self.portal, self.provider, self.model = portal, provider, model
        self.messages, self.deltas = list(messages), []
        self.on_delta = self.deltas.append
        self._seq = itertools.count(len(self.messages) + 1)

    def add(self, role, text, **more):
        self.messages.append(Message(next(self._seq), role, text, **more))

    def request(self, **fields):
        limit = self.provider.describe(self.model).max_tokens
        return Request(self.model, "Be brief.", TOOLS, list(self.messages), limit)._replace(**fields)

    def ask(self, text="Hi.", images=(), result=("A result.", ()), **fields):
        """Send `text` unless it is None, keep the reply, and answer each of its calls with `result`."""
        if text is not None:
            self.add("user", text, images=images)
        reply = self.portal.call(self.provider.complete, self.request(**fields), self.on_delta)
        author = f"{self.provider.name}/{self.model}"
        self.add(
            "assistant", reply.text, reasoning=reply.reasoning, calls=reply.calls, native=reply.native, model=author
        )
        for call in reply.calls:
            self.add("tool", result[0], images=result[1], answers=call, model=author)
        return reply

    def fail(self, *arguments, **options):
        with pytest.raises(LlmError) as caught:
            self.ask(*arguments, **options)
        return caught.value


@pytest.fixture
def server(monkeypatch, tmp_path):
    for name in list(os.environ):
        if name.upper().endswith(("_PROXY", "_API_KEY", "_CA_BUNDLE", "_BASE_URL")) or name.startswith(SETTINGS):
            monkeypatch.delenv(name)
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.setenv("AWS_EC2_METADATA_DISABLED", "true")
    monkeypatch.setenv("NO_GCE_CHECK", "true")
    with ModelServer() as server:
        for name, value in (server.environment | {"ANTHROPIC_API_KEY": KEY, "OPENAI_API_KEY": KEY}).items():
            monkeypatch.setenv(name, value)
        yield server


@pytest.fixture
def connect(server, tmp_path):
    """`connect(module, model, **config)` mounts that provider on a kernel of its own, and gives a `Talk`.

    A preset's name stands for a module too, and `responses` stands for `openai` in that format.
    """
    with start_blocking_portal() as portal, ExitStack() as kernels:

        def connect(module, model="model", messages=(), **config):
            if module == "responses":
                return connect("openai", model, messages, api="responses", **config)
            apply = getattr(presets, module, None) or import_module(f"dsh_providers.llm.{module}").apply
            ctx = kernels.enter_context(portal.wrap_async_context_manager(kernel()))

            async def mount():
                ctx.provide(HOME, tmp_path)
                ctx.mount(models.apply)
                fiber = ctx.mount(apply, config)
                await ctx.settle()
                if fiber.error:
                    raise fiber.error
                return ctx.get(MODELS).all(dormant=True)[0]

            return Talk(portal, portal.call(mount), model, messages)

        yield connect


@pytest.fixture(params=["deepseek", "openai", "anthropic", "responses"])
def talk(request, connect):
    return connect(request.param)
