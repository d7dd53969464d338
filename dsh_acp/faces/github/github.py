"""Posts a review to GitHub."""

from dsh_acp.errors import DshError
from dsh_acp.text.excerpts import head_and_tail
from dsh_acp.text.secrets import masked
from dsh_acp.wire.http_client import httpx, new_client

from .pulls import Pull

LONGEST_REVIEW = 65_000  # characters; GitHub takes 65,536
DEADLINE = 30  # seconds


async def post_review(api: str, token: str, pull: Pull, text: str) -> None:
    """As a comment: the model neither approves nor blocks a merge."""
    url = f"{api.rstrip('/')}/repos/{pull.repository}/pulls/{pull.number}/reviews"
    body = {"commit_id": pull.head.sha, "event": "COMMENT", "body": head_and_tail(text, LONGEST_REVIEW)}
    headers = {"authorization": f"Bearer {token}", "accept": "application/vnd.github+json"}
    try:
        async with new_client(url, DEADLINE) as client:
            response = await client.post(url, json=body, headers=headers)
        problem = "" if response.is_success else f"{response.status_code} {masked(response.text, [token])[:300]}"
    except (httpx.HTTPError, httpx.InvalidURL) as error:
        problem = masked(f"{type(error).__name__} {error}", [token])
    if problem:
        raise DshError(f"It is stored, but GitHub did not take it: {problem}")
