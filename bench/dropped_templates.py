"""Finds the templates that Inductor drops because they do not compile or run.

Inductor goes on without such a template, and keeps only the text of its error. So each error is caught where it is
raised, which may be in a worker process, and is added to a file as one line of JSON.
"""

import functools
import inspect
import json
import logging
import runpy
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

import triton
from torch._inductor import async_compile
from torch._inductor.runtime.triton_heuristics import CachingAutotuner, NoTritonConfigsError
from torch._inductor.select_algorithm import AlgorithmSelectorCache

import warploom.triton
from drop_in import last_words


class TooLarge(NamedTuple):
    """A template that needs more bytes of shared memory than the GPU has."""

    kernel: str
    required: int
    limit: int
    source: str


def record(journal: Path, error: Exception, subject: CachingAutotuner) -> None:
    """`subject` is read only if the error is the compiler's. Where a template fails to run, it is no kernel."""
    entry: dict[str, object]
    if isinstance(error, warploom.ResourceError) and error.resource == "shared memory":
        function = subject.fn.fn
        entry = {"too_large": TooLarge(function.__name__, error.required, error.limit, inspect.getfile(function))}
    else:
        entry = {"failure": error.message if isinstance(error, warploom.CompileError) else last_words(error)}
    with journal.open("a") as lines:
        lines.write(json.dumps(entry) + "\n")


@functools.cache
def watch_this_process(journal: Path) -> None:
    def watched(step: Callable[..., object]) -> Callable[..., object]:
        def run(subject: object, *arguments: object, **options: object) -> object:
            try:
                return step(subject, *arguments, **options)
            except NoTritonConfigsError:
                # It only says that each configuration has failed to compile, and those errors are recorded.
                raise
            except Exception as error:
                record(journal, error, subject)
                raise
        return run

    CachingAutotuner._precompile_config = watched(CachingAutotuner._precompile_config)
    CachingAutotuner._make_launchers = watched(CachingAutotuner._make_launchers)
    AlgorithmSelectorCache.benchmark_choice = classmethod(watched(AlgorithmSelectorCache.benchmark_choice.__func__))
    # These would print the same errors, with the whole source of each template.
    for name in ["select_algorithm", "runtime.triton_heuristics"]:
        logging.getLogger(f"torch._inductor.{name}").disabled = True


def compile_in_worker(journal: Path, compile: Callable[..., object], *arguments: object, **options: object) -> object:
    watch_this_process(journal)
    return compile(*arguments, **options)


def watch(journal: Path) -> None:
    """Records errors from now on, in this process and in Inductor's workers."""
    journal.touch()
    watch_this_process(journal)
    task = async_compile._worker_compile_triton
    async_compile._worker_compile_triton = functools.partial(compile_in_worker, journal, task)


def verdicts(journal: Path) -> list[tuple[bool, str]]:
    """For each kind of dropped template, whether it is too large under Triton too, and what to say of it."""
    entries = [json.loads(line) for line in journal.read_text().splitlines()]
    failures = {entry["failure"] for entry in entries if "failure" in entry}
    found = [(False, f"template  {failure}") for failure in sorted(failures)]
    too_large = [TooLarge(*entry["too_large"]) for entry in entries if "too_large" in entry]
    one_of_each_size = {(template.kernel, template.required): template for template in too_large}
    for kernel, required, limit, source in one_of_each_size.values():
        theirs = shared_memory_under_triton(source)
        found.append((theirs > limit, f"template  {kernel} needs {required} bytes of {limit}; with Triton {theirs}"))
    return found


def shared_memory_under_triton(path: str) -> int:
    sizes: list[int] = []
    warploom.triton.disable()
    with triton.knobs.compilation.scope():
        triton.knobs.compilation.listener = lambda metadata, **_: sizes.append(metadata["shared"])
        (template,) = (value for value in runpy.run_path(path).values() if hasattr(value, "precompile"))
        template.precompile(warm_cache_only=True)
    return min(sizes)
