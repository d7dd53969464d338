"""Asks the other processes what their sessions are doing."""

from __future__ import annotations

import socket
from collections.abc import Collection
from contextlib import suppress
from pathlib import Path

import anyio

from dsh_acp.credentials import attach_key
from dsh_acp.host.live import Activity
from dsh_acp.kernel import task_group
from dsh_acp.wire.jsonrpc import Peer, RpcError

from .sockets import connect_to_all, stream_on

TIMEOUT = 0.5  # seconds; a holder that takes longer is left out


async def activity_elsewhere(home: Path, here: Collection[str]) -> dict[str, Activity]:
    found: dict[str, Activity] = {}

    async def ask(connection: socket.socket) -> None:
        async with stream_on(connection) as stream, task_group() as tasks:
            stream.write(attach_key(home))
            peer = Peer(stream.read, stream.write)
            tasks.start_soon(peer.serve, {})
            with anyio.move_on_after(TIMEOUT), suppress(RpcError):
                found.update(await peer.request("activity", {}))
            tasks.cancel_scope.cancel()

    async with task_group() as tasks:
        for connection in connect_to_all(home, but=here):
            tasks.start_soon(ask, connection)
    return found
