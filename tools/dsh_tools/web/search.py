"""The tool `web_search`, which is offered while a search engine is registered."""

from dsh_acp.agent.events import REQUEST, Header
from dsh_acp.agent.tools import TOOLS, Call, Intent, tool
from dsh_acp.errors import ToolError
from dsh_acp.kernel import Context, Next, Registry, plugin
from dsh_acp.seams.web_search import SEARCH_ENGINES, SearchEngine, WebResult
from dsh_acp.text.excerpts import fenced, first_line

MAX_RESULTS = 8
MAX_QUERY = 400  # characters; Brave and Tavily take no more
MAX_SNIPPET = 600


@tool(concurrent=True)
async def web_search(call: Call, query: str) -> str:
    """Search the web, and get titles, URLs and snippets. Read a page with web_fetch."""
    results = await _engine(call).search(query.strip(), MAX_RESULTS)
    return "\n\n".join(map(_shown, results[:MAX_RESULTS])) or "Nothing was found. Try fewer or other words."


@web_search.intent
async def _intent(call: Call, query: str) -> Intent:
    if not 0 < len(query.strip()) <= MAX_QUERY:
        raise ToolError("TOOL_BAD_ARGUMENTS", f"query must have 1 to {MAX_QUERY} characters.")
    detail = f"This is sent to {_engine(call).name}:\n{fenced(query)}"
    return Intent(first_line(f"Search the web for {query.strip()}"), detail=detail)


def _engine(call: Call) -> SearchEngine:
    if engines := call.ctx[SEARCH_ENGINES].all():
        return engines[-1]
    raise ToolError(
        "WEB_SEARCH_UNAVAILABLE", "No search engine is set up. The user can name one in the row web-search."
    )


def _shown(result: WebResult) -> str:
    snippet = first_line(" ".join(result.snippet.split()), MAX_SNIPPET)
    return f"{first_line(result.title, 200)}\n{first_line(result.url, 2000)}\n{snippet}".strip()


@plugin(inject=[TOOLS])
def apply(ctx: Context) -> None:
    async def hide_without_engine(header: Header, next: Next[Header, Header]) -> Header:
        if not ctx.within(header.agent.scope)[SEARCH_ENGINES].all():
            header = header._replace(tools=[spec for spec in header.tools if spec["name"] != web_search.name])
        return await next(header)

    ctx.provide(SEARCH_ENGINES, Registry("search engine"))
    ctx[TOOLS].register(web_search)
    ctx.on(REQUEST, hide_without_engine)
