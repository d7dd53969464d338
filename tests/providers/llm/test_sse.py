import pytest

from dsh_acp.seams.llm import LlmError
from dsh_providers.llm import sse

STREAM = "\ufeffdata:a\u2028b\x85c\n\n: keep-alive\n\nevent: x\nid: 1\ndata: 你\ndata: 好\n\ndata:\n\ndata: last"


@pytest.mark.parametrize("newline", ["\n", "\r\n", "\r"])
def test_events_are_the_same_however_the_bytes_are_cut(newline):
    whole = STREAM.replace("\n", newline).encode()
    for size in range(1, len(whole) + 1):
        found = []
        events = sse.EventStream(found.append)
        for start in range(0, len(whole), size):
            events.feed(whole[start : start + size])
        events.end()
        assert ([data.decode() for data in found], events.stray) == (["a\u2028b\x85c", "你\n好", "last"], b"")


@pytest.mark.parametrize("piece", [b"x", b"data: x\n", b"stray\n", b"data: x\n\n", b": comment\n"])
def test_no_stream_grows_without_end(monkeypatch, piece):
    monkeypatch.setattr(sse, "MAX_EVENT", 100)
    monkeypatch.setattr(sse, "MAX_STREAM", 1000)
    events = sse.EventStream(len)
    with pytest.raises(LlmError, match="larger than the limit"):
        for _ in range(120):
            events.feed(piece)
