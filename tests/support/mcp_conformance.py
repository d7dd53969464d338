"""Is the client for MCP's conformance suite: a session that signs in if it must, and calls each tool once.

npx @modelcontextprotocol/conformance client --suite all --command "python tests/support/mcp_conformance.py"
"""

import json
import os
import sys
import tempfile
import urllib.request
from pathlib import Path


def use_server(url):
    from dsh_acp.seams.forms import Filled
    from dsh_acp.testing import Harness, call

    async def accept_defaults(form):
        return Filled({})

    os.environ["BROWSER"] = f"{sys.executable} {__file__} --browse %s"
    given = json.loads(os.environ.get("MCP_CONFORMANCE_CONTEXT", "{}"))
    oauth = {"clientId": given.get("client_id", ""), "clientSecret": given.get("client_secret", "")}
    with tempfile.TemporaryDirectory() as root, Harness(Path(root)) as dsh:
        dsh.patch(json.dumps([{"id": "mcp", "config": {"servers": {"s": {"url": url, "oauth": oauth}}}}]))
        dsh.user.answer = "Sign in"
        dsh.user.fill = accept_defaults
        chat = dsh.start(mode="danger-full-access")
        if "needs a sign-in" in chat.prompt("/mcp").text:
            print(chat.prompt("/mcp login s").text)
        chat.play()
        names = [tool["name"] for tool in dsh.model.requests[-1].tools if tool["name"].startswith("mcp__")]
        print(chat.play(*(call(name, a=1, b=2) for name in names)).results, dsh.notices)


if __name__ == "__main__":
    (urllib.request.urlopen if "--browse" in sys.argv else use_server)(sys.argv[-1])
