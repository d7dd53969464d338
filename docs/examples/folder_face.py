"""A face: save a prompt as NAME.prompt in a folder, and its answer appears as NAME.answer."""

from pathlib import Path

import anyio

from dsh_acp import FACES, HOST, LAUNCH, CallItem, Client, Config, Context, Face, Setup, Update, plugin


class FolderConfig(Config):
    folder: str


@plugin(inject=[HOST, FACES, LAUNCH], config=FolderConfig)
def apply(ctx: Context, config: FolderConfig) -> None:
    folder = Path(config.folder).expanduser()

    async def answer(prompt: Path) -> None:
        calls = []

        async def show(update: Update) -> None:
            if isinstance(update, CallItem) and update.finished:
                calls.append(f"- {update.title}: {update.status}")

        # The client names no user, so a call that needs approval is denied.
        setup = Setup(str(Path.cwd()), mode="read-only")
        async with await ctx[HOST].create(setup, Client("folder", show)) as session:
            result = await session.prompt(prompt.read_text("utf-8-sig"))
        prompt.with_suffix(".answer").write_text("\n".join([*calls, str(result.error or result.text)]), "utf-8")
        prompt.unlink()

    async def watch() -> None:
        while True:
            for prompt in sorted(folder.glob("*.prompt")):
                await answer(prompt)
            await anyio.sleep(0.2)

    async def run() -> int:
        await ctx[LAUNCH].unless_interrupted(watch)
        return 0

    ctx[FACES].register(Face("folder", run))
