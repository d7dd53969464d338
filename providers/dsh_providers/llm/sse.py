"""Server-sent events, from bytes that may be cut anywhere."""

from codecs import BOM_UTF8
from collections.abc import Callable

from dsh_acp.seams.llm import LlmError

MAX_EVENT = 16 * 2**20
MAX_STREAM = 256 * 2**20  # a token takes about 300 bytes on the wire


class EventStream:
    """Passes on the data of each event as soon as it is whole."""

    def __init__(self, on_data: Callable[[bytes], None]) -> None:
        self.stray = bytearray()  # the lines that are no part of an event: the whole body, if it is no event stream
        self._on_data = on_data
        self._line = bytearray()
        self._data: list[bytes] = []
        self._after_cr = False
        self._event_size = self._size = 0

    def feed(self, chunk: bytes) -> None:
        self._size += len(chunk)
        if self._after_cr:
            chunk = chunk.removeprefix(b"\n")
        self._after_cr = chunk.endswith(b"\r")
        lines = chunk.splitlines()  # unlike a str, bytes split at CR and LF alone
        rest = lines.pop() if lines and not chunk.endswith((b"\r", b"\n")) else b""
        if lines and self._line:
            lines[0] = bytes(self._line) + lines[0]
            self._line.clear()
        self._line += rest
        for line in lines:
            if line.startswith(b"data: "):  # nearly every line, and so worth its own case
                self._data.append(line[6:])
                self._event_size += len(line)
            elif line:
                self._take_field(line)
            else:
                data = b"\n".join(self._data).strip()
                self._data = []
                self._event_size = 0
                if data:
                    self._on_data(data)
        if self._size > MAX_STREAM or self._event_size + len(self._line) + len(self.stray) > MAX_EVENT:
            limits = f"{MAX_EVENT >> 20} MiB for one event and {MAX_STREAM >> 20} MiB in all"
            raise LlmError(f"The server's reply is larger than the limit of {limits}.")

    def end(self) -> None:
        """Take a last event that lacks its blank line."""
        self.feed(b"\n\n\n")

    def _take_field(self, line: bytes) -> None:
        field, _, value = line.removeprefix(BOM_UTF8).partition(b":")
        if field in (b"data", b"error"):  # llama.cpp has sent errors in a field of their own
            self._data.append(value.removeprefix(b" ") if field == b"data" else b'{"error":%s}' % value)
            self._event_size += len(line)
        elif field not in (b"", b"event", b"id", b"retry"):
            self.stray += line + b"\n"
