import json
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest

from dsh_acp.errors import UsageError
from dsh_acp.testing import call

KEY = "secret-key-1234"
PAGE = {"title": "A & B", "url": "https://example.com/a", "content": "Some\nwords"}
BRAVE = {"title": "A &amp; B", "url": "https://example.com/a", "description": "<strong>Some</strong> words"}


@pytest.fixture
def engine(dsh, monkeypatch):
    """A search server on loopback. `use` points the row at it."""

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            body = self.rfile.read(int(self.headers.get("content-length", 0)))
            key = self.headers.get("x-subscription-token") or self.headers.get("authorization")
            server.requests.append((self.command, self.path, key, body and json.loads(body)))
            self.send_response(server.status)
            self.end_headers()
            self.wfile.write(json.dumps(server.answer).encode())

        do_POST = do_GET

        def log_message(self, *arguments):
            pass

    def use(provider, answer, status=200, path=""):
        server.answer, server.status = answer, status
        config = {"provider": provider, "baseURL": f"http://127.0.0.1:{server.server_port}{path}"}
        dsh.patch(json.dumps([{"id": "web-search", "config": config}]))
        return dsh.start().play(call("web_search", query="cats&dogs"))

    monkeypatch.setenv("BRAVE_API_KEY", KEY)
    monkeypatch.setenv("TAVILY_API_KEY", KEY)
    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        server.requests, server.use = [], use
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        yield server
        server.shutdown()


def offered(dsh):
    return "web_search" in [tool["name"] for tool in dsh.model.requests[-1].tools]


def test_it_is_not_offered_without_an_engine(dsh):
    dsh.start().play()
    assert not offered(dsh)


@pytest.mark.parametrize(
    ("provider", "path", "answer", "sent"),
    [
        ("searxng", "/x/search/", {"results": [PAGE]}, ("GET", "/x/search?q=cats%26dogs&format=json", None, b"")),
        (
            "brave",
            "/res/v1",
            {"web": {"results": [BRAVE]}},
            ("GET", "/res/v1/web/search?q=cats%26dogs&count=8", KEY, b""),
        ),
        (
            "tavily",
            "",
            {"results": [PAGE]},
            ("POST", "/search", f"Bearer {KEY}", {"query": "cats&dogs", "max_results": 8}),
        ),
    ],
)
def test_each_engine(dsh, engine, provider, path, answer, sent):
    turn = engine.use(provider, answer, path=path)
    assert turn.results == ["A & B\nhttps://example.com/a\nSome words"]
    assert engine.requests == [sent]
    assert len(turn.approvals) == 1
    assert offered(dsh)


@pytest.mark.parametrize(
    ("provider", "status", "answer", "advice"),
    [
        ("tavily", 401, f"bad key {KEY}", "check TAVILY_API_KEY"),
        ("searxng", 403, "Forbidden", "search.formats"),
        ("searxng", 200, "<html>", "check baseURL"),
        ("brave", 200, {}, "Nothing was found"),
    ],
)
def test_a_failure_names_the_way_out_but_not_the_key(engine, provider, status, answer, advice):
    (result,) = engine.use(provider, answer, status).results
    assert advice in result
    assert KEY not in result


def test_nothing_is_sent_without_a_key(engine, monkeypatch):
    monkeypatch.delenv("BRAVE_API_KEY")
    assert "set BRAVE_API_KEY" in engine.use("brave", {}).results[0]
    assert engine.requests == []


def test_searxng_needs_an_address(dsh):
    dsh.patch("- {id: web-search, config: {provider: searxng}}")
    with pytest.raises(UsageError, match="baseURL must be"):
        dsh.start()
