"""The errors that we raise on purpose."""


class FlowPathError(Exception):
    """A bad file, model or option. The message names the cause and the cure."""


class BadMessage(FlowPathError):
    """A payload that cannot be used. `cause` is a short name under which it is counted."""

    def __init__(self, cause: str, detail: str) -> None:
        super().__init__(detail)
        self.cause = cause
