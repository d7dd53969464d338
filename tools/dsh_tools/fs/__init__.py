"""The tools `read`, `write` and `edit`."""

from dsh_acp.agent.tools import TOOLS
from dsh_acp.kernel import Config, Context, Positive, plugin
from dsh_acp.seams.documents import DOCUMENTS
from dsh_acp.seams.fs import FS

from .changing import edit, write
from .reading import read_tool


class FsConfig(Config):
    read_limit: Positive = 2000


@plugin(inject=[TOOLS], uses=[DOCUMENTS, FS], config=FsConfig)
def apply(ctx: Context, config: FsConfig) -> None:
    for each in (read_tool(config.read_limit), write, edit):
        ctx[TOOLS].register(each)
