"""Measures `dsh web` and its page."""

import asyncio
import json
import random
import shutil
import threading
import time
from functools import partial
from statistics import median, quantiles

from websockets.asyncio.client import connect

from dsh_acp.session.content import text_block
from dsh_acp.testing import call, say, together
from support.browser import Tab, WebServer, chromium
from support.model_server import Raw, chunk, event

from .rig import megabytes

SESSIONS = 100
TOKENS = 300
OPEN_NEWEST = """async () => {
    const began = performance.now();
    document.querySelector(".list .open").click();
    while (!document.querySelector(".call")) await new Promise(requestAnimationFrame);
    await new Promise(requestAnimationFrame);
    return performance.now() - began;
}"""
SCROLL_UP = """async () => {
    const frames = [];
    for (let before = await new Promise(requestAnimationFrame); frames.length < 600; ) {
        document.querySelector(".thread").scrollTop -= 120;
        const now = await new Promise(requestAnimationFrame);
        frames.push(now - before);
        before = now;
    }
    return frames;
}"""


def browser_thread(subject, options):
    """Opens a thread of 5,000 calls that no process holds, in a new tab, and scrolls up by 120 pixels a frame."""
    if not shutil.which("chromium"):
        return
    desk = subject.desk
    desk.file("a.txt", "alpha\n")
    editor = subject.start().open()
    for turn in range(20):
        calls = [call("read", file_path="a.txt", limit=turn * 250 + n + 1) for n in range(250)]
        desk.server.script = [together(say("I read **on**."), *calls[n : n + 10]) for n in range(0, 250, 10)]
        editor.start_prompt().result(600)
        desk.server.requests.clear()
    editor.close()
    with chromium() as browser, WebServer(desk) as web:
        tab = Tab(browser.new_context(), web.url)
        tab.sessions.locator(".name").first.wait_for()
        yield "Opening 5,000 calls in the browser, ms", tab.page.evaluate(OPEN_NEWEST)
        frames = sorted(tab.page.evaluate(SCROLL_UP))
        yield "A frame while it scrolls, median, ms", median(frames)
        yield "A frame while it scrolls, 95th percentile, ms", frames[len(frames) * 95 // 100]


def many_streams(subject, options):
    """Each session has a socket of its own, and gets 30 tokens a second. A token holds the time at which it left."""
    all_asked = threading.Barrier(SESSIONS)
    lags = []

    def tokens():
        all_asked.wait(60)
        time.sleep(1 + random.random())  # until all turns have begun
        for _ in range(TOKENS):
            time.sleep(1 / 30)
            yield event(chunk(content=f"{time.perf_counter()} "))
        yield event(chunk("stop"))

    async def request(socket, method, **params):
        await socket.send(json.dumps({"jsonrpc": "2.0", "id": 1, "method": method, "params": params}))
        while "id" not in (message := json.loads(await socket.recv())):
            update = message["params"]["update"]
            if update["sessionUpdate"] == "agent_message_chunk":
                lags.extend(time.perf_counter() - float(left) for left in update["content"]["text"].split())
        return message["result"]

    async def open_session(web):
        authorization = {"Authorization": f"Bearer {web.token}"}
        socket = await connect(f"ws://127.0.0.1:{web.port}/acp", additional_headers=authorization, compression=None)
        await request(socket, "initialize", protocolVersion=1)
        opened = await request(socket, "session/new", cwd=str(subject.desk.workspace), mcpServers=[])
        return partial(request, socket, "session/prompt", sessionId=opened["sessionId"], prompt=[text_block("Go.")])

    async def measure(web):
        subject.server.fallback = say(str(time.perf_counter()))
        await (await open_session(web))()
        before = megabytes(web)
        lags.clear()
        subject.server.fallback = lambda request: Raw(tokens())
        prompts = [await open_session(web) for _ in range(SESSIONS)]
        await asyncio.gather(*(prompt() for prompt in prompts))
        return (megabytes(web) - before) / SESSIONS

    with WebServer(subject.desk) as web:
        memory = asyncio.run(measure(web))
    assert len(lags) == SESSIONS * TOKENS
    yield f"Token lag with {SESSIONS} sessions streaming, median, ms", median(lags) * 1000
    yield "The same, 99th percentile, ms", quantiles(lags, n=100)[-1] * 1000
    yield "Memory for each of those sessions, MB", memory


MEASUREMENTS = [browser_thread, many_streams]
