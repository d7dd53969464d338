from contextlib import ExitStack

import pytest

from support.browser import Tab, WebServer, chromium


@pytest.fixture(scope="module")
def browser():
    with chromium() as browser:
        yield browser


@pytest.fixture
def start_web(desk):
    with ExitStack() as servers:
        yield lambda *arguments: servers.enter_context(WebServer(desk, *arguments))


@pytest.fixture
def web(start_web):
    return start_web()


@pytest.fixture
def open_tab(browser):
    """Opens an address in a browser with a fresh profile. The test fails if a script of the page raises an error."""
    context = browser.new_context(permissions=["clipboard-read", "clipboard-write"])
    tabs = []

    def open_tab(url):
        tabs.append(Tab(context, url))
        return tabs[-1]

    yield open_tab
    context.close()
    assert [error for tab in tabs for error in tab.errors] == []


@pytest.fixture
def tab(web, open_tab):
    return open_tab(web.url)
