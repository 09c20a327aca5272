"""Which compiler each kernel went to."""

import logging
import threading
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import NamedTuple


@dataclass(frozen=True)
class Fallback:
    """A kernel that went to Triton, and why."""

    kernel: str
    reason: str


@dataclass(frozen=True, kw_only=True)
class Stats:
    """Each specialisation and each autotuning configuration counts as one kernel."""

    compiled: int
    """The kernels that Warploom compiled."""

    fallbacks: tuple[Fallback, ...]
    """The kernels that went to Triton, oldest first."""


class Outcome(NamedTuple):
    cache_key: str
    kernel: str
    refusal: str | None


_log = logging.getLogger("warploom")
_lock = threading.Lock()
_outcomes: dict[str, Outcome] = {}
_diverted: list[Outcome] | None = None


def record(outcomes: Iterable[Outcome]) -> None:
    if _diverted is not None:
        return _diverted.extend(outcomes)
    for outcome in outcomes:
        with _lock:
            is_new = outcome.cache_key not in _outcomes
            _outcomes[outcome.cache_key] = outcome
        if is_new and outcome.refusal is not None:
            _log.warning("%s goes to Triton, since Warploom refused it: %s", outcome.kernel, outcome.refusal)


@contextmanager
def diverted() -> Iterator[list[Outcome]]:
    """In a worker process, collects the outcomes for its parent to record."""
    global _diverted
    _diverted = []
    try:
        yield _diverted
    finally:
        _diverted = None


def stats() -> Stats:
    with _lock:
        outcomes = list(_outcomes.values())
    fallbacks = tuple(Fallback(kernel, refusal) for _, kernel, refusal in outcomes if refusal is not None)
    return Stats(compiled=len(outcomes) - len(fallbacks), fallbacks=fallbacks)
