import json
import re
import subprocess
import sys
from pathlib import Path

import psutil
import pytest

from dsh_acp.errors import UsageError
from dsh_acp.kernel.shapes import parse_config
from dsh_acp.testing import call
from dsh_tools.mcp.config import McpConfig
from dsh_tools.mcp.portable import portable_name, portable_schema
from support.commands import eventually

SERVER = str(Path(__file__).parents[1] / "support/mcp_server.py")
STDIO = {"command": sys.executable, "args": [SERVER, "stdio"]}
# A server of the older protocol, which prints its log on stdout, starts when a file exists, and never ends by itself.
ROUGH = """
import json, os, sys, time
while not os.path.exists("go"):
    time.sleep(0.02)
names = ["a.b", "a_b", "x" * 80]
print("Listening", flush=True)
for line in sys.stdin:
    asked = json.loads(line)
    answer = {"error": {"code": -32601, "message": "No such method"}}
    if asked["method"] == "initialize":
        about = {"protocolVersion": "2025-06-18", "serverInfo": {"name": "rough", "version": "1"}}
        answer = {"result": {**about, "capabilities": {"tools": {"listChanged": True}}}}
    elif asked["method"] == "tools/list":
        at = int(asked.get("params", {}).get("cursor", 0))
        more = {"nextCursor": str(at + 1)} if names[at + 1 :] else {}
        answer = {"result": {"tools": [{"name": names[at], "inputSchema": {"type": "object"}}], **more}}
    elif asked["method"] == "tools/call":
        names.append(f"new{len(names)}")
        print(json.dumps({"jsonrpc": "2.0", "method": "notifications/tools/list_changed"}))
        answer = {"result": {"content": [{"type": "text", "text": f"{asked['params']['name']} {os.getpid()}"}]}}
    if "id" in asked:
        print(json.dumps({"jsonrpc": "2.0", "id": asked["id"], **answer}), flush=True)
time.sleep(60)
"""
ROUGH_SERVER = {"command": sys.executable, "args": ["-c", ROUGH]}


def configure(place, servers, **more):
    place.patch(json.dumps([{"id": "mcp", "config": {"servers": servers, **more}}]))


def offered(dsh):
    return {tool["name"]: tool for tool in dsh.model.requests[-1].tools if tool["name"].startswith("mcp__")}


def ready(dsh, **options):
    chat = dsh.start(**options)
    eventually(lambda: chat.play() and offered(dsh), 60)
    return chat


def use(tool, /, **arguments):
    return call(f"mcp__s__{tool}", **arguments)


@pytest.fixture
def serve(tmp_path, monkeypatch):
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    started = []

    def start(transport):
        if transport == "stdio":
            return STDIO
        port = tmp_path / "port"
        started.append(subprocess.Popen([sys.executable, SERVER, transport, port]))
        url = f"http://127.0.0.1:{eventually(lambda: port.exists() and port.read_text(), 60)}"
        path = "/sse" if transport == "sse" else "/mcp"
        return {"type": transport, "url": url + path, "headers": {"Authorization": "Bearer open-sesame"}}

    yield start
    for process in started:
        process.kill()
        process.wait()


@pytest.mark.parametrize("transport", ["stdio", "http", "sse"])
def test_results_errors_and_a_death_on_each_transport(dsh, serve, transport):
    configure(dsh, {"s": serve(transport)})
    chat = ready(dsh)
    assert offered(dsh)["mcp__s__greet"]["description"] == "Greets.\n\nAbout all tools of s: Greet people by name."
    turn = chat.play(use("greet", name="Ada"), use("variable", name="ABSENT"), use("fail"), use("mixed"), use("large"))
    greeting, variable, failure, mixed, large = turn.results
    assert (greeting, variable) == ("Hello, Ada", "unset")
    assert failure.startswith("MCP_TOOL_ERROR") and "The shelf is empty" in failure
    assert mixed.split("\n") == [
        "[An image was left out: it is not a PNG, JPEG, GIF or WebP image.]",
        "[Content of the type audio was left out.]",
        *['<resource uri="note://a">', "A note", "</resource>", "[b](note://b)", '{"count":2}'],
    ]
    assert [image["mimeType"] for image in turn.data("tool/result")[3]["images"]] == ["image/png"]
    assert large.startswith("ééé") and "left out" in large
    assert [each.title for each in turn.approvals] == ["s: greet", "s: fail", "s: mixed", "s: large"]
    assert '"name": "Ada"' in turn.approvals[0].detail

    chat.play(use("grow"))
    eventually(lambda: chat.play() and "mcp__s__grown" in offered(dsh))

    before, turn = offered(dsh), chat.play(use("die"), use("greet", name="Bo"))
    assert turn.stop_reason == "end_turn" and turn.results[0].startswith("MCP_UNAVAILABLE")
    stopped = next(notice for notice in dsh.notices if "The MCP server s has stopped" in notice)
    if transport == "stdio":
        assert "status 7" in stopped and "Out of luck" in stopped and turn.results[1] == "Hello, Bo"
    else:
        assert turn.results[1].startswith("MCP_UNAVAILABLE") and offered(dsh) == before


def test_a_server_gets_the_variables_named_for_it_and_no_other_key(dsh, monkeypatch):
    monkeypatch.setenv("DEEPSEEK_API_KEY", "ours")
    monkeypatch.setenv("FORGE_TOKEN", "theirs")
    configure(dsh, {"s": {**STDIO, "env": {"TOKEN": "${FORGE_TOKEN}"}}}, toolCallTimeoutMs=1500)
    names = ("DEEPSEEK_API_KEY", "FORGE_TOKEN", "TOKEN")
    late, *values = ready(dsh).play(use("hang"), *(use("variable", name=name) for name in names)).results
    assert late.startswith("MCP_TIMED_OUT") and values == ["unset", "unset", "theirs"]


def test_each_broken_server_is_a_notice_without_its_secret(dsh, serve):
    talkative = {"command": "sh", "args": ["-c", "echo bad token $T >&2; exit 3"], "env": {"T": "very-secret"}}
    servers = {
        "absent": {"command": "no-such-program"},
        "talkative": talkative,
        "unset": {"command": "${NO_SUCH_VARIABLE}"},
        "locked": {**serve("http"), "headers": {"Authorization": "Bearer very-secret"}},
    }
    configure(dsh, servers)
    assert dsh.start().play().stop_reason == "end_turn"
    eventually(lambda: sum("did not start" in notice for notice in dsh.notices) == 4)
    told = {notice.split()[3]: notice for notice in dsh.notices}
    assert "no-such-program" in told["absent"] and "NO_SUCH_VARIABLE is not set" in told["unset"]
    assert "bad token ***" in told["talkative"] and "status 3" in told["talkative"]
    assert "401" in told["locked"] and "very-secret" not in str(told)


def test_a_slow_server_joins_later_with_safe_names(dsh, monkeypatch):
    monkeypatch.setattr("dsh_tools.mcp.hub.FIRST_WAIT", 0.1)
    configure(dsh, {"s": ROUGH_SERVER})
    chat = dsh.start()
    assert chat.play().stop_reason == "end_turn" and not offered(dsh) and "slow to start" in dsh.notices[0]
    dsh.file("go", "")
    names = list(eventually(lambda: chat.play() and offered(dsh)))
    assert names[1] == "mcp__s__a_b" and all(re.fullmatch(r"[A-Za-z0-9_-]{1,64}", name) for name in names)
    assert [result.split()[0] for result in chat.play(*map(call, names)).results] == ["a.b", "a_b", "x" * 80]
    assert "mcp__s__new3" in offered(dsh)


def test_a_subagent_uses_its_parents_server(dsh):
    dsh.file("go", "")
    configure(dsh, {"s": ROUGH_SERVER})
    turn = ready(dsh).play(use("a_b"), call("subagent", description="Try", prompt="Try it."), use("a_b"))
    assert dsh.model.requests[-2].messages[-1].text == turn.results[0]


@pytest.mark.parametrize("end", ["session/close", "kill"])
def test_an_editors_server_does_not_outlive_its_session(desk, end):
    desk.file("go", "")
    servers = [{"name": "s", **ROUGH_SERVER, "env": []}, {"name": "odd", "type": "acp", "id": "1"}]
    editor = desk.connect().open(mcpServers=servers)
    eventually(lambda: editor.prompt() and b"mcp__s__a_b" in desk.server.last.raw, 60)
    desk.server.script = [use("a_b")]
    editor.prompt()
    process = psutil.Process(int(desk.server.last.body["messages"][-1]["content"].split()[1]))
    assert "The MCP server odd did not start" in editor.text()
    editor.close(kill=True) if end == "kill" else editor.request(end)
    eventually(lambda: not process.is_running())


def test_progress_is_shown_and_a_cancel_leaves_an_editors_http_server_usable(desk, serve):
    url, headers = serve("http")["url"], [{"name": "Authorization", "value": "Bearer open-sesame"}]
    editor = desk.connect().open(mcpServers=[{"type": "http", "name": "s", "url": url, "headers": headers}])
    eventually(lambda: editor.prompt() and b"mcp__s__hang" in desk.server.last.raw, 60)
    desk.server.script = [use("hang"), use("greet", name="Ada")]
    turn = editor.start_prompt()
    eventually(lambda: "Halfway" in str(editor.calls()))
    editor.cancel()
    assert turn.result(20)["stopReason"] == "cancelled" and editor.prompt() == "end_turn"
    assert desk.server.last.body["messages"][-1]["content"] == "Hello, Ada"


def test_a_server_with_neither_command_nor_url_stops_the_start(dsh):
    configure(dsh, {"s": {"args": ["x"]}})
    with pytest.raises(UsageError, match=r"row mcp: servers\.s: it needs either a command"):
        dsh.start()


def test_names_and_schemas_are_made_portable():
    assert portable_name("my server", "größe", ()) == "mcp__my_server__gr__e"
    assert len({portable_name("s" * 70, tool, ()) for tool in ("a", "b")}) == 2
    either = {"anyOf": [{"properties": {"a": {"type": "array"}}}, {"properties": {"b": {}}}]}
    assert portable_schema(either) == {"type": "object", "properties": {"a": {"type": "array", "items": {}}, "b": {}}}


def test_past_the_threshold_tools_are_found_by_search(dsh):
    configure(dsh, {"s": STDIO}, searchThresholdBytes=300)
    chat = dsh.start(mode="danger-full-access")
    eventually(lambda: chat.play() and any(tool["name"] == "mcp_search" for tool in dsh.model.requests[-1].tools), 60)
    assert offered(dsh) == {}
    turn = chat.play(call("mcp_search", query="Greets"), use("greet", name="Ada"), call("mcp_search", query="zebra"))
    assert turn.results[0] == "You can now call:\n- mcp__s__greet: Greets."
    assert turn.results[1] == "Hello, Ada"
    assert turn.results[2].startswith("No tool matches")
    dsh.stop()
    ready(dsh, session=chat.id)
    assert list(offered(dsh)) == ["mcp__s__greet"]


@pytest.mark.parametrize(
    ("entry", "meaning"),
    [
        ({"type": "streamable-http", "url": "${UNSET_HOST:-http://a}/mcp"}, {"type": "http", "url": "http://a/mcp"}),
        ({"serverUrl": "http://${env:WORD}", "autoApprove": ["x"], "timeout": 60}, {"url": "http://b"}),
        (
            {"type": "local", "command": ["run", "{env:WORD}"], "environment": {"DEBUG": True}, "enabled": True},
            {"type": "stdio", "command": "run", "args": ["b"], "env": {"DEBUG": "true"}},
        ),
    ],
)
def test_entries_from_other_agents_files(monkeypatch, entry, meaning):
    monkeypatch.setenv("WORD", "b")
    config = parse_config(McpConfig, {"mcpServers": {"one": entry, "off": {"command": "x", "disabled": True}}})
    (server,) = config.enabled_servers().values()
    assert {key: value for key, value in vars(server.expanded()).items() if value} == meaning


@pytest.mark.parametrize(
    ("text", "data", "shown"),
    [
        ("2 rows", {"rows": ["a", "b"]}, '2 rows\n{"rows":["a","b"]}'),
        ('{"id": 1}', {"id": 1}, '{"id": 1}'),
        ("Hello", {"result": "Hello"}, "Hello"),
    ],
)
def test_structured_content_is_shown_once(text, data, shown):
    from mcp import types

    from dsh_tools.mcp.connection import _result

    assert _result(types.CallToolResult(content=[types.TextContent(text=text)], structured_content=data)).text == shown
