"""Talks to Lark through its SDK, whose calls all block."""

from __future__ import annotations

import importlib
import io
import json
import logging
import threading
import uuid
from collections.abc import Callable
from concurrent.futures import Future
from functools import cache, partial
from pathlib import Path
from typing import Any

import anyio
from anyio.from_thread import BlockingPortal

from dsh_acp import DshError, UsageError, find_key

from ..service import Card, Listener, Place, Upload
from .formats import card_json, read_message

MESSAGES = "/open-apis/im/v1/messages"
TOO_FAST = {230020, 99991400}  # Lark's codes
RETRY_DELAYS = (1, 2, 4)  # seconds
REQUEST_TIMEOUT = 60  # seconds
CALL_INTERVAL = 0.21  # seconds; a chat takes five messages or updates a second


@cache
def _sdk() -> Any:
    """Import it in a thread, since that takes seconds, and since it adopts the event loop that it finds."""
    try:
        sdk = importlib.import_module("lark_oapi")
    except ImportError:
        raise UsageError("Lark needs its extra. Install dsh as `dsh-acp[lark]`.") from None
    logging.getLogger("Lark").disabled = True  # it would log the connection's URL, which is a credential
    return sdk


def _request(method: str, path: str, body: object = None) -> Callable[[Any], Any]:
    def send(client: Any) -> Any:
        sdk = _sdk()
        request = sdk.BaseRequest.builder().http_method(sdk.HttpMethod[method]).uri(path).body(body)
        return client.request(request.token_types({sdk.AccessTokenType.TENANT}).build())

    return send


class Lark:
    """Is Lark's side of the bridge."""

    name = "lark"
    max_text = 5000  # a card may have 30 KB, and a character takes up to four bytes when it is encoded twice
    max_file = 30_000_000
    update_interval = 0.5

    def __init__(self, home: Path, app_id: str, secret_variable: str, domain: str) -> None:
        self._home = home
        self._app_id = app_id
        self._secret_variable = secret_variable
        self._domain = domain.rstrip("/")
        self._pace = anyio.Lock()

    async def listen(self, listener: Listener) -> None:
        bot = json.loads((await self._call(_request("GET", "/open-apis/bot/v3/info"))).raw.content)
        ended: Future[None] = Future()
        async with BlockingPortal() as portal:
            connect = partial(self._stay_connected, listener, bot["bot"]["open_id"], portal, ended)
            threading.Thread(target=connect, daemon=True).start()  # the SDK has no way to stop
            while not ended.done():
                await anyio.sleep(1)
        raise DshError(f"Lark refused the long connection: {self._masked(ended.exception())}")

    async def send(self, place: Place, card: Card) -> str:
        return await self._send(place, "interactive", card_json(card))

    async def update(self, message: str, card: Card) -> None:
        await self._call(_request("PATCH", f"{MESSAGES}/{message}", {"content": card_json(card)}))

    async def download(self, message: str, upload: Upload) -> tuple[bytes, str]:
        def fetch(client: Any) -> Any:
            request = _sdk().im.v1.GetMessageResourceRequest.builder().message_id(message).file_key(upload.key)
            return client.im.v1.message_resource.get(request.type("image" if upload.is_image else "file").build())

        response = await self._call(fetch)
        headers = {name.lower(): value for name, value in response.raw.headers.items()}
        return response.raw.content, headers.get("content-type", "").partition(";")[0]

    async def send_file(self, place: Place, name: str, data: bytes) -> None:
        def upload(client: Any) -> Any:
            im = _sdk().im.v1
            body = im.CreateFileRequestBody.builder().file_type("stream").file_name(name).file(io.BytesIO(data))
            return client.im.v1.file.create(im.CreateFileRequest.builder().request_body(body.build()).build())

        await self._send(place, "file", json.dumps({"file_key": (await self._call(upload)).data.file_key}))

    async def _send(self, place: Place, kind: str, content: str) -> str:
        body: dict[str, object] = {"msg_type": kind, "content": content, "uuid": str(uuid.uuid4())}
        if place.topic:
            path = f"{MESSAGES}/{place.topic}/reply"
            body["reply_in_thread"] = True
        else:
            path = f"{MESSAGES}?receive_id_type=chat_id"
            body["receive_id"] = place.chat
        response = await self._call(_request("POST", path, body))
        return str(json.loads(response.raw.content)["data"]["message_id"])

    async def _call(self, action: Callable[[Any], Any]) -> Any:
        secret = self._secret()

        def call() -> Any:
            builder = _sdk().Client.builder().app_id(self._app_id).app_secret(secret)
            return action(builder.domain(self._domain).timeout(REQUEST_TIMEOUT).build())

        for delay in (0, *RETRY_DELAYS):
            await anyio.sleep(delay)
            async with self._pace:
                await anyio.sleep(CALL_INTERVAL)
            try:
                response = await anyio.to_thread.run_sync(call, abandon_on_cancel=True)
            except DshError:
                raise
            except Exception as error:  # the SDK lets through those of its HTTP and JSON libraries
                raise DshError(f"The call to Lark failed: {self._masked(error)}") from None
            if response.success():
                return response
            if response.code not in TOO_FAST:
                break
        raise DshError(f"Lark answered {response.code}: {response.msg}")

    def _stay_connected(self, listener: Listener, bot: str, portal: BlockingPortal, ended: Future[None]) -> None:
        sdk = _sdk()
        callbacks = importlib.import_module("lark_oapi.event.callback.model.p2_card_action_trigger")

        def on_message(received: Any) -> None:
            portal.call(listener.on_message, read_message(received.event, bot))

        def on_press(received: Any) -> Any:
            value = str((received.event.action.value or {}).get("button"))
            said = portal.call(listener.on_press, received.event.operator.open_id, value)
            return callbacks.P2CardActionTriggerResponse({"toast": {"type": "info", "content": said}})

        handlers = sdk.EventDispatcherHandler.builder("", "")
        handlers.register_p2_customized_event("im.message.receive_v1", on_message)
        handlers.register_p2_card_action_trigger(on_press)
        try:
            sdk.ws.Client(self._app_id, self._secret(), event_handler=handlers.build(), domain=self._domain).start()
        except Exception as error:
            ended.set_exception(error)

    def _secret(self) -> str:
        secret = find_key(self._home, self._secret_variable)
        if not (self._app_id and secret):
            raise UsageError(f"Lark needs `appId` in the row lark, and the app's secret in {self._secret_variable}.")
        return secret

    def _masked(self, error: object) -> str:
        return str(error).replace(self._secret(), "***")
