"""Slash commands: `/note TEXT` keeps a note in the session, and `/notes` has the model work through them."""

from dsh_acp import COMMANDS, Agent, Command, Context, Event, Input, plugin


class Notes:
    """A fold: it is rebuilt from the log, so the notes outlast a restart."""

    def __init__(self) -> None:
        self.texts: list[str] = []

    def apply(self, event: Event) -> None:
        if event.type == "notes/add":
            self.texts.append(event.data["text"])
        elif event.type == "notes/clear":
            self.texts = []


async def add_note(agent: Agent, text: str) -> str:
    """Text is an answer for the user, and costs no request."""
    if not text:
        return "Write the note after the command, as in `/note rename this class`."
    agent.session.append("notes/add", text=text)
    return f"That is note {len(agent.session.fold(Notes).texts)}."


async def send_notes(agent: Agent, text: str) -> str | Input:
    """An `Input` goes to the model."""
    notes = agent.session.fold(Notes).texts
    if not notes:
        return "There are no notes."
    agent.session.append("notes/clear")
    return Input.of("Work through these notes:\n" + "\n".join(f"- {note}" for note in notes))


@plugin(inject=[COMMANDS])
def apply(ctx: Context) -> None:
    ctx[COMMANDS].register(Command("note", "Keep a note for later", add_note, "the note"))
    ctx[COMMANDS].register(Command("notes", "Have the model work through the notes", send_notes))
