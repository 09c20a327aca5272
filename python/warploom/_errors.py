from typing import Any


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


class ResourceError(CompileError):
    """The kernel needs more of something than the target gives a thread block. A tuner should skip it."""

    __module__ = "warploom"

    resource: str
    """What runs out: "shared memory" in bytes, "tensor memory" in columns, or "threads"."""

    required: int
    """How much of it the kernel needs."""

    limit: int
    """How much of it a thread block can have."""

    def __init__(self, rendered: str, message: str, line: int | None, resource: str, required: int, limit: int) -> None:
        super().__init__(rendered, message, line)
        self.resource, self.required, self.limit = resource, required, limit

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (str(self), self.message, self.line, self.resource, self.required, self.limit)
