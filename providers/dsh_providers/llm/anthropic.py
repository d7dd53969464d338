"""The provider `anthropic`: Anthropic itself, or any server of Messages."""

from dsh_acp.seams.llm import ModelInfo, Request
from dsh_acp.text.encoding import Json

from .provider import Format, Vendor, vendor_plugin

EFFORTS = ("low", "medium", "high", "xhigh", "max")
BUDGETS = {"low": 2048, "medium": 8192, "high": 24_576}  # tokens, for the models from before adaptive thinking
LEAST_BUDGET = 1024
ADAPTIVE = ("claude-sonnet-5-5", "claude-opus-5-5", "claude-sonnet-5", "claude-opus-5", "claude-fable-5")
BUDGETED = ("claude-haiku-4-5", "claude-sonnet-4-5", "claude-opus-4-5")


def _thinking(request: Request, wire: Format) -> Json:
    if request.effort == "off":
        return {"thinking": {"type": "disabled"}}
    if request.model.startswith(BUDGETED):
        budget = min(BUDGETS.get(request.effort or "", 0), (request.max_tokens or 0) // 2)
        return {"thinking": {"type": "enabled", "budget_tokens": budget}} if budget >= LEAST_BUDGET else {}
    adaptive = {"thinking": {"type": "adaptive", "display": "summarized"}}  # or newer models show no thoughts
    if request.effort:
        return {**adaptive, "output_config": {"effort": request.effort}}
    return adaptive if request.model.startswith(ADAPTIVE) else {}


apply = vendor_plugin(
    Vendor(
        name="anthropic",
        prefix="ANTHROPIC",
        url="https://api.anthropic.com",
        models=(
            *(ModelInfo(name, 1_000_000, 64_000, efforts=EFFORTS) for name in ADAPTIVE),
            *(ModelInfo(name, 200_000, 32_000, efforts=tuple(BUDGETS)) for name in BUDGETED),
        ),
        unknown=ModelInfo("", max_tokens=32_000, efforts=("off", *EFFORTS)),
        wire=lambda path: "messages",
        thinking=_thinking,
    )
)
