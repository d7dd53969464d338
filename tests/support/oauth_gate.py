"""Puts an OAuth server in front of an MCP server. Its user agrees at once, and each refresh token works once."""

import base64
import hashlib
import secrets
from urllib.parse import parse_qsl, urlencode

from starlette.requests import Request
from starlette.responses import JSONResponse, RedirectResponse, Response


class OAuthGate:
    def __init__(self, app, origin):
        self.app, self.origin = app, origin
        self.challenges, self.access, self.refresh, self.grants = {}, set(), set(), []

    async def __call__(self, scope, receive, send):
        response = await self.answer(Request(scope, receive)) if scope["type"] == "http" else None
        await (response or self.app)(scope, receive, send)

    async def answer(self, request):
        origin, query = self.origin, request.query_params
        match request.url.path:
            case "/.well-known/oauth-protected-resource/mcp":
                return JSONResponse({"resource": f"{origin}/mcp", "authorization_servers": [origin]})
            case "/.well-known/oauth-authorization-server":
                ends = {f"{name}_endpoint": f"{origin}/{name}" for name in ("authorization", "token", "registration")}
                supported = {"code_challenge_methods_supported": ["S256"], "response_types_supported": ["code"]}
                return JSONResponse({"issuer": origin, **ends, **supported})
            case "/registration":
                return JSONResponse({**await request.json(), "client_id": "registered"}, 201)
            case "/authorization":
                code = secrets.token_hex(8)
                self.challenges[code] = query["code_challenge"]
                return RedirectResponse(f"{query['redirect_uri']}?{urlencode({'code': code, 'state': query['state']})}")
            case "/token":
                return self.issue(dict(parse_qsl((await request.body()).decode())))
            case "/expire":  # for tests: ends the access tokens, and tells how tokens were asked for
                self.access.clear()
                if "all" in query:
                    self.refresh.clear()
                return JSONResponse(self.grants)
        if request.headers.get("authorization", "").removeprefix("Bearer ") not in self.access:
            return Response(status_code=401, headers={"www-authenticate": "Bearer"})
        return None

    def issue(self, form):
        proof = base64.urlsafe_b64encode(hashlib.sha256(form.get("code_verifier", "").encode()).digest()).rstrip(b"=")
        if form.get("refresh_token") in self.refresh:
            self.refresh.remove(form["refresh_token"])
        elif self.challenges.pop(form.get("code"), None) != proof.decode():
            return JSONResponse({"error": "invalid_grant"}, 400)
        access, refresh = (f"the-token-{secrets.token_hex(8)}" for _ in range(2))
        self.access.add(access)
        self.refresh.add(refresh)
        self.grants.append(f"{form['grant_type']} {form.get('client_id')}")
        return JSONResponse({"access_token": access, "refresh_token": refresh, "token_type": "Bearer"})
