"""Measures `dsh web` and its page."""

import shutil
from statistics import median

from dsh_acp.testing import call, say, together
from support.browser import Tab, WebServer, chromium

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


MEASUREMENTS = [browser_thread]
