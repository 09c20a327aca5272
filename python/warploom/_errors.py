class CompileError(Exception):
    """Why a kernel was refused. It prints as a compiler's message does: the place, the cause and the offending line."""

    __module__ = "warploom"

    message: str
    """The cause alone, without its place."""

    line: int | None
    """The line of the source text, counted from 1. A fault in the options has none."""

    def __init__(self, rendered: str, message: str | None = None, line: int | None = None) -> None:
        super().__init__(rendered)
        self.message = message or rendered
        self.line = line
