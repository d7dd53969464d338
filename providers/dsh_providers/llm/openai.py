"""The provider `openai`: OpenAI itself, or any server of Chat Completions."""

from dsh_acp.seams.llm import ModelInfo, Request
from dsh_acp.text.encoding import Json

from .provider import Format, Vendor, vendor_plugin


def _thinking(request: Request, wire: Format) -> Json:
    return {"reasoning_effort": "none" if request.effort == "off" else request.effort} if request.effort else {}


apply = vendor_plugin(
    Vendor(
        name="openai",
        prefix="OPENAI",
        url="https://api.openai.com/v1",
        models=(),
        unknown=ModelInfo("", efforts=("off", "low", "medium", "high", "xhigh")),
        wire=lambda path: "chat",
        thinking=_thinking,
        key_optional=True,
    )
)
