import json
import os
import signal
import subprocess
import sys
from contextlib import aclosing

import anyio
import psutil
import pytest

from dsh_acp.seams.subprocess import SUBPROCESS
from support.commands import Sleeper, eventually

pytestmark = pytest.mark.usefixtures("world")
linux = pytest.mark.skipif(sys.platform != "linux", reason="only Linux hands orphans to a watchdog")


def spawn(dsh, script, **more):
    world = dsh.ctx.get(SUBPROCESS)
    return dsh.run(lambda: world.spawn(["sh", "-c", script], cwd=str(dsh.workspace), **more))


async def drain(read):
    data = b""
    while piece := await read():
        data += piece
    return data


def finish(dsh, process):
    async def run():
        async with aclosing(process):
            return (await drain(process.read)).decode(), await process.wait()

    return dsh.run(run)


def escaping(sleeper):
    return f"trap '' TERM; (env -i setsid {sleeper} &); nohup {sleeper} >/dev/null 2>&1 & {sleeper}"


def test_output_joins_both_streams_and_has_no_stdin(dsh):
    process = spawn(dsh, "cat; pwd; echo $X >&2; yes | head -1; exit 3", env={"X": "given"})
    assert finish(dsh, process) == (f"{dsh.workspace}\ngiven\ny\n", 3)
    assert finish(dsh, spawn(dsh, "kill -TERM $$")) == ("", 143)


def test_pipes_carry_megabytes_both_ways(dsh):
    process, data = spawn(dsh, "cat; echo apart >&2", wiring="pipes"), os.urandom(3_000_000)

    async def feed():
        await process.write(data)
        await process.close_stdin()

    async def talk():
        async with aclosing(process), anyio.create_task_group() as tasks:
            tasks.start_soon(feed)
            return await drain(process.read), await drain(process.read_errors)

    assert dsh.run(talk) == (data, b"apart\n")
    with pytest.raises(BrokenPipeError):
        dsh.run(lambda: process.write(b"late"))


def test_arguments_and_variables_stay_text(dsh):
    words = ["a b", "$(echo no) `x` 'y' \"z\" *", "é\n\\", "", "\udcff"]
    argv = ["sh", "-c", 'printf "%s|" "$@" "$X"', "sh", *words]
    processes = dsh.ctx.get(SUBPROCESS)
    process = dsh.run(lambda: processes.spawn(argv, cwd="/", env={"X": words[1]}))
    assert dsh.run(lambda: drain(process.read)) == os.fsencode("|".join([*words, words[1], ""]))


def test_a_cancelled_read_or_wait_loses_nothing(dsh):
    process = spawn(dsh, "for n in $(seq 50); do echo $n; sleep 0.003; done; exit 7")

    async def impatiently(action):
        while True:
            with anyio.move_on_after(0.001):
                return await action()

    output = dsh.run(lambda: drain(lambda: impatiently(process.read)))
    assert (output.split(), dsh.run(lambda: impatiently(process.wait))) == ([b"%d" % n for n in range(1, 51)], 7)


def test_a_process_that_nobody_reads_holds_up_no_other(dsh):
    flood = spawn(dsh, "yes")
    assert finish(dsh, spawn(dsh, "echo through")) == ("through\n", 0) and dsh.run(flood.read).startswith(b"y\n")


def test_a_terminal_controls_its_process(dsh):
    process = spawn(dsh, "stty size </dev/tty; read x; echo got-$x; cat", wiring="terminal")
    dsh.run(lambda: process.write(b"hi\n"))
    dsh.run(process.close_stdin)
    output, status = finish(dsh, process)
    assert "40 120" in output and "got-hi" in output and status == 0


@pytest.mark.parametrize(("argv", "cwd"), [(["no-such-program"], "/"), (["sh"], "/no/such"), (["sh", "a\0"], "/")])
def test_a_failed_start_raises_and_leaves_nothing(dsh, argv, cwd):
    processes, me = dsh.ctx.get(SUBPROCESS), psutil.Process()
    assert dsh.run(lambda: processes.which("no-such-program")) is None
    before = me.num_fds(), me.children()
    with pytest.raises(OSError if "\0" in argv[-1] else FileNotFoundError):
        dsh.run(lambda: processes.spawn(argv, cwd=cwd))
    assert (me.num_fds(), me.children()) == before


@linux
@pytest.mark.parametrize("end", ["close", "unload"])
def test_the_whole_tree_is_killed(dsh, end):
    process = spawn(dsh, escaping(sleeper := Sleeper()))
    assert eventually(lambda: sleeper.count() == 3)
    if end == "close":
        dsh.run(process.aclose)
        dsh.run(process.aclose)
        assert dsh.run(process.wait) == 137
    else:
        dsh.stop()
    assert sleeper.count() == 0


def test_a_process_may_clean_up_first(dsh):
    process = spawn(dsh, f"trap 'echo > cleaned; exit' TERM; echo ready; {Sleeper()} & wait")
    dsh.run(process.read)
    dsh.run(process.aclose)
    assert (dsh.workspace / "cleaned").exists()


def test_a_child_does_not_outlive_its_watchdog(dsh):
    process = spawn(dsh, f"echo $PPID; {(sleeper := Sleeper())}")
    os.kill(int(dsh.run(process.read)), signal.SIGKILL)
    assert dsh.run(process.wait) == 137 and eventually(lambda: sleeper.count() == 0)


@linux
def test_nothing_outlives_sigkill(tmp_path, world):
    program = (
        "import pathlib, sys, time; from dsh_acp.testing.harness import Harness\n"
        "from dsh_acp.seams.subprocess import SUBPROCESS\n"
        "with Harness(pathlib.Path(sys.argv[1])) as dsh:\n"
        f"    dsh.patch({json.dumps(world)!r})\n"
        "    world = dsh.ctx.get(SUBPROCESS)\n"
        "    dsh.run(lambda: world.spawn(['sh', '-c', sys.argv[2]], cwd='/')); time.sleep(60)"
    )
    sleeper = Sleeper()
    with subprocess.Popen(
        [sys.executable, "-c", program, tmp_path, escaping(sleeper)], start_new_session=True
    ) as agent:
        started = eventually(lambda: sleeper.count() == 3)
        os.killpg(agent.pid, signal.SIGKILL)
    assert started and eventually(lambda: sleeper.count() == 0)
