"""Where the clouds' servers are, by the variables that their makers' tools read."""

import os

from dsh_acp.errors import AuthRequired


def variable(*names: str) -> str:
    """Return the value of the first of these that is set, or ""."""
    values = (os.environ.get(name, "").strip() for name in names)
    return next(filter(None, values), "")


def azure_url() -> str:
    endpoint = variable("AZURE_OPENAI_ENDPOINT")
    if not endpoint:
        raise AuthRequired("Set AZURE_OPENAI_ENDPOINT to your resource, such as https://NAME.openai.azure.com.")
    return endpoint.partition("/openai/")[0].rstrip("/").removesuffix("/openai") + "/openai/v1"


def bedrock_url() -> str:
    from .bedrock import aws_region

    return f"https://bedrock-runtime.{aws_region()}.amazonaws.com"


def vertex_region() -> str:
    return variable("CLOUD_ML_REGION", "GOOGLE_CLOUD_LOCATION") or "global"


def vertex_url() -> str:
    region = vertex_region()
    if region == "global":
        return "https://aiplatform.googleapis.com/v1"
    if region in ("us", "eu"):
        return f"https://aiplatform.{region}.rep.googleapis.com/v1"
    return f"https://{region}-aiplatform.googleapis.com/v1"
