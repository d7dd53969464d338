import anyio
import pytest

from dsh_acp.kernel import Bail, Emit, KernelError, Parallel, Scope, Serial, Waterfall, kernel

pytestmark = pytest.mark.anyio


async def test_emit_goes_on_past_a_listeners_error(caplog):
    event, heard = Emit("e"), []
    async with kernel() as ctx:
        ctx.on(event, lambda value: heard.append(("late", value)), order=1)
        ctx.on(event, lambda value: heard.append(("first", value)))
        ctx.on(event, lambda value: 1 / 0)
        ctx.emit(event, 7)
    assert heard == [("first", 7), ("late", 7)]
    assert "A listener of e failed" in caplog.text


async def test_an_async_listener_of_a_synchronous_event_is_refused():
    async with kernel() as ctx:
        with pytest.raises(KernelError, match="must not be async"):
            ctx.on(Emit("e"), anyio.sleep)


async def test_parallel_runs_all_at_once_and_to_their_end():
    event, met, ended = Parallel("e"), anyio.Event(), []

    async def first(value):
        await met.wait()
        ended.append(value)

    async def second(value):
        met.set()
        raise OSError("boom")

    async with kernel() as ctx:
        ctx.on(event, first)
        ctx.on(event, second)
        with pytest.raises(OSError, match="boom"):
            await ctx.parallel(event, 7)
    assert ended == [7]


async def test_serial_and_bail_stop_at_the_first_value_even_a_false_one():
    serial, bail, asked = Serial("s"), Bail("b"), []
    async with kernel() as ctx:
        for answer in (None, 0, 1):

            def now(value, answer=answer):
                asked.append(answer)
                return answer

            async def later(value, now=now):
                return now(value)

            ctx.on(serial, later)
            ctx.on(bail, now)
        assert (await ctx.serial(serial, ""), ctx.bail(bail, ""), ctx.bail(Bail("unheard"), "")) == (0, 0, None)
    assert asked == [None, 0, None, 0]


async def test_a_waterfall_wraps_rewrites_and_decides():
    event = Waterfall("w")

    async def bracket(text, next):
        return f"[{await next(text + '!')}]"

    async def guard(text, next):
        return "refused" if "bad" in text else await next(text)

    async def shout(text):
        return text.upper()

    async with kernel() as ctx:
        ctx.on(event, guard)
        outer = ctx.on(event, bracket, order=-1)
        assert [await ctx.waterfall(event, text, shout) for text in ("ok", "bad")] == ["[OK!]", "[refused]"]
        await outer.dispose()
        assert await ctx.waterfall(event, "ok", shout) == "OK"


async def test_an_event_in_a_scope_reaches_global_listeners_and_its_own_only():
    event, mine, theirs, heard = Emit("e"), Scope(), Scope(), []
    async with kernel() as ctx:
        for name, listener in (("global", ctx), ("mine", ctx.within(mine)), ("theirs", ctx.within(theirs))):
            listener.on(event, lambda value, name=name: heard.append((value, name)))
        ctx.within(mine).emit(event, 1)
        ctx.emit(event, 2)
    assert heard == [(1, "global"), (1, "mine"), (2, "global")]
