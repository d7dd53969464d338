"""The face for scripts: one turn, with the answer on stdout and progress on stderr."""

from __future__ import annotations

import os

from dsh_acp.agent.inbox import Input
from dsh_acp.agent.registry import AGENTS, Setup
from dsh_acp.errors import UsageError
from dsh_acp.kernel import Context, plugin
from dsh_acp.seams.face import FACE, LAUNCH


@plugin(inject=[AGENTS, LAUNCH])
def apply(ctx: Context) -> None:
    async def run() -> int:
        launch = ctx[LAUNCH]
        if not launch.options["task"]:
            raise UsageError("Give a task.")
        agent = await ctx[AGENTS].create(Setup(os.getcwd(), default_mode="workspace-write"))
        await agent.submit(Input.of(launch.options["task"])).wait()
        replies = [e.data.get("text", "") for e in agent.session.events if e.type == "assistant/message"]
        os.write(launch.stdout, replies[-1].encode() + b"\n")
        return 0

    ctx.provide(FACE, run)
