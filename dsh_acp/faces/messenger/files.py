"""Takes files from a chat into a prompt, and lets the model send files back."""

from __future__ import annotations

import base64
import posixpath
import tempfile
from contextlib import suppress
from pathlib import Path

from dsh_acp import FS, TOOLS, Agent, Block, Call, DshError, Intent, Location, ToolError, UsageError, tool

from .service import Place, Service, Upload

MAX_INLINE = 200_000  # bytes of a text file that go into the prompt


async def block_for(service: Service, message: str, upload: Upload) -> Block:
    data, media_type = await service.download(message, upload)
    if len(data) > service.max_file:
        raise UsageError(f"{upload.name} has more than {service.max_file:,} bytes.")
    if upload.is_image:
        return {"type": "image", "mimeType": media_type, "data": base64.b64encode(data).decode()}
    name = Path(upload.name.replace("\0", "")).name.lstrip(".")[-60:] or "file"
    with suppress(UnicodeDecodeError):
        if len(data) <= MAX_INLINE and b"\0" not in data:
            return {"type": "file", "uri": f"upload:{name}", "text": data.decode("utf-8-sig")}
    path = Path(tempfile.mkdtemp(prefix="dsh-upload-"), name)  # not the workspace, where each write is approved
    path.write_bytes(data)
    return {"type": "file", "uri": path.as_uri(), "path": str(path)}


def offer_send_file(service: Service, place: Place, agent: Agent) -> None:
    @tool(kind="read", concurrent=False)
    async def send_file(call: Call, file_path: str) -> str:
        """Send a file of the workspace to the user's chat."""
        [location] = call.intent.reads
        try:
            data = await call.ctx[FS].read(location.real)
            await service.send_file(place, posixpath.basename(location.path), data)
        except (OSError, DshError) as error:
            raise ToolError("SEND_FAILED", str(error)) from None
        return "It is sent."

    @send_file.intent
    async def describe(call: Call, file_path: str) -> Intent:
        path = posixpath.join(call.agent.workspace.cwd, file_path)
        real = await call.ctx[FS].resolve(path)
        found = await call.ctx[FS].stat(real)
        if not (found and found.kind == "file" and call.agent.workspace.contains(real)):
            raise ToolError("SEND_FAILED", f"{file_path} is not a file in the workspace.")
        if not 0 < found.size <= service.max_file:
            raise ToolError("SEND_FAILED", f"A file must have 1 to {service.max_file:,} bytes.")
        return Intent(f"Send {file_path}", reads=(Location(path, real),))

    agent.ctx[TOOLS].register(send_file)
