"""A tool that runs a command, with all the guards of `bash`.

Its intent says what it would run. So the permission rules apply, the user is asked where the mode says so, and
`run_program` starts it in the sandbox, without your keys.
"""

import shlex

from dsh_acp import TOOLS, Call, Config, Context, Execution, Intent, Result, plugin, run_program, tool


class TestsConfig(Config):
    command: tuple[str, ...] = ("make", "test")
    timeout_seconds: int = 600


@plugin(inject=[TOOLS], config=TestsConfig)
def apply(ctx: Context, config: TestsConfig) -> None:
    @tool(kind="execute")
    async def run_tests(call: Call) -> Result:
        """Run the project's tests."""
        return await run_program(call, config.command, timeout=config.timeout_seconds)

    @run_tests.intent
    async def describe() -> Intent:
        return Intent("Run the tests", runs=Execution(shlex.join(config.command)))

    ctx[TOOLS].register(run_tests)
