"""An ACP agent on the official SDK. It repeats its prompt in capitals, or hangs if it is told to."""

import asyncio
import os
from pathlib import Path

import acp
from acp.schema import AgentMessageChunk, TextContentBlock


class Parrot:
    def on_connect(self, client):
        self.client = client

    async def initialize(self, protocol_version, **params):
        return acp.InitializeResponse(protocol_version=protocol_version)

    async def new_session(self, **params):
        return acp.NewSessionResponse(session_id="only")

    async def prompt(self, prompt, session_id, **params):
        if prompt[0].text == "hang":
            Path("pid").write_text(str(os.getpid()))
            await asyncio.Event().wait()
        content = TextContentBlock(type="text", text=prompt[0].text.upper())
        update = AgentMessageChunk(session_update="agent_message_chunk", content=content)
        await self.client.session_update(session_id=session_id, update=update)
        return acp.PromptResponse(stop_reason="end_turn")


asyncio.run(acp.run_agent(Parrot()))
