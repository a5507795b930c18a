"""The errors that we raise on purpose, and users' text in them."""

LONGEST_QUOTE = 60


def quoted(text: object) -> str:
    """Return a user's text, short and without control characters, for a message."""
    shown = repr(str(text))[1:-1]
    return f'"{shown}"' if len(shown) <= LONGEST_QUOTE else f'"{shown[:LONGEST_QUOTE]}…"'


class FlowPathError(Exception):
    """A bad file, model or option. The message names the cause and the cure."""


class BadMessage(FlowPathError):
    """A payload that cannot be used. `cause` is a short name under which it is counted."""

    def __init__(self, cause: str, detail: str) -> None:
        super().__init__(detail)
        self.cause = cause
