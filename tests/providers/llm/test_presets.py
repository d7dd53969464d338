"""The providers that need only a key, keys from a command, and the clouds. Every server here is a local mock."""

import base64
import json
import re
import struct
import sys
import zlib

import anthropic
import pytest
from cryptography.hazmat.primitives import serialization
from cryptography.hazmat.primitives.asymmetric import rsa

from dsh_acp.errors import AuthRequired, UsageError
from dsh_acp.seams.llm import Reply, Usage
from dsh_acp.session.messages import ToolCall
from support.model_server import KEY, ModelServer, Raw, as_messages, chunk, document, failure, stream

KEYED = ["openrouter", "gemini", "groq", "mistral", "xai", "moonshot", "zai", "together", "fireworks", "cerebras"]
HELLO = {"max_tokens": 9, "messages": [{"role": "user", "content": "Hi."}]}


@pytest.mark.parametrize("name", [*KEYED, "dashscope"])
def test_a_key_is_enough(connect, server, monkeypatch, name):
    monkeypatch.setenv(f"{name.upper()}_BASE_URL", f"{server.url}/v1")
    talk = connect(name)
    assert f"{name.upper()}_API_KEY" in talk.provider.missing_key()
    monkeypatch.setenv(f"{name.upper()}_API_KEY", "its-own-key")
    talk.ask()
    assert (server.last.path, server.last.headers["authorization"]) == ("/v1/chat/completions", "Bearer its-own-key")


@pytest.mark.parametrize("name", [*KEYED, "deepseek", "anthropic", "bedrock", "vertex"])
def test_each_offered_model_has_a_price(connect, name):
    talk = connect(name)
    talk.portal.call(talk.provider.learn)
    assert [model for model in talk.provider.models() if not talk.provider.describe(model).price] == []


@pytest.mark.parametrize("name", ["ollama", "lmstudio", "azure", "bedrock", "vertex"])
def test_a_provider_without_a_key_waits_to_be_picked(connect, server, name):
    provider = connect(name).provider
    assert provider.is_dormant() and provider.missing_key() is None
    assert not connect(name, baseURL=server.url).provider.is_dormant()


def test_another_models_calls_suit_mistral_and_gemini(connect, server):
    writer = connect("openai")
    server.script = [Reply(calls=(ToolCall("a", "read", "{}"),))]
    writer.ask()
    sent = {}
    for name in ("mistral", "gemini"):
        connect(name, messages=writer.messages, baseURL=server.url, apiKeyEnv="OPENAI_API_KEY").ask(None)
        sent[name] = server.last.body["messages"][2]["tool_calls"][0]
    assert re.fullmatch("[a-zA-Z0-9]{9}", sent["mistral"]["id"])
    assert sent["gemini"]["extra_content"]["google"]["thought_signature"]


def test_claude_through_openrouter_is_cached(connect, server):
    connect("openrouter", "anthropic/claude-x", baseURL=server.url, apiKeyEnv="OPENAI_API_KEY").ask(effort="low")
    body = server.last.body
    assert (body["cache_control"], body["reasoning"]) == ({"type": "ephemeral"}, {"effort": "low"})


def test_reasoning_that_only_the_total_counts_is_output(connect, server):
    usage = {"prompt_tokens": 10, "completion_tokens": 2, "total_tokens": 112}
    server.script = [stream(chunk("stop", content="So.") | {"usage": usage})]
    assert connect("openai").ask().usage == Usage(10, 102)


def test_a_commands_key_is_kept_until_the_server_refuses_it(connect, server):
    talk = connect("deepseek", apiKeyCommand="echo run >> runs; echo token-$(grep -c run runs)")
    server.script = [Reply("One."), failure(401, "Expired")]
    talk.ask()
    talk.ask()
    assert [request.headers["authorization"][-7:] for request in server.requests] == ["token-1", "token-1", "token-2"]
    server.fallback = failure(401, "token-3 is wrong")
    message = str(talk.fail())
    assert "apiKeyCommand" in message and "token-3" not in message


@pytest.mark.parametrize(
    ("command", "cause"),
    [
        (f"echo {KEY}; echo The vault is locked >&2; exit 4", "status 4. The vault is locked"),
        (f"echo {KEY}; echo more", "on one line"),
        ("true", "on one line"),
    ],
)
def test_a_command_that_gives_no_key(connect, server, command, cause):
    with pytest.raises(AuthRequired, match=cause) as caught:
        connect("deepseek", apiKeyCommand=command).ask()
    assert KEY not in str(caught.value) and server.requests == []


@pytest.mark.parametrize("ending", ["", "/", "/openai/v1/", "/openai/deployments/d/chat/completions?api-version=1"])
def test_azure_with_a_key(connect, server, monkeypatch, ending):
    monkeypatch.setenv("AZURE_OPENAI_ENDPOINT", server.url + ending)
    monkeypatch.setenv("AZURE_OPENAI_API_KEY", KEY)
    assert connect("azure", "my-deployment").ask().text == "Done."
    assert (server.last.path, server.last.headers["api-key"]) == ("/openai/v1/responses", KEY)


def test_azure_by_its_command_line(connect, server, monkeypatch, tmp_path):
    az = tmp_path / "az"
    az.write_text("""#!/bin/sh\necho '{"accessToken": "entra-token", "expires_on": 4000000000}'\n""")
    az.chmod(0o755)
    monkeypatch.setenv("PATH", str(tmp_path))
    monkeypatch.setenv("AZURE_TOKEN_CREDENTIALS", "AzureCliCredential")  # and so no managed identity is probed
    monkeypatch.setenv("AZURE_OPENAI_ENDPOINT", server.url)
    connect("azure").ask()
    assert server.last.headers["authorization"] == "Bearer entra-token"


def frame(payload, **headers):
    """A message of Amazon's event stream."""
    named = [(f":{name.replace('_', '-')}".encode(), value.encode()) for name, value in headers.items()]
    head = b"".join(bytes([len(name)]) + name + struct.pack(">BH", 7, len(value)) + value for name, value in named)
    body = json.dumps(payload).encode()
    prelude = struct.pack(">II", 16 + len(head) + len(body), len(head))
    message = prelude + struct.pack(">I", zlib.crc32(prelude)) + head + body
    return message + struct.pack(">I", zlib.crc32(message))


def bedrock_reply(text):
    encoded = [base64.b64encode(json.dumps(each).encode()) for each in as_messages(Reply(text), Usage(9, 2), [])]
    kind = {"message_type": "event", "event_type": "chunk", "content_type": "application/json"}
    whole = b"".join(frame({"bytes": each.decode()}, **kind) for each in encoded)
    return Raw([whole[:50], whole[50:]], headers=[("content-type", "application/vnd.amazon.eventstream")])


@pytest.fixture
def bedrock(connect, server, monkeypatch):
    monkeypatch.setenv("ANTHROPIC_BEDROCK_BASE_URL", server.url)
    monkeypatch.setenv("AWS_REGION", "eu-west-1")
    server.fallback = bedrock_reply("From Bedrock.")
    return connect("bedrock", "eu.anthropic.claude-haiku-4-5-20251001-v1:0")


def test_bedrock_is_asked_as_anthropics_own_client_asks(bedrock, server, monkeypatch):
    monkeypatch.setenv("AWS_ACCESS_KEY_ID", "AKIDEXAMPLE")
    monkeypatch.setenv("AWS_SECRET_ACCESS_KEY", "not-a-secret")
    assert bedrock.ask().text == "From Bedrock."
    ours = server.last
    assert re.match(r"AWS4-HMAC-SHA256 Credential=AKIDEXAMPLE/\d+/eu-west-1/bedrock/", ours.headers["authorization"])
    monkeypatch.setenv("AWS_BEARER_TOKEN_BEDROCK", KEY)
    bedrock.ask()
    assert server.last.headers["authorization"] == f"Bearer {KEY}"
    monkeypatch.delenv("AWS_ACCESS_KEY_ID")
    monkeypatch.delenv("AWS_SECRET_ACCESS_KEY")
    with anthropic.AnthropicBedrock() as client, client.messages.stream(model=bedrock.model, **HELLO) as events:
        assert events.get_final_text() == "From Bedrock."
    assert ours.path == server.last.path
    assert set(ours.body) - {"system", "tools"} == set(server.last.body)


def test_failures_of_bedrock(bedrock, server, monkeypatch):
    with pytest.raises(AuthRequired, match="aws configure"):
        bedrock.ask()
    monkeypatch.setenv("AWS_BEARER_TOKEN_BEDROCK", KEY)
    throttled = frame({"message": "Slow down"}, message_type="exception", exception_type="throttlingException")
    server.script = [Raw([throttled]), Raw([throttled[:-1] + b"?"])]
    assert [(error.kind, error.status) for error in (bedrock.fail(), bedrock.fail())] == [
        ("transient", 429),
        ("transient", None),
    ]
    monkeypatch.setitem(sys.modules, "botocore.eventstream", None)
    with pytest.raises(UsageError, match=r"dsh-acp\[bedrock\]"):
        bedrock.ask()


def test_vertex_is_asked_as_anthropics_own_client_asks(connect, server, monkeypatch, tmp_path):
    form = serialization.Encoding.PEM, serialization.PrivateFormat.PKCS8, serialization.NoEncryption()
    private_key = rsa.generate_private_key(65537, 2048).private_bytes(*form).decode()
    monkeypatch.setenv("GOOGLE_APPLICATION_CREDENTIALS", str(tmp_path / "account.json"))
    monkeypatch.setenv("ANTHROPIC_VERTEX_BASE_URL", f"{server.url}/v1")
    monkeypatch.setenv("ANTHROPIC_VERTEX_PROJECT_ID", "my-project")
    monkeypatch.setenv("CLOUD_ML_REGION", "us-east5")
    talk = connect("vertex", "claude-haiku-4-5@20251001")
    with pytest.raises(AuthRequired, match="gcloud auth"):
        talk.ask()
    with ModelServer() as tokens:
        monkeypatch.setenv("https_proxy", tokens.url)  # so that nothing can leave this machine
        tokens.fallback = document({"access_token": "google-token", "expires_in": 3600})
        account = {"type": "service_account", "client_email": "a@example.com", "project_id": "my-project"}
        account |= {"private_key": private_key, "token_uri": f"{tokens.url}/token"}
        (tmp_path / "account.json").write_text(json.dumps(account))
        talk.ask()
        talk.ask()
    ours = server.last
    assert (ours.headers["authorization"], len(tokens.requests)) == ("Bearer google-token", 1)
    with anthropic.AnthropicVertex(access_token=KEY) as client:
        list(client.messages.create(model=talk.model, stream=True, **HELLO))
    assert ours.path == server.last.path
    assert set(ours.body) - {"system", "tools"} == set(server.last.body)
