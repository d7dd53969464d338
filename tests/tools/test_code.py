import anyio
import pytest

from dsh_acp.testing import call, say


def code(text, tool="run_code"):
    return call(tool, description="A program", code=text)


def outcome(dsh, text, config="{}"):
    dsh.patch(f"- {{id: tool-run-code, config: {config}}}")
    return dsh.start(mode="workspace-write").play(code(text)).results[0]


def test_nested_calls_are_logged_and_judged_but_not_shown_to_the_model(dsh):
    dsh.file("a.txt", "bulky-detail\n")
    program = """
await tools.read(file_path="a.txt")
await tools.edit(file_path="a.txt", old_string="bulky", new_string="small")
print('''two
  lines''')
return {"ok": True}
"""
    turn = dsh.start(mode="ask").play(code(program))
    assert turn.results == ['two\n  lines\n{"ok": true}'] and (dsh.workspace / "a.txt").read_text() == "small-detail\n"
    assert [approval.kind for approval in turn.approvals] == ["execute", "edit"] and "tools.edit" in turn.approvals[
        0
    ].detail
    outer, *nested = turn.data("tool/call")
    assert [(each["name"], each["parent"]) for each in nested] == [("read", outer["id"]), ("edit", outer["id"])]
    assert not any("bulky-detail" in message.text for message in dsh.model.requests[-1].messages)


def test_a_read_counts_for_its_program_alone(dsh):
    dsh.file("a.txt", "precious\n")
    write = "await tools.write(file_path='a.txt', content='blind')"
    moves = code("await tools.read(file_path='a.txt')"), code(write), call("write", file_path="a.txt", content="")
    results = dsh.start(mode="workspace-write").play(*moves).results
    assert all("FS_NOT_OBSERVED" in text for text in results[1:])


@pytest.mark.parametrize(
    ("program", "config", "words"),
    [
        ("x = 1\n1 / 0", "{}", ["CODE_FAILED", "line 2", "ZeroDivisionError"]),
        ("def (", "{}", ["CODE_FAILED", "SyntaxError"]),
        ("import os; os.abort()", "{}", ["CODE_FAILED", "killed"]),
        ("print('so-far')\nwhile True: pass", "{timeoutMs: 1500}", ["CODE_TIMED_OUT", "so-far"]),
        ("x = bytearray(2**30)", "{memoryMb: 300}", ["CODE_FAILED", "MemoryError"]),
        ("while True: await tools.glob(pattern='*')", "{maxCalls: 3}", ["CODE_LIMIT"]),
        ("await tools.run_code(code='', description='')", "{}", ["CODE_FAILED", "cannot call run_code"]),
        ("try: await tools.nope()\nexcept ToolError as error: return str(error)", "{}", ["TOOL_UNKNOWN"]),
        ("tools._output.write(b'[1]\\n'); tools._output.flush(); await asyncio.sleep(9)", "{}", ["CODE_FAILED"]),
        ("input()", "{}", ["CODE_FAILED", "EOFError"]),
    ],
)
def test_a_program_that_goes_wrong_is_a_result(dsh, program, config, words):
    result = outcome(dsh, program, config)
    assert result.startswith(words[0]) and all(word in result for word in words)


def test_a_flood_of_output_is_bounded(dsh):
    result = outcome(dsh, "for n in range(300_000): print('line', n)")
    assert len(result) < 60_000 and result.startswith("line 0\n") and "line 299999" in result


def test_calls_that_a_program_leaves_running_end_with_it(dsh):
    program = "asyncio.ensure_future(tools.bash(command='touch up; sleep 999', description='Wait'))\n"
    assert (
        outcome(dsh, program + "import os\nwhile not os.path.exists('up'): await asyncio.sleep(0.01)\nreturn 1") == "1"
    )


def test_a_workflow_runs_many_agents_at_once(dsh):
    dsh.patch("- {id: tool-workflow, disabled: false}")
    waiting = []

    async def child(request):
        waiting.append(request)
        while len(waiting) < 5:
            await anyio.sleep(0.01)
        return say(request.messages[-1].text * 2)

    program = "return await asyncio.gather(*(agent(str(n)) for n in range(5)))"
    turn = dsh.start(mode="workspace-write").play(code(program, "workflow"), *[child] * 5)
    assert turn.results == ['["00", "11", "22", "33", "44"]']
