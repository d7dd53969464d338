"""Serves Lark (Feishu) chats, over the long connection of its SDK."""

from __future__ import annotations

from dsh_acp import FACES, HOME, HOST, LAUNCH, REPORT, Context, Face, plugin

from ..bridge import Bridge, BridgeConfig
from .service import Lark


class LarkConfig(BridgeConfig):
    app_id: str = ""
    app_secret_env: str = "LARK_APP_SECRET"
    domain: str = "https://open.feishu.cn"  # or https://open.larksuite.com


@plugin(inject=[HOST, HOME, FACES], config=LarkConfig)
def apply(ctx: Context, config: LarkConfig) -> None:
    bridge = Bridge(ctx, Lark(ctx[HOME], config.app_id, config.app_secret_env, config.domain), config)

    async def run() -> int:
        launch = ctx.get(LAUNCH)  # not injected, since `dsh tasks run` reports with no face running
        assert launch
        await launch.unless_interrupted(bridge.serve)
        return 0

    ctx.on(REPORT, bridge.report)
    ctx[FACES].register(Face("lark", run))
