"""The tool `run_code`: a Python program that calls tools."""

from typing import Annotated

from dsh_acp.agent.tools import TOOLS, Call, Result, tool
from dsh_acp.kernel import Context, plugin
from dsh_acp.seams.fs import FS
from dsh_acp.seams.subprocess import SUBPROCESS

from .program import CodeConfig, Program, describe


@plugin(inject=[TOOLS], uses=[FS, SUBPROCESS], config=CodeConfig)
def apply(ctx: Context, config: CodeConfig) -> None:
    @tool(kind="execute")
    async def run_code(
        call: Call, code: Annotated[str, "The body of an async function"], description: str = ""
    ) -> Result:
        """Run Python that calls your tools, as in `text = await tools.read(file_path="a.py")`; a failed call raises \
ToolError. You get only what it prints or returns, so use it to loop over or filter many results."""
        return await Program(call, config).run(code, agents=False)

    run_code.intent(describe)
    ctx[TOOLS].register(run_code)
