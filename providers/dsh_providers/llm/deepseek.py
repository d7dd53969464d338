"""The provider `deepseek-official`."""

from dsh_acp.seams.llm import ModelInfo, Request
from dsh_acp.text.encoding import Json

from .provider import Format, Vendor, vendor_plugin

EFFORTS = ("off", "low", "high", "max")


def _thinking(request: Request, wire: Format) -> Json:
    if request.effort is None:
        return {}
    if request.effort == "off":
        return {"thinking": {"type": "disabled"}}
    level = {"reasoning_effort": request.effort} if wire == "chat" else {"output_config": {"effort": request.effort}}
    return {"thinking": {"type": "enabled"}, **level}


apply = vendor_plugin(
    Vendor(
        name="deepseek-official",
        prefix="DEEPSEEK",
        url="https://api.deepseek.com",
        models=(
            ModelInfo("deepseek-flash", 1_048_576, 131_072, efforts=EFFORTS),
            ModelInfo("deepseek-v4-pro", 1_048_576, 131_072, images=False, efforts=EFFORTS),
        ),
        unknown=ModelInfo("", efforts=EFFORTS),
        wire=lambda path: "messages" if path.removesuffix("/v1").endswith("/anthropic") else "chat",
        thinking=_thinking,
        habits=frozenset({"all reasoning"}),
    )
)
