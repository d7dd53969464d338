import anyio
import pytest
from hypothesis import given
from hypothesis import strategies as st

from dsh_acp.wire.framing import LineTooLong, read_lines


def lines_from(chunks, *options):
    pending = list(chunks)

    async def read():
        return pending.pop(0) if pending else b""

    async def collect():
        return [line async for line in read_lines(read, *options)]

    return anyio.run(collect)


@given(st.lists(st.text("a\n", min_size=1).map(str.encode)))
def test_lines_do_not_depend_on_how_the_stream_is_cut(chunks):
    assert lines_from(chunks, 10_000) == b"".join(chunks).splitlines(keepends=True)


def test_a_long_line_is_an_error_or_is_skipped():
    chunks = [b"ok\nlong", b"er and", b" longer\nok\n"]
    with pytest.raises(LineTooLong):
        lines_from(chunks, 5)
    skipped = []
    assert lines_from(chunks, 5, lambda: skipped.append(1)) == [b"ok\n", b"ok\n"]
    assert skipped == [1]
