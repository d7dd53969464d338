"""One prompt, from its request to its result."""

from __future__ import annotations

import math
from collections.abc import Awaitable, Callable
from functools import partial

import anyio

from dsh_acp.kernel import task_group
from dsh_acp.text.encoding import Json
from dsh_acp.wire.jsonrpc import Peer, RpcError

from .options import RunResult

OnUpdate = Callable[[Json], object]
OnApproval = Callable[[Json], bool | Awaitable[bool]]
CANCEL_DEADLINE = 10  # seconds


class Turn:
    """The caller's callbacks run one at a time and in order, in the task that called `take`."""

    def __init__(self, peer: Peer, session_id: str, on_update: OnUpdate | None, on_approval: OnApproval | None) -> None:
        self._peer = peer
        self._session = {"sessionId": session_id}
        self._on_update = on_update
        self._on_approval = on_approval
        self._post, self._callbacks = anyio.create_memory_object_stream[Callable[[], object]](math.inf)
        self._events: list[Json] = []
        self._denied: list[Json] = []
        self._outcome: Json | RpcError | None = None
        self._asking = anyio.CancelScope(shield=True)  # a caller that gives up still waits for the turn to end

    def update(self, update: Json) -> None:
        self._events.append(update)
        if self._on_update:
            self._later(partial(self._on_update, update))

    async def approve(self, call: Json) -> bool:
        decided = anyio.Event()
        allowed = False

        async def decide() -> None:
            nonlocal allowed
            allowed = self._on_approval is not None and await _settled(self._on_approval(call)) is True
            self._denied += [] if allowed else [call]
            decided.set()

        self._later(decide)
        await decided.wait()
        return allowed

    async def take(self, prompt: list[Json], timeout: float | None) -> RunResult:
        with self._post, self._callbacks:
            async with task_group() as tasks:
                tasks.start_soon(self._ask, prompt)
                try:
                    await anyio.lowlevel.checkpoint()  # the prompt is sent before any cancel
                    with anyio.move_on_after(timeout):
                        async for callback in self._callbacks:
                            await _settled(callback())
                finally:
                    if self._outcome is None:
                        self._peer.notify("session/cancel", self._session)
                        self._asking.deadline = anyio.current_time() + CANCEL_DEADLINE
        if not isinstance(self._outcome, dict):
            raise self._outcome or RpcError(0, "dsh did not end the turn that was cancelled.")
        ours = self._outcome["_meta"]["dsh"]
        return RunResult(
            session_id=self._session["sessionId"],
            final_response=ours["text"],
            stop_reason=self._outcome["stopReason"],
            usage=ours["usage"],
            cost=ours.get("cost"),
            events=self._events,
            denied=self._denied,
        )

    async def _ask(self, prompt: list[Json]) -> None:
        with self._asking, self._post:
            try:
                self._outcome = await self._peer.request("session/prompt", {**self._session, "prompt": prompt})
            except RpcError as error:
                self._outcome = error

    def _later(self, callback: Callable[[], object]) -> None:
        if self._outcome is None:
            self._post.send_nowait(callback)


async def _settled(value: object) -> object:
    return await value if isinstance(value, Awaitable) else value
