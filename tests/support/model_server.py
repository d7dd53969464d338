"""A scripted model server on loopback, for Chat Completions and Messages.

with ModelServer() as server:
    server.script = [Reply("Hello."), failure(503, "busy")]
    environment |= server.environment
"""

import contextlib
import json
import threading
from collections.abc import Iterable
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import NamedTuple

from dsh_acp.seams.llm import Reply, Usage

KEY = "sk-test-0123456789"
BREAK = object()  # as a piece: the connection is dropped here


class Raw(NamedTuple):
    """A response as it is sent. Each piece is bytes, a list of bytes for one write, an Event to wait for, or BREAK."""

    pieces: Iterable = ()
    status: int = 200
    headers: tuple = (("content-type", "text/event-stream"),)


class Received(NamedTuple):
    path: str
    headers: dict
    raw: bytes
    port: int  # the client's, which tells one connection from another

    @property
    def body(self):
        return json.loads(self.raw)


def document(body, status=200, **headers):
    """A JSON response. In the names of `headers`, an underscore stands for a dash."""
    named = [(name.replace("_", "-"), value) for name, value in headers.items()]
    return Raw([json.dumps(body).encode()], status, (("content-type", "application/json"), *named))


def failure(status, message, **headers):
    return document({"error": {"message": message}}, status, **headers)


def event(data):
    name = f"event: {data['type']}\n" if "type" in data else ""
    return f"{name}data: {json.dumps(data, ensure_ascii=False)}\n\n".encode()


def stream(*pieces):
    """A dict among the pieces is sent as an event."""
    return Raw([event(piece) if isinstance(piece, dict) else piece for piece in pieces])


def chunk(finish=None, **delta):
    return {"choices": [{"delta": delta, "finish_reason": finish}]}


def block(index, start, *deltas):
    yield {"type": "content_block_start", "index": index, "content_block": start}
    yield from ({"type": "content_block_delta", "index": index, "delta": delta} for delta in deltas)
    yield {"type": "content_block_stop", "index": index}


def ending(reason="end_turn", **usage):
    return [{"type": "message_delta", "delta": {"stop_reason": reason}, "usage": usage}, {"type": "message_stop"}]


def _halves(text):
    return [half for half in (text[: len(text) // 2], text[len(text) // 2 :]) if half]


def _as_chat(reply, usage, ids):
    yield from (chunk(reasoning_content=half) for half in _halves(reply.reasoning))
    yield from (chunk(content=half) for half in _halves(reply.text))
    for index, call in enumerate(reply.calls):
        yield chunk(tool_calls=[{"index": index, "id": ids[index], "function": {"name": call.name}}])
        for half in _halves(call.arguments):
            yield chunk(tool_calls=[{"index": index, "function": {"arguments": half}}])
    yield chunk(
        {"stop": "tool_calls" if reply.calls else "stop", "refusal": "content_filter"}.get(reply.finish, "length")
    )
    counts = {"prompt_tokens": usage.input, "completion_tokens": usage.output}
    yield {"choices": [], "usage": counts | {"prompt_tokens_details": {"cached_tokens": usage.cached}}}
    yield b"data: [DONE]\n\n"


def _as_messages(reply, usage, ids):
    counts = {"input_tokens": usage.input - usage.cached, "cache_read_input_tokens": usage.cached}
    yield {"type": "message_start", "message": {"usage": counts}}
    if reply.reasoning:
        thoughts = [{"type": "thinking_delta", "thinking": half} for half in _halves(reply.reasoning)]
        yield from block(
            0, {"type": "thinking", "thinking": ""}, *thoughts, {"type": "signature_delta", "signature": "signed"}
        )
    if reply.text:
        yield from block(
            1, {"type": "text", "text": ""}, *({"type": "text_delta", "text": half} for half in _halves(reply.text))
        )
    for index, call in enumerate(reply.calls):
        parts = [{"type": "input_json_delta", "partial_json": half} for half in _halves(call.arguments)]
        yield from block(index + 2, {"type": "tool_use", "id": ids[index], "name": call.name, "input": {}}, *parts)
    reason = {"stop": "tool_use" if reply.calls else "end_turn", "length": "max_tokens"}.get(reply.finish, "refusal")
    yield from ending(reason, output_tokens=usage.output)


class ModelServer(ThreadingHTTPServer):
    """Answers each POST with the next move of `script`, then with `fallback`, and each GET with `listing`.

    A move is a `Reply`, a `Raw`, or a function from the `Received` request to one of those.
    """

    def __init__(self, tls=None):
        super().__init__(("127.0.0.1", 0), _Handler)
        if tls:
            self.socket = tls.wrap_socket(self.socket, server_side=True)
        self.url = f"{'https' if tls else 'http'}://127.0.0.1:{self.server_port}"
        self.script, self.requests = [], []
        self.fallback, self.listing = Reply("Done."), document({"data": []})

    def __enter__(self):
        threading.Thread(target=self.serve_forever, args=[0.005], daemon=True).start()
        return self

    def __exit__(self, *error):
        self.shutdown()
        self.server_close()

    @property
    def last(self):
        return self.requests[-1]

    @property
    def environment(self):
        """The variables that point every provider here, and give DeepSeek's a key."""
        urls = {f"{prefix}_BASE_URL": self.url for prefix in ("DEEPSEEK", "ANTHROPIC", "OPENAI")}
        return urls | {"DEEPSEEK_API_KEY": KEY, "no_proxy": "127.0.0.1"}

    def respond(self, request):
        self.requests.append(request)
        move = self.listing if not request.raw else self.script.pop(0) if self.script else self.fallback
        move = move(request) if callable(move) else move
        if isinstance(move, Raw):
            return move
        ids = [call.id or f"server_{len(self.requests)}_{index}" for index, call in enumerate(move.calls)]
        render = _as_messages if "/messages" in request.path else _as_chat
        return stream(*render(move, move.usage or Usage(len(request.raw) // 4, 5), ids))


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def do_POST(self):
        raw = self.rfile.read(int(self.headers.get("content-length", 0)))
        headers = {name.lower(): value for name, value in self.headers.items()}
        response = self.server.respond(Received(self.path, headers, raw, self.client_address[1]))
        self.send_response(response.status)
        for header in (*response.headers, ("transfer-encoding", "chunked")):
            self.send_header(*header)
        self.end_headers()
        for piece in response.pieces:
            if piece is BREAK:
                self.close_connection = True
                return
            if isinstance(piece, threading.Event):
                piece.wait(30)
            else:
                together = piece if isinstance(piece, list) else [piece]
                self.wfile.write(b"".join(b"%x\r\n%b\r\n" % (len(each), each) for each in together))
        self.wfile.write(b"0\r\n\r\n")

    do_GET = do_POST

    def handle(self):
        with contextlib.suppress(OSError):  # the client has gone
            super().handle()

    def log_message(self, *arguments):
        pass
