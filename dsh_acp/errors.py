"""Expected failures. Each message names the cause and the way out, and is shown to the user as it is."""


class DshError(Exception):
    exit_status = 1


class UsageError(DshError):
    """The command line, the configuration or a request is wrong."""

    exit_status = 2


class AuthRequired(UsageError):
    """No key is set for the model server."""


class StoreError(DshError):
    """A session's log cannot be read or written."""


class SessionInUse(StoreError):
    """Another process is the session's writer."""


class Unreachable(DshError, ConnectionError):
    """The execution world cannot be reached. A tool takes it as any `OSError`, and elsewhere it ends the turn."""

    def __init__(self, message: str) -> None:
        super().__init__(message)
        self.strerror = message.rstrip(".")


class SessionNotFound(UsageError):
    def __init__(self, session_id: str) -> None:
        super().__init__(f"There is no session {session_id!r}. `dsh sessions list` shows those that exist.")


class SessionClosed(UsageError):
    """Work was given to a session after it was closed."""

    def __init__(self, session_id: str) -> None:
        super().__init__(f"Session {session_id} is closed. Open it again to go on.")


class ToolError(DshError):
    """Fails one call. The model gets the code and the message, which should say what to do next."""

    def __init__(self, code: str, message: str) -> None:
        super().__init__(f"{code}: {message}")
        self.code = code
        self.message = message


class TurnFailed(DshError):
    """For the SDK: the model's server or the session's store failed. The session can go on."""


class ServerExited(DshError):
    """For the SDK: the dsh process has ended."""
